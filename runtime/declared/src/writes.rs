//! `[[write]]`.

use writgate_schema::Pattern;

use crate::{
    Checked, Contract,
    expressions::{Names, Scope, Uses},
    node::{Node, Table},
    program::{Body, Content, Effect, Part, Template, Write},
    requests, tools,
};

const METHODS: [&str; 4] = ["POST", "PUT", "PATCH", "DELETE"];
const BODIES: [&str; 5] = ["json", "form", "text", "base64", "parts"];

pub(crate) fn all(nodes: &[Node], contract: &Contract, names: &Names) -> Checked<Vec<Write>> {
    let mut writes: Vec<Write> = Vec::new();
    let mut with_id = None;
    let mut depends_on_facts = false;
    for node in nodes {
        let table = node.table()?;
        let (effect, uses) = match contract.has_tools() {
            true => tool(&table, names.in_plan(), contract)?,
            false if with_id.is_some() => {
                http(&table, names.in_plan().with_placeholder(), contract)?
            }
            false => http(&table, names.in_plan(), contract)?,
        };
        let (when, when_uses) = requests::condition(&table, names.in_plan())?;
        if let Some((index, first)) = with_id.as_ref().filter(|_| uses.id)
            && let Some(Write { id: Some(id), id_source: source, .. }) =
                writes.get_mut::<usize>(*index)
        {
            *source = Some(id_source(first, id)?);
        }
        depends_on_facts |= when_uses.facts;
        let id = table.get("id").map(|node| {
            check_id(&node, contract, with_id.is_some(), depends_on_facts)?;
            Ok(names.in_receipt().template(&node)?.0)
        });
        let id = id.transpose()?;
        if id.is_some() {
            with_id = Some((writes.len(), table));
        }
        writes.push(Write { when, effect, id, id_source: None });
    }
    Ok(writes)
}

fn http(table: &Table, scope: Scope, contract: &Contract) -> Checked<(Effect, Uses)> {
    table.only(&[requests::KEYS.as_slice(), &BODIES, &["id", "id_pattern"]].concat())?;
    let (request, mut uses) = requests::request(table, scope, &METHODS)?;
    requests::check_route(table, &request, &contract.manifest.routes.write, "write")?;
    let body = table.one_of(&BODIES)?.map(|(key, it)| body(key, &it, scope, &mut uses));
    Ok((Effect::Http(request, body.transpose()?), uses))
}

fn tool(table: &Table, scope: Scope, contract: &Contract) -> Checked<(Effect, Uses)> {
    table.only(&[tools::KEYS.as_slice(), &["id"]].concat())?;
    let (call, uses) = tools::call(table, scope, &contract.manifest.routes.write, "write")?;
    Ok((Effect::Tool(call), uses))
}

fn check_id(
    node: &Node,
    contract: &Contract,
    is_second: bool,
    depends_on_facts: bool,
) -> Checked<()> {
    let (message, remedy) = if is_second {
        ("only one write may have an `id`", "keep the one that the read-back needs")
    } else if !contract.has("apply") {
        (
            "the id is taken in `apply`, which the WIT does not declare",
            "add `apply: func(params: params) -> result<receipt, failure>;` to it",
        )
    } else if depends_on_facts {
        (
            "a `when` that uses the facts leaves it open which reply has the id",
            "use only the params in the conditions of this write and those before it",
        )
    } else {
        return node.text().map(drop);
    };
    Err(node.mistake(message, remedy))
}

/// The host fills a later write in, so it must find the id without running an expression.
fn id_source(table: &Table, id: &Template) -> Checked<(String, String)> {
    let path = match id {
        Template::Expression(source) => source.strip_prefix("reply."),
        _ => None,
    };
    let is_plain = |path: &&str| path.chars().all(|it| it.is_alphanumeric() || "._".contains(it));
    let Some(path) = path.filter(is_plain) else {
        let message = "a later write uses this id, so it must be a plain path into the reply";
        return Err(table
            .require("id", "")?
            .mistake(message, "write it like \"{{ reply.data.id }}\""));
    };
    let node = table.require("id_pattern", "id_pattern = \"[0-9]{1,19}\"")?;
    let pattern = node.text()?;
    pattern
        .parse::<Pattern>()
        .map_err(|error| node.mistake(error, "write it like \"[0-9]{1,19}\""))?;
    Ok((format!("/{}", path.replace('.', "/")), pattern.into()))
}

fn body(key: &str, node: &Node, scope: Scope, uses: &mut Uses) -> Checked<Body> {
    if !["json", "form"].contains(&key) {
        let scope = scope.without_placeholder();
        return match key {
            "parts" => node
                .items()
                .iter()
                .map(|it| part(it, scope))
                .collect::<Checked<_>>()
                .map(Body::Parts),
            _ => content(key, node, scope).map(Body::Raw),
        };
    }
    let (template, own) = scope.template(node)?;
    *uses |= own;
    match (key, template) {
        (_, Template::Text(_) | Template::Constant(serde_json::Value::String(_))) => Err(node
            .mistake(
                "this is a text, and values are never spliced into one",
                format_args!(
                    "write a table, like: {key} = {{ title = \"{{{{ params.title }}}}\" }}"
                ),
            )),
        ("json", template) => Ok(Body::Json(template)),
        (_, template) => Ok(Body::Form(template)),
    }
}

fn content(key: &str, node: &Node, scope: Scope) -> Checked<Content> {
    node.text()?;
    match (key, scope.template(node)?.0) {
        // Whatever the target parses in it, an agent's value could otherwise add to.
        (_, Template::Text(_)) => Err(node.mistake(
            "values are never spliced into a body",
            "use `json` or `form`, or make the body one param",
        )),
        ("text", template) => Ok(Content::Text(template)),
        (_, template) => Ok(Content::Base64(template)),
    }
}

fn part(node: &Node, scope: Scope) -> Checked<Part> {
    let table = node.table()?;
    table.only(&["name", "file_name", "content_type", "text", "base64"])?;
    let optional = |key| table.get(key).map(|node| Ok(scope.template(&node)?.0)).transpose();
    let (key, value) = table
        .one_of(&["text", "base64"])?
        .ok_or_else(|| table.mistake("this part has no content", "give it `text` or `base64`"))?;
    Ok(Part {
        name: table.require("name", "name = \"attachment\"")?.text()?.into(),
        file_name: optional("file_name")?,
        content_type: optional("content_type")?,
        content: content(key, &value, scope)?,
    })
}
