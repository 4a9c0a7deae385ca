//! Random WIT records pass through the interpreter unchanged, as params and as facts.

use writgate_simulator::dice::Dice;

use super::{Folder, Gateway};
use crate::harness::*;

const INTEGERS: [(&str, i64, i64); 8] = [
    ("u8", 0, 255),
    ("s8", -128, 127),
    ("u16", 0, 65535),
    ("s16", -32768, 32767),
    ("u32", 0, u32::MAX as i64),
    ("s32", i32::MIN as i64, i32::MAX as i64),
    ("u64", 0, 1 << 53),
    ("s64", -(1 << 53), 1 << 53),
];

struct Random {
    dice: Dice,
    rolls: usize,
    types: Vec<String>,
}

/// A WIT type, its bounds, and a value of it.
type Sample = (String, String, Value);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.rolls += 1;
        self.dice.roll("type", self.rolls, end)
    }

    fn named(&mut self, keyword: &str, body: &str) -> String {
        let name = format!("t{}", self.types.len());
        self.types.push(format!("{keyword} {name} {{\n{body}\n}}"));
        name
    }

    fn scalar(&mut self) -> Sample {
        match self.below(5) {
            0 => ("bool".into(), String::new(), json!(self.below(2) == 0)),
            1 => ("string".into(), "@max-length(9)".into(), json!("aü".repeat(1 + self.below(4)))),
            2 => {
                let count = [2, 300][self.below(2)];
                let cases: Vec<_> = (0..count).map(|index| format!("c{index}")).collect();
                (self.named("enum", &cases.join(",")), String::new(), json!(cases[count - 1]))
            }
            _ => {
                let (name, min, max) = INTEGERS[self.below(INTEGERS.len())];
                (name.into(), format!("@range({min}, {max})"), json!([min, max][self.below(2)]))
            }
        }
    }

    fn item(&mut self, depth: usize) -> Sample {
        if depth > 1 || self.below(3) > 0 {
            return self.scalar();
        }
        let (fields, value) = self.fields(depth + 1, 4);
        (self.named("record", &fields), String::new(), value)
    }

    fn fields(&mut self, depth: usize, most: usize) -> (String, Value) {
        let (mut fields, mut values) = (String::new(), json!({}));
        for index in 0..=self.below(most) {
            let (mut ty, mut bounds, mut value) = self.item(depth);
            match self.below(6) {
                0 => {
                    (ty, value) = (format!("list<{ty}>"), json!(vec![value; self.below(4)]));
                    bounds += " @max-items(3)";
                }
                1 if !value.is_object() => {
                    (ty, value) =
                        (format!("list<tuple<string, {ty}>>"), json!({ "a": value, "b": value }));
                    bounds += " @max-items(3) @key-max-length(3)";
                }
                _ => {}
            }
            let presence = self.below(4);
            if presence < 2 {
                ty = format!("option<{ty}>");
            }
            if presence > 0 {
                values[format!("f{index}")] = value;
            }
            fields += &format!("/// {bounds}\nf{index}: {ty},\n");
        }
        (fields, values)
    }
}

#[test]
fn every_type_arrives_whole_in_registers_and_in_memory() {
    let samples: Vec<_> = (0..12)
        .map(|seed| {
            let mut random = Random { dice: Dice(seed), rolls: 0, types: Vec::new() };
            // With more than 16 core values, arguments are passed in memory.
            let (fields, value) = random.fields(0, [3, 20][seed as usize % 2]);
            let facts =
                (0..fields.lines().count() / 2).map(|n| format!("f{n} = '{{{{ all.f{n} }}}}'\n"));
            let action = format!(
                "summary = 'Echo'\ntargets = 't'\nread.all.request = 'GET /all'\n[facts]\n{}\
                 [[write]]\nrequest = 'PUT /all'\njson = ['{{{{ params }}}}', '{{{{ facts }}}}']",
                facts.collect::<String>()
            );
            (format!("seed-{seed}"), fields, random.types.join("\n"), action, value)
        })
        .collect();
    let routes = "read = ['GET /all']\nwrite = ['PUT /all']";
    let folders = samples.iter().map(|(name, fields, types, action, _)| {
        (name.as_str(), Folder { params: fields, facts: fields, types, routes, action })
    });
    let gateway = Gateway::with(&folders.collect::<Vec<_>>());
    gateway.answer("PUT /all", json!({}));
    for (name, fields, .., value) in &samples {
        gateway.answer("GET /all", value.clone());
        gateway.bot.propose(name, value.clone()).assert_state("accepted");
        assert_eq!(gateway.last_write().json(), json!([value, value]), "{name}: {fields}");
    }
}
