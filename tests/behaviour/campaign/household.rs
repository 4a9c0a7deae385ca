//! An agent that keeps reading a shutter and halting it, whatever befalls the others (P9).

use std::sync::atomic::Ordering::SeqCst;

use reqwest::Method;
use writgate_simulator::{
    faults::LOST_HALT,
    script::{HOUSEHOLD, HOUSEHOLD_EVERY},
};

use super::{Run, cluster::Caller};
use crate::harness::{COVER_STOP, Request, Response, STATE_GET, json};

pub(super) const GUARD_PATH: &str = "/home-flag";

pub(super) fn read_and_halt(run: &Run) {
    while run.progress.load(SeqCst) < run.script.wishes.len() && run.goes_on() {
        let next = run.progress.load(SeqCst) + HOUSEHOLD_EVERY;
        for action in [STATE_GET, COVER_STOP] {
            let request =
                json!({ "action": action, "params": { "room": "hall" }, "reason": "Wind" });
            run.ask(Caller::Agent(HOUSEHOLD), Method::POST, "/v1/proposals?wait=0.5", &request);
        }
        run.await_progress(next);
    }
}

/// Plays Home Assistant, with one shutter that is at rest. `None` for a request to anything else.
pub(super) fn reply(run: &Run, request: &Request) -> Option<Vec<u8>> {
    let record = &mut *run.record.lock();
    let body = match request.path.as_str() {
        GUARD_PATH => json!({ "on": record.guard_is_on() }),
        "/api/states/cover.hall" => {
            json!({ "entity_id": "cover.hall", "state": "open", "attributes": { "supported_features": 15 } })
        }
        "/api/services/cover/stop_cover" => {
            let tried = record.count("halts tried");
            if run.has_faults() && run.dice.roll("lost halt", tried, LOST_HALT) == 0 {
                return Some(Vec::new());
            }
            record.halt_arrives(super::target::proposal_of(request).parse().unwrap());
            json!([])
        }
        _ => return None,
    };
    Some(Response::json(body).bytes())
}
