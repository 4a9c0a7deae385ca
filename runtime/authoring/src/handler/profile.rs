//! A handler put into words for its reviewer, and the differences between two of them.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use writgate_core::{digest::Digest, text::visible, time::Period};
use writgate_sandbox::Package;
use writgate_schema::{MapBounds, OneOf, Record, Shape, manifest::Setting, routes::Route};

#[derive(Serialize)]
pub struct Profile {
    name: String,
    version: String,
    description: String,
    digest: Digest,
    #[serde(flatten)]
    sections: BTreeMap<Section, Vec<Entry>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
enum Section {
    Behaviour,
    Params,
    Facts,
    Settings,
    #[strum(to_string = "May read")]
    Reads,
    #[strum(to_string = "May write")]
    Writes,
    Imports,
}

#[derive(Clone, PartialEq, Serialize)]
struct Entry {
    name: String,
    /// The bounds or rules that the host enforces.
    #[serde(skip_serializing_if = "String::is_empty")]
    terms: String,
    /// The author's own text. Agents read it, so an upgrade shows changes to it too.
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
}

#[derive(Serialize)]
pub struct Change {
    section: Section,
    before: Option<Entry>,
    after: Option<Entry>,
}

pub fn kind(package: &Package) -> &'static str {
    if package.is_read() { "read" } else { "write" }
}

impl Profile {
    pub fn of(package: &Package) -> Self {
        let Package { manifest, schema, .. } = package;
        let mut behaviour =
            vec![Entry::new("kind", kind(package)), Entry::new("connection", manifest.connection)];
        if !package.is_read() {
            behaviour.push(Entry::new("settle", Period(manifest.settle)));
            behaviour.push(Entry::new("repeatable", manifest.repeatable));
        }
        let routes = |routes: &[Route]| routes.iter().map(|route| Entry::new(route, "")).collect();
        let mut reads: Vec<_> = routes(&manifest.routes.read);
        let documents = manifest.routes.documents.iter();
        reads.extend(documents.map(|(name, it)| Entry::new(format!("document {name}"), it)));
        let except = manifest.routes.except.iter();
        behaviour.extend(
            except.map(|path| Entry::new(format!("except {path}"), "no value may spell it")),
        );
        let sections = BTreeMap::from([
            (Section::Behaviour, behaviour),
            (Section::Params, fields(&schema.params, "")),
            (Section::Facts, schema.facts.iter().flat_map(|facts| fields(facts, "")).collect()),
            (Section::Settings, manifest.settings.iter().map(setting).collect()),
            (Section::Reads, reads),
            (Section::Writes, routes(&manifest.routes.write)),
            (Section::Imports, imports(&package.imports)),
        ]);
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            description: manifest.description.clone(),
            digest: package.digest,
            sections,
        }
    }

    pub(crate) fn changes_to(&self, new: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        if self.description != new.description {
            let [before, after] =
                [self, new].map(|each| Some(Entry::new("description", &each.description)));
            changes.push(Change { section: Section::Behaviour, before, after });
        }
        for ((&section, old), new) in self.sections.iter().zip(new.sections.values()) {
            let find = |entries: &[Entry], name: &str| {
                entries.iter().find(|each| each.name == name).cloned()
            };
            let added = new.iter().filter(|entry| find(old, &entry.name).is_none());
            for Entry { name, .. } in old.iter().chain(added) {
                let (before, after) = (find(old, name), find(new, name));
                if before != after {
                    changes.push(Change { section, before, after });
                }
            }
        }
        changes
    }
}

fn fields(record: &Record, prefix: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    for field in &record.fields {
        let name = format!("{prefix}{}", field.name);
        let mut terms = field.shape.describe(None);
        let mut innermost = &field.shape;
        while let Shape::List { item, .. } | Shape::Map(MapBounds { value: item, .. }) = innermost {
            innermost = item;
        }
        // Agents are told only the choices. A reviewer needs the bounds that hold beside them too.
        if let Shape::Text(bounds) = innermost
            && matches!(bounds.one_of, Some(OneOf::Setting(_)))
        {
            let mut bounds = bounds.clone();
            bounds.one_of = None;
            terms += &format!(" ({})", Shape::Text(bounds).describe(None));
        }
        terms += if field.optional { "; optional" } else { "" };
        terms += if field.risk { "; shown prominently to approvers" } else { "" };
        entries.push(Entry { name: name.clone(), terms, description: field.description.clone() });
        if let Shape::Record(inner) = innermost {
            entries.extend(fields(inner, &format!("{name}.")));
        }
    }
    entries
}

fn setting((name, setting): (&String, &Setting)) -> Entry {
    let mut terms = vec![setting.kind.to_string()];
    terms.extend(setting.format.map(|format| format!("each text is {format}")));
    terms.extend(setting.pattern.as_ref().map(|it| format!("must match `{}`", it.source)));
    terms.push(setting.default.as_ref().map_or("required".into(), |it| format!("default {it}")));
    Entry { name: name.clone(), terms: terms.join("; "), description: setting.description.clone() }
}

/// WASI's many interfaces are one entry, since none of them reaches anything.
fn imports(names: &[String]) -> Vec<Entry> {
    let (wasi, host): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.starts_with("wasi:"));
    let describe = |name: &String| {
        let terms = match name.split(['/', '@']).nth(1) {
            Some("http" | "sql") => "reads, within the routes above",
            Some("documents") => "reads with the documents above",
            Some("bodies") => "gives planned requests binary or multipart bodies",
            Some("undo") => "says how a write is reversed",
            Some("batches") => "says which parts of a target a write is about",
            Some("placeholders") => "has the host put a reply's id into a later write",
            Some("write") => "sends the plan's writes",
            Some("tools") => "calls the tools above",
            Some("mail") => "gives planned mails copies, reply addresses and a thread",
            Some("context") => "reads the settings and the proposal's id",
            _ => "writes to the log",
        };
        Entry::new(name, terms)
    };
    let nothing = "clocks and random numbers; no files, environment or sockets";
    host.into_iter()
        .map(describe)
        .chain(wasi.first().map(|_| Entry::new("WASI", nothing)))
        .collect()
}

impl Entry {
    fn new(name: impl fmt::Display, terms: impl fmt::Display) -> Self {
        Self { name: name.to_string(), terms: terms.to_string(), description: String::new() }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.terms.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", visible(&self.name), visible(&self.terms))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [version, description] = [&self.version, &self.description].map(|text| visible(text));
        writeln!(f, "{} {version}: {description}\n{}", self.name, self.digest)?;
        for (section, entries) in self.sections.iter().filter(|(_, entries)| !entries.is_empty()) {
            writeln!(f, "\n{section}")?;
            for entry in entries {
                writeln!(f, "  {entry}")?;
                entry
                    .description
                    .lines()
                    .try_for_each(|line| writeln!(f, "      {}", visible(line)))?;
            }
        }
        Ok(())
    }
}

/// A `-` line for what was, and a `+` line for what will be.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reworded = matches!((&self.before, &self.after), (Some(a), Some(b)) if a.description != b.description);
        for (sign, entry) in [('-', &self.before), ('+', &self.after)] {
            let Some(entry) = entry else { continue };
            write!(f, "{sign} {:9}  {entry}", self.section)?;
            if reworded {
                write!(f, " \"{}\"", visible(&entry.description))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
