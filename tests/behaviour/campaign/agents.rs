//! Agents that propose the script's wishes, repeat themselves, and sometimes withdraw.

use std::sync::atomic::Ordering::SeqCst;

use reqwest::Method;

use super::{
    Run,
    cluster::{Caller, Victim},
};
use crate::harness::Value;

pub(super) fn propose(run: &Run) {
    while let Some(wish) =
        run.script.wishes.get(run.progress.fetch_add(1, SeqCst)).filter(|_| run.goes_on())
    {
        let agent = Caller::Agent(wish.agent);
        let path = if wish.waits { "/v1/proposals?wait=0.5" } else { "/v1/proposals" };
        run.crash_at("as a proposal is sent", Victim::Any);
        for _ in 0..=wish.repeats {
            let answer = run.ask(agent, Method::POST, path, &wish.request());
            let Some(id) = answer["proposal_id"].as_str() else {
                panic!("wish {} got {answer}", wish.number)
            };
            if wish.withdraws {
                run.ask(agent, Method::DELETE, &format!("/v1/proposals/{id}"), &Value::Null);
            }
        }
    }
}
