//! People who approve, deny or ignore what is pending, and recheck what is unconfirmed.

use std::{collections::HashSet, thread, time::Instant};

use reqwest::Method;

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
            let verbs: &[_] = match *state {
                "pending" => &[(6, Some("approve")), (1, Some("deny")), (5, None)],
                _ => &[(1, Some("recheck")), (3, None)],
            };
            let Some(verb) = run.dice.pick(&format!("person {person} on {state}"), wish, verbs)
            else {
                continue;
            };
            if verb == "approve" {
                run.record.lock().votes.push((id.into(), person, Instant::now()));
            }
            let shown = json!({ "intent_hash": proposal["intent_hash"] });
            run.ask(caller, Method::POST, &format!("/v1/proposals/{id}/{verb}"), &shown);
        }
        thread::sleep(TICK * 4);
    }
}
