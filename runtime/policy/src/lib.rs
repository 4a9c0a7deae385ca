//! Cedar policy: allow, escalate or block.
//!
//! Loading refuses a rule that is wrong or that would silently never match. Deciding evaluates
//! only the rules whose scope covers the intent, and any doubt blocks (P5).

mod annotations;
mod comparisons;
mod context;
mod decide;
mod decimal;
mod errors;
mod explain;
mod fields;
mod index;
mod items;
mod load;
mod names;
mod outlook;
mod permits;
mod principals;
mod request;
mod rule;
mod shapes;
#[cfg(test)]
mod tests;
mod typecheck;
mod values;
mod vocabulary;

use writgate_core::{
    digest::Digest,
    names::{ActionName, ConnectionName},
};
use writgate_schema::Schema;

pub use crate::{
    decide::Policies,
    errors::{PolicyError, PolicyErrors},
    explain::{Explanation, Finding, Outcome},
    permits::Permit,
    principals::{AttributeConflict, AttributeType, Principals},
};

#[derive(Clone, Debug)]
pub struct PolicyFile {
    /// The file's name as messages show it. A rule without an `@id` is named after it.
    pub name: String,
    pub text: String,
}

/// What policy needs to know of a pinned action.
#[derive(Clone, Copy, Debug)]
pub struct ActionSchema<'a> {
    pub name: &'a ActionName,
    pub connection: &'a ConnectionName,
    pub schema: &'a Schema,
    pub is_read: bool,
}

impl PolicyFile {
    /// Stands for a whole policy.
    pub fn digest(all: &[Self]) -> Digest {
        let parts = all.iter().flat_map(|file| [file.name.as_bytes(), file.text.as_bytes()]);
        Digest::of_parts(&Vec::from_iter(parts))
    }
}
