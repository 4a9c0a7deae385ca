//! Recognises the proposals that were stored with version 1 of the binding, a digest of an action's
//! settings and of every key of its connection and guards.
//!
//! A digest does not show which key changed. So this computes it for today's config, and again with
//! each subset of the harmless keys left out. If a stored digest equals one of these, no key that
//! matters has changed.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use writgate_core::digest::Digest;
use writgate_egress::ConnectionConfig;
use writgate_sandbox::Package;

use super::{Config, binding};

const KEYS_THAT_MATTER: [&str; 7] =
    ["kind", "url", "auth", "client_certificate", "proxy", "idempotency_header", "statements"];
/// These matter to a read action alone.
const READ_KEYS: [&str; 2] = ["read_url", "read_auth"];
/// Those that an operator is likeliest to add come first.
const OTHER_KEYS: [&str; 8] = [
    "timeout",
    "connect_timeout",
    "protected",
    "check_path",
    "ca",
    "proxy_auth",
    "plaintext",
    "client_key",
];
const GUARD_KEYS: [&str; 9] =
    ["kind", "connection", "entity", "path", "pointer", "on", "changed_by", "people", "timeout"];
/// Each addition that is tried doubles the number of digests to compute.
const MAX_ADDITIONS: usize = 6;

/// Something in today's config that may have been added since a proposal was stored.
#[derive(PartialEq)]
enum Addition<'a> {
    Key(&'static str),
    Guard(&'a str),
    Statement(&'a str),
}

impl Config {
    /// `list` is what the action is bound to today.
    pub(super) fn first_version_digests(
        &self,
        list: &Value,
        connection: &ConnectionConfig,
        package: &Package,
    ) -> serde_json::Result<Vec<Digest>> {
        let mut listed = list["connection"].as_object().into_iter().flat_map(Map::keys);
        // A key that matters and that version 1 did not have was set after any such proposal.
        if listed.any(|key| !KEYS_THAT_MATTER.contains(&key.as_str())) {
            return Ok(Vec::new());
        }
        let today = table_of(connection)?;
        let read_keys = READ_KEYS.into_iter().filter(|_| !package.is_read());
        let keys = OTHER_KEYS.into_iter().chain(read_keys).filter(|key| today[key] != unset(key));
        let guards = connection.guards().iter().map(|name| Addition::Guard(name));
        let unused = connection.statements().filter(|name| !binding::uses(package, name));
        let additions =
            keys.map(Addition::Key).chain(guards).chain(unused.map(Addition::Statement));
        let additions: Vec<_> = additions.take(MAX_ADDITIONS).collect();

        let digest_without = |chosen: usize| {
            let added = additions.iter().enumerate().filter(|(bit, _)| (chosen >> bit) & 1 == 1);
            let added: Vec<_> = added.map(|(_, addition)| addition).collect();
            let table = without(today.clone(), &added);
            let mut guards = BTreeMap::new();
            for name in connection.guards() {
                if !added.contains(&&Addition::Guard(name)) {
                    guards.insert(name, self.guard_entry(name, &list["connection_name"], &table)?);
                }
            }
            let (settings, halt) = (&list["settings"], &list["halt"]);
            Digest::of_json(
                &json!({ "settings": settings, "halt": halt, "connection": table, "guards": guards }),
            )
        };
        (0..1 << additions.len()).map(digest_without).collect()
    }

    /// A guard and the connection that it is read through, which may be the action's own.
    fn guard_entry(&self, name: &str, own_name: &Value, own: &Value) -> serde_json::Result<Value> {
        let guard = only(&serde_json::to_value(self.tables.guards.get(name))?, &GUARD_KEYS);
        let through = guard["connection"].as_str();
        let through = match through.and_then(|name| self.tables.connections.get(name)) {
            Some(_) if guard["connection"] == *own_name => own.clone(),
            Some(other) => table_of(other)?,
            None => Value::Null,
        };
        Ok(json!([guard, through]))
    }
}

fn table_of(connection: &ConnectionConfig) -> serde_json::Result<Value> {
    let keys = [&KEYS_THAT_MATTER[..], &READ_KEYS, &OTHER_KEYS].concat();
    Ok(only(&serde_json::to_value(connection)?, &keys))
}

fn only(table: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|&key| (key, table[key].clone())).collect()
}

fn unset(key: &str) -> Value {
    match key {
        "protected" => json!([]),
        "plaintext" => json!(false),
        _ => Value::Null,
    }
}

fn without(mut table: Value, added: &[&Addition<'_>]) -> Value {
    for addition in added {
        match addition {
            Addition::Key(key) => table[*key] = unset(key),
            Addition::Statement(name) => {
                if let Value::Object(statements) = &mut table["statements"] {
                    statements.remove(*name);
                }
            }
            Addition::Guard(_) => {}
        }
    }
    table
}
