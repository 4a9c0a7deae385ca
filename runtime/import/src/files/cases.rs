//! `cases.toml`: the handler against a target that behaves as the description says.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    Handler,
    toml::{insert, line, string},
};
use crate::{
    description::{Encoding, Place},
    handler::{Reply, plain},
    inputs::Input,
};

impl Handler<'_, '_> {
    pub(super) fn defaults(&self) -> String {
        let mut text = String::from(
            "# These replies are made up from the description. Add some that the real target gave.\n\
             format = 1\n\n[defaults]\n",
        );
        let settings = Map::from_iter(self.settings().into_iter().map(|it| (it.name, it.sample)));
        let given = self.params().filter(|input| self.is_given(input));
        let sample = |input: &Input| input.member.ty.sample(input.name(), |member| &member.name);
        let params = Map::from_iter(given.map(|input| (input.name().into(), sample(input))));
        for (name, table) in [("settings", settings), ("params", params)] {
            if !table.is_empty() {
                text += &line(name, table);
            }
        }
        text
    }

    pub(super) fn cases(&self) -> String {
        let script = &self.reading.script;
        let mut text = self.defaults() + &replies("before", &script.before);
        if self.is_read() {
            text += &case("the answer has what the target said");
            return text + &line("expect", json!({ "state": "executed", "facts": script.facts }));
        }
        if self.unconfirmable.is_some() {
            text += &case("the write is sent, and the target accepts it");
            text += &line("expect.state", "accepted");
            text += &self.expected_write();
            text += &case("a write that the target refuses has failed");
            text += &line("write", json!([{ "reply": { "status": 403 } }]));
            return text + &line("expect.state", "failed");
        }
        let (name, state) = match self.reading.never_shown() {
            Some(_) => ("the write is sent, and a read shows a part of it", "accepted"),
            None => ("the write is sent, and a read shows it", "executed"),
        };
        text += &case(name);
        text += &replies("after", &script.after);
        text += &line("expect.state", state);
        text += &self.expected_write();
        if let Some((before, code)) = &script.refused {
            text += &case("a write whose effect no read could tell is refused");
            text += &replies("before", before);
            text += &line("expect", json!({ "state": "denied", "code": code }));
        }
        text
    }

    fn is_given(&self, input: &Input) -> bool {
        input.is_always_sent() || self.reading.script.given.iter().any(|it| it == input.name())
    }

    /// With its `?`, and in the order in which it is sent. `None` where it holds a list or an object.
    fn query(&self) -> Option<String> {
        let given = self.inputs.sent().filter(|it| it.place == Place::Query && self.is_given(it));
        let pairs = given.map(|input| match (&input.path[..], self.inputs.bound(input).sample) {
            ([_, _, ..], _) | (_, Value::Array(_) | Value::Object(_)) => None,
            (name, value) => Some((name.concat(), plain(&value))),
        });
        let pairs = pairs.collect::<Option<BTreeMap<_, _>>>()?.into_iter().enumerate();
        let pair =
            |(at, (name, value))| format!("{}{name}={value}", if at == 0 { '?' } else { '&' });
        Some(pairs.map(pair).collect())
    }

    pub(super) fn sample_body(&self) -> Value {
        let mut body = Value::Null;
        for input in self.inputs.sent().filter(|it| it.place == Place::Body && self.is_given(it)) {
            insert(&mut body, &input.path, self.inputs.bound(input).sample);
        }
        body
    }

    fn expected_write(&self) -> String {
        let mut text = String::from("\n[[case.write]]\n");
        if let Some(query) = self.query() {
            let method = self.operation.method.as_str();
            text += &line("request", format!("{method} {}{query}", self.address.sample));
        }
        let body = self.sample_body();
        let encoding = self.operation.body.as_ref().map(|body| body.encoding);
        if matches!(encoding, Some(Encoding::Json | Encoding::MergePatch)) && !body.is_null() {
            text += &line("json", body);
        }
        let reply = self.reading.script.reply.clone();
        text + &reply.map(|reply| line("reply.json", reply)).unwrap_or_default()
    }
}

pub(super) fn case(name: &str) -> String {
    format!("\n[[case]]\n{}", line("name", name))
}

fn replies(table: &str, replies: &[(String, Reply)]) -> String {
    let reply = |(path, reply): &(String, Reply)| {
        let name = format!("{table}.{}", string(&format!("GET {path}")));
        match reply {
            Reply::Json(body) => line(&format!("{name}.json"), body.clone()),
            Reply::Empty => line(&format!("{name}.status"), 204),
            Reply::NotFound => line(&name, json!({ "status": 404, "json": {} })),
        }
    };
    // Two reads have one path where their samples happen to be alike.
    let firsts = replies.iter().enumerate();
    let firsts = firsts.filter(|(at, it)| replies[..*at].iter().all(|earlier| earlier.0 != it.0));
    firsts.map(|(_, it)| reply(it)).collect()
}
