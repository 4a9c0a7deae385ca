//! Finds the expressions in the file's values.

use minijinja::machinery::parse_expr;
use serde_json::Value as Json;
use toml::de::DeValue;

use crate::{
    Checked,
    expressions::{Scope, Uses},
    node::Node,
    program::{EXACT_DIGITS, Entries, Template},
};

const MAX_EXPRESSION_BYTES: usize = 4000;
/// The interpreter reads its program recursively, on a small stack.
const MAX_DEPTH: usize = 24;

impl Scope<'_> {
    pub(crate) fn template(&self, node: &Node) -> Checked<(Template, Uses)> {
        let mut uses = Uses::default();
        Ok((self.nested(node, &mut uses, 0)?, uses))
    }

    /// Only an expression can be meant, so its braces may be left out.
    pub(crate) fn condition(&self, node: &Node) -> Checked<(Template, Uses)> {
        let text = node.text()?.trim();
        let text = if text.contains("{{") { text.into() } else { format!("{{{{ {text} }}}}") };
        let mut uses = Uses::default();
        match self.joined(pieces(&text, node)?, node, &mut uses)? {
            condition @ Template::Expression(_) => Ok((condition, uses)),
            _ => Err(node.mistake(
                "this is a text, which always counts as true",
                "put the whole condition into one `{{ … }}`",
            )),
        }
    }

    pub(crate) fn entries(&self, node: Option<Node>, uses: &mut Uses) -> Checked<Entries> {
        node.map_or(Ok(Vec::new()), |node| self.entries_at(&node, uses, 0))
    }

    fn entries_at(&self, node: &Node, uses: &mut Uses, depth: usize) -> Checked<Entries> {
        let entry = |(key, value): (&str, Node)| {
            if key.contains("{{") {
                let remedy = "make the whole table one expression, like \"{{ {params.key: 1} }}\"";
                return Err(value.mistake("a key cannot hold an expression", remedy));
            }
            Ok((key.to_owned(), self.nested(&value, uses, depth + 1)?))
        };
        node.table()?.entries().into_iter().map(entry).collect()
    }

    fn nested(&self, node: &Node, uses: &mut Uses, depth: usize) -> Checked<Template> {
        if depth > MAX_DEPTH {
            let message = format!("this is nested more than {MAX_DEPTH} deep");
            return Err(node.mistake(message, "make the inner part one expression"));
        }
        let number = |number: Option<Json>| {
            let message = format!(
                "this number has more than {EXACT_DIGITS} digits, or is none that JSON has"
            );
            number
                .map(Template::Constant)
                .ok_or_else(|| node.mistake(message, "write it as a text"))
        };
        match node.value {
            DeValue::String(text) => self.joined(pieces(text, node)?, node, uses),
            DeValue::Boolean(flag) => Ok(Template::Constant((*flag).into())),
            DeValue::Datetime(moment) => Ok(Template::Constant(moment.to_string().into())),
            DeValue::Integer(it) => {
                number(i64::from_str_radix(it.as_str(), it.radix()).ok().map(Json::from))
            }
            DeValue::Float(it) => {
                let digits = it.as_str().replace(['-', '+', '.'], "").trim_matches('0').len();
                let float = it.as_str().parse::<f64>().ok().filter(|it| it.is_finite());
                number(float.filter(|_| digits <= EXACT_DIGITS).map(Json::from))
            }
            DeValue::Array(_) => {
                let items =
                    node.items().into_iter().map(|item| self.nested(&item, uses, depth + 1));
                items.collect::<Checked<_>>().map(Template::List)
            }
            DeValue::Table(_) => self.entries_at(node, uses, depth).map(Template::Table),
        }
    }

    /// Checks the pieces of one text, and makes one value of them.
    pub(crate) fn joined(
        &self,
        mut pieces: Vec<Template>,
        node: &Node,
        uses: &mut Uses,
    ) -> Checked<Template> {
        if self.has_placeholder && matches!(&pieces[..], [Template::Expression(it)] if it == "id") {
            uses.id = true;
            return Ok(Template::Id);
        }
        for piece in &pieces {
            if let Template::Expression(source) = piece {
                *uses |=
                    self.check(source).map_err(|(cause, remedy)| node.mistake(cause, remedy))?;
            }
        }
        Ok(match pieces.len() {
            0 => Template::Constant("".into()),
            1 => pieces.remove(0),
            _ => Template::Text(pieces),
        })
    }
}

/// The constants and expressions of a text, in turn. They are not checked yet.
pub(crate) fn pieces(mut text: &str, node: &Node) -> Checked<Vec<Template>> {
    let mut pieces = Vec::new();
    loop {
        let (constant, rest) = text.split_once("{{").map_or((text, None), |(a, b)| (a, Some(b)));
        if constant.contains("{%") {
            let remedy =
                "write `{{ A if CONDITION else B }}`, or `{{ '{%' }}` for these very characters";
            return Err(node.mistake("there are only expressions, and no `{% … %}` blocks", remedy));
        }
        let mut starts = constant.split('{').skip(1).map(str::trim_start);
        if starts
            .any(|it| ["params.", "facts.", "settings."].iter().any(|name| it.starts_with(name)))
        {
            return Err(
                node.mistake("a value needs two braces", "write it like {{ params.title }}")
            );
        }
        pieces.extend((!constant.is_empty()).then(|| Template::Constant(constant.into())));
        let Some(rest) = rest else { return Ok(pieces) };
        let end = end_of_expression(rest).ok_or_else(|| {
            let message = format!("a `{{{{` is not closed within {MAX_EXPRESSION_BYTES} bytes");
            node.mistake(
                message,
                "end it with `}}`, or write `{{ '{{' }}` for these very characters",
            )
        })?;
        pieces.push(Template::Expression(rest[..end].trim().into()));
        text = &rest[end + 2..];
    }
}

/// An expression can hold `}}` itself, in a string or at the end of nested objects.
fn end_of_expression(text: &str) -> Option<usize> {
    let pairs = text.as_bytes().windows(2).enumerate().take(MAX_EXPRESSION_BYTES);
    let mut ends = pairs.filter(|(_, pair)| pair == b"}}").map(|(at, _)| at).take(16).peekable();
    let first = ends.peek().copied();
    ends.find(|end| parse_expr(&text[..*end]).is_ok()).or(first)
}
