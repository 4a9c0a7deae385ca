//! The checks that every handler gets in addition to its own cases.

use std::sync::Arc;

use writgate_core::{code::Code, value::Failure};

use super::{
    file::{Answers, Case, FinalState, Reply, Script},
    run::{Harness, Run},
    script::Unscripted,
};
use crate::cases::CaseResult;

/// The handler may refuse a value at the edge of its bounds, but not break on it.
pub(super) async fn edges(harness: &Harness, runs: &[(&Case, Run)]) -> CaseResult {
    // The case that gets furthest takes the edges through the most code.
    let sound = runs.iter().filter(|(_, run)| run.trace.faults.is_empty());
    let typed = sound.filter_map(|(case, run)| Some((case, run, run.trace.params.as_ref()?)));
    let base =
        typed.min_by_key(|(_, run, _)| (run.end != FinalState::Executed, run.trace.plan.is_none()));
    let Some((case, _, params)) = base else {
        let why = "this needs a case to start from, whose params are valid and which runs cleanly";
        return result("values at the edges of the bounds break nothing".into(), vec![why.into()]);
    };
    let record = &harness.handler.schema().params;
    let edges = record.edges(params, &case.settings, harness.caps.request_bytes);
    let (mut differences, mut breaks_a_path) = (Vec::new(), false);
    for edge in &edges {
        let run =
            harness.run(&case.settings, &edge.fields, &case.script, Unscripted::NearestReply).await;
        let faults = run.trace.faults.iter();
        differences.extend(faults.map(|fault| format!("with {}: {}", edge.what, describe(fault))));
        breaks_a_path |= run.trace.faults.iter().any(|fault| fault.code == Code::InvalidPath);
    }
    if breaks_a_path {
        differences.push(
            "narrow a param that stands in a path, with `@min-length(1)` or a `@pattern`".into(),
        );
    }
    result(format!("the edges of the bounds break nothing ({} tried)", edges.len()), differences)
}

/// Checks that a write without effect is not `executed`. `None` if the handler never confirms a write.
pub(super) async fn unchanged_target(
    harness: &Harness,
    runs: &[(&Case, Run)],
) -> Option<CaseResult> {
    let plans: Vec<_> = runs.iter().filter_map(|(_, run)| run.trace.plan.as_ref()).collect();
    let expects_nothing = !plans.is_empty() && plans.iter().all(|plan| plan.expect.is_empty());
    if harness.handler.is_read() || expects_nothing {
        return None;
    }
    // A handler whose read shows only a part of each write is never `executed`, and must still
    // notice when that part is missing.
    let (best, word) = match runs.iter().any(|(_, run)| run.end == FinalState::Executed) {
        true => (FinalState::Executed, "executed"),
        false => (FinalState::Accepted, "accepted"),
    };
    let (mut tried, mut differences) = (0, Vec::new());
    for (case, run) in runs {
        if run.end != best || case.script.after.is_empty() {
            continue;
        }
        tried += 1;
        let script = Arc::new(Script {
            before: case.script.before.clone(),
            after: Answers::new(),
            writes: case.script.writes.iter().map(accepting).collect(),
        });
        let idle = harness.run(&case.settings, &case.params, &script, Unscripted::NotFound).await;
        let without = format!("without its `after`, \"{}\" ({})", case.name, case.place);
        let faults = idle.trace.faults.iter();
        differences.extend(faults.map(|fault| format!("{without} ends in {}", describe(fault))));
        if idle.end == best || idle.end == FinalState::Executed {
            differences.push(format!("{without} is still {word}"));
            differences.push(
                "`observe` must report what it read, and the plan must expect what the write changes"
                    .into(),
            );
        }
    }
    if tried == 0 {
        differences.push("this needs a case that is executed, with the change in `after`".into());
    }
    let name = "a target that accepts the write and changes nothing is not called executed";
    Some(result(name.into(), differences))
}

fn accepting(reply: &Reply) -> Reply {
    match reply {
        Reply {
            status: None | Some(200..300), lost: false, refused: None, error: None, ..
        } => reply.clone(),
        _ => Reply::default(),
    }
}

fn describe(Failure { code, message, .. }: &Failure) -> String {
    format!("{code}: {message}")
}

fn result(name: String, differences: Vec<String>) -> CaseResult {
    CaseResult { name, place: None, differences }
}
