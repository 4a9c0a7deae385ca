//! What moto cannot show of an `aws` login: replies that quote it, a role's renewal, and mistakes.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, SystemTime},
};

use writgate_core::time::Timestamp;

use crate::harness::*;

const SECRET_KEY: &str = "test/only+3f8a1c5e7b9d2046";
const IDENTITY: &str = "test.only.6b2e9d4a7c1f3058";
const ROLE: &str = "role_arn = arn:aws:iam::1:role/bot\nweb_identity_token_file = identity";

/// Gives the session tokens `TOKEN-0`, `TOKEN-1` and so on, for [`IDENTITY`] and what starts with it.
fn sts(life: Duration) -> Target {
    let (sts, count) = (Target::start(), AtomicUsize::new(0));
    sts.accept_any().route("POST /", move |request| {
        let token = request.field("WebIdentityToken").unwrap();
        if !token.starts_with(IDENTITY) {
            let error = format!("<Code>InvalidIdentityToken</Code><Message>{token}</Message>");
            return Response::new(400, error);
        }
        let number = count.fetch_add(1, Ordering::Relaxed);
        let end = Timestamp::from(SystemTime::now() + life);
        let keys = format!(
            "<Credentials>\n<SessionToken>{TOKEN}-{number}</SessionToken><AccessKeyId>ASIA1</AccessKeyId>\
             <SecretAccessKey>{SECRET_KEY}</SecretAccessKey><Expiration>{end}</Expiration></Credentials>"
        );
        Response::new(200, keys)
    });
    sts
}

fn project(target: &Target, sts: &Target) -> Project {
    let project = Project::new();
    target.accept_any().route("POST /things", |_| Response::json(json!({})));
    project.credential("aws", ROLE).credential("identity", IDENTITY).config(&format!(
        "[connections.cloud]\nkind = \"http\"\nurl = \"{}\"\n[connections.cloud.auth]\nkind = \"aws\"\n\
         region = \"eu-west-1\"\nservice = \"s3\"\ncredential = \"aws\"\nsts_url = \"{}\"",
        target.url(),
        sts.url()
    ));
    project.action("script.run", "testing/scripted", "connection = \"cloud\"").permit_all();
    project
}

fn post(agent: &Api, read: Value) -> Reply {
    let script = json!({ "read": read, "writes": [{ "method": "POST", "path": ["things"] }] });
    agent.propose("script.run", json!({ "script": script.to_string() }))
}

/// The number of the session under which each write was sent.
fn sessions(target: &Target) -> String {
    let number = |write: &Request| write.header("x-amz-security-token")?.chars().last();
    target.writes().iter().filter_map(number).collect()
}

#[test]
fn a_roles_keys_are_kept_until_they_are_refused_or_the_identity_changes() {
    let (target, sts) = (Target::start(), sts(Duration::from_secs(3600)));
    let project = project(&target, &sts);
    let (key, server) = (project.agent("bot"), project.serve());
    let post = || post(&server.agent(&key), Value::Null);

    post().assert_state("accepted");
    target.on_next_write(Fault::StatusBefore(403));
    post().assert_state("failed");
    post().assert_state("accepted");
    project.credential("identity", &format!("{IDENTITY}.rotated\n"));
    post().assert_state("accepted");
    assert_eq!(sessions(&target), "0012");
    assert_eq!(sts.writes()[0].field("RoleArn").unwrap(), "arn:aws:iam::1:role/bot");

    project.credential("identity", "a-token-that-has-expired");
    let denied = post().assert_state("denied").assert_code("token-unavailable").text;
    assert!(denied.contains("InvalidIdentityToken") && !denied.contains("has-expired"), "{denied}");
    std::fs::remove_file(project.path("credentials/identity")).unwrap();
    post().assert_state("denied").assert_code("credential-unreadable");
    assert_eq!(target.writes().len(), 4);
}

#[test]
fn a_roles_keys_are_not_kept_beyond_their_expiry() {
    let (target, sts) = (Target::start(), sts(Duration::ZERO));
    let project = project(&target, &sts);
    let (key, server) = (project.agent("bot"), project.serve());
    for _ in 0..2 {
        post(&server.agent(&key), Value::Null).assert_state("accepted");
    }
    assert_eq!(sessions(&target), "01");
}

#[test]
fn a_reply_that_quotes_a_signed_request_is_withheld_and_its_refusal_still_counts() {
    let (target, sts) = (Target::start(), sts(Duration::from_secs(3600)));
    let project = project(&target, &sts);
    let (key, server) = (project.agent("bot"), project.serve());
    let (agent, read) = (server.agent(&key), json!({ "path": ["state", "a"] }));
    post(&agent, Value::Null).assert_state("accepted");
    let earlier = target.writes()[0].header("authorization").unwrap().to_owned();

    let quotes: [fn(&Request) -> String; 4] = [
        |request| request.header("x-amz-security-token").unwrap().into(),
        |request| request.header("authorization").unwrap().rsplit('=').next().unwrap().into(),
        |_| SECRET_KEY.into(),
        |_| IDENTITY.into(),
    ];
    for quote in quotes {
        target.route("GET /state/a", move |request| Response::new(200, quote(request)));
        post(&agent, read.clone()).assert_state("denied").assert_code("reply-unreadable");

        target.route("POST /things", move |request| Response::new(403, quote(request)));
        let before = target.writes().len();
        let refused =
            post(&agent, Value::Null).assert_state("failed").assert_code("target-refused");
        let [write] = &target.writes()[before..] else { panic!("not one write") };
        assert!(refused.text.contains("HTTP 403"), "{}", refused.text);
        assert!(!(refused.text + &server.log()).contains(&quote(write)));
    }
    target.route("GET /state/a", move |_| Response::new(200, &earlier));
    post(&agent, read).assert_state("denied").assert_code("reply-unreadable");

    target.route("GET /", move |request| Response::new(403, quotes[0](request)));
    project.run(&["check", "--online"]).prints("answered HTTP 403").prints("`region`");
}

#[test]
fn check_finds_mistakes_in_an_aws_login() {
    let project = project(&Target::start(), &Target::start());
    let clean = project.read("writgate.toml");
    let fixed = "headers = { X-Amz-Date = \"1\" }\n[connections.cloud.auth]";
    for (old, new, says) in [
        ("eu-west-1", "example.com/", "like \"eu-west-1\""),
        ("service = \"s3\"", "", "`service`"),
        ("sts_url = \"http", "sts_url = \"ftp", "must start with https://"),
        ("[connections.cloud.auth]", fixed, "carries a login"),
    ] {
        project.write("writgate.toml", &clean).edit_config(old, new);
        project.run(&["check", "--no-secrets"]).exits(2).says(says);
    }
    project.write("writgate.toml", &clean).credential("aws", SECRET_KEY);
    project.run(&["check", "--no-secrets"]).ok();
    let run = project.run(&["check"]).exits(2).says("is not like AWS's");
    assert!(!run.to_string().contains(SECRET_KEY));
}

#[test]
fn connection_add_takes_a_credentials_file_that_has_the_profile() {
    let (project, target) = (Project::new(), Target::start());
    target.accept_any().route("GET /", |_| Response::json(json!({})));
    let file = format!("[ci]\r\naws_access_key_id=AKIA1\r\naws_secret_access_key={SECRET_KEY}\r\n");
    let add = |profile: &str| {
        let mut command = project.command(&["connection", "add", "cloud", &target.url()]);
        command.args([
            "--aws-region",
            "eu-west-1",
            "--aws-service",
            "s3",
            "--aws-profile",
            profile,
        ]);
        project.run_with_stdin(&mut command, &file)
    };
    let before = project.files();
    add("prod").exits(2).says("has no profile `prod`");
    assert!(project.files() == before);

    add("ci").ok();
    project.run(&["check", "--online"]).ok();
    let login = target.reads()[0].header("authorization").unwrap().to_owned();
    assert!(login.contains("=AKIA1/") && login.contains("/eu-west-1/s3/aws4_request,"), "{login}");
}
