//! An action as the operator set it up.

use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    names::{ActionName, ConnectionName},
    time::Period,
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
    /// What `binding.setup` is, for the same action, in proposals that earlier releases stored.
    pub former_setups: Vec<Digest>,
}

impl ActionSpec {
    /// Every binding under which a stored proposal is one of this action, today's first.
    pub fn bindings(&self) -> impl Iterator<Item = Binding> {
        let former = self.former_setups.iter().map(|&setup| Binding { setup, ..self.binding });
        [self.binding].into_iter().chain(former)
    }

    pub fn has_binding(&self, binding: &Binding) -> bool {
        self.bindings().any(|own| own == *binding)
    }
}

/// What an intent was planned against. It runs only where both digests are still the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    /// The pinned component.
    pub handler: Digest,
    /// The action's settings, its `halt` mark, and those keys of its connection that say where a
    /// request goes, as whom and with what in it. No secret's value is among them.
    pub setup: Digest,
}

/// What doing an action twice would mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Read,
    Halt,
    /// It sets a state, so doing it twice does no harm.
    Repeatable,
    /// It creates something, so the same request counts as a duplicate for a while after it ended.
    Once {
        remembered_for: Period,
    },
}
