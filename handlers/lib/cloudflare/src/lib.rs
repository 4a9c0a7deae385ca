//! What the Cloudflare handlers share. Its API keeps each value as a record of its own.

mod zone;

use dns::{Change, Kind, Place, Shadow, Tree};
use writgate_sdk::prelude::*;
pub use zone::{Record, Zone};

/// The TTL that Cloudflare calls automatic. A proxied record has no other.
pub const AUTOMATIC: u32 = 1;
const SHORTEST_TTL: u32 = 60;

/// The values of one name and type, as the handlers' facts hold them.
pub struct Stored {
    pub values: Vec<String>,
    pub ttl: Option<u32>,
    pub proxied: bool,
    pub zone_id: String,
    /// One for each value.
    pub record_ids: Vec<String>,
    /// True while the domain's name servers are not yet Cloudflare's.
    pub zone_pending: Option<bool>,
}

/// A name's records, of every type.
pub struct Name<'a> {
    place: Place<'a>,
    zone: Zone,
    records: Vec<Record>,
}

impl<'a> Name<'a> {
    /// Fails unless a change to it would be served.
    pub fn inspect(place: Place<'a>) -> Result<Self> {
        let zone = Zone::serving(place.zone, place.name, Some(place.kind))?;
        zone.check_takes_changes(place)?;
        let name = Self::read(place, zone)?;
        dns::check_count(place.name, name.own().count(), dns::MAX_VALUES)?;
        Ok(name)
    }

    fn read(place: Place<'a>, zone: Zone) -> Result<Self> {
        Ok(Self { records: zone.records_of(place.name)?, place, zone })
    }

    fn own(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|record| record.r#type == self.place.kind.as_str())
    }

    /// One proxied address makes Cloudflare proxy all of the name's, in both families.
    fn is_proxied(&self) -> bool {
        can_be_proxied(self.place.kind) && self.records.iter().any(|record| record.proxied)
    }

    pub fn stored(&self) -> Stored {
        Stored {
            values: self.own().map(|record| record.value(self.place.kind)).collect(),
            ttl: self.own().next().map(|record| record.ttl),
            proxied: self.is_proxied(),
            zone_id: self.zone.id.clone(),
            record_ids: self.own().map(|record| record.id.clone()).collect(),
            zone_pending: (self.zone.status == "pending").then_some(true),
        }
    }

    /// What a new value takes from a wildcard.
    pub fn shadow(&self) -> Result<Shadow> {
        if !self.records.is_empty() {
            return Ok(Shadow::default());
        }
        Ok(self.tree()?.shadow_of(self.place))
    }

    /// The wildcard that answers for the name once `old` has gone.
    pub fn wildcard_without(&self, old: &str) -> Result<Option<String>> {
        if self.without(old).next().is_some() {
            return Ok(None);
        }
        Ok(self.tree()?.wildcard_without(self.place))
    }

    /// Whether the name is proxied only for the sake of `old`.
    pub fn is_last_proxied(&self, old: &str) -> bool {
        self.is_proxied() && !self.without(old).any(|record| record.proxied)
    }

    fn tree(&self) -> Result<Tree> {
        self.zone.tree(self.place.zone, self.place.name, &self.records)
    }

    fn without(&self, old: &str) -> impl Iterator<Item = &Record> {
        let kind = self.place.kind;
        self.records.iter().filter(move |it| it.r#type != kind.as_str() || it.value(kind) != old)
    }

    /// Fails if the name cannot take a first value of this type.
    pub fn check_neighbours(&self) -> Result<()> {
        if self.own().next().is_some() {
            return Ok(());
        }
        // A CNAME at the apex, or a proxied one, is answered with addresses, and hides only those.
        let is_flat = self.place.name == self.place.zone
            || self.records.iter().any(|record| record.r#type == "CNAME" && record.proxied);
        let may_clash = |other: &&str| {
            !is_flat
                || can_be_proxied(self.place.kind) && Kind::named(other).is_some_and(can_be_proxied)
        };
        let others = self.records.iter().map(|record| record.r#type.as_str());
        self.place.check_neighbours(others.filter(may_clash))
    }

    /// Fails if one of the values that `is_touched` belongs to a Cloudflare product.
    pub fn check_unlocked(&self, is_touched: impl Fn(&str) -> bool) -> Result<()> {
        let place = self.place;
        if self.own().any(|record| record.is_locked() && is_touched(&record.value(place.kind))) {
            fail!(
                "record-locked",
                "A Cloudflare product, such as Email Routing, manages {place}; it must be \
                 unlocked there first"
            );
        }
        Ok(())
    }

    /// Fails if, without `old`, the name's other addresses would be answered as they are.
    pub fn check_stays_proxied(&self, old: &str) -> Result<()> {
        let has_address = self.without(old).any(|it| matches!(it.r#type.as_str(), "A" | "AAAA"));
        if self.is_last_proxied(old) && has_address {
            fail!(
                "would-expose-origin",
                "{old} is the last proxied address of {}, and without it the others would be \
                 public; they must be proxied or removed first",
                self.place.name
            );
        }
        Ok(())
    }
}

pub fn observe(place: Place<'_>) -> Result<Observation> {
    let Stored { values, ttl, proxied, .. } = Name::read(place, Zone::find(place.zone)?)?.stored();
    Ok(observed([("values", values.into()), ("ttl", ttl.into()), ("proxied", proxied.into())]))
}

/// Fails for a TTL between "automatic" and the shortest that every plan has.
pub fn check_ttl(ttl: u32) -> Result<()> {
    if ttl != AUTOMATIC && ttl < SHORTEST_TTL {
        fail!("invalid-ttl", "`ttl` must be at least {SHORTEST_TTL}, or 1 for automatic");
    }
    Ok(())
}

impl Stored {
    pub fn present<'a>(&'a self, place: Place<'a>) -> dns::Present<'a> {
        dns::Present { place, values: &self.values, ttl: self.ttl }
    }

    /// A TTL in words.
    pub fn lifetime(&self, ttl: u32) -> String {
        match ttl {
            _ if self.proxied => "automatic, since it is proxied".into(),
            AUTOMATIC => "automatic".into(),
            seconds => format!("{seconds} s"),
        }
    }

    /// One write, so that the change is made whole or not at all.
    pub fn plan(&self, place: Place<'_>, mut change: Change) -> Plan {
        let is_touched =
            |value: &String| change.removed.contains(value) || change.added.as_ref() == Some(value);
        let pairs = self.values.iter().zip(&self.record_ids);
        let touched: Vec<_> =
            pairs.filter(|(value, _)| is_touched(value)).map(|(_, id)| id.as_str()).collect();
        let records = ["client", "v4", "zones", &self.zone_id, "dns_records"];
        let under = |segment| [&records[..], &[segment]].concat();
        let deletes = |ids: &[&str]| ids.iter().map(|id| json!({ "id": id })).collect::<Json>();
        let record = change.added.as_deref().map(|value| describe(place, value, change.ttl));
        let write = match (record, touched.as_slice()) {
            (None, [only]) => Request::delete(&under(only)),
            (None, all) => Request::post(&under("batch")).json(json!({ "deletes": deletes(all) })),
            (Some(mut record), []) => {
                if self.proxied {
                    record["proxied"] = true.into();
                }
                Request::post(&records).json(record)
            }
            // A patch keeps the record's proxying, comment and tags.
            (Some(record), [only]) => Request::patch(&under(only)).json(record),
            // In a batch, the deletes come first.
            (Some(mut record), [kept, others @ ..]) => {
                record["id"] = json!(kept);
                let batch = json!({ "deletes": deletes(others), "patches": [record] });
                Request::post(&under("batch")).json(batch)
            }
        };
        // The name may have been proxied until its last value was removed, or through a wildcard.
        if can_be_proxied(place.kind) && self.values.is_empty() && !self.proxied {
            change.summary += "; it is not proxied, so the value is public";
        }
        if self.zone_pending == Some(true) {
            change.summary += "; the zone is pending, so resolvers do not ask Cloudflare yet";
        }
        if self.proxied && change.values.is_empty() {
            // It can end the proxying of the name's other addresses.
            change.is_of_whole_name = true;
            change.undo =
                dns::Undo::Impossible("The value could come back unproxied, and so be public");
        }
        change.plan(place, "cloudflare", write)
    }
}

fn can_be_proxied(kind: Kind) -> bool {
    matches!(kind, Kind::A | Kind::Aaaa | Kind::Cname)
}

/// A value in normal form, as the API takes it.
fn describe(Place { name, kind, .. }: Place<'_>, value: &str, ttl: u32) -> Json {
    let mut record = json!({ "name": name, "type": kind.as_str(), "ttl": ttl });
    let number = |word: &str| word.parse::<u16>().ok();
    let words: Vec<_> = value.splitn(if kind == Kind::Caa { 3 } else { 4 }, ' ').collect();
    match (kind, words.as_slice()) {
        (Kind::Mx, [priority, host]) => {
            (record["priority"], record["content"]) = (json!(number(priority)), json!(host));
        }
        (Kind::Srv, [priority, weight, port, target]) => {
            record["data"] = json!({
                "priority": number(priority), "weight": number(weight), "port": number(port),
                "target": target,
            });
        }
        (Kind::Caa, [flags, tag, text]) => {
            record["data"] =
                json!({ "flags": number(flags), "tag": tag, "value": text.trim_matches('"') });
        }
        (Kind::Txt, _) => record["content"] = kind.to_content(value).into(),
        _ => record["content"] = value.into(),
    }
    record
}
