//! Puts the hash of a long text in its place, for an agent whose refusals store too much.

use std::sync::Arc;

use serde_json::Value;

use super::{Proposal, Stage};
use crate::{audit::Entry, digest::Digest};

/// Room for a message of Writgate's own.
const LONGEST_KEPT_BYTES: usize = 256;

/// Whoever has the text can still show that it was this one.
fn hash_if_long(text: &str) -> Option<String> {
    (text.len() > LONGEST_KEPT_BYTES).then(|| Digest::of(text).to_string())
}

impl Entry {
    /// What is not a text is hashed as its JSON.
    pub fn cut_texts(&mut self) {
        for value in self.detail.values_mut() {
            let hash = match &*value {
                Value::String(text) => hash_if_long(text),
                other => hash_if_long(&other.to_string()),
            };
            if let Some(hash) = hash {
                *value = hash.into();
            }
        }
    }
}

impl Proposal {
    /// Only a proposal that is denied before it is first stored is cut, since nobody will decide on
    /// its texts. The intent stays whole, since it is what policy judged.
    pub fn cut_texts(&mut self) {
        if self.revision() > 0 || !matches!(self.stage(), Stage::Denied(_)) {
            return;
        }
        self.unsaved.iter_mut().for_each(Entry::cut_texts);
        let request = &mut Arc::make_mut(&mut self.record).request;
        for text in [&mut request.reason].into_iter().chain(&mut request.source) {
            if let Some(hash) = hash_if_long(text) {
                *text = hash;
            }
        }
    }
}
