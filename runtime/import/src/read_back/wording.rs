//! How a refusal names the thing at a path.

use crate::{
    description::Segment,
    handler::plain,
    inputs::Bound,
    names::{singular, words},
};

/// Each part may hold expressions.
#[derive(Clone)]
pub(super) struct Spoken {
    /// Such as `branch main`.
    thing: String,
    /// Such as ` in repos/acme/app`. Empty at the top of the API.
    place: String,
}

impl Spoken {
    /// `values` has one for each parameter of the path, in their order.
    pub(super) fn of(path: &[Segment], values: &[Bound]) -> Self {
        let mut values = values.iter().map(|value| plain(&value.written()));
        let mut value = || values.next().unwrap_or_default();
        let mut parts = Vec::from_iter(path.iter().map(|segment| {
            match segment {
                Segment::Literal(word) => (*word).to_owned(),
                Segment::Parameter(_) => value(),
                Segment::Mixed(pieces) => (pieces.iter().enumerate())
                    .map(|(at, piece)| if at % 2 == 0 { (*piece).to_owned() } else { value() })
                    .collect(),
            }
        }));
        let last = parts.pop().unwrap_or_default();
        let thing = match path {
            [.., Segment::Literal(word)] => words(word).join(" "),
            [.., Segment::Literal(all), Segment::Parameter(_)] if singular(all) != *all => {
                parts.pop();
                format!("{} {last}", one_of(all))
            }
            [.., Segment::Parameter(name)] => format!("{} {last}", words(name).join(" ")),
            _ => last,
        };
        let place = if parts.is_empty() { "".into() } else { format!(" in {}", parts.join("/")) };
        Self { thing: thing.trim().into(), place }
    }

    pub(super) fn exists(&self) -> String {
        format!("The {} already exists{}", self.thing, self.place)
    }

    pub(super) fn is_missing(&self) -> String {
        format!("There is no {}{}", self.thing, self.place)
    }

    /// For a path that ends in what is done, such as `…/merge`. `summary` is the operation's.
    pub(super) fn is_done(&self, summary: &str) -> String {
        format!("\"{summary}\" has already been done{}", self.place.replacen(" in ", " for ", 1))
    }
}

/// `branch` for `branches`, and `deploy key` for `deployKeys`.
fn one_of(plural: &str) -> String {
    let plural = words(plural).join(" ");
    let has_es = ["ches", "shes", "sses", "xes", "uses"].iter().any(|end| plural.ends_with(end));
    match (plural.strip_suffix("ies"), plural.strip_suffix("es")) {
        (Some(stem), _) => format!("{stem}y"),
        (_, Some(stem)) if has_es => stem.into(),
        _ => singular(&plural).into(),
    }
}
