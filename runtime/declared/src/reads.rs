//! `[read.NAME]`.

use crate::{
    Checked, Contract, Findings,
    expressions::{Names, RESERVED, Uses},
    node::{Node, Table, choices},
    program::{Pages, Read, Source},
    requests, tools,
};

const KEYS: [&str; 4] = ["may_be_missing", "items", "next", "stop_after"];

/// A read can name only those above it, so none can wait for itself.
pub(crate) fn all(
    table: &Table,
    names: &mut Names,
    contract: &Contract,
    mistakes: &mut Findings,
) -> Vec<Read> {
    let mut reads = Vec::new();
    for (name, node) in table.entries() {
        let (read, uses) = mistakes.keep(read(name, &node, names, contract)).unzip();
        reads.extend(read);
        names.reads.insert(name.into(), uses.unwrap_or_default());
    }
    reads
}

fn read(name: &str, node: &Node, names: &Names, contract: &Contract) -> Checked<(Read, Uses)> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
    if !is_plain || RESERVED.contains(&name) || !node.value.is_table() {
        let remedy = format!(
            "write [read.NAME], with a name of letters, digits and `_` that is none of: {}",
            RESERVED.join(", ")
        );
        return Err(node.mistake("a read needs a name of its own", remedy));
    }
    let table = node.table()?;
    let (source, mut uses) = if contract.has_tools() {
        tool(&table, names, contract)?
    } else {
        http(&table, names, contract)?
    };
    let (when, when_uses) = requests::condition(&table, names.in_read())?;
    uses |= when_uses;
    let pages = pages(&table, names, contract, &mut uses)?;
    Ok((Read { name: name.into(), when, source, pages }, uses))
}

fn http(table: &Table, names: &Names, contract: &Contract) -> Checked<(Source, Uses)> {
    table.only(&[requests::KEYS.as_slice(), &["document", "variables"], &KEYS].concat())?;
    let method = if table.get("document").is_some() { "POST" } else { "GET" };
    let (request, mut uses) = requests::request(table, names.in_read(), &[method])?;
    let document = match table.get("document") {
        Some(document) => {
            let name = document_name(table, &document, contract)?;
            Some((name, names.in_read().entries(table.get("variables"), &mut uses)?))
        }
        None => {
            needs(table, &["variables"], "document")?;
            requests::check_route(table, &request, &contract.manifest.routes.read, "read")?;
            None
        }
    };
    let may_be_missing = table.get("may_be_missing").map_or(Ok(false), |node| node.flag())?;
    Ok((Source::Http { request, may_be_missing, document }, uses))
}

fn tool(table: &Table, names: &Names, contract: &Contract) -> Checked<(Source, Uses)> {
    table.only(&[tools::KEYS.as_slice(), &KEYS].concat())?;
    let (call, uses) = tools::call(table, names.in_read(), &contract.manifest.routes.read, "read")?;
    let words = |node: &Node| {
        let words = node.text().ok().map(str::trim).filter(|words| !words.is_empty());
        words.map(str::to_lowercase).ok_or_else(|| {
            node.mistake(
                "a tool has no \"not found\" of its own, and not every error means that",
                "give words that only such an error holds, like: may_be_missing = \"ENOENT\"",
            )
        })
    };
    let missing_if = table.get("may_be_missing").map(|node| node.items()).unwrap_or_default();
    Ok((
        Source::Tool { call, missing_if: missing_if.iter().map(words).collect::<Checked<_>>()? },
        uses,
    ))
}

fn document_name(table: &Table, document: &Node, contract: &Contract) -> Checked<String> {
    if let Some(node) = ["query", "headers"].iter().find_map(|key| table.get(key)) {
        return Err(
            node.mistake("the host builds a document's request", "give values in `variables`")
        );
    }
    let name = document.text()?;
    let known: Vec<_> = contract.manifest.routes.documents.keys().map(String::as_str).collect();
    if !known.contains(&name) {
        return Err(document.mistake("handler.toml has no such document", choices(name, &known)));
    }
    Ok(name.into())
}

fn pages(
    table: &Table,
    names: &Names,
    contract: &Contract,
    uses: &mut Uses,
) -> Checked<Option<Pages>> {
    let Some(items) = table.get("items") else {
        return needs(table, &["next", "stop_after"], "items").map(|()| None);
    };
    let (items, items_uses) = names.in_page().template(&items)?;
    *uses |= items_uses;
    let stop_after = match table.get("stop_after") {
        Some(node) if contract.has("plan") => {
            let message = "a write is never decided on a part of a list";
            return Err(node.mistake(message, "remove it, and narrow the read with `query`"));
        }
        node => node.map(|node| node.count()).transpose()?,
    };
    Ok(Some(Pages { items, next: names.in_page().entries(table.get("next"), uses)?, stop_after }))
}

fn needs(table: &Table, keys: &[&str], other: &str) -> Checked<()> {
    keys.iter().find_map(|key| table.get(key)).map_or(Ok(()), |node| {
        Err(node
            .mistake(format_args!("this needs `{other}`"), "add that to the read, or remove this"))
    })
}
