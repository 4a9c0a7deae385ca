//! Signed requests, against moto.

use crate::{harness::*, start::Moto};

const OBJECT: &str = "branches/a%20b%2B%C3%A9/lock";

#[test]
fn aws_takes_what_a_key_or_a_role_has_signed_and_refuses_a_wrong_secret() {
    let (moto, project) = (Moto::start(), Project::new());
    let Moto { url, key_id, secret_key, .. } = &moto;
    let file = |secret: &str| {
        format!(
            "\u{feff}# Rotated monthly\r\n[default]\r\naws_access_key_id = AKIAOTHER\r\n\
             aws_secret_access_key = other\r\n\r\n[bot]\r\naws_access_key_id = {key_id}\r\n\
             aws_secret_access_key = {secret}\r\n"
        )
    };
    let auth = |service: &str| {
        format!(
            r#"auth = {{ kind = "aws", region = "eu-west-1", service = "{service}", credential = "aws", profile = "bot", sts_url = "{url}" }}"#
        )
    };
    project.credential("aws", &file(secret_key)).config(&format!(
        "[connections.files]\nkind = \"http\"\nurl = \"{url}/files\"\n{}\n\
         idempotency_header = \"X-Amz-Meta-Write\"\ncheck_path = \"/?prefix=a%20b&list-type=2\"\n\
         [connections.mail]\nkind = \"http\"\nurl = \"{url}\"\n{}\n\
         check_path = \"/v2/email/identities/a%20b@example.com\"",
        auth("s3"),
        auth("ses"),
    ));
    project.action("script.run", "testing/scripted", "connection = \"files\"");
    let (key, server) = (project.agent("bot"), project.permit_all().serve());
    let put = |body: &str| {
        let path = json!(["branches", "a b+é", "lock"]);
        let write =
            json!({ "method": "PUT", "path": path, "type": "text/plain;  a=b", "body": body });
        let script = json!({ "writes": [write] }).to_string();
        server.agent(&key).propose("script.run", json!({ "script": script }))
    };

    put("by a key").assert_state("accepted");
    assert_eq!(moto.object(OBJECT), "by a key");
    // Only a request whose signature holds gets as far as the 404.
    let checked = project.run(&["check", "--online"]);
    checked.prints("list-type=2 answered HTTP 200").prints("example.com answered HTTP 404");

    project.credential("aws", &file("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"));
    let refused = put("by a wrong key").assert_state("failed").assert_code("target-refused");
    assert!(refused.text.contains("SignatureDoesNotMatch"), "{}", refused.text);
    assert_eq!(moto.object(OBJECT), "by a key");
    let checked = project.run(&["check", "--online"]);
    checked.prints("list-type=2 answered HTTP 403").prints("example.com answered HTTP 403");

    let role = format!("[bot]\nrole_arn = {}\nweb_identity_token_file = identity", Moto::ROLE);
    project.credential("aws", &role).credential("identity", TOKEN);
    // moto wants even this exchange signed, unlike AWS. So a second exchange would fail.
    moto.check_after("1");
    put("by a role").assert_state("accepted");
    put("by the role again").assert_state("accepted");
    assert_eq!(moto.object(OBJECT), "by the role again");
}
