//! How a plan is reversed, and how it stands beside other steps of a batch.

use crate::{
    Check, Json, Plan, Reversal,
    host::{self, types::Expectation},
};

impl Reversal {
    /// A proposal of this same action. A `null` among the params is left out.
    pub fn new(params: Json) -> Self {
        Self { handler: None, params: params.to_string(), id_param: None, unchanged: Vec::new() }
    }

    /// It is a proposal of that handler's action on the same connection instead.
    pub fn by(self, handler: impl Into<String>) -> Self {
        Self { handler: Some(handler.into()), ..self }
    }

    /// The host gives this param the id from the receipt.
    pub fn with_id_as(self, param: impl Into<String>) -> Self {
        Self { id_param: Some(param.into()), ..self }
    }

    /// Says what a fact of the reversal must show, in place of the plan's expectations.
    pub fn while_fact(mut self, name: impl Into<String>, check: Check) -> Self {
        self.unchanged.push(Expectation { name: name.into(), check });
        self
    }
}

impl Plan {
    /// Adds a proposal that puts back what the plan changes. Several run in their order.
    pub fn undo(self, reversal: &Reversal) -> Self {
        host::undo::add(reversal);
        self
    }

    /// Tells the approver why this plan cannot be undone.
    pub fn no_undo(self, why: &str) -> Self {
        host::undo::rule_out(why);
        self
    }

    /// It reads and changes only this part of its targets, so a batch can hold it beside a step
    /// that changes another.
    pub fn only_part(self, part: &str) -> Self {
        host::batches::set_parts(&[part.into()]);
        self
    }
}
