//! Only a fresh, explicit "on" by a listed person lets a write pass (P5), and none names a guard (P6).

use serde_json::Value as Json;
use writgate_core::{
    plan::{Mail, MailHeaders, SqlStatement},
    value::Value,
};

use super::{mock::*, *};

const HOUSE: &str = "guards = ['house']\n[guards.house]\nkind = 'home-assistant'\nconnection = 'target'\n\
                     entity = 'input_boolean.may_act'\npeople = ['0a1b2c3d4e5f60718293a4b5c6d7e8f9']";

fn entity(changes: Json) -> Answer {
    let mut entity = json!({
        "state": "on", "last_changed": "2030-01-01T00:00:00+00:00", "last_updated": "2030-01-01T00:00:00+00:00",
        "context": { "id": "1", "parent_id": null, "user_id": "0a1b2c3d4e5f60718293a4b5c6d7e8f9" },
    });
    entity.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    reply(200, "", &entity.to_string())
}

#[tokio::test]
async fn a_home_assistant_guard_passes_only_when_a_listed_person_switched_it_on() {
    let by = |user: Json, parent: Json| {
        entity(json!({ "context": { "user_id": user, "parent_id": parent } }))
    };
    for (answer, expected) in [
        (entity(json!({})), "on"),
        (entity(json!({ "state": "off" })), "guard-off"),
        (entity(json!({ "state": "unknown" })), "guard-unknown"),
        (entity(json!({ "state": "unavailable" })), "guard-unavailable"),
        (entity(json!({ "state": true })), "guard-unreadable"),
        (by(json!("gateway"), Json::Null), "guard-not-set-by-person"),
        (by(Json::Null, Json::Null), "guard-not-set-by-person"),
        (
            by(json!("0a1b2c3d4e5f60718293a4b5c6d7e8f9"), json!("automation")),
            "guard-not-set-by-person",
        ),
        (entity(json!({ "last_updated": "2030-01-02T00:00:00+00:00" })), "guard-not-set-by-person"),
        (entity(json!({ "last_updated": null, "last_changed": null })), "guard-not-set-by-person"),
        (reply(404, "", r#"{"message": "Entity not found."}"#), "guard-missing"),
        (reply(404, "", "<html>Not found</html>"), "guard-unreachable"),
        (reply(401, "", "{}"), "guard-unreadable"),
        (reply(200, "", "<html>on</html>"), "guard-unreadable"),
        (reply(302, "location: /login\r\n", ""), "guard-unreadable"),
        (reply(502, "", ""), "guard-unreachable"),
        (Answer::Cut(String::new()), "guard-unreachable"),
        (Answer::Never, "guard-slow"),
    ] {
        let timeout = if matches!(answer, Answer::Never) { "100ms" } else { "1m" };
        let rig = Rig::bearer(
            &Mock::always(answer).await.url,
            &format!("{HOUSE}\ntimeout = '{timeout}'"),
        );
        assert_eq!(rig.guards(vec![post("{}")]).await, expected);
    }
    let (_kept, closed) = closed_port();
    let rig = Rig::bearer(&format!("http://{closed}"), HOUSE);
    assert_eq!(rig.guards(vec![post("{}")]).await, "guard-unreachable");
}

#[tokio::test]
async fn an_http_guard_reads_one_value_of_any_reply() {
    let listed = "changed_by = '/by'\npeople = ['ops', '7']";
    for (keys, body, expected) in [
        ("", r#"{"flag":true}"#, "on"),
        ("", r#"{"flag":"ON"}"#, "on"),
        ("", r#"{"flag":false}"#, "guard-off"),
        ("", r#"{"flag":1}"#, "guard-unknown"),
        ("", r#"{"flag":null}"#, "guard-unknown"),
        ("", r#"{"other":true}"#, "guard-missing"),
        ("on = 'open'", r#"{"flag":"open"}"#, "on"),
        ("on = 'open'", r#"{"flag":true}"#, "guard-off"),
        ("on = false", r#"{"flag":false}"#, "on"),
        (listed, r#"{"flag":true,"by":"ops"}"#, "on"),
        (listed, r#"{"flag":true,"by":7}"#, "on"),
        (listed, r#"{"flag":true,"by":"bot"}"#, "guard-not-set-by-person"),
        (listed, r#"{"flag":true}"#, "guard-not-set-by-person"),
    ] {
        let mock = Mock::always(reply(200, "", body)).await;
        let guard = "[guards.g]\nkind = 'http'\nconnection = 'target'\npath = '/things/flag?x=1'\npointer = '/flag'";
        let rig = Rig::bearer(&mock.url, &format!("guards = ['g']\n{guard}\n{keys}"));
        assert_eq!(rig.guards(vec![post("{}")]).await, expected, "{keys} {body}");
        assert!(mock.requests()[0].starts_with("GET /things/flag?x=1 "));
        let switch = PlannedWrite::Http(request(Method::Post, "Flag", None));
        assert_eq!(rig.guards(vec![switch]).await, "protected-target");
    }
}

#[tokio::test]
async fn every_guard_is_read_anew_for_each_write() {
    let (_kept, closed) = closed_port();
    let guards = "guards = ['a', 'b']\n[guards]\na = { kind = 'file', path = 'a' }\nb = { kind = 'file', path = 'b' }";
    let rig = Rig::bearer(&format!("http://{closed}"), guards);
    rig.put("a", "on");
    assert_eq!(rig.guards(vec![post("{}")]).await, "guard-missing");
    for (file, expected) in [
        ("on", "on"),
        ("off\n", "guard-off"),
        ("\u{feff}ON\r\n", "on"),
        ("", "guard-unknown"),
        ("on off", "guard-unknown"),
        (&"on".repeat(1000), "guard-unreadable"),
    ] {
        rig.put("b", file);
        assert_eq!(rig.guards(vec![post("{}")]).await, expected, "{file}");
    }
}

#[tokio::test]
async fn no_part_of_a_plan_may_name_a_guard_or_a_protected_target() {
    let mock = Mock::always(entity(json!({}))).await;
    let other = format!("[connections.other]\nkind = 'http'\nurl = '{}'", mock.url);
    let rig = Rig::bearer(&mock.url, &format!("protected = ['lock.front']\n{HOUSE}\n{other}"));
    let writes_naming = |name: &str| {
        let plain = request(Method::Post, "a", None);
        let arguments = [("ids".into(), Value::Texts(vec![name.into()]))].into();
        let mail = Mail {
            sender: String::new(),
            recipients: vec![],
            subject: String::new(),
            body: name.into(),
            headers: MailHeaders::default(),
        };
        [
            post(&json!({ "entity_id": [name] }).to_string()),
            PlannedWrite::Http(request(Method::Post, name, None)),
            PlannedWrite::Http(HttpRequest { query: vec![("id".into(), name.into())], ..plain }),
            PlannedWrite::Sql(vec![SqlStatement { name: "set".into(), arguments, rows: 1 }]),
            PlannedWrite::Mail(mail),
        ]
    };
    for (name, expected) in [
        ("Input_Boolean.may_act", "protected-target"),
        ("lock%2Efront", "protected-target"),
        ("lock.front_2", "on"),
    ] {
        for write in writes_naming(name) {
            assert_eq!(rig.guards(vec![post("{}"), write.clone()]).await, expected, "{write:?}");
        }
    }

    let unguarded = rig.egress.connection("other").unwrap();
    let permit = spent("other", vec![post("input_boolean.may_act")]).read_permit();
    assert!(unguarded.has_guards());
    assert_eq!(unguarded.check_guards(&permit).await.unwrap_err().code, Code::ProtectedTarget);
}
