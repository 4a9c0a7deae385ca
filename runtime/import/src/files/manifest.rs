//! `handler.toml`.

use serde_json::{Value, json};

use super::{
    Handler, comment,
    toml::{key, line},
};
use crate::{
    description::{Method, Place},
    inputs::{Giver, Member, Type, types::CHOICE_SAMPLE},
};

pub(super) struct Setting {
    pub name: String,
    kind: &'static str,
    description: String,
    pub sample: Value,
}

impl Handler<'_, '_> {
    pub(super) fn manifest(&self) -> String {
        let (operation, reading) = (self.operation, &self.reading);
        let mut description = operation.summary.clone();
        let has_optional =
            self.inputs.0.iter().any(|it| it.place == Place::Body && it.needed_from > 0);
        if operation.method == Method::Put && has_optional {
            description += ". This is a PUT, which may reset a field that is not given";
        }
        let mut text = self.manifest_head(&description, "http");
        if let Some(base) = &self.base_path {
            text += &comment("#", &format!("The connection's URL ends in {base}"));
        }
        text += "[routes]\n";
        let mut reads =
            Vec::from_iter(reading.reads.iter().map(|it| format!("GET {}", it.address.route)));
        reads.dedup();
        if !reads.is_empty() {
            text += &line("read", reads);
        }
        if !self.is_read() {
            text +=
                &line("write", [format!("{} {}", operation.method.as_str(), self.address.route)]);
        }
        text + &self.settings_tables()
    }

    pub(super) fn manifest_head(&self, description: &str, connection: &str) -> String {
        let mut text = line("format", 1);
        text += &line("name", &*self.operation.name);
        text += &line("version", "1.0.0");
        text += &line("description", description);
        text += &line("connection", connection);
        if self.reading.is_repeatable {
            text += &line("repeatable", true);
        }
        text + "\n"
    }

    pub(super) fn settings_tables(&self) -> String {
        let mut text = String::new();
        for Setting { name, kind, description, .. } in self.settings() {
            text += &format!("\n[settings.{}]\n", key(&name));
            text += &(line("type", kind) + &line("description", description));
        }
        text
    }

    pub(super) fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        for input in self.inputs.sent() {
            let Member { name, about, ty, .. } = &input.member;
            if input.giver != Giver::Operator {
                choices(&input.member, &mut settings);
                continue;
            }
            let kind = match ty {
                Type::Flag => "flag",
                Type::Integer { .. } => "integer",
                Type::List(..) => "list",
                _ => "text",
            };
            let description = if about.is_empty() {
                format!("The `{name}` of every request")
            } else {
                about.clone()
            };
            let sample = self.inputs.bound(input).sample;
            settings.push(Setting { name: name.clone(), kind, description, sample });
        }
        settings
    }
}

fn choices(member: &Member, settings: &mut Vec<Setting>) {
    if let Type::Text(text) = member.ty.inner()
        && let Some(name) = text.setting.clone()
    {
        let description = format!("The values that `{}` may have", member.name);
        settings.push(Setting { name, kind: "list", description, sample: json!([CHOICE_SAMPLE]) });
    }
    member.ty.members().iter().for_each(|inner| choices(inner, settings));
}
