//! What a PostgreSQL connection does with plans and reads that no shipped handler makes.

use std::collections::BTreeMap;

use writgate_core::{
    budget::CallMemory,
    caps::Caps,
    plan::{PlannedWrite, SqlStatement},
    proposal::samples,
};
use writgate_egress::{Credentials, Egress, Lane, Socket};
use writgate_schema::routes::Routes;

use crate::{
    harness::*,
    start::{PASSWORD, Postgres},
};

const SCHEMA: &str = "
CREATE TABLE account (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, balance int CHECK (balance >= 0));
INSERT INTO account VALUES (1, 100), (2, 0);
CREATE FUNCTION vanish() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(600); END';
CREATE CONSTRAINT TRIGGER vanish AFTER INSERT ON account INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.id = 0) EXECUTE FUNCTION vanish();";

const STATEMENTS: &str = r#"
[statements]
open = { sql = "INSERT INTO account VALUES (:id, :amount)", parameters = { id = "integer", amount = "integer" } }
add = { sql = "UPDATE account SET balance = balance + :amount WHERE id = :id", parameters = { id = "integer", amount = "integer" } }
count = { sql = "SELECT generate_series(1, :n) AS n", parameters = { n = "integer" } }
date = { sql = "SELECT now() AS at" }

[statements.echo]
sql = "SELECT :t::varchar AS t, :i AS i, :f AS f, :ts AS ts"
parameters = { t = "text", i = "integer", f = "flag", ts = "texts" }"#;

struct Bank {
    database: Postgres,
    egress: Egress,
    routes: Routes,
    _credentials: Project,
}

impl Bank {
    fn new() -> Self {
        Self::logging_in_as("admin")
    }

    fn logging_in_as(user: &str) -> Self {
        let (database, folder) = (Postgres::start(), Project::empty());
        database.sql(&format!("{SCHEMA} CREATE ROLE cleartext LOGIN PASSWORD '{PASSWORD}'"));
        let table = format!(
            "kind = 'postgres'\nurl = '{}'\nplaintext = true\ntimeout = '60s'\nconnect_timeout = '50s'\n\
             auth = {{ kind = 'password', username = '{user}', credential = 'password' }}{STATEMENTS}",
            database.url()
        );
        let connections = [("bank".parse().unwrap(), toml::from_str(&table).unwrap())].into();
        let credentials =
            Credentials::at(folder.credential("password", PASSWORD).path("credentials"));
        let egress = Egress::new(
            &connections,
            &BTreeMap::new(),
            credentials,
            &Caps::default(),
            &Default::default(),
        )
        .unwrap();
        let routes = |names: &[&str]| {
            names.iter().map(|name| format!("SQL {name}").parse().unwrap()).collect()
        };
        let routes = Routes {
            read: routes(&["count", "date", "echo"]),
            write: routes(&["open", "add"]),
            ..Routes::default()
        };
        Self { database, egress, routes, _credentials: folder }
    }

    /// Each statement is its name, an account and an amount. It returns the fate and its code.
    async fn write(&self, statements: &[(&str, i64, i64)]) -> Value {
        let statement = |(name, id, amount): &(&str, i64, i64)| SqlStatement {
            name: name.to_string(),
            arguments: serde_json::from_value(json!({ "id": id, "amount": amount })).unwrap(),
            rows: 1,
        };
        let permit =
            samples::cleared("bank", PlannedWrite::Sql(statements.iter().map(statement).collect()))
                .await;
        let fate = json!(
            self.egress
                .connection("bank")
                .unwrap()
                .send(permit, &self.routes, Socket::Pooled, &CallMemory::unshared(), || async {
                    Ok(())
                })
                .await
                .0
        );
        json!([fate["fate"], fate["code"]])
    }

    /// The rows, or the code of the failure.
    async fn read(&self, name: &str, arguments: Value) -> Value {
        let (permit, bank) =
            (samples::spent("bank", vec![]).read_permit(), self.egress.connection("bank").unwrap());
        let arguments = serde_json::from_value(arguments).unwrap();
        let rows = bank
            .read_sql(&permit, Lane::Write, &self.routes, name, &arguments, &CallMemory::unshared())
            .await;
        rows.map_or_else(|failure| json!(failure.code), |rows| json!(rows))
    }
}

#[tokio::test]
async fn the_statements_of_a_write_take_effect_together_or_not_at_all() {
    let bank = Bank::new();
    let balances = || bank.database.sql("SELECT balance FROM account ORDER BY id");
    for (second, fate) in [
        (("add", 1, -101), ["refused", "target-refused"]),
        (("add", 3, -30), ["refused", "unexpected-row-count"]),
        // These two go wrong only at the commit.
        (("open", 1, 0), ["refused", "target-refused"]),
        (("open", 0, 0), ["unknown", "reply-lost"]),
    ] {
        assert_eq!(bank.write(&[("add", 2, 30), second]).await, json!(fate), "{second:?}");
        assert_eq!(balances(), "100\n0", "{second:?}");
    }
    assert_eq!(bank.write(&[("add", 2, 30), ("add", 1, -30)]).await, json!(["accepted", null]));
    assert_eq!(balances(), "70\n30");
}

#[tokio::test]
async fn a_read_keeps_each_type_and_refuses_what_it_cannot_pass_on_whole() {
    let bank = Bank::new();
    for values in [
        json!({ "t": "'; é \\", "i": -7, "f": true, "ts": ["a,b", "{\"c\"}", ""] }),
        json!({ "t": null, "i": null, "f": null, "ts": null }),
        json!({ "t": "", "i": "9007199254740993", "f": false, "ts": [] }),
    ] {
        assert_eq!(bank.read("echo", values.clone()).await, json!([values]));
    }

    assert_eq!(bank.read("count", json!({ "n": 1000 })).await[999], json!({ "n": 1000 }));
    assert_eq!(bank.read("count", json!({ "n": 1001 })).await, "reply-too-large");
    assert_eq!(bank.read("date", json!({})).await, "unsupported-column");
}

#[tokio::test]
async fn a_password_is_sought_in_rows_only_if_the_server_was_sent_it() {
    let text = format!("4 {PASSWORD} Street");
    let rows = [
        json!({ "t": text, "i": 0, "f": true, "ts": [] }),
        json!({ "t": "", "i": 0, "f": true, "ts": [text] }),
    ];
    let (scram, cleartext) = (Bank::new(), Bank::logging_in_as("cleartext"));
    for row in rows {
        assert_eq!(scram.read("echo", row.clone()).await, json!([row]));
        assert_eq!(cleartext.read("echo", row).await, "reply-unreadable");
    }
    assert_eq!(cleartext.read("count", json!({ "n": 1 })).await, json!([{ "n": 1 }]));
}
