//! P1: a credential goes to its target, under a grant, and nowhere else.

use std::fs;

use super::rig::*;

#[test]
fn a_credential_that_a_target_echoes_reaches_no_guest_reply_log_or_store() {
    let mut rig = Rig::start(|project, target| project.with_kv(target).done());
    let echo = |request: &Request| {
        let token = request.credential().unwrap();
        let (upper, hex) = (token.to_uppercase(), hex::encode(token));
        Response::new(400, format!("plain={token} upper={upper} hex={hex}"))
            .header("x-echo", token)
            .header("set-cookie", "session=as-good-as-the-token")
    };
    rig.target.route("GET /kv/read", echo).route("PUT /kv/write", echo);

    let seen = rig.bot.propose(KV, with(kv("read", "1"), json!({ "mode": "hunt" })));
    let seen = seen.is("403 denied saw").says("x-echo: [redacted]");
    let seen = seen.says("plain=[redacted] upper=[redacted] hex=[redacted]");
    let quoted = rig.bot.propose(KV, kv("write", "1")).is("424 failed target-refused");
    let quoted = quoted.says("plain=[redacted]");

    let shown = rig.owner.get("/v1/proposals").assert_status(200).text;
    rig.server.stop();
    for (place, text) in [
        ("the guest", seen.text),
        ("a reply", quoted.text),
        ("a person's list", shown),
        ("the log", rig.server.log()),
        ("the store", rig.project.store_text()),
    ] {
        let text = text.to_lowercase();
        for secret in [TOKEN, &hex::encode(TOKEN), "as-good-as-the-token", &rig.bot_key] {
            assert!(!text.contains(secret), "{place} has {secret}");
        }
    }
}

#[test]
fn a_guest_has_no_files_environment_or_sockets_in_any_step() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    at_once(["inspect", "plan", "apply", "observe"], |step| {
        let probe = with(kv(step, "1"), json!({ "mode": "probe-wasi", "step": step }));
        let nothing = "=0 variables=0 arguments=0 tcp=false udp=false lookup=false";
        rig.bot.propose(KV, probe).says(&format!("folders{nothing}"));
    });
}

#[test]
fn nothing_reaches_a_target_for_a_request_that_earns_no_grant() {
    let rig = Rig::start(|project, target| {
        let forbid = r#"@id("no-looking") forbid (principal, action == Action::"home.state.get", resource);"#;
        project.with_home(target).policy(forbid).done()
    });
    let stranger = rig.server.agent("wga_unknown");
    stranger.propose(LIGHT_SET, light(true)).is("401 unauthenticated");
    rig.bot.propose("home.lock.open", hall()).is("403 denied unknown-action");
    rig.bot.propose(LIGHT_SET, hall()).is("422 invalid-params");
    rig.bot.propose(STATE_GET, hall()).is("403 denied forbidden");
    assert_eq!(rig.target.requests(), []);
}

#[test]
fn a_redirect_is_never_followed() {
    let (rig, elsewhere) =
        (Rig::start(|project, target| project.with_kv(target).done()), Target::start());
    let url = elsewhere.url();
    let redirect = move |_: &Request| Response::new(307, "").header("location", &url);
    rig.target.route("GET /kv/read", redirect.clone()).route("PUT /kv/write", redirect);
    rig.bot.propose(KV, kv("read", "1")).assert_state("denied").says("307");
    rig.bot.propose(KV, kv("write", "1")).is("202 unconfirmed target-redirected");
    assert_eq!(elsewhere.requests(), []);
}

#[test]
fn a_credential_is_read_on_each_use_however_its_file_ends() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    for (token, ending) in [("second-token-81d3", "\n"), ("third-token-40fa", "\r\n")] {
        rig.target.accept_only(token);
        rig.project.credential("kv_token", &format!("{token}{ending}"));
        rig.bot.propose(KV, kv("colour", &token[..3])).is(EXECUTED);
    }
    let requests = rig.target.requests().len();
    fs::remove_file(rig.project.path("credentials/kv_token")).unwrap();
    rig.bot.propose(KV, kv("colour", "red")).assert_state("denied").says("kv_token");
    assert_eq!(rig.target.requests().len(), requests);
}

#[test]
fn the_gate_role_works_without_any_targets_credential() {
    let mut rig = Rig::gate(|project, target| project.with_kv(target).done());
    rig.server.stop();
    // A folder of its own, with all that the executor has but the target's token.
    rig.project.write("gate/signing_key", rig.project.read("credentials/signing_key"));
    if let Ok(password) = fs::read(rig.project.path("credentials/store_password")) {
        rig.project.write("gate/store_password", password);
    }
    let mut command = rig.project.command(&["serve", "--json", "--role", "gate"]);
    let gate = Server::start(command.env("CREDENTIALS_DIRECTORY", rig.project.path("gate")));
    let _executor = rig.executor();
    gate.agent(&rig.bot_key).propose(KV, kv("colour", "red")).is(EXECUTED);
}
