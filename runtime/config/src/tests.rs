use writgate_sandbox::{Package, shipped};

use super::*;

const CONFIG: &str = r#"
[connections.dns]
kind = "http"
url = "https://dns.example.com/api"
auth = { kind = "bearer", credential = "dns_token" }
guards = ["freeze", "flag"]
timeout = "1m"

[connections.flags]
kind = "http"
url = "https://flags.example.com"

[guards.freeze]
kind = "file"
path = "switch"

[guards.flag]
kind = "http"
connection = "flags"
path = "/flags/dns"
pointer = "/on"

[actions."dns.update"]
connection = "dns"
settings = { zones = ["example.com"] }
"#;

fn powerdns() -> Package {
    let mut shipped = shipped().flat_map(|bytes| Package::open(bytes, &Caps::default()));
    shipped.find(|package| package.manifest.name == "powerdns-record").unwrap()
}

#[test]
fn the_setup_digest_changes_with_meaning_and_not_with_spelling() {
    let package = powerdns();
    let setup = |path: &str, text: &str| {
        let config = Config::parse(Source::new(Path::new(path), text)).unwrap();
        config.spec(&"dns.update".parse().unwrap(), &package).unwrap().binding.setup
    };
    let clean = setup(FILE_NAME, CONFIG);
    assert_eq!(setup("/etc/writgate/writgate.toml", CONFIG), clean);
    for (old, new, same) in [
        ("\n", " # a comment\r\n", true),
        ("/api", "/api/", true),
        ("dns.example.com", "DNS.example.com:443", true),
        (
            r#"kind = "bearer", credential = "dns_token""#,
            "credential = 'dns_token', kind = 'bearer'",
            true,
        ),
        (r#"["freeze", "flag"]"#, r#"["flag", "freeze"]"#, true),
        (r#""1m""#, r#""60s""#, true),
        (r#"["example.com"]"#, r#"["Example.COM."]"#, true),
        ("settings", "halt = false\nsettings", true),
        ("[guards.freeze]", "[agents.bot]\n[guards.freeze]", true),
        (r#""1m""#, r#""20s""#, true),
        ("timeout", "protected = [\"a\"]\nca = \"ca\"\ncheck_path = \"/\"\ntimeout", true),
        ("timeout", "read_url = \"https://replica.example.com\"\ntimeout", true),
        ("timeout", "headers = {}\ntimeout", true),
        ("switch", "other-switch", true),
        ("/api", "/v2", false),
        ("dns_token", "other_token", false),
        (r#"["example.com"]"#, r#"["example.org"]"#, false),
        ("settings", "halt = true\nsettings", false),
        ("timeout", "proxy = \"http://proxy.example.com\"\ntimeout", false),
        ("timeout", "headers = { Stripe-Account = \"acct_1\" }\ntimeout", false),
        ("timeout", "idempotency_header = \"Idempotency-Key\"\ntimeout", false),
    ] {
        assert!(CONFIG.contains(old), "{old}");
        assert_eq!(setup(FILE_NAME, &CONFIG.replace(old, new)) == clean, same, "{old} -> {new}");
    }
}

/// Stored proposals hold this digest, so whatever changes it voids them all at the next upgrade.
#[test]
fn the_setup_digest_of_a_config_is_the_same_in_every_release() {
    let mut package = powerdns();
    // A later version of the handler has another pin, and may have more settings.
    package.manifest.settings.retain(|name, _| name == "zones");
    let keys = r#"client_certificate = "me"
client_key = "my_key"
proxy = "http://proxy.example.com"
idempotency_header = "Idempotency-Key"
timeout"#;
    let config = Source::new(Path::new(FILE_NAME), CONFIG.replace("timeout", keys).as_str());
    let spec = Config::parse(config).unwrap().spec(&"dns.update".parse().unwrap(), &package);
    let list = serde_json::json!({
        "version": 2,
        "halt": false,
        "settings": { "zones": ["example.com"] },
        "connection_name": "dns",
        "connection": {
            "kind": "http",
            "url": "https://dns.example.com/api",
            "auth": { "kind": "bearer", "credential": "dns_token" },
            "client_certificate": "me",
            "proxy": "http://proxy.example.com",
            "idempotency_header": "Idempotency-Key",
        },
    });
    assert_eq!(spec.unwrap().binding.setup, writgate_core::digest::Digest::of_json(&list).unwrap());
}

#[test]
fn paths_are_found_in_a_broken_config_and_never_guessed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(FILE_NAME);
    for (text, state) in [
        ("[paths]\nstate = \"data\"\n[lmits]\n", Some("data")),
        ("[listen]\nagents = \n[paths]\nstate = \"data\"\n[actions.", Some("data")),
        ("[actions.\n", Some("state")),
        ("[paths]\nstat = \"data\"\n", None),
        ("note = \"\"\"\n[paths]\nstate = \"data\"\n", None),
    ] {
        std::fs::write(&file, text).unwrap();
        let found = Paths::load_lenient(&file).ok().map(|paths| paths.state);
        assert_eq!(found, state.map(|state| folder.path().join(state)), "{text}");
    }
}
