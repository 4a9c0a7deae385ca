//! What setting, adding and removing do to the values of one name and type.
//!
//! Invariant: a text, or one of several values, goes only if the proposal names it.

use writgate_sdk::prelude::*;

use crate::{Kind, MAX_VALUES, Place, Undo, check_count, excerpt};

/// Holds any SPF text that fits one UDP answer (RFC 7208, section 3.4).
const SUMMARY_CHARS: usize = 512;
/// A refusal lists values so that the agent can name them, which needs most of them whole.
const LISTED_CHARS: usize = 255;
const LISTED_VALUES: usize = 10;
/// The MX value of a domain that takes no mail (RFC 7505).
const NULL_MX: &str = "0 .";

/// The values that are served now, in normal form.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    pub place: Place<'a>,
    pub values: &'a [String],
    pub ttl: Option<u32>,
}

pub struct Change {
    pub removed: Vec<String>,
    /// It may be there already.
    pub added: Option<String>,
    pub ttl: u32,
    /// The values that are served afterwards.
    pub values: Vec<String>,
    /// Says what it does, and above all what it removes.
    pub summary: String,
    pub undo: Undo,
    /// It bears on the name's other types too, so no other step of a batch may be for that name.
    pub is_of_whole_name: bool,
}

impl Present<'_> {
    /// Fails unless `replaces` names what would be lost by setting the record to `new`.
    ///
    /// Changing a lone address or CNAME is what setting means, so that needs no list. `also_lost`
    /// is a value that is not served and cannot be kept.
    pub fn check_replaced(
        self,
        new: &str,
        also_lost: Option<&str>,
        replaces: Option<&[String]>,
    ) -> Result<()> {
        let (place, named) = (self.place, replaces.unwrap_or_default());
        let is_plain = place.kind != Kind::Txt && self.values.len() <= 1 && also_lost.is_none();
        let mut lost: Vec<_> = self.values.iter().map(String::as_str).chain(also_lost).collect();
        lost.retain(|old| *old != new && !named.iter().any(|each| place.kind.means(each, old)));
        if lost.is_empty() || is_plain && named.is_empty() {
            return Ok(());
        }
        fail!(
            "would-drop-values",
            "Setting {place} would delete values that `replaces` does not list. To keep them, \
             propose an action that adds a value; list them only if they are meant to go: {}",
            self.list(&lost)
        )
    }

    /// One value in place of all. `lifetime` is `ttl` in words.
    pub fn set(self, new: &str, ttl: u32, lifetime: &str) -> Change {
        let (place, shown) = (self.place, self.show(new));
        let what = match self.values {
            [] => format!("Create {place} with {shown}"),
            [old] if old == new => format!("Keep {place} at {shown}"),
            [old] => format!("Change {place} from {}", self.old_to_new(old, new)),
            all => format!("Replace all {} values of {place} with {shown}", all.len()),
        };
        let undo = match self.values {
            [] => Undo::Remove(new.into()),
            [old] => {
                let replaces = (place.kind == Kind::Txt).then_some([new]);
                let ttl = self.ttl.unwrap_or(ttl);
                Undo::Again(json!({ "value": old, "ttl": ttl, "replaces": replaces }))
            }
            _ => Undo::Impossible("It replaces several values, which no one proposal puts back"),
        };
        self.change(self.values.to_vec(), Some(new), ttl, format!("{what} (TTL {lifetime})"), undo)
    }

    /// One more value. `lifetime` puts a TTL into words.
    pub fn add(
        self,
        new: &str,
        replaces: Option<&str>,
        ttl: Option<u32>,
        default_ttl: u32,
        lifetime: impl Fn(u32) -> String,
    ) -> Result<Change> {
        let (place, rival) = (self.place, self.rival_of(new, replaces)?);
        let others = self.values.iter().filter(|old| *old != new && Some(*old) != rival).count();
        check_count(place.name, others + 1, MAX_VALUES)?;
        let ttl = match (ttl, self.ttl) {
            (Some(asked), Some(shared)) if asked != shared && others > 0 => fail!(
                "invalid-ttl",
                "All values of {place} share one TTL, which is {}; leave `ttl` out",
                lifetime(shared)
            ),
            (asked, shared) => asked.or(shared).unwrap_or(default_ttl),
        };
        let (shown, lifetime) = (self.show(new), lifetime(ttl));
        let what = match rival {
            Some(old) => format!("Change {} in {place}", self.old_to_new(old, new)),
            None if self.has(new) => format!("Keep {shown} in {place}"),
            None => format!("Add {shown} to {place}"),
        };
        let merged = self.copies(new, "become one");
        let summary = format!("{what} (TTL {lifetime}){merged}{}", staying(others));
        let old_ttl = self.ttl.filter(|_| others == 0);
        let undo = match rival {
            Some(old) => Undo::Again(json!({ "value": old, "ttl": old_ttl, "replaces": new })),
            None if self.has(new) => Undo::Again(json!({ "value": new, "ttl": old_ttl })),
            None => Undo::Remove(new.into()),
        };
        Ok(self.change(rival.into_iter().cloned().collect(), Some(new), ttl, summary, undo))
    }

    /// The present value that an agent means by `named`.
    pub fn find(self, named: &str) -> Result<String> {
        let exact = self.values.iter().find(|old| *old == named);
        match exact.or_else(|| self.values.iter().find(|old| self.place.kind.means(named, old))) {
            Some(found) => Ok(found.clone()),
            None if self.values.is_empty() => {
                fail!("value-not-found", "There is no value in {}", self.place)
            }
            None => fail!(
                "value-not-found",
                "That value is not in {}, which has {}",
                self.place,
                self.list(self.values)
            ),
        }
    }

    pub fn remove(self, old: &str) -> Change {
        let others = self.values.iter().filter(|each| *each != old).count();
        let rest = if others == 0 { ", which leaves it no value".into() } else { staying(others) };
        let (shown, copies) = (self.show(old), self.copies(old, "all go"));
        let summary = format!("Remove {shown} from {}{rest}{copies}", self.place);
        let undo = Undo::Add(json!({ "value": old, "ttl": self.ttl.filter(|_| others == 0) }));
        self.change(vec![old.to_owned()], None, self.ttl.unwrap_or_default(), summary, undo)
    }

    fn change(
        self,
        removed: Vec<String>,
        added: Option<&str>,
        ttl: u32,
        summary: String,
        undo: Undo,
    ) -> Change {
        let mut values = self.values.to_vec();
        values.retain(|old| !removed.contains(old) && Some(old.as_str()) != added);
        values.extend(added.map(Into::into));
        let is_of_whole_name = self.place.kind == Kind::Cname;
        Change {
            removed,
            added: added.map(Into::into),
            ttl,
            values,
            summary,
            undo,
            is_of_whole_name,
        }
    }

    fn has(self, value: &str) -> bool {
        self.values.iter().any(|old| old == value)
    }

    fn show(self, value: &str) -> String {
        self.place.kind.show(value, SUMMARY_CHARS)
    }

    fn old_to_new(self, old: &str, new: &str) -> String {
        excerpt::differing(old, new).map(|part| self.show(&part)).join(" to ")
    }

    /// Records that differ only in spelling, such as `"a" "b"` and `"ab"`, have one value.
    fn copies(self, value: &str, fate: &str) -> String {
        match self.values.iter().filter(|each| *each == value).count() {
            0 | 1 => String::new(),
            count => format!("; {count} records spell {}, and they {fate}", self.show(value)),
        }
    }

    fn list(self, values: &[impl AsRef<str>]) -> String {
        let show = |value: &_| self.place.kind.show(AsRef::as_ref(value), LISTED_CHARS);
        let shown = values.iter().take(LISTED_VALUES).map(show).collect::<Vec<_>>().join(", ");
        match values.len().saturating_sub(LISTED_VALUES) {
            0 => shown,
            more => format!("{shown} and {more} more"),
        }
    }
}

impl<'a> Present<'a> {
    /// The value that cannot stay beside `new`, if `replaces` lets it go.
    fn rival_of(self, new: &str, replaces: Option<&str>) -> Result<Option<&'a String>> {
        let (place, kind) = (self.place, self.place.kind);
        let policy = place.mail_policy(new);
        let clashes = |old: &str| match kind {
            Kind::Cname => true,
            Kind::Mx => new == NULL_MX || old == NULL_MX,
            _ => policy.is_some() && place.mail_policy(old) == policy,
        };
        let rivals: Vec<_> = self.values.iter().filter(|old| *old != new && clashes(old)).collect();
        match (rivals.as_slice(), policy, replaces) {
            (_, None, Some(_)) => fail!(
                "invalid-value",
                "`replaces` is only for a new SPF, DKIM or DMARC text; leave it out, and remove \
                 the other value in a proposal of its own"
            ),
            ([], _, Some(named)) if !self.has(new) => {
                self.find(named)?;
                fail!("invalid-value", "`replaces` must name a text of the same kind as `value`")
            }
            ([], ..) => Ok(None),
            ([only], _, Some(named)) if kind.means(named, only) => Ok(Some(only)),
            ([only], Some(policy), _) => fail!(
                "record-conflict",
                "{} can have only one {policy} text. If the present one is meant to go, give it \
                 as `replaces`: {}",
                place.name,
                self.list(&[only])
            ),
            (all, ..) => fail!(
                "record-conflict",
                "That value cannot stand beside what is in {place}, which must be removed first: {}",
                self.list(all)
            ),
        }
    }
}

fn staying(others: usize) -> String {
    match others {
        0 => String::new(),
        1 => "; its other value stays".into(),
        _ => format!("; its {others} other values stay"),
    }
}

impl Change {
    /// The plan around a provider's `write`. `provider` begins the names of its handlers.
    pub fn plan(self, place: Place<'_>, provider: &str, write: Request) -> Plan {
        // Cloudflare lets the values of one record differ in their TTL.
        let sets_ttl = self.added.is_some() && self.values.len() == 1;
        let plan = Plan::new(self.summary).target(place.name).write(write);
        let plan = if self.is_of_whole_name { plan } else { plan.only_part(place.kind.as_str()) };
        let plan = self.undo.add_to(plan, place, provider).expect("values", equals(self.values));
        if sets_ttl { plan.expect("ttl", equals(self.ttl)) } else { plan }
    }
}
