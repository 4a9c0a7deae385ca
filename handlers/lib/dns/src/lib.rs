//! What the DNS handlers share, whoever serves the zone: normal forms, names, and what a change does.

mod change;
mod excerpt;
mod kind;
mod mail;
mod names;
mod txt;
mod undo;
mod wildcard;

pub use change::{Change, Present};
pub use kind::Kind;
pub use names::{Delegation, below, check_delegations, check_zone};
pub use undo::Undo;
pub use wildcard::{Shadow, Tree, wildcard_beside};
use writgate_sdk::prelude::*;

/// The bound of the facts that list the values of one name and type.
pub const MAX_VALUES: usize = 100;
/// The bound of the facts that list all of a name's records.
pub const MAX_RECORDS: usize = 300;

/// The name and type that a proposal is about.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub zone: &'a str,
    pub name: &'a str,
    pub kind: Kind,
}

/// The [`Place`] of a handler's params. Each handler has an enum of its own, made from its WIT.
#[macro_export]
macro_rules! place {
    ($params:expr, $($case:ident),+) => {
        $crate::Place {
            zone: &$params.zone,
            name: &$params.name,
            kind: match $params.type_ { $(RecordType::$case => $crate::Kind::$case),+ },
        }
    };
    ($params:expr) => { $crate::place!($params, A, Aaaa, Cname, Txt, Mx, Srv, Caa) };
}

impl Place<'_> {
    /// What a write here changes. Fails for a name that is outside its zone.
    pub fn targets(self) -> Result<Vec<String>> {
        check_zone(self.name, self.zone)?;
        Ok(vec![self.name.to_owned()])
    }

    /// Fails if this type cannot join the `others` that the name has: a CNAME stands alone.
    pub fn check_neighbours<'a>(self, others: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let clashes = |other: &&str| match (self.kind, *other) {
            (Kind::Cname, other) => other != "CNAME",
            // PowerDNS would take the address, and stop following the ALIAS without a word.
            (Kind::A | Kind::Aaaa, "ALIAS") => true,
            (_, other) => other == "CNAME",
        };
        match others.into_iter().find(clashes) {
            None => Ok(()),
            Some(other) => fail!(
                "record-conflict",
                "{} has a record of type {other}, beside which it cannot have one of type {}; \
                 that must be removed first",
                self.name,
                self.kind.as_str()
            ),
        }
    }

    /// The normal form of a value that is to be served here.
    pub fn new_value(self, value: &str) -> Result<String> {
        let normal = self.kind.normalise(value)?;
        if self.kind == Kind::Cname && normal == self.name {
            fail!("invalid-value", "A CNAME cannot point at its own name");
        }
        // A zone file would add the zone to it. Here it would be served as a top-level domain.
        if let Some(host) = self.kind.host_in(&normal).filter(|host| !host.contains('.')) {
            fail!(
                "invalid-value",
                "{host} is not a full host name, and no zone is added to it; give all of it, such \
                 as {host}.{}",
                self.zone
            );
        }
        if self.mail_policy(&normal).is_some() && txt::has_quote_or_escape(&normal) {
            fail!("invalid-value", "An SPF, DKIM or DMARC `value` must be {}", txt::WANTED);
        }
        Ok(normal)
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the {} record of {}", self.kind.as_str(), self.name)
    }
}

/// Fails where a name has more records than its facts can hold, so that none is overlooked.
pub fn check_count(name: &str, count: usize, max: usize) -> Result<()> {
    if count > max {
        fail!("too-many-records", "{name} has more than {max} such records");
    }
    Ok(())
}
