//! The bytes that are stored, hashed, shown and run.
//!
//! Invariant (P2): an [`Intent`] cannot be changed, and its content is what its bytes say.

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    action::Binding,
    code::Code,
    digest::Digest,
    identity::Agent,
    names::{ActionName, BatchId, ConnectionName, ProposalId},
    plan::{Plan, PlannedWrite},
    reversal::Undoing,
    text::excerpt,
    value::{Failure, Fields},
};

/// Where a step stands in its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub id: BatchId,
    /// From 0.
    pub index: usize,
    pub steps: usize,
}

pub const INTENT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IntentContent {
    pub version: u32,
    pub proposal_id: ProposalId,
    pub agent: Agent,
    pub action: ActionName,
    pub connection: ConnectionName,
    pub binding: Binding,
    pub params: Fields,
    /// The ids that the handler's `targets` gave before any read. The plan has them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub named_targets: Vec<String>,
    /// Absent until `inspect` has run, and where the handler has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Fields>,
    /// Absent in the intent of a `read` grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Place>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<Undoing>,
}

impl IntentContent {
    /// Each target as `connection/id`, sorted and once. Without a plan, those that were named.
    pub fn targets(&self) -> Vec<String> {
        let ids = self.plan.as_ref().map_or(&self.named_targets, |plan| &plan.targets);
        let mut targets: Vec<_> =
            ids.iter().map(|id| format!("{}/{id}", self.connection)).collect();
        targets.sort();
        targets.dedup();
        targets
    }

    /// The person who asked for this undo, unless its agent did.
    pub fn asked_for_by(&self) -> Option<&str> {
        self.undoes.as_ref()?.person.as_deref()
    }

    /// Whether the same agent asks for the same action with the same params.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        (&self.agent.name, &self.action, &self.params)
            == (&other.agent.name, &other.action, &other.params)
    }

    /// None without a plan.
    pub fn writes(&self) -> &[PlannedWrite] {
        self.plan.as_ref().map_or(&[], |plan| &plan.writes)
    }

    /// The same intent with what was read and planned.
    pub fn planned(&self, facts: Option<Fields>, plan: Plan) -> Result<Self, Failure> {
        plan.check_has_targets(&self.named_targets)?;
        Ok(Self { facts, plan: Some(plan), ..self.clone() })
    }
}

impl Plan {
    /// Policy let the read happen, and other writes waited, on the word of the handler's `targets`.
    pub fn check_has_targets(&self, named: &[String]) -> Result<(), Failure> {
        let Some(missing) = named.iter().find(|id| !self.targets.contains(id)) else {
            return Ok(());
        };
        let message = format!(
            "the handler's plan is not valid: it lacks the target `{}`, which `targets` named",
            excerpt(missing, 100)
        );
        Err(Failure::new(Code::InvalidPlan, message))
    }
}

#[derive(Clone, Debug)]
pub struct Intent(Arc<Sealed>);

#[derive(Debug)]
struct Sealed {
    content: IntentContent,
    text: String,
    hash: Digest,
}

#[derive(Debug, thiserror::Error)]
pub enum IntentError {
    #[error("the intent is not valid: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the intent has format version {0}, and this Writgate reads version {INTENT_VERSION}")]
    Version(u32),
}

impl Intent {
    /// Serialises the content, once, as RFC 8785 has it.
    pub fn seal(content: IntentContent) -> Result<Self, IntentError> {
        let mut value = serde_json::to_value(&content)?;
        sort_keys(&mut value);
        Ok(Self::new(content, serde_json::to_string(&value)?))
    }

    pub fn parse(text: String) -> Result<Self, IntentError> {
        let content: IntentContent = serde_json::from_str(&text)?;
        match content.version {
            INTENT_VERSION => Ok(Self::new(content, text)),
            other => Err(IntentError::Version(other)),
        }
    }

    fn new(content: IntentContent, text: String) -> Self {
        Self(Arc::new(Sealed { hash: Digest::of(&text), content, text }))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn hash(&self) -> Digest {
        self.0.hash
    }
}

impl Deref for Intent {
    type Target = IntentContent;

    fn deref(&self) -> &IntentContent {
        &self.0.content
    }
}

/// An intent has no number but whole ones within ±2^53, so the order of keys is all that RFC 8785
/// asks beyond what `serde_json` writes. The library that also handles the rest takes three times as long.
fn sort_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(sort_keys),
        Value::Object(fields) => {
            fields.values_mut().for_each(sort_keys);
            if fields.keys().all(|key| key.is_ascii()) {
                return fields.sort_keys();
            }
            let mut sorted: Vec<_> = std::mem::take(fields).into_iter().collect();
            sorted.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            fields.extend(sorted);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::{
        proposal::{Kind, samples},
        value::MAX_INTEGER,
    };

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_intents_bytes_are_those_of_rfc_8785(
            texts in prop::collection::btree_map("[aZ_\u{e9}\u{ffef}\u{1f600}]{1,3}", "(?s).{0,8}", 0..8),
            number in -MAX_INTEGER..=MAX_INTEGER,
        ) {
            let params = json!({ "z": [texts], "b": number, "a": null });
            let proposal = samples::approved(Kind::Repeatable, params, &["a"]);
            let intent = proposal.intent();
            prop_assert_eq!(intent.text(), serde_json_canonicalizer::to_string(&**intent).unwrap());
        }
    }
}
