//! Reads of the things that stand above an operation's path.

use serde_json::json;

use super::{Context, subject::Subject};
use crate::{
    description::{Method, Segment},
    handler::Reading,
    inputs::Inputs,
};

/// Where a proposed change, such as a pull request, has its newest commit.
const HEADS: &str = "head.sha diff_refs.head_sha source.commit.hash from_ref.latest_commit \
    last_merge_source_commit.commit_id";
/// Where it has the branch that it is for.
const BASES: &str = "base.ref target_branch destination.branch.name to_ref.id target_ref_name";

impl<'a, 'd> Context<'a, 'd> {
    /// The nearest comes first.
    fn parents(&self, inputs: &Inputs) -> impl Iterator<Item = Subject<'a, 'd>> {
        let stem = self.operation.stem();
        let paths = (1..stem.len()).rev().map(|length| &stem[..length]);
        paths
            .filter(|path| matches!(path.last(), Some(Segment::Parameter(_))))
            .filter_map(|path| self.operations.at(Method::Get, path))
            .filter_map(|read| Subject::at(self, read, "parent", inputs).ok())
            .filter(|parent| parent.payload.as_ref().is_some_and(|it| !it.is_list()))
    }

    /// A read that answers only 204 or 404 says 404 as well where what it asks about is not there.
    pub(crate) fn require_parent(&self, inputs: &Inputs, reading: &mut Reading) {
        if reading.reads.iter().any(|read| read.may_be_missing)
            && let [exists] = &mut reading.facts[..]
            && let Some(parent) = self.parents(inputs).next()
        {
            exists.value += " or parent is undefined";
            reading.reads.push(parent.read);
            let note = "After a 404, `parent` is read. If that is missing too, the action fails, \
                        since `false` would mislead.";
            reading.notes.push(note.into());
        }
    }

    /// A merge or a review is meant for the commits that the approver saw, so new ones are drift.
    pub(crate) fn add_head_commit(&self, inputs: &Inputs, reading: &mut Reading) {
        let has_head = |parent: &Subject<'a, 'd>| parent.text_at(self, HEADS).is_some();
        let parent = self.parents(inputs).find(has_head);
        let Some(mut parent) = parent.filter(|_| self.operation.method != Method::Delete) else {
            return;
        };
        let is_same = |template: &str| template == parent.read.address.template;
        if let Some(read) = reading.reads.iter().find(|read| is_same(&read.address.template)) {
            parent.thing = parent.thing.replacen("parent", &read.name, 1);
        } else {
            reading.reads.push(parent.read.clone());
        }
        for (name, paths) in [("title", "title"), ("head_commit", HEADS), ("base_branch", BASES)] {
            parent.add_text(self, name, paths, reading);
        }
        let script = &mut reading.script;
        let refused = script.refused.as_mut().map(|(before, _)| before);
        for before in [&mut script.before].into_iter().chain(refused) {
            before.push(parent.answer(Some(json!({}))));
        }
    }
}
