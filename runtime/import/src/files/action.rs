//! `action.toml`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Handler, comment,
    toml::{inline, insert, key, line},
};
use crate::{
    description::{Body, Encoding, Method, Place},
    handler::{Expectation, Read, Refusal},
    inputs::{Giver, Input},
    names::template,
};

/// How many of the fields that are left out are named, for each reason.
const MOST_NAMED: usize = 12;

impl Handler<'_, '_> {
    pub(super) fn action(&self) -> String {
        let reading = &self.reading;
        let mut blocks = vec![self.head()];
        blocks.extend(reading.reads.iter().map(|read| self.read(read)));
        blocks.extend(self.facts_and_refusals());
        if !self.is_read() {
            blocks.extend(
                [self.write(), self.expect()]
                    .into_iter()
                    .chain(self.unchecked_when())
                    .chain(self.undo()),
            );
        }
        blocks.join("\n")
    }

    pub(super) fn facts_and_refusals(&self) -> Vec<String> {
        let (reading, mut blocks) = (&self.reading, Vec::new());
        if !reading.facts.is_empty() {
            let facts = reading.facts.iter().map(|it| line(&it.member.name, template(&it.value)));
            blocks.push(format!("[facts]\n{}", String::from_iter(facts)));
        }
        for Refusal { when, code, message } in &reading.refusals {
            let lines =
                [line("when", template(when)), line("code", *code), line("message", &**message)];
            blocks.push(format!("[[refuse]]\n{}", lines.concat()));
        }
        blocks
    }

    pub(super) fn left_out(&self) -> String {
        let mut left_out = BTreeMap::<_, Vec<_>>::new();
        for input in &self.inputs.0 {
            if let Giver::Nobody(why) = input.giver
                && !why.is_empty()
            {
                let name =
                    if input.path.len() > 1 { input.path.join(".") } else { input.name().into() };
                left_out.entry(why).or_default().push(name);
            }
        }
        let mut text = String::new();
        for (why, mut names) in left_out {
            let more = names.drain(MOST_NAMED.min(names.len())..).count();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            text += &comment("#", &format!("Left out, as {why}: {}{more}", names.join(", ")));
        }
        text
    }

    fn head(&self) -> String {
        let mut text = self.left_out() + &line("format", 1);
        if self.is_read() {
            let notes = self.reading.notes.iter().map(|note| comment("#", note));
            return String::from_iter(notes) + &text;
        }
        let created = self.reading.created.as_ref().map(|name| format!("/{name}"));
        let created = created.unwrap_or_default();
        text += &self.summary();
        let target = Some(self.address.target.clone() + &created).filter(|it| !it.is_empty());
        text += &line("targets", [target.unwrap_or("/".into())]);
        text + &self.unchecked()
    }

    pub(super) fn unchecked(&self) -> String {
        let mut text = String::new();
        if !self.reading.unchecked.is_empty() {
            text += "# No read shows these. With one of them, the outcome is `accepted` at best.\n";
            text += &line("unchecked", self.reading.unchecked.clone());
        }
        text
    }

    fn read(&self, read: &Read) -> String {
        let mut text = format!("[read.{}]\n", read.name);
        text += &line("request", format!("GET {}", read.address.template));
        let mut query = if self.is_read() { self.table(Place::Query) } else { Value::Null };
        for (name, value) in &read.query {
            insert(&mut query, std::slice::from_ref(name), value.clone());
        }
        for (name, table) in [("query", query), ("headers", self.version_headers())] {
            if !table.is_null() {
                text += &line(name, table);
            }
        }
        if let Some(when) = &read.when {
            text += &line("when", template(when));
        }
        if read.may_be_missing {
            text += &line("may_be_missing", true);
        }
        if let Some(pages) = &read.pages {
            text += &line("items", template(&pages.items));
            if let Some((name, value)) = &pages.next {
                text += &line("next", json!({ name: template(value) }));
            }
        }
        if let Some(most) = read.stop_after {
            text += &line("stop_after", most);
        }
        text
    }

    fn version_headers(&self) -> Value {
        let mut headers = self.table(Place::Header);
        if let (Value::Object(all), false) = (&mut headers, self.is_read()) {
            all.shift_remove("if-match");
        }
        Some(headers).filter(|it| *it != json!({})).unwrap_or_default()
    }

    /// `Null` where nothing is sent in this place.
    pub(super) fn table(&self, place: Place) -> Value {
        let mut table = Value::Null;
        for input in self.inputs.sent().filter(|input| input.place == place) {
            let mut path = input.path.clone();
            if place == Place::Header {
                path.iter_mut().for_each(|name| name.make_ascii_lowercase());
            }
            insert(&mut table, &path, self.value(input));
        }
        table
    }

    fn value(&self, input: &Input) -> Value {
        let value = self.inputs.bound(input);
        match input.separator.filter(|_| input.place == Place::Query) {
            Some(mark) => template(&format!("{} | join('{mark}')", value.expression)).into(),
            None => value.written(),
        }
    }

    fn write(&self) -> String {
        let operation = self.operation;
        let mut text = String::from("[[write]]\n");
        text +=
            &line("request", format!("{} {}", operation.method.as_str(), self.address.template));
        let (mut headers, content) = (self.table(Place::Header), self.table(Place::Body));
        let mut body = String::new();
        // Many targets want a JSON body even where it has nothing in it.
        let is_sent = |it: &&Body| {
            let is_json = matches!(it.encoding, Encoding::Json | Encoding::MergePatch);
            !content.is_null() || is_json && operation.method != Method::Delete
        };
        if let Some(declared) = operation.body.as_ref().filter(is_sent) {
            body = match declared.encoding {
                Encoding::Json | Encoding::MergePatch => line("json", content),
                Encoding::Form => line("form", content),
                Encoding::Multipart => line("parts", self.parts()),
                Encoding::Text => line("text", content),
                Encoding::Bytes => line("base64", content),
            };
            let media_type = declared.media_type;
            let is_implied = matches!(declared.encoding, Encoding::Form | Encoding::Multipart)
                || media_type == "application/json"
                || media_type.contains('*');
            if !is_implied {
                insert(&mut headers, &["content-type".into()], media_type.into());
            }
        }
        for (name, table) in [("query", self.table(Place::Query)), ("headers", headers)] {
            if !table.is_null() {
                text += &line(name, table);
            }
        }
        text += &body;
        text + &self.reading.id.as_ref().map(|id| line("id", template(id))).unwrap_or_default()
    }

    fn parts(&self) -> Vec<Value> {
        let name = self.inputs.changes().find(|input| input.is_file_name());
        let part = |input: &Input| {
            let (part, value) = (input.path.concat(), self.value(input));
            if !input.is_file || input.member.ty.format() != Some("base64") {
                return json!({ "name": part, "text": value });
            }
            let named = name.map(|it| self.inputs.bound(it).expression);
            let file =
                named.map_or("file".into(), |it| template(&format!("{it} | default('file')")));
            json!({ "name": part, "file_name": file, "base64": value })
        };
        self.inputs.sent().filter(|input| input.place == Place::Body).map(part).collect()
    }

    pub(super) fn expect(&self) -> String {
        if let Some(why) = &self.unconfirmable {
            let text = format!(
                "The outcome is `accepted`, since {why}. For `executed`, add a read that shows the \
                 effect, its route in handler.toml, and what it must show:"
            );
            let example = "#\n# [read.current]\n# request = \"GET /…\"\n#\n# [expect]\n\
                           # state = { shows = \"{{ current.state }}\", equals = \"done\" }\n";
            return comment("#", &text) + example;
        }
        let notes = self.reading.notes.iter().map(|note| comment("#", note));
        let lines = self.reading.expect.iter().map(|Expectation { name, shows, check, value }| {
            let long = |shows: &String| json!({ "shows": template(shows), *check: value });
            format!("{} = {}\n", key(name), inline(&shows.as_ref().map_or(value.clone(), long)))
        });
        format!("{}[expect]\n{}", String::from_iter(notes), String::from_iter(lines))
    }

    fn undo(&self) -> Option<String> {
        let undo = self.reading.undo.as_ref().filter(|_| self.unconfirmable.is_none())?;
        let mut text = String::new();
        if !undo.conditions.is_empty() {
            text +=
                &format!("[undo]\n{}\n", line("when", template(&undo.conditions.join(" and "))));
        }
        let params = undo.params.iter().map(|(name, value)| line(&key(name), template(value)));
        Some(format!("{text}[undo.params]\n{}", String::from_iter(params)))
    }

    fn unchecked_when(&self) -> Option<String> {
        let lines = self.reading.unchecked_when.iter().map(|(name, condition)| {
            line(&key(name), condition.as_deref().map_or(true.into(), |it| json!(template(it))))
        });
        let lines = Some(String::from_iter(lines)).filter(|lines| !lines.is_empty())?;
        let note = "While one of these holds, no read shows that part of the write, so the outcome \
                    is `accepted` at best. For `executed`, add a read that shows it, its route in \
                    handler.toml and a line in [expect], and take it out here.";
        Some(format!("{}[unchecked_when]\n{lines}", comment("#", note)))
    }
}
