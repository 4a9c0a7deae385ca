//! A connection that logs in as a GitHub App, against a mock of GitHub's documented contract.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use base64::prelude::*;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Validation, get_current_timestamp};
use rcgen::KeyPair;
use writgate_core::time::Timestamp;

use crate::harness::*;

const HOUR: Duration = Duration::from_secs(3600);
const TOKENS: &str = "POST /api/v3/app/installations/42/access_tokens";
const THINGS: &str = "POST /api/v3/repos/acme/web/things";

pub(crate) static KEY: LazyLock<KeyPair> = LazyLock::new(new_key);

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap()
}

/// [`KEY`] in the form in which GitHub gives it.
fn pkcs1() -> String {
    let key = EncodingKey::from_rsa_pem(KEY.serialize_pem().as_bytes()).unwrap();
    let text = BASE64_STANDARD.encode(key.as_bytes());
    let lines = Vec::from_iter(text.as_bytes().chunks(64).map(String::from_utf8_lossy)).join("\n");
    format!("-----BEGIN RSA PRIVATE KEY-----\n{lines}\n-----END RSA PRIVATE KEY-----\n")
}

/// Gives the tokens `TOKEN-0`, `TOKEN-1` and so on, for a JWT that [`KEY`] has signed for this issuer.
fn github(issuer: Value, life: Duration) -> Target {
    let (github, count) = (Target::start(), AtomicUsize::new(0));
    let public = DecodingKey::from_rsa_pem(KEY.public_key_pem().as_bytes()).unwrap();
    github.accept_any().route(THINGS, |_| Response::json(json!({})));
    github.route(TOKENS, move |request| {
        let (jwt, now) = (request.credential().unwrap(), get_current_timestamp());
        let decoded =
            jsonwebtoken::decode::<Value>(jwt, &public, &Validation::new(Algorithm::RS256));
        let is_good = decoded.is_ok_and(|token| {
            let time = |claim: &str| token.claims[claim].as_u64().unwrap();
            token.claims["iss"] == issuer
                && (now - 90..=now - 60).contains(&time("iat"))
                && (now..=now + 600).contains(&time("exp"))
        });
        if !is_good {
            return Response::new(401, json!({ "message": format!("{jwt} could not be decoded") }));
        }
        let token = format!("{TOKEN}-{}", count.fetch_add(1, Ordering::Relaxed));
        let end = Timestamp::from(SystemTime::now() + life);
        Response::new(201, json!({ "token": token, "expires_at": end }))
    });
    github
}

fn project(github: &Target, keys: &str) -> Project {
    let project = Project::new();
    project.credential("app.pem", &pkcs1()).config(&format!(
        "[connections.github]\nkind = \"http\"\nurl = \"{}/api/v3/repos/acme/web\"\n\
         [connections.github.auth]\nkind = \"github-app\"\ninstallation_id = 42\n\
         credential = \"app.pem\"\n{keys}",
        github.url()
    ));
    project.action("script.run", "testing/scripted", "connection = \"github\"").permit_all();
    project
}

fn post(agent: &Api, read: Value) -> Reply {
    let script = json!({ "read": read, "writes": [{ "method": "POST", "path": ["things"] }] });
    agent.propose("script.run", json!({ "script": script.to_string() }))
}

/// The number of the token with which each write was sent.
fn tokens(github: &Target) -> String {
    let number = |write: &Request| write.credential()?.chars().last();
    github.writes().iter().filter(|write| write.is(THINGS)).filter_map(number).collect()
}

#[test]
fn a_token_is_kept_until_it_is_refused_and_the_refused_write_is_not_sent_again() {
    let github = github(json!(7), HOUR);
    let limits = "app_id = 7\nrepositories = [\"web\"]\npermissions = { issues = \"write\" }";
    let project = project(&github, limits);
    let (key, server) = (project.agent("bot"), project.serve());
    let agent = server.agent(&key);

    post(&agent, Value::Null).assert_state("accepted");
    github.on_next(THINGS, Fault::StatusBefore(401));
    post(&agent, Value::Null).assert_state("failed");
    post(&agent, Value::Null).assert_state("accepted");
    assert_eq!(tokens(&github), "001");
    let asked = json!({ "repositories": ["web"], "permissions": { "issues": "write" } });
    assert_eq!(github.writes()[0].json(), asked);

    // A read may be repeated, so it gets past a token that was withdrawn.
    github.route("GET /*", |request| {
        Response::new(if request.credential().unwrap().ends_with("-1") { 401 } else { 200 }, "{}")
    });
    post(&agent, json!({ "path": ["state", "a"] })).assert_state("accepted");
    assert_eq!(tokens(&github), "0012");
    assert_eq!(github.reads()[1].credential().unwrap(), format!("{TOKEN}-2"));
}

#[test]
fn a_token_is_not_kept_beyond_its_expiry() {
    let github = github(json!("Iv23li"), Duration::ZERO);
    let project = project(&github, "client_id = \"Iv23li\"");
    let (key, server) = (project.agent("bot"), project.serve());
    for _ in 0..2 {
        post(&server.agent(&key), Value::Null).assert_state("accepted");
    }
    assert_eq!(tokens(&github), "01");
    assert_eq!(github.writes()[0].json(), json!({}));
}

#[test]
fn neither_token_nor_jwt_is_given_away_and_a_wrong_key_sends_nothing() {
    let github = github(json!(7), HOUR);
    let project = project(&github, "app_id = 7");
    project.credential("app.pem", &KEY.serialize_pem().replace('\n', "\r\n"));
    let (key, server) = (project.agent("bot"), project.serve());
    let agent = server.agent(&key);
    post(&agent, Value::Null).assert_state("accepted");

    for request in github.writes() {
        let secret = request.credential().unwrap().to_owned();
        assert!(!server.log().contains(&secret));
        github.route("GET /*", move |_| Response::new(200, &secret));
        let denied = post(&agent, json!({ "path": ["state", "a"] })).assert_state("denied");
        denied.assert_code("reply-unreadable");
    }

    project.credential("app.pem", &new_key().serialize_pem());
    let denied = post(&agent, Value::Null).assert_state("denied").assert_code("token-unavailable");
    let jwt = github.writes().pop().unwrap().credential().unwrap().to_owned();
    let (_, claims_and_signature) = jwt.split_once('.').unwrap();
    assert!(denied.text.contains("HTTP 401"), "{}", denied.text);
    assert!(!(denied.text + &server.log()).contains(&claims_and_signature[..40]));
    project.credential("app.pem", TOKEN);
    post(&agent, Value::Null).assert_state("denied").assert_code("credential-invalid");
    assert_eq!(tokens(&github), "0");
}

#[test]
fn check_finds_mistakes_in_an_apps_login() {
    let project = project(&Target::start(), "app_id = 7");
    let clean = project.read("writgate.toml");
    for (keys, says) in [
        ("", "one of `app_id` and `client_id`"),
        ("app_id = 7\nclient_id = \"Iv23li\"", "one of `app_id` and `client_id`"),
        ("app_id = 7\nrepositories = []", "it is empty"),
        ("app_id = 7\napi_url = \"ftp://example.com\"", "must start with https://"),
    ] {
        project.write("writgate.toml", &clean).edit_config("app_id = 7", keys);
        project.run(&["check", "--no-secrets"]).exits(2).says(says);
    }
    project.write("writgate.toml", &clean).run(&["check"]).ok();
    for wrong in [KEY.public_key_pem(), KeyPair::generate().unwrap().serialize_pem()] {
        project.credential("app.pem", &wrong).run(&["check", "--no-secrets"]).ok();
        project.run(&["check"]).exits(2).says("the app's private key");
    }
}

#[test]
fn connection_add_takes_an_apps_key_and_either_of_its_ids() {
    for (app, issuer) in [("7", json!(7)), ("Iv23li", json!("Iv23li"))] {
        let (project, github) = (Project::new(), github(issuer, HOUR));
        github.route("GET /*", |_| Response::json(json!({})));
        let add = |key: &str| {
            let url = format!("{}/api/v3", github.url());
            let mut command = project.command(&["connection", "add", "github", &url]);
            command.args(["--github-app", app, "--installation", "42"]);
            project.run_with_stdin(&mut command, key)
        };
        add(TOKEN).exits(2).says("the app's private key");
        add(&pkcs1()).ok();
        project.run(&["check", "--online"]).ok();
        assert_eq!(github.reads()[0].credential().unwrap(), format!("{TOKEN}-0"));
    }
}
