//! Batches and undo. An undo can be a proposal or a batch, so these go by paths and not by ids.

use serde_json::{Value, json};

use super::{Api, Reply, eventually_some};

impl Api {
    /// Waits for an outcome or for `pending`.
    #[track_caller]
    pub(crate) fn propose_batch(&self, steps: &[Value]) -> Reply {
        self.post("/v1/batches?wait=45", json!({ "steps": steps, "reason": "A test" }))
    }

    #[track_caller]
    pub(crate) fn submit_batch(&self, steps: &[Value]) -> Reply {
        self.post("/v1/batches", json!({ "steps": steps, "reason": "A test" }))
    }

    #[track_caller]
    pub(crate) fn await_end(&self, path: &str) -> Reply {
        let is_open = |reply: &Reply| {
            matches!(reply["state"].as_str(), Some("planning" | "pending" | "approved" | "running"))
        };
        eventually_some("it has ended", || Some(self.get(path)).filter(|reply| !is_open(reply)))
    }

    /// Approves what this person is shown, and waits for the outcome.
    #[track_caller]
    pub(crate) fn approve_at(&self, path: &str) -> Reply {
        let shown = self.get(path);
        let shown = json!({ "intent_hash": shown["intent_hash"], "round": shown["round"] });
        self.post(&format!("{path}/approve?wait=45"), shown)
    }

    #[track_caller]
    pub(crate) fn undo(&self, path: &str) -> Reply {
        self.post(&format!("{path}/undo?wait=45"), "{}")
    }

    /// Asks for the undo as this person, and approves it.
    #[track_caller]
    pub(crate) fn take_back(&self, done: &Reply) -> Reply {
        let undo = self.undo(&done.path()).assert_state("pending");
        self.approve_at(&undo.path()).assert_state("executed")
    }
}

impl Reply {
    /// Of the proposal or the batch that it tells of.
    #[track_caller]
    pub(crate) fn path(&self) -> String {
        match self["batch_id"].as_str() {
            Some(id) if self["proposal_id"].is_null() => format!("/v1/batches/{id}"),
            _ => format!("/v1/proposals/{}", self.id()),
        }
    }
}
