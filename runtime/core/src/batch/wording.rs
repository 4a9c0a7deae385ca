//! What an agent is told of a batch as a whole.
//!
//! Invariant (P4): it says of each step whether it happened.

use super::Batch;
use crate::{
    code::Code,
    outcome::sentence,
    proposal::{Proposal, Stage, State},
    undo::Undone,
};

/// How many of the steps that have ended a batch are quoted. Each step's own answer has the rest.
const MOST_QUOTED: usize = 3;
const CHECK_AGAIN: &str = "Check this batch again by its id; do not propose it again.";

impl Batch {
    pub fn code(&self) -> Code {
        match (self.state(), self.obstacles().next()) {
            (State::Planning, _) => Code::Planning,
            (State::Pending, _) => Code::NeedsApproval,
            (State::Approved, _) => Code::Approved,
            (State::Running, _) => Code::Running,
            (State::Executed, _) => Code::Executed,
            (State::Accepted, _) => Code::Accepted,
            _ if self.steps.iter().any(is_done) && !self.steps.iter().all(has_happened) => {
                Code::PartlyDone
            }
            (_, Some((_, step))) => step.code(),
            (_, None) => Code::BatchEnded,
        }
    }

    pub fn message(&self) -> String {
        match self.state() {
            State::Planning => {
                format!("Nothing has been done yet: its steps are being planned. {CHECK_AGAIN}")
            }
            State::Pending => {
                let reasons = self.first().record().reasons_to_ask();
                let deadline = self.first().stage().due().unwrap_or_default();
                format!(
                    "Nothing has been done: the whole batch waits for a person to decide, until \
                     {deadline}. {reasons} {CHECK_AGAIN}"
                )
            }
            State::Approved => {
                format!("Nothing has been done yet: it is allowed, and about to run. {CHECK_AGAIN}")
            }
            State::Running => format!("It is being carried out. {} {CHECK_AGAIN}", self.tally()),
            State::Executed => {
                "Every step is done, and confirmed by reading its target back.".into()
            }
            State::Accepted => format!("{} Do not repeat it.", self.tally()),
            State::Denied => format!("Nothing was done. {}", self.causes()),
            State::Failed => format!("Nothing has changed. {} {}", self.tally(), self.causes()),
            State::Unconfirmed if !self.steps.iter().any(Proposal::may_have_had_effect) => {
                format!("It has ended. {} {}", self.tally(), self.causes())
            }
            State::Unconfirmed => {
                let how = match self.has_ended_early() {
                    true => "It has ended early",
                    false => "No step is left to run, but not all are confirmed",
                };
                format!(
                    "{how}. A batch is no transaction, and takes nothing back by itself. Do not \
                     propose it again as it is. {} {}",
                    self.tally(),
                    self.causes()
                )
            }
        }
    }

    pub fn has_ended_early(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.state(), State::Denied | State::Failed))
    }

    /// Which steps have happened, and which have not.
    pub fn tally(&self) -> String {
        let groups: [(_, &[State]); 7] = [
            ("Done and confirmed", &[State::Executed]),
            ("Accepted by the target, which no read can confirm", &[State::Accepted]),
            ("May have happened", &[State::Unconfirmed]),
            ("On its way", &[State::Running]),
            ("Sent, and changed nothing", &[State::Failed]),
            ("Never sent", &[State::Denied]),
            ("Not sent yet", &[State::Planning, State::Pending, State::Approved]),
        ];
        let told = groups.into_iter().filter_map(|(what, states)| {
            self.tell(what, |step| step.finding().is_none() && states.contains(&step.state()))
        });
        let found =
            [("Happened, by a person's word", true), ("Did not happen, by a person's word", false)];
        let found = found.map(|(what, happened)| {
            self.tell(what, |step| step.finding().is_some_and(|it| it.happened == happened))
        });
        Vec::from_iter(told.chain(found.into_iter().flatten())).join(" ")
    }

    /// `None` where no step is undone.
    pub fn undone_since(&self, undone: &Undone) -> Option<String> {
        self.tell("Undone since", |step| undone.contains_key(&step.id()))
    }

    fn tell(&self, what: &str, fits: impl Fn(&Proposal) -> bool) -> Option<String> {
        let steps = (1..).zip(&self.steps).filter(|(_, step)| fits(step));
        Some(format!("{what}: {}.", numbered(steps.map(|(number, _)| number))?))
    }

    /// Why it has ended early.
    pub fn causes(&self) -> String {
        let all: Vec<_> = self.obstacles().map(|(number, step)| (number, cause(step))).collect();
        if all.len() == self.steps.len() && all.iter().all(|(_, cause)| *cause == all[0].1) {
            return all[0].1.clone();
        }
        let quoted =
            all.iter().take(MOST_QUOTED).map(|(number, why)| format!("Step {number}: {why}"));
        let further = numbered(all.iter().skip(MOST_QUOTED).map(|(number, _)| *number));
        Vec::from_iter(quoted.chain(further.map(|steps| format!("See also {steps}.")))).join(" ")
    }
}

fn is_done(step: &Proposal) -> bool {
    matches!(step.state(), State::Executed | State::Accepted)
}

fn has_happened(step: &Proposal) -> bool {
    is_done(step) || step.finding().is_some_and(|finding| finding.happened)
}

fn cause(step: &Proposal) -> String {
    match step.stage() {
        Stage::Denied(denial) => sentence(&denial.cause.message),
        Stage::Failed { cause, .. } => sentence(&cause.message),
        _ => step.message(),
    }
}

/// Such as "step 2" or "steps 1 to 3, 5". `None` for no number.
fn numbered(ascending: impl Iterator<Item = usize>) -> Option<String> {
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for number in ascending {
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == number => *last = number,
            _ => runs.push((number, number)),
        }
    }
    let noun = if runs.first()?.0 == runs.last()?.1 { "step" } else { "steps" };
    let runs = runs.iter().map(|(first, last)| match last - first {
        0 => first.to_string(),
        1 => format!("{first}, {last}"),
        _ => format!("{first} to {last}"),
    });
    Some(format!("{noun} {}", Vec::from_iter(runs).join(", ")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn steps_are_named_in_runs() {
        let named = |numbers: &[usize]| super::numbered(numbers.iter().copied());
        assert_eq!(named(&[]), None);
        assert_eq!(named(&[2]).unwrap(), "step 2");
        assert_eq!(named(&[1, 2, 3, 5, 7, 8]).unwrap(), "steps 1 to 3, 5, 7, 8");
    }
}
