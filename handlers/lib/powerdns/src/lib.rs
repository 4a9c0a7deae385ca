//! What the PowerDNS handlers share. Its API only replaces all values of a name and type at once.

mod zone;

use std::net::Ipv6Addr;

use dns::{Change, Kind, Place, Shadow, Tree};
use writgate_sdk::prelude::*;
pub use zone::{Record, RecordSet};

use crate::zone::Zone;

/// The values of one name and type, as the handlers' facts hold them.
pub struct Stored {
    /// Those that are served, in normal form.
    pub values: Vec<String>,
    pub ttl: Option<u32>,
    /// The same as PowerDNS spells them, where that is not how they would be written anew.
    pub contents: Option<Vec<String>>,
    /// Those that are stored and not served, as PowerDNS spells them.
    pub disabled: Option<Vec<String>>,
}

/// What is there to be removed. Fails unless a change to it would be served.
pub fn inspect(place: Place<'_>) -> Result<(Stored, Tree)> {
    read_for_change(place).map(|(zone, stored)| (stored, zone.tree()))
}

/// Like [`inspect`], and fails too if the name cannot take a value of this type.
pub fn inspect_for_new_value(place: Place<'_>) -> Result<(Stored, Shadow)> {
    if place.kind == Kind::Cname && place.name == place.zone {
        fail!("cname-at-apex", "The zone's own name cannot be a CNAME; use an A or AAAA record");
    }
    let (zone, stored) = read_for_change(place)?;
    if stored.values.is_empty() {
        let served = zone.sets_of(place.name).filter(|set| set.is_served());
        place.check_neighbours(served.map(|set| set.r#type.as_str()))?;
    }
    Ok((stored, zone.tree().shadow_of(place)))
}

fn read_for_change(place: Place<'_>) -> Result<(Zone, Stored)> {
    let zone = Zone::serving(place.zone, place.name, Some(place.kind))?;
    zone.check_takes_changes(place.zone)?;
    let stored = Stored::of(&zone, place);
    let disabled = stored.disabled.as_ref().map_or(0, Vec::len);
    dns::check_count(place.name, stored.values.len().max(disabled), dns::MAX_VALUES)?;
    Ok((zone, stored))
}

/// Every record set of a name, and of the wildcard that answers for it, which is named beside its
/// sets. Fails unless they are the ones that are served.
pub fn sets_for(zone: &str, name: &str) -> Result<Vec<(RecordSet, Option<String>)>> {
    let found = Zone::serving(zone, name, None)?;
    let mut sets: Vec<_> = found.sets_of(name).map(|set| (set.clone(), None)).collect();
    if let Some(wildcard) = found.tree().wildcard_for(name, zone) {
        sets.extend(found.sets_of(&wildcard).map(|set| (set.clone(), Some(wildcard.clone()))));
    }
    Ok(sets)
}

pub fn observe(place: Place<'_>) -> Result<Observation> {
    let Stored { values, ttl, .. } = Stored::of(&Zone::only(place)?, place);
    Ok(observed([("values", values.into()), ("ttl", ttl.into())]))
}

impl Stored {
    fn of(zone: &Zone, Place { name, kind, .. }: Place<'_>) -> Self {
        let (mut served, mut disabled, mut ttl) = (Vec::new(), Vec::new(), None);
        for set in zone.sets_of(name).filter(|set| set.r#type == kind.as_str()) {
            for Record { content, disabled: is_disabled } in &set.records {
                if *is_disabled {
                    disabled.push(content.clone());
                } else {
                    served.push((kind.to_value(content), content.clone()));
                    ttl = Some(set.ttl);
                }
            }
        }
        // Another order must not look like drift.
        served.sort();
        disabled.sort();
        let is_usual = served.iter().all(|(value, spelt)| content(kind, value) == *spelt);
        let (values, contents) = served.into_iter().unzip();
        Self {
            values,
            ttl,
            contents: (!is_usual).then_some(contents),
            disabled: (!disabled.is_empty()).then_some(disabled),
        }
    }

    pub fn present<'a>(&'a self, place: Place<'a>) -> dns::Present<'a> {
        dns::Present { place, values: &self.values, ttl: self.ttl }
    }

    /// A disabled value that cannot stay beside `new`: PowerDNS stores one CNAME, enabled or not.
    pub fn displaced_by(&self, kind: Kind, new: &str) -> Option<String> {
        let disabled = self.disabled.iter().flatten().map(|content| kind.to_value(content));
        disabled.filter(|_| kind == Kind::Cname).find(|old| old != new)
    }

    /// Writes back all that `change` leaves alone, byte for byte, and disabled values too.
    pub fn plan(&self, place: Place<'_>, mut change: Change) -> Plan {
        let (kind, added) = (place.kind, change.added.as_deref());
        let record = |spelt: &str, disabled| {
            // PowerDNS gives some IPv6 addresses in a spelling that it does not take.
            let anew = (kind == Kind::Aaaa).then(|| content(kind, &kind.to_value(spelt)));
            json!({ "content": anew.as_deref().unwrap_or(spelt), "disabled": disabled })
        };
        let usual = || self.values.iter().map(|value| content(kind, value)).collect();
        let mut records = Vec::new();
        for content in self.contents.clone().unwrap_or_else(usual) {
            let value = kind.to_value(&content);
            if !change.removed.contains(&value) && Some(value.as_str()) != added {
                records.push(record(&content, false));
            }
        }
        records.extend(added.map(|value| record(&content(kind, value), false)));

        let displaced = added.and_then(|new| self.displaced_by(kind, new));
        for content in self.disabled.iter().flatten() {
            let value = Some(kind.to_value(content));
            if value == change.added {
                change.summary += "; that value was disabled until now";
                change.undo = dns::Undo::Impossible("No action disables a value again");
            } else if value == displaced {
                change.summary += &format!("; the disabled value {content} is deleted");
                change.undo = dns::Undo::Impossible("No action brings a disabled value back");
            } else {
                records.push(record(content, true));
            }
        }
        match records.iter().filter(|record| record["disabled"] == true).count() {
            0 => {}
            1 => change.summary += "; 1 disabled value is kept",
            many => change.summary += &format!("; {many} disabled values are kept"),
        }

        let write = zone::request(Request::patch, place.zone).json(json!({ "rrsets": [{
            "name": format!("{}.", place.name),
            "type": kind.as_str(),
            "ttl": change.ttl,
            "changetype": "REPLACE",
            "records": records,
        }] }));
        change.plan(place, "powerdns", write)
    }
}

/// PowerDNS refuses an IPv6 address with a dot, which the normal form of a mapped IPv4 address has.
fn content(kind: Kind, value: &str) -> String {
    match value.parse::<Ipv6Addr>().map(|address| address.segments()) {
        Ok([0, 0, 0, 0, 0, 0xffff, high, low]) if kind == Kind::Aaaa => {
            format!("::ffff:{high:x}:{low:x}")
        }
        _ => kind.to_content(value),
    }
}
