//! A mistake in a connection or a guard is refused at load, at its key.

use super::*;

const HTTP: &str = "kind = 'http'\nurl = 'https://api.example.com'";
const POSTGRES: &str = "kind = 'postgres'\nurl = 'postgres://app@db.example.com/crm'";
const SMTP: &str = "kind = 'smtp'\nurl = 'smtp://mail.example.com'";

fn refusal(keys: &str) -> String {
    Rig::load(keys).err().map_or("loaded".into(), |error| error.to_string())
}

#[test]
fn a_connection_that_could_not_work_as_written_is_refused() {
    for (base, more, expected) in [
        ("kind = 'http'", "url = 'ftp://example.com'", "url: the URL must start with"),
        ("kind = 'http'", "url = 'https://example.com/?key=1'", "url: the URL may not have a `?`"),
        (
            "kind = 'http'",
            "url = 'http://example.com'\nca = 'ca'",
            "ca: a connection without an https://",
        ),
        (
            HTTP,
            "auth = { kind = 'header', name = 'X Key', credential = 'a' }",
            "auth.name: this is not a header",
        ),
        (
            HTTP,
            "read_auth = { kind = 'password', credential = 'a' }",
            "read_auth.kind: an http connection takes",
        ),
        (HTTP, "plaintext = true", "plaintext: an http connection takes no"),
        (HTTP, "timeout = '0s'", "timeout: `timeout` must be"),
        (HTTP, "connect_timeout = '10s'", "connect_timeout: `connect_timeout` must be shorter"),
        (HTTP, "client_key = 'key'", "client_key: it needs a `client_certificate`"),
        (HTTP, "check_path = '/a/../b'", "check_path: write a percent-encoded path"),
        (HTTP, "protected = [' ']", "protected: a protected target cannot be empty"),
        (
            HTTP,
            "guards = ['huose']\n[guards.house]\nkind = 'file'\npath = 'a'",
            "guards: there is no guard `huose`; did you mean `house`?",
        ),
        (
            "kind = 'postgres'",
            "url = 'postgres://db.example.com/crm'",
            "url: name the database's user",
        ),
        ("kind = 'postgres'", "url = 'postgres://app@db.example.com'", "url: write it like"),
        (
            "kind = 'postgres'",
            "url = 'postgres://app@db.example.com/crm?sslmode=prefer'",
            "url: the URL's only option",
        ),
        (POSTGRES, "proxy = 'http://example.com'", "proxy: a postgres connection takes no"),
        (POSTGRES, "statements.get.sql = 'select :id'", "statements.get.sql: `:id` has no type"),
        (SMTP, "auth = { kind = 'password', credential = 'a' }", "auth: write"),
        (
            "kind = 'smtp'",
            "url = 'smtps://mail.example.com'\nplaintext = true",
            "plaintext: smtps:// is TLS",
        ),
    ] {
        let refusal = refusal(&format!("{base}\n{more}"));
        assert!(refusal.starts_with(&format!("connections.target.{expected}")), "{refusal}");
    }
    assert_eq!([HTTP, POSTGRES, SMTP].map(refusal), ["loaded"; 3]);
}

#[test]
fn a_guard_that_could_fail_open_is_refused() {
    let house = "kind = 'home-assistant'\nconnection = 'target'\nentity = 'input_boolean.a'";
    let flag = "kind = 'http'\nconnection = 'target'\npath = '/flag'";
    for (base, more, expected) in [
        (house, "", ": the guard needs `people`"),
        (house, "people = []", ".people: `people` is empty"),
        (house, "people = ['ann']", ".people: `ann` is not a user's id"),
        (house, "people = ['']", ".people: `people` is empty"),
        (house, "people = ['a']\npointer = '/state'", ".pointer: a home-assistant guard takes no"),
        (
            &house.replace("target", "targte"),
            "people = ['a']",
            ".connection: there is no connection `targte`; did you",
        ),
        (
            &house.replace("input_boolean.a", "all"),
            "people = ['a']",
            ".entity: write one entity's id",
        ),
        (flag, "", ": this guard needs `pointer`"),
        (flag, "pointer = 'on'", ".pointer: write a JSON pointer"),
        (flag, "pointer = '/on'\npeople = ['a']", ": this guard needs `changed_by`"),
        (flag, "pointer = '/on'\nchanged_by = '/by'", ": the guard needs `people`"),
        (
            flag,
            "pointer = '/on'\nchanged_by = '/by'\npeople = ['Bot']",
            ".people: `bot` is the gateway's own",
        ),
        ("kind = 'file'", "path = 'a'\npeople = ['a']", ".people: a file guard takes no"),
    ] {
        let auth = "auth = { kind = 'basic', username = 'bot', credential = 'a' }";
        let refusal =
            refusal(&format!("{HTTP}\n{auth}\nguards = ['g']\n[guards.g]\n{base}\n{more}"));
        assert!(refusal.starts_with(&format!("guards.g{expected}")), "{refusal}");
    }
    let unused = refusal(&format!("{HTTP}\n[guards.g]\nkind = 'file'\npath = 'a'"));
    assert!(unused.starts_with("guards.g: no connection uses this guard"), "{unused}");
}

#[test]
fn a_table_that_does_not_parse_says_why_and_quotes_no_secret() {
    for (base, more, expected) in [
        (HTTP, "gaurds = []", "unknown field `gaurds`"),
        (HTTP, "auth = { kind = 'none', credential = 'a' }", "unknown field `credential`"),
        (
            HTTP,
            "auth = { kind = 'bearer', credential = '../hunter2' }",
            "name a file in the credentials folder",
        ),
        (HTTP, "ca = '/etc/hunter2'", "name a file in the credentials folder"),
        ("kind = 'http'", "url = 'https://hunter2@example.com'", "a URL may not hold a login"),
        (
            "kind = 'postgres'",
            "url = 'postgres://app:hunter2@example.com/crm'",
            "a URL may not hold a login",
        ),
        ("kind = 'http'", "url = 'localhost:8080'", "the URL needs a scheme and a host"),
    ] {
        let error = toml::from_str::<ConnectionConfig>(&format!("{base}\n{more}")).unwrap_err();
        assert!(
            error.message().starts_with(expected) && !error.message().contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_trailing_slash_does_not_change_a_connections_digest() {
    let digest = |path| {
        let table = format!("kind = 'http'\nurl = 'https://example.com{path}'");
        Digest::of_json(&toml::from_str::<ConnectionConfig>(&table).unwrap()).unwrap()
    };
    assert_eq!(digest("/api"), digest("/api/"));
    assert_ne!(digest("/api"), digest("/v2"));
}
