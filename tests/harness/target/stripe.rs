//! Stripe, where every `ch_…` but `ch_missing` is a paid charge of $1,000.
//!
//! It ignores `Idempotency-Key`, so that a write that left twice shows as two refunds.

use serde_json::{Value, json};

use super::{Request, Response, Target};

pub(crate) const CHARGE: &str = "ch_test1";
const PAID: u64 = 100_000;

#[derive(Clone)]
pub(super) struct Account {
    refunds: Vec<Value>,
    status: String,
}

impl Default for Account {
    fn default() -> Self {
        Self { refunds: Vec::new(), status: "succeeded".into() }
    }
}

impl Account {
    pub(super) fn answer(&mut self, request: &Request) -> Option<Response> {
        let id = request.last_segment();
        Some(Response::json(if request.is("GET /v1/charges/ch_*") && id != "ch_missing" {
            json!({
                "id": id, "amount": PAID, "amount_refunded": self.refunded(id),
                "currency": "usd", "captured": true, "status": "succeeded",
            })
        } else if request.is("GET /v1/refunds/*") {
            self.refunds.iter().find(|refund| refund["id"] == id)?.clone()
        } else if request.is("GET /v1/refunds") {
            let data: Vec<_> = self.of(&request.field("charge")?).rev().cloned().collect();
            json!({ "data": data, "has_more": false })
        } else if request.is("POST /v1/refunds") {
            let (charge, amount) = (request.field("charge")?, request.field("amount")?);
            let amount: u64 = amount.parse().ok()?;
            if self.refunded(&charge) + amount > PAID {
                return Some(Response::error(400, "The refund is more than what is left"));
            }
            self.refund(&charge, amount, request.field("metadata[writgate_proposal]"))
        } else {
            return None;
        }))
    }

    fn of(&self, charge: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.refunds.iter().filter(move |refund| refund["charge"] == charge)
    }

    fn refunded(&self, charge: &str) -> u64 {
        let standing = self.of(charge).filter(|refund| refund["status"] != "failed");
        standing.filter_map(|refund| refund["amount"].as_u64()).sum()
    }

    fn refund(&mut self, charge: &str, amount: u64, proposal: Option<String>) -> Value {
        let refund = json!({
            "id": format!("re_{}", self.refunds.len() + 1), "charge": charge, "amount": amount,
            "status": self.status, "metadata": { "writgate_proposal": proposal },
        });
        self.refunds.push(refund.clone());
        refund
    }
}

impl Target {
    /// The amounts of the refunds that took effect, oldest first.
    pub(crate) fn refunds(&self) -> Vec<u64> {
        let state = self.state();
        state.world.stripe.refunds.iter().filter_map(|each| each["amount"].as_u64()).collect()
    }

    /// Refunds part of [`CHARGE`] behind the gateway's back.
    pub(crate) fn refund_elsewhere(&self, amount: u64) -> &Self {
        self.state().world.stripe.refund(CHARGE, amount, None);
        self
    }

    /// Sets the status of all refunds, past and future: `pending`, `succeeded` or `failed`.
    pub(crate) fn set_refund_status(&self, status: &str) -> &Self {
        let mut state = self.state();
        state.world.stripe.status = status.into();
        state.world.stripe.refunds.iter_mut().for_each(|refund| refund["status"] = status.into());
        self
    }
}
