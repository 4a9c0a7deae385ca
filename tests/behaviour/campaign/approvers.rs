//! People who approve, deny or ignore what is pending, and recheck what is unconfirmed.

use std::{collections::HashSet, thread};

use reqwest::Method;
use writgate_simulator::script::{Verb, verb};

use super::{Run, TICK, cluster::Caller};
use crate::harness::{Value, json};

pub(super) fn decide(run: &Run, person: usize) {
    let (caller, mut dealt_with) = (Caller::Person(person), HashSet::new());
    for state in ["pending", "pending", "pending", "unconfirmed"]
        .iter()
        .cycle()
        .take_while(|_| run.goes_on())
    {
        let page = run.ask(
            caller,
            Method::GET,
            &format!("/v1/proposals?state={state}&limit=20"),
            &Value::Null,
        );
        for proposal in page["proposals"].as_array().into_iter().flatten() {
            let id = proposal["proposal_id"].as_str().unwrap();
            if !dealt_with.insert(format!("{id} {state} {}", proposal["round"])) {
                continue;
            }
            // The household's proposals stand for no wish.
            let Ok(wish) = proposal["reason"].as_str().unwrap().parse() else { continue };
            let verb = match verb(run.dice, person, state.parse().unwrap(), wish) {
                Some(Verb::Approve) => {
                    let record = &mut *run.record.lock();
                    let vote = (id.parse().unwrap(), person, record.tick());
                    record.votes.push(vote);
                    "approve"
                }
                Some(Verb::Deny) => "deny",
                Some(Verb::Recheck) => "recheck",
                None => continue,
            };
            let shown = json!({ "intent_hash": proposal["intent_hash"] });
            run.ask(caller, Method::POST, &format!("/v1/proposals/{id}/{verb}"), &shown);
        }
        thread::sleep(TICK * 4);
    }
}
