//! Checks a guest's plan against its manifest and the limits on a plan's size.
//!
//! Invariant (P2): policy and people are only asked about writes that the host would send.

use std::ops::RangeInclusive;

use writgate_core::{
    batch::MAX_STEPS,
    code::Code,
    observation::{Check, Expectation},
    plan::{Mail, Plan, PlannedWrite},
    text::excerpt,
    undo::Undo,
    value::{Failure, MAX_INTEGER, Value},
};

use super::{ConnectionKind, Manifest};
use crate::mail::is_message_id;

const MAX_PLAN_BYTES: usize = 1 << 20;
const MAX_SUMMARY_CHARS: usize = 4000;
const MAX_TARGETS: usize = 100;
const MAX_TARGET_CHARS: usize = 512;
/// Each takes one of the 100 host calls that `apply` has by default.
const MAX_WRITES: usize = 64;
const MAX_STATEMENTS: usize = 64;
const MAX_RECIPIENTS: usize = 100;
const MAX_EXPECTATIONS: usize = 500;

impl Manifest {
    /// Every refusal has the code `invalid-plan`.
    pub fn check_plan(&self, plan: &Plan) -> Result<(), Failure> {
        self.check_parts(plan).map_err(|fault| {
            Failure::new(Code::InvalidPlan, format!("the handler's plan is not valid: {fault}"))
        })
    }

    /// For what `targets` returns, which may be nothing.
    pub fn check_named_targets(targets: &[String]) -> Result<(), Failure> {
        let checked = count(targets.len(), 0..=MAX_TARGETS, "targets");
        checked.and_then(|()| check_targets(targets)).map_err(|fault| {
            let message = format!("the handler's list of targets is not valid: {fault}");
            Failure::new(Code::InvalidPlan, message)
        })
    }

    fn check_parts(&self, plan: &Plan) -> Result<(), String> {
        if plan.summary.trim().is_empty() {
            return Err("it has no summary".into());
        }
        count(plan.summary.chars().count(), 1..=MAX_SUMMARY_CHARS, "characters in its summary")?;
        count(plan.targets.len(), 1..=MAX_TARGETS, "targets")?;
        count(plan.writes.len(), 1..=MAX_WRITES, "writes")?;
        count(plan.expect.len(), 0..=MAX_EXPECTATIONS, "expectations")?;
        check_targets(&plan.targets)?;
        if self.connection == ConnectionKind::Postgres && plan.writes.len() > 1 {
            return Err("it has several writes; put all statements into one SQL write".into());
        }
        plan.writes.iter().try_for_each(|write| self.check_write(write))?;
        for (index, write) in plan.writes.iter().enumerate() {
            if let PlannedWrite::Http(request) = write {
                request.check_placeholders(index)?;
            }
        }
        plan.expect.iter().try_for_each(check_expectation)?;
        if let Some(Undo::By(reversals)) = &plan.undo {
            count(reversals.len(), 1..=MAX_STEPS, "reversals")?;
            reversals.iter().flat_map(|each| &each.unchanged).try_for_each(check_expectation)?;
            if !reversals.iter().flat_map(|each| each.params.values()).all(has_only_whole_numbers) {
                return Err(
                    "a reversal has a number that is not whole; give a decimal as a text".into()
                );
            }
        }
        let bytes = serde_json::to_vec(plan).map_err(|error| error.to_string())?;
        count(bytes.len(), 0..=MAX_PLAN_BYTES, "bytes")
    }

    fn check_write(&self, write: &PlannedWrite) -> Result<(), String> {
        match (self.connection, write) {
            (ConnectionKind::Http, PlannedWrite::Http(_))
            | (ConnectionKind::Mcp, PlannedWrite::Tool(_)) => {}
            (ConnectionKind::Postgres, PlannedWrite::Sql(statements)) => {
                count(statements.len(), 1..=MAX_STATEMENTS, "SQL statements")?;
                let mut arguments = statements.iter().flat_map(|each| &each.arguments);
                arguments.try_for_each(|(name, value)| check_value(name, value))?;
            }
            (ConnectionKind::Smtp, PlannedWrite::Mail(mail)) => check_mail(mail)?,
            (kind, _) => {
                let write = excerpt(&write.to_string(), 100);
                return Err(format!("`{write}` cannot be sent over a connection of kind `{kind}`"));
            }
        }
        self.routes.check_write(write).map_err(|failure| failure.message)
    }
}

fn count(found: usize, allowed: RangeInclusive<usize>, what: &str) -> Result<(), String> {
    match allowed.into_inner() {
        (min, _) if found < min => Err(format!("it has no {what}")),
        (_, max) if found > max => Err(format!("it has {found} {what}, above the limit of {max}")),
        _ => Ok(()),
    }
}

fn check_targets(targets: &[String]) -> Result<(), String> {
    for (index, target) in targets.iter().enumerate() {
        count(target.chars().count(), 1..=MAX_TARGET_CHARS, "characters in a target's id")?;
        check_one_line(target, "the target")?;
        // A target that is named twice would be counted twice against a limit.
        if targets.iter().take(index).any(|earlier| earlier == target) {
            return Err(format!("it names the target `{}` twice", excerpt(target, 100)));
        }
    }
    Ok(())
}

fn check_mail(mail: &Mail) -> Result<(), String> {
    count(mail.recipients.len(), 1..=MAX_RECIPIENTS, "recipients")?;
    count(mail.recipients.len() + mail.headers.cc.len(), 0..=MAX_RECIPIENTS, "recipients")?;
    if let Some(id) = mail.headers.message_ids().find(|id| !is_message_id(id)) {
        let id = excerpt(id, 100);
        return Err(format!("`{id}` is not one message id, such as `<1234@example.com>`"));
    }
    mail.headers.addresses().try_for_each(|address| check_one_line(address, "the address"))?;
    check_one_line(&mail.sender, "the sender")?;
    check_one_line(&mail.subject, "the subject")?;
    mail.recipients.iter().try_for_each(|recipient| check_one_line(recipient, "the recipient"))
}

fn check_one_line(text: &str, what: &str) -> Result<(), String> {
    if text.contains(char::is_control) {
        return Err(format!("{what} `{}` holds a control character", excerpt(text, 100)));
    }
    Ok(())
}

/// An intent holds no others, so that its bytes are the same whoever writes them.
fn has_only_whole_numbers(json: &serde_json::Value) -> bool {
    use serde_json::Value::{Array, Number, Object};
    match json {
        Number(number) => {
            number.as_i64().is_some_and(|it| (-MAX_INTEGER..=MAX_INTEGER).contains(&it))
        }
        Array(items) => items.iter().all(has_only_whole_numbers),
        Object(fields) => fields.values().all(has_only_whole_numbers),
        _ => true,
    }
}

fn check_expectation(Expectation { name, check }: &Expectation) -> Result<(), String> {
    match check {
        Check::Equals(value) => check_value(name, value),
        Check::OneOf(values) if !values.is_empty() => {
            values.iter().try_for_each(|value| check_value(name, value))
        }
        Check::Between(low, high) if low <= high => {
            [low, high].into_iter().try_for_each(|end| check_value(name, &Value::Integer(*end)))
        }
        Check::OneOf(_) | Check::Between(..) => {
            Err(format!("no value can meet what it expects of `{}`", excerpt(name, 100)))
        }
        Check::Contains(_) | Check::Absent => Ok(()),
    }
}

/// The intent's canonical JSON would round a larger integer, and so change what was decided on.
fn check_value(name: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Integer(integer) if !(-MAX_INTEGER..=MAX_INTEGER).contains(integer) => {
            Err(format!("`{}` is {integer}, beyond ±2^53; make it a text", excerpt(name, 100)))
        }
        _ => Ok(()),
    }
}
