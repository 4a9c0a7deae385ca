//! Files as editors, shells and chats leave them are read rightly, or refused with the cause and the remedy.

use crate::harness::*;

const SAVE_AS_UTF8: &str = "save the file as UTF-8";

/// As `>` writes it in Windows PowerShell.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_handlers_file_is_refused_for_its_encoding_or_for_what_copying_left_in_it() {
    let project = Project::empty();
    project.run(&["handler", "new", "flag-set"]).ok();
    for name in ["handler.toml", "action.toml", "wit/action.wit"] {
        let file = format!("flag-set/{name}");
        let text = project.read(&file);
        let mut forms = vec![(utf16(&text), SAVE_AS_UTF8)];
        if name.ends_with(".toml") {
            forms.push((text.replace("format = 1", "format =\u{a0}1").into(), "U+00A0"));
            forms.push((format!("```toml\n{text}```\n").into(), "code fence"));
        }
        for (saved, remedy) in forms {
            project.write(&file, saved);
            project.run(&["handler", "build", "flag-set", "--json"]).exits(2).says(remedy);
        }
        project.write(&file, text);
    }
}

#[test]
fn a_file_for_a_proposal_is_refused_with_its_remedy() {
    let project = Project::new();
    project.write("wide", utf16("{}")).write("fenced", "```json\n{}\n```").write("empty", "");
    for (arguments, remedy) in [
        (&["a.b", "@wide"][..], SAVE_AS_UTF8),
        (&["--steps", "@wide"], SAVE_AS_UTF8),
        (&["a.b", "--source-file", "wide"], SAVE_AS_UTF8),
        (&["a.b", "@fenced"], "code fence"),
        (&["a.b", "@empty"], "it is empty"),
    ] {
        project
            .run(&[&["propose", "--reason", "A test"], arguments].concat())
            .exits(2)
            .says(remedy);
    }
}

#[test]
fn a_certificate_in_utf16_is_refused_for_that() {
    let project = Project::new();
    project.write("ca.pem", utf16("-----BEGIN CERTIFICATE-----\n"));
    let add =
        ["--json", "connection", "add", "api", "https://127.0.0.1", "--no-auth", "--ca", "ca.pem"];
    project.run(&add).exits(2).says(SAVE_AS_UTF8);
}

#[test]
fn a_running_gate_takes_no_agent_from_a_config_that_is_not_utf8() {
    let project = Project::new();
    let (bot, server) = (project.agent("bot"), project.serve());
    let hash = writgate_core::digest::Digest::of("wga_new");
    let config = project.read("writgate.toml")
        + &format!("[agents.new]\nkeys = [{{ hash = \"{hash}\" }}]\nattributes.tenant = ");
    project.write("writgate.toml", [config.as_bytes(), b"\"M\xFCller\"\n"].concat());
    let status = |key: &str| server.agent(key).get("/v1/actions").status;
    assert_eq!([&bot, "wga_new"].map(status), [200, 401]);
    server.await_log(SAVE_AS_UTF8);
    project.write("writgate.toml", config + "\"Müller\"\n");
    eventually("the new key is taken", || status("wga_new") == 200);
}

#[test]
fn bounds_and_flags_in_quotes_are_imported_like_the_others() {
    let project = Project::new();
    let imported = |out: &str, written: fn(Value) -> Value| {
        let fields = json!({
            "percent": { "type": "integer", "minimum": written(json!(5)), "maximum": written(json!(100)) },
            "name": { "type": "string", "maxLength": written(json!(64)) },
            "owner": { "type": "string", "readOnly": written(json!(true)) },
        });
        let body =
            json!({ "content": { "application/json": { "schema": { "properties": fields } } } });
        let paths = json!({ "/flag": { "put": { "operationId": "set", "requestBody": body } } });
        project.write("api.json", json!({ "openapi": "3.0.0", "paths": paths }).to_string());
        project.run(&["handler", "import", "api.json", "--all", "--out", out]).ok();
        project.read(&format!("{out}/set/wit/action.wit"))
    };
    let plain = imported("plain", |value| value);
    assert!(plain.contains("@range(5, 100)"), "{plain}");
    assert_eq!(imported("quoted", |value| value.to_string().into()), plain);
}
