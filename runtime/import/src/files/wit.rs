//! `wit/action.wit`.

use std::collections::HashSet;

use super::{Handler, comment};
use crate::{
    inputs::{Member, Text, Type, types::NAME_LENGTH},
    names::{among, letters, singular},
};

const KEYWORDS: &str = "as async bool borrow char constructor enum error-context export f32 f64 flags \
    from func future import include interface list map option own package record resource result s16 \
    s32 s64 s8 static stream string tuple type u16 u32 u64 u8 use variant with world";

fn identifier(name: &str) -> String {
    let name = name.replace('_', "-");
    if among(&name, KEYWORDS) { format!("%{name}") } else { name }
}

/// Collects the records that fields need.
#[derive(Default)]
struct Records {
    written: Vec<String>,
    names: HashSet<String>,
}

impl Handler<'_, '_> {
    pub(super) fn wit(&self) -> String {
        let mut records = Records::default();
        let mut params: String = self.params().map(|input| records.field(&input.member)).collect();
        let clearable =
            self.params().filter(|input| input.is_clearable && input.member.is_optional);
        let clearable = Vec::from_iter(clearable.map(|input| identifier(input.name())));
        if !clearable.is_empty() && self.params().all(|input| letters(input.name()) != "clear") {
            records.written.push(format!("  enum clearable {{ {} }}\n", clearable.join(", ")));
            params += "    /// The fields to erase.\n    /// @clears\n    clear: option<list<clearable>>,\n";
        }
        if params.is_empty() {
            params += "    /// Leave it out. It has no effect, and is here since a record needs a field.\n";
            params += "    unused: option<bool>,\n";
        }
        let mut blocks = vec![format!("  record params {{\n{params}  }}\n")];
        let facts: String =
            self.reading.facts.iter().map(|fact| records.field(&fact.member)).collect();
        let has_facts = !facts.is_empty();
        blocks.extend(has_facts.then(|| format!("  record facts {{\n{facts}  }}\n")));
        blocks.append(&mut records.written);

        let (is_write, has_id) = (!self.is_read(), self.reading.id.is_some());
        let plan = if has_facts { "params: params, facts: facts" } else { "params: params" };
        let steps = [
            (is_write && has_facts, "targets", "params: params", "list<string>"),
            (has_facts, "inspect", "params: params", "facts"),
            (is_write, "plan", plan, "write-plan"),
            (has_id, "apply", "params: params", "receipt"),
            (is_write, "observe", "params: params, receipt: option<receipt>", "observation"),
        ];
        let steps = steps.into_iter().filter(|step| step.0).map(|(_, name, arguments, result)| {
            format!("  {name}: func({arguments}) -> result<{result}, failure>;\n")
        });
        blocks.push(steps.collect());
        let used = if is_write { "write-plan, receipt, observation, failure" } else { "failure" };
        format!(
            "package local:handler;\n\ninterface action {{\n  use writgate:host/types@1.1.0.{{{used}}};\n\n\
             {}}}\n\nworld handler {{\n  include writgate:host/imports@1.1.0;\n  export action;\n}}\n",
            blocks.join("\n")
        )
    }
}

impl Records {
    fn field(&mut self, member: &Member) -> String {
        let mut bounds = Vec::new();
        let ty = self.ty(&member.name, &member.ty, &mut bounds);
        bounds.extend(member.is_risky.then(|| "@risk".into()));
        let mut text = String::new();
        if !member.about.is_empty() {
            text += &comment("    ///", &member.about);
        }
        if let Some(danger) = member.danger {
            text += &format!("    /// @narrow({})\n", danger.as_str());
        }
        if !bounds.is_empty() {
            text += &format!("    /// {}\n", bounds.join(" "));
        }
        let ty = if member.is_optional { format!("option<{ty}>") } else { ty };
        text + &format!("    {}: {ty},\n", identifier(&member.name))
    }

    fn ty(&mut self, name: &str, ty: &Type, bounds: &mut Vec<String>) -> String {
        match ty {
            Type::Flag => "bool".into(),
            Type::Integer { min, max } => {
                bounds.push(format!("@range({min}, {max})"));
                let is_small = i32::try_from(*min).is_ok() && i32::try_from(*max).is_ok();
                format!("{}{}", if *min < 0 { 's' } else { 'u' }, if is_small { 32 } else { 64 })
            }
            Type::Decimal { min, max } => {
                bounds.push(format!("@decimal({min}, {max}, 6)"));
                "string".into()
            }
            Type::Text(text) => {
                text_bounds(text, bounds);
                "string".into()
            }
            Type::List(item, most) => {
                bounds.push(format!("@max-items({most})"));
                format!("list<{}>", self.ty(singular(name), item, bounds))
            }
            Type::Map(value, most) => {
                // What a target holds may have longer keys than an agent may give.
                let key = if *most > 100 { 4 * NAME_LENGTH } else { NAME_LENGTH };
                bounds.push(format!("@max-items({most}) @key-max-length({key})"));
                format!("list<tuple<string, {}>>", self.ty(name, value, bounds))
            }
            Type::Record(members) => {
                let stem = format!("{}-fields", name.trim_end_matches('_').replace('_', "-"));
                let stem = if name.is_empty() { "fields".into() } else { stem };
                let fields: String = members.iter().map(|member| self.field(member)).collect();
                let block = |name: &str| format!("  record {name} {{\n{fields}  }}\n");
                let numbered = (2..).map(|number| format!("{stem}{number}"));
                for name in [stem.clone()].into_iter().chain(numbered) {
                    if self.names.insert(letters(&name)) {
                        self.written.push(block(&name));
                        return name;
                    } else if self.written.contains(&block(&name)) {
                        return name;
                    }
                }
                stem
            }
        }
    }
}

fn text_bounds(text: &Text, bounds: &mut Vec<String>) {
    let Text { min, takes_empty, max, pattern, format, choices, setting } = text;
    if let Some(setting) = setting {
        return bounds.push(format!("@max-length({max}) @one-of-setting({setting})"));
    }
    if !choices.is_empty() {
        let written = choices.iter().map(|choice| {
            let is_bare =
                choice.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.:/".contains(&it));
            if is_bare { choice.clone() } else { serde_json::Value::from(&**choice).to_string() }
        });
        return bounds.push(format!("@one-of({})", Vec::from_iter(written).join(", ")));
    }
    bounds.extend(format.map(|format| format!("@format({format})")));
    if format.is_none_or(|format| format == "base64") {
        bounds.extend((*min > 0 || *takes_empty).then(|| format!("@min-length({min})")));
        bounds.push(format!("@max-length({max})"));
    }
    bounds.extend(pattern.as_ref().map(|(source, _)| format!("@pattern({source})")));
}
