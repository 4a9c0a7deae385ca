//! Says which requests ask for the same.
//!
//! Invariant: a fingerprint depends on nothing that an operator can edit, and needs no schema. So a
//! retry is known although the agent's attributes, the action or its pin have changed.

use serde_json::{Value, json};

use super::Proposal;
use crate::{
    digest::Digest, identity::Agent, intent::IntentContent, reversal::Undoing, value::Fields,
};

/// Stands for the holder of a key or a token, their actor, an action's name, and params.
pub fn fingerprint(agent: &Agent, action: &str, params: &Fields) -> Digest {
    let asked =
        [json!(agent.name), json!(agent.token()), json!(action), record(params, snake_case)];
    let actor = agent.actors_account().map(|account| json!(account));
    Digest::of(Value::from_iter(asked.into_iter().chain(actor)).to_string())
}

impl IntentContent {
    pub fn fingerprint(&self) -> Digest {
        match &self.undoes {
            Some(undoing) => undoing.fingerprint(&self.agent, &self.action, &self.params),
            None => fingerprint(&self.agent, &self.action, &self.params),
        }
    }
}

impl Undoing {
    /// An undo is no duplicate of a proposal that merely asks for the same.
    pub fn fingerprint(&self, agent: &Agent, action: &str, params: &Fields) -> Digest {
        fingerprint(agent, &format!("{action} undoing {}", self.proposal), params)
    }
}

impl Proposal {
    /// Whether a request with one of these fingerprints repeats it.
    pub fn asks_for(&self, fingerprints: [Digest; 2]) -> bool {
        let mut own = [self.intent.fingerprint()].into_iter().chain(self.record.as_sent);
        own.any(|own| fingerprints.contains(&own))
    }
}

/// Sorted pairs, so that a key which stands in two spellings is still there twice.
fn record(fields: &Fields, spell: fn(&str) -> String) -> Value {
    let set = fields.iter().filter(|(_, value)| !value.is_null());
    let mut pairs: Vec<_> = set.map(|(key, value)| (spell(key), plain(value))).collect();
    pairs.sort_by(|(one, _), (other, _)| one.cmp(other));
    json!({ "record": pairs })
}

/// A field has one type, so `100` and `"100"` in it never mean different things.
fn plain(value: &Value) -> Value {
    match value {
        // It may be a map, in which `Env` and `env` are two keys.
        Value::Object(fields) => record(fields, str::to_owned),
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::String(_) | Value::Null => value.clone(),
    }
}

fn snake_case(key: &str) -> String {
    let mut snake = String::with_capacity(key.len());
    let mut follows_lower = false;
    for letter in key.trim().chars() {
        if follows_lower && letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(if "- ".contains(letter) { '_' } else { letter.to_ascii_lowercase() });
        follows_lower = letter.is_ascii_lowercase() || letter.is_ascii_digit();
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value::Text;

    fn of(attributes: &[(&str, &str)], params: Value) -> Digest {
        let attributes = attributes.iter().map(|&(name, text)| (name.into(), Text(text.into())));
        let agent = Agent { name: "bot".parse().unwrap(), attributes: attributes.collect() };
        fingerprint(&agent, "kv.set", params.as_object().unwrap())
    }

    #[test]
    fn only_forms_with_one_meaning_share_a_fingerprint() {
        let clean = of(&[], json!({ "order_id": "a", "count": 2 }));
        for (params, is_same) in [
            (json!({ "count": "2", "orderId": "a", "note": null }), true),
            (json!({ "Order-ID": "a", "count": 2 }), true),
            (json!({ "order_id": "A", "count": 2 }), false),
            (json!({ "orderid": "a", "count": 2 }), false),
            (json!({ "order_id": "a", "orderId": "a", "count": 2 }), false),
            (json!({ "order_id": ["a"], "count": 2 }), false),
        ] {
            assert_eq!(of(&[], params.clone()) == clean, is_same, "{params}");
        }
    }

    #[test]
    fn the_keys_of_a_map_count_letter_for_letter() {
        let with = |key: &str| of(&[], json!({ "labels": { key: "a" } }));
        assert!(with("my_app") != with("my-app") && with("my_app") != with("My_app"));
    }

    #[test]
    fn of_the_attributes_only_a_tokens_issuer_and_subject_count() {
        let with = |attributes: &[(&str, &str)]| of(attributes, json!({}));
        assert_eq!(with(&[("tenant", "acme")]), with(&[]));
        let [one, other] = ["a", "b"].map(|sub| with(&[("jwt_issuer", "i"), ("jwt_subject", sub)]));
        assert!(one != other && one != with(&[]));
    }
}
