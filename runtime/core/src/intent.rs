//! The bytes that are stored, hashed, shown and run.
//!
//! Invariant (P2): an [`Intent`] cannot be changed, and its content is what its bytes say.

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    action::Binding,
    digest::Digest,
    identity::Agent,
    names::{ActionName, ConnectionName, ProposalId},
    plan::Plan,
    value::Fields,
};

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
    /// Absent until `inspect` has run, and where the handler has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Fields>,
    /// Absent in the intent of a `read` grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
}

impl IntentContent {
    /// Each target as `connection/id`, sorted and once. Empty without a plan.
    pub fn targets(&self) -> Vec<String> {
        let ids = self.plan.iter().flat_map(|plan| &plan.targets);
        let mut targets: Vec<_> = ids.map(|id| format!("{}/{id}", self.connection)).collect();
        targets.sort();
        targets.dedup();
        targets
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
        let text = serde_json_canonicalizer::to_string(&content)?;
        Ok(Self::new(content, text))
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
