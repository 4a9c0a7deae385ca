//! A DELETE, which counts as done once a thing that was read before is gone.

use serde_json::json;

use super::{Context, Why, is_selecting, subject::Subject};
use crate::{
    description::{Kind, Method},
    handler::Reading,
    inputs::{Input, Inputs, Type},
    names::{access, among, letters, literal, template},
    reply::nest,
};

/// The states of a thing that a target keeps after it was deleted.
const ENDED: &str = "deleted removed canceled cancelled revoked archived";

/// It only says which version of the thing may be deleted, and so has no effect that could be read.
fn is_precondition(input: &Input) -> bool {
    among(&letters(input.name()), "sha etag resourceversion lockversion")
        || input.path.first().is_some_and(|key| key == "preconditions")
}

impl<'a, 'd> Context<'a, 'd> {
    pub(super) fn deletion(
        &self,
        mut subject: Subject<'a, 'd>,
        inputs: &Inputs,
    ) -> Result<Reading, Why> {
        if let Some(flag) = self.switch(&subject) {
            return self.switched(subject, flag, false, inputs);
        }
        let is_item = self.operation.key().is_some();
        // Beside a POST alone, a DELETE may cancel a wish for what the GET checks.
        if !is_item && subject.payload.is_none() && !self.has_sibling(Method::Put) {
            return Err("the GET of its path may check something else than what it deletes".into());
        }
        let has_id = self.schemas.property(&subject.node, "id").is_some();
        if !is_item && !subject.operation.has_404 && !has_id && subject.payload.is_some() {
            return Err("it may only reset what is at its path, which then is still there".into());
        }
        subject.allow_missing();
        let mut reading = Reading { is_repeatable: true, ..Reading::default() };
        let fields = inputs.changes().filter(|input| !subject.is_selector(input));
        reading.cannot_show(fields.filter(|input| !is_precondition(input)), is_selecting)?;
        let marks = self.marks_of_deletion(&subject);
        let exists = marks.iter().fold(subject.exists.clone(), |all, it| format!("{all} and {it}"));
        let name = reading.fact("exists", Type::Flag, false, exists.clone());
        reading.refuse(format!("not facts.{name}"), "not-found", subject.spoken.is_missing());
        // On a new branch, a 404 would also be the answer if that branch had not been made.
        let fork = subject.fork(inputs).map(|input| inputs.bound(input).expression);
        let gone = |fork| json!(template(&format!("false if {fork} is undefined")));
        let gone = fork.map_or(json!(false), gone);
        if is_item && !self.may_linger(&subject) {
            reading.expect_fact(name, gone);
        } else {
            reading.expect_shown("remains", exists, gone);
            let note = "The target may keep it for a while, so while it remains the outcome is \
                        `unconfirmed`, and not `failed`.";
            reading.notes.push(note.into());
        }
        subject.add_identity(self, &mut reading);
        let title =
            self.schemas.property(&subject.node, "title").filter(|it| it.1.kind == Kind::Text);
        let thing = title.map_or(json!({}), |(key, _)| nest(&[key], "A title".into()));
        reading.script.before = vec![subject.answer(Some(thing))];
        reading.script.after = vec![subject.answer(None)];
        reading.script.refused = Some((reading.script.after.clone(), "not-found"));
        reading.reads = vec![subject.read];
        Ok(reading)
    }

    /// Conditions that hold of a thing until the target marks it as deleted.
    fn marks_of_deletion(&self, subject: &Subject<'a, 'd>) -> Vec<String> {
        let property = |name| self.schemas.property(&subject.node, name);
        let flags = ["deleted", "is_deleted"].into_iter().filter_map(property);
        let flags = flags.filter(|(_, node)| node.kind == Kind::Flag);
        let mut marks: Vec<_> =
            flags.map(|(key, _)| format!("not {}", access(&subject.thing, &[key]))).collect();
        if let Some((key, _)) = property("deleted_at") {
            // Go writes a time that is not set as the year 1.
            let field = access(&subject.thing, &[key]);
            marks.push(format!("({field} or '0') | string < '1'"));
        }
        for (key, node) in ["status", "state"].into_iter().filter_map(property) {
            let states = node.choices.iter().filter_map(|choice| choice.as_str());
            let ended = states.filter(|state| among(&state.to_ascii_lowercase(), ENDED));
            // A thing that is cancelled or archived can often still be deleted.
            let verb = self.operation.summary.to_ascii_lowercase();
            let is_meant = |state: &&str| {
                let state = state.to_ascii_lowercase();
                state == "deleted" || verb.starts_with(&state[..5])
            };
            let field = access(&subject.thing, &[key]);
            marks.extend(
                ended.filter(is_meant).take(2).map(|it| format!("{field} != {}", literal(it))),
            );
        }
        marks
    }

    /// Whether the thing has a life of its own, in which a deletion may be one step.
    fn may_linger(&self, subject: &Subject<'a, 'd>) -> bool {
        let has = |node, name| self.schemas.property(node, name).is_some();
        let metadata = self.schemas.property(&subject.node, "metadata").map(|(_, node)| node);
        let signs = ["status", "state", "active", "archived", "deletion_timestamp", "delete_time"];
        let is_undescribed =
            subject.payload.is_some() && subject.node.is_opaque() && !subject.is_entry();
        is_undescribed
            || signs.iter().any(|name| has(&subject.node, name))
            || metadata.as_ref().is_some_and(|node| has(node, "deletion_timestamp"))
    }
}
