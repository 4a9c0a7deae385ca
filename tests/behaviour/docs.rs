//! The manual agrees with the source, and its links lead somewhere.
//!
//! `spine::threat_model` checks the names of the tests that the threat model cites.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use writgate_core::code::Code;
use writgate_problem::CommandCode;

/// The sections of docs/reference/codes.md whose codes are not variants of [`Code`].
const OF_HANDLERS: [&str; 2] = ["The SDKs", "Shipped handlers"];
const OF_COMMANDS: &str = "Commands";

/// Handlers give their codes as text. These calls take one as their first or second argument.
const CALLS: [&str; 5] = ["Failure::new(", "Self::new(", "fail!(", "failure!(", "failure("];
/// Where each `match` that chooses a code begins and ends.
const CHOICES: [(&str, &str); 2] = [("let (code, ", "};"), (", code) = match", "};")];

#[test]
fn the_page_of_codes_has_those_of_the_host_and_no_others() {
    let listed = listed_codes(|heading| heading != OF_COMMANDS && !OF_HANDLERS.contains(&heading));
    assert_eq!(listed, Code::OF_HOST.iter().map(Code::to_string).collect());
    assert_all_are_used(Code::OF_HOST.iter().map(|code| format!("Code::{code:?}")));
}

#[test]
fn the_page_of_codes_has_those_of_commands_and_no_others() {
    let mut listed = listed_codes(|heading| heading == OF_COMMANDS);
    listed.retain(|code| !Code::OF_HOST.contains(&Code::parse(code)));
    // Policy's errors are diagnostics of their own, with their code in an attribute.
    assert!(listed.remove("bad-policy"));
    assert_eq!(listed, CommandCode::OWN.iter().map(CommandCode::to_string).collect());
    let names = CommandCode::OWN.iter().map(|code| format!("CommandCode::{code:?}"));
    assert_all_are_used(names.chain([r#"code("bad-policy")"#.into()]));
}

#[test]
fn the_page_of_codes_has_those_of_handlers_and_no_others() {
    let sources = sources(&root().join("handlers"));
    let given: BTreeSet<String> =
        sources.iter().flat_map(|source| codes_in(source)).map(Into::into).collect();
    assert!(given.len() > 40, "the scan has stopped working: it found only {given:?}");

    let listed = listed_codes(|heading| heading != OF_COMMANDS);
    let missing: Vec<_> = given.difference(&listed).collect();
    assert!(missing.is_empty(), "docs/reference/codes.md does not list {missing:?}");

    let mut stale = listed_codes(|heading| OF_HANDLERS.contains(&heading));
    stale.retain(|code| !sources.iter().any(|source| source.contains(&format!("\"{code}\""))));
    assert!(stale.is_empty(), "docs/reference/codes.md lists {stale:?}, which no handler has");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let folders = ["docs", "docs/guides", "docs/reference"];
    let mut pages: Vec<_> = folders.iter().flat_map(|it| entries(&root().join(it))).collect();
    pages.retain(|path| has_extension(path, "md"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|page| root().join(page)));

    let (mut followed, mut broken) = (0, Vec::new());
    for page in &pages {
        for rest in prose(page).split("](").skip(1) {
            let link = rest.split([')', ' ']).next().unwrap();
            if link.contains(':') {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let resolves = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            if !resolves {
                broken.push(format!("{}: {link}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 100, "the scan has stopped working: it found only {followed} links");
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// The codes before the colon of each item in docs/reference/codes.md, under the chosen headings.
fn listed_codes(is_chosen: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let page = read(&root().join("docs/reference/codes.md"));
    let sections = page.split("\n## ").filter(|section| is_chosen(section.lines().next().unwrap()));
    let item_heads = sections
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("- `")?.split(':').next());
    item_heads.flat_map(|head| head.split('`').step_by(2)).map(Into::into).collect()
}

/// The compiler does not warn of a public enum's unused variants.
fn assert_all_are_used(names: impl Iterator<Item = String>) {
    let runtime = sources(&root().join("runtime")).concat();
    let unused: Vec<_> = names.filter(|name| !runtime.contains(name)).collect();
    assert!(unused.is_empty(), "the runtime never gives {unused:?}");
}

/// Each Rust file of the product, without its tests and on one line.
fn sources(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for path in entries(folder) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if ["target", "testing", "tests"].contains(&name) {
            continue;
        }
        if path.is_dir() {
            found.extend(sources(&path));
        } else if has_extension(&path, "rs") {
            let text = read(&path);
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.push(product.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }
    found
}

fn codes_in(source: &str) -> Vec<&str> {
    let mut found: Vec<&str> = Vec::new();
    for call in CALLS {
        for rest in source.split(call).skip(1) {
            let arguments = rest.split(')').next().unwrap().split(',').take(2);
            found.extend(arguments.filter_map(|argument| text_of(argument.trim(), source)));
        }
    }
    for (start, end) in CHOICES {
        for rest in source.split(start).skip(1) {
            found.extend(rest.split(end).next().unwrap().split('"'));
        }
    }
    found.retain(|text| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
    });
    found
}

/// The text of a literal, or of a constant in the same file.
fn text_of<'a>(argument: &'a str, source: &'a str) -> Option<&'a str> {
    let rest = match argument.strip_prefix('"') {
        Some(rest) => rest,
        None => source.split_once(format!("const {argument}: &str = \"").as_str())?.1,
    };
    rest.split_once('"').map(|(text, _)| text)
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

/// Whether GitHub gives one of the page's headings this anchor.
fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = prose(page);
    text.lines().filter(|line| line.starts_with('#')).any(|line| {
        let mut heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.retain(|each| each.is_alphanumeric() || each == '-' || each == '_');
        heading == anchor
    })
}
