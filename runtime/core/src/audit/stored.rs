//! Reads entries the same way, whichever version stored them.

use std::ops::RangeInclusive;

use super::{
    AuditId, Block, Erasure, Event, Head, Header, Link, LinkError, Record, SignedEntry, Single,
    block::AuthenticBlock, names_one_of,
};
use crate::keys::Keyring;

/// The entries that were signed together, not yet checked.
#[derive(Clone, Debug)]
pub enum Stored {
    Single(Single),
    Block(Block),
}

/// The same once a role's signature was found good.
pub struct Authentic(Form);

enum Form {
    Single(Single, Link),
    Block(AuthenticBlock),
}

impl Stored {
    /// Its last entry, as the store says.
    pub fn end(&self) -> Head {
        match self {
            Self::Single(single) => single.head(),
            Self::Block(block) => block.end,
        }
    }

    pub fn first_id(&self) -> AuditId {
        match self {
            Self::Single(single) => single.id,
            Self::Block(block) => block.first_id,
        }
    }

    /// The JSON of each entry of these events, without its detail. Nothing may be decided on it.
    pub fn unverified(&self, events: &[Event]) -> impl Iterator<Item = (AuditId, &str)> {
        let (single, block) = match self {
            Self::Single(single) => (Some((single.id, &*single.link)), None),
            Self::Block(block) => (None, Some(block.headings())),
        };
        single
            .into_iter()
            .chain(block.into_iter().flatten())
            .filter(|(_, text)| names_one_of(text, events))
    }

    pub fn authenticate(self, keys: &Keyring) -> Result<Authentic, LinkError> {
        Ok(Authentic(match self {
            Self::Single(single) => {
                let link = single.authenticate(keys)?;
                Form::Single(single, link)
            }
            Self::Block(block) => Form::Block(block.authenticate(keys)?),
        }))
    }
}

impl Authentic {
    pub fn ids(&self) -> RangeInclusive<AuditId> {
        match &self.0 {
            Form::Single(single, _) => single.id..=single.id,
            Form::Block(it) => it.block.first_id..=it.block.end.id,
        }
    }

    pub fn ids_of(&self, events: &[Event]) -> impl DoubleEndedIterator<Item = AuditId> {
        self.ids().filter(move |id| match &self.0 {
            Form::Single(_, link) => events.contains(&link.event),
            Form::Block(block) => block.event_is_among(*id, events),
        })
    }

    pub fn header(&self) -> Option<&Header> {
        match &self.0 {
            Form::Single(..) => None,
            Form::Block(block) => Some(&block.header),
        }
    }

    pub fn record(&self, id: AuditId, erasure: Erasure) -> Result<Record, LinkError> {
        match &self.0 {
            Form::Single(single, _) if single.id != id => Err(LinkError::Missing),
            Form::Single(single, link) => single.record(link.clone(), erasure),
            Form::Block(block) => block.record(id, erasure),
        }
    }

    pub fn signed_entry(&self, id: AuditId) -> Result<SignedEntry, LinkError> {
        match &self.0 {
            Form::Single(single, _) if single.id != id => Err(LinkError::Missing),
            Form::Single(single, _) => Ok(SignedEntry::Single(single.clone())),
            Form::Block(block) => block.excerpt(id).map(SignedEntry::OfBlock),
        }
    }
}
