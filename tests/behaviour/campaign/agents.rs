//! Agents that propose the script's wishes, repeat themselves, and sometimes withdraw.

use std::sync::atomic::Ordering::SeqCst;

use reqwest::Method;
use writgate_simulator::script::Wish;

use super::{
    Run,
    cluster::{Caller, Victim},
};
use crate::harness::Value;

pub(super) fn propose(run: &Run) {
    while let Some(wish) =
        run.script.wishes.get(run.progress.fetch_add(1, SeqCst)).filter(|_| run.goes_on())
    {
        run.crash_at("as a proposal is sent", Victim::Any);
        for _ in 0..=wish.repeats {
            if let Some(id) = ask_for(run, wish).filter(|_| wish.withdraws) {
                let path = format!("/v1/proposals/{id}");
                run.ask(Caller::Agent(wish.agent), Method::DELETE, &path, &Value::Null);
            }
        }
    }
}

/// Proposes again the latest wishes that were sent, as agents do whose answers were lost.
pub(super) fn retry_what_was_sent(run: &Run) {
    let wishes = run.script.to_retry(&run.record.lock());
    for wish in wishes {
        run.count("retries after a change");
        ask_for(run, wish);
    }
}

/// The proposal's id. There is none while the operator has taken the action away.
fn ask_for(run: &Run, wish: &Wish) -> Option<String> {
    let path = if wish.waits { "/v1/proposals?wait=0.5" } else { "/v1/proposals" };
    let asked = run.record.lock().tick();
    let answer = run.ask(Caller::Agent(wish.agent), Method::POST, path, &wish.request());
    if answer["state"] == "denied" {
        run.record.lock().denials.push((wish.number, asked));
    }
    let id = answer["proposal_id"].as_str().map(Into::into);
    assert!(
        id.is_some() || answer["code"] == "unknown-action",
        "wish {} got {answer}",
        wish.number
    );
    id
}
