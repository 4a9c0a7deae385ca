//! Which wildcard answers for a name, and what a first record there takes away from it.
//!
//! A wildcard answers only for names that do not exist, whatever the type (RFC 4592). So a text at a
//! name takes the wildcard's address from it.

use crate::{Change, Kind, Place, below, names::is_within};

/// The names of a zone that bear on one name. All are in lower case, without a final dot.
#[derive(Default)]
pub struct Tree {
    /// The name and type of each record set that is served.
    pub sets: Vec<(String, String)>,
    /// RFC 4592 lets a name exist for the records below it. Some servers count only its own.
    pub skips_empty_names: bool,
}

/// What a first record takes from a wildcard, as the handlers' facts hold it.
#[derive(Default)]
pub struct Shadow {
    pub wildcard: Option<String>,
    /// The highest name that comes to exist.
    pub hidden_name: Option<String>,
    /// The types for which that host has an answer now, and none afterwards.
    pub lost_types: Option<Vec<String>>,
}

/// The wildcard beside a name: `*.example.com` for `www.example.com`.
pub fn wildcard_beside(name: &str) -> String {
    format!("*.{}", name.split_once('.').map_or("", |(_, parent)| parent))
}

impl Tree {
    /// The wildcard that answers for `name`.
    pub fn wildcard_for(&self, name: &str, zone: &str) -> Option<String> {
        self.highest_covered(name, zone).map(wildcard_beside)
    }

    /// The wildcard that answers for the name once it has no value of this type.
    pub fn wildcard_without(mut self, Place { zone, name, kind }: Place<'_>) -> Option<String> {
        self.sets.retain(|(owner, of_type)| owner != name || of_type != kind.as_str());
        self.wildcard_for(name, zone)
    }

    pub fn shadow_of(&self, Place { zone, name, kind }: Place<'_>) -> Shadow {
        let Some(highest) = self.highest_covered(name, zone) else { return Shadow::default() };
        let wildcard = wildcard_beside(highest);
        let hidden = if self.skips_empty_names { name } else { highest };
        // A name like `_dmarc` is no host, and a CNAME answers for every type.
        let is_lost = |of_type: &&str| {
            !hidden.starts_with('_')
                && (hidden != name || kind != Kind::Cname && *of_type != kind.as_str())
        };
        let mut lost: Vec<_> = self.types_of(&wildcard).filter(is_lost).map(String::from).collect();
        lost.sort();
        lost.dedup();
        Shadow {
            wildcard: Some(wildcard),
            hidden_name: Some(hidden.to_owned()),
            lost_types: (!lost.is_empty()).then_some(lost),
        }
    }

    /// `name` or a parent: the one that stands beside the wildcard which answers for `name`.
    fn highest_covered<'a>(&self, name: &'a str, zone: &'a str) -> Option<&'a str> {
        below(name, zone)
            .take_while(|each| !self.exists(each))
            .find(|each| self.types_of(&wildcard_beside(each)).next().is_some())
    }

    fn exists(&self, name: &str) -> bool {
        let mut owners = self.sets.iter().map(|(owner, _)| owner);
        owners.any(|owner| owner == name || !self.skips_empty_names && is_within(owner, name))
    }

    fn types_of(&self, name: &str) -> impl Iterator<Item = &str> {
        self.sets.iter().filter(move |(owner, _)| owner == name).map(|(_, it)| it.as_str())
    }
}

impl Change {
    /// Tells the approver what the new record takes from a wildcard.
    pub fn hiding(mut self, shadow: Shadow) -> Self {
        if let (Some(wildcard), Some(name)) = (shadow.wildcard, shadow.hidden_name) {
            self.is_of_whole_name = true;
            self.summary += &match shadow.lost_types {
                Some(types) => format!(
                    "; {name} then stops resolving for {}, since {wildcard} no longer answers for \
                     it or for names below it",
                    types.join(", ")
                ),
                None => format!("; {wildcard} no longer answers for {name} or for names below it"),
            };
        }
        self
    }

    /// Tells the approver that the name goes on resolving without its last record.
    pub fn uncovering(mut self, wildcard: Option<String>) -> Self {
        if let Some(wildcard) = wildcard {
            self.is_of_whole_name = true;
            self.summary += &format!("; {wildcard} then answers for the name");
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_record_hides_the_wildcard_from_the_names_that_it_makes_exist() {
        let sets = [("*.z", "A"), ("*.z", "MX"), ("www.z", "A"), ("a.empty.z", "TXT")];
        for (skips_empty_names, name, kind, hidden, lost) in [
            (false, "shop.z", Kind::Txt, Some("shop.z"), "A MX"),
            (false, "shop.z", Kind::A, Some("shop.z"), "MX"),
            (false, "shop.z", Kind::Cname, Some("shop.z"), ""),
            (false, "_acme.shop.z", Kind::Cname, Some("shop.z"), "A MX"),
            (false, "*.shop.z", Kind::A, Some("shop.z"), "A MX"),
            (false, "s1._domainkey.z", Kind::Txt, Some("_domainkey.z"), ""),
            (false, "_acme.www.z", Kind::Txt, None, ""),
            (false, "empty.z", Kind::Txt, None, ""),
            (false, "*.z", Kind::Txt, None, ""),
            (false, "z", Kind::Txt, None, ""),
            (true, "_acme.shop.z", Kind::Txt, Some("_acme.shop.z"), ""),
            (true, "empty.z", Kind::Txt, Some("empty.z"), "A MX"),
            (true, "_acme.www.z", Kind::Txt, None, ""),
        ] {
            let sets = sets.map(|(name, of_type)| (name.into(), of_type.into())).into();
            let shadow =
                Tree { sets, skips_empty_names }.shadow_of(Place { zone: "z", name, kind });
            assert_eq!(shadow.hidden_name.as_deref(), hidden, "{name} {kind:?}");
            assert_eq!(shadow.lost_types.unwrap_or_default().join(" "), lost, "{name} {kind:?}");
        }
    }
}
