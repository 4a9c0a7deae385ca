//! An action as the operator set it up.

use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    names::{ActionName, ConnectionName},
    value::Fields,
};

#[derive(Clone, Debug)]
pub struct ActionSpec {
    pub name: ActionName,
    pub connection: ConnectionName,
    /// Checked against the handler's manifest, with its defaults filled in.
    pub settings: Fields,
    pub halt: bool,
    pub binding: Binding,
}

/// What an intent was planned against. It runs only where both digests are still the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    /// The pinned component.
    pub handler: Digest,
    /// The action's settings, its `halt` mark and its connection, without secret values.
    pub setup: Digest,
}
