//! People link their own accounts, and a write for them carries their token.

use url::Url;

use super::Browser;
use crate::{
    harness::*,
    oauth_login::provider::{Provider, SECRETS, TOKENS, writers},
    workloads::{ISSUER, Signer},
};

const PAGES: &str = "http://pages.example.com";

struct Office {
    project: Project,
    target: Target,
    provider: Provider,
    signer: Signer,
    bot: String,
    /// Of `ann` and `bob`.
    keys: [String; 2],
}

impl Office {
    fn new(project: Project) -> Self {
        let (target, provider, signer) =
            (Target::start(), Provider::start(json!(3600)), Signer::new("k1"));
        project.with_refunds(target.accept_any()).permit_all();
        let bot = project.agent("bot");
        let keys = ["ann", "bob"].map(|name| project.person(&format!("{name}@example.com"), &[]));
        project.edit_config("[listen]", &format!("public_url = \"{PAGES}\"\n[listen]"));
        project.edit_config("kind = \"bearer\"", &provider.auth("personal"));
        project.write("jwks.json", json!({ "keys": [signer.public()] }).to_string());
        project.config(&format!(
            "[issuers.login]\nurl = \"{ISSUER}\"\naudience = \"writgate\"\njwks_file = \"jwks.json\"\n\
             [agents.bot.actor]\nissuer = \"login\""
        ));
        project.run(&["init", "--store"]).ok();
        // Even with an account of the connection's own, no proposal may use it.
        provider.log_in(&project, "stripe", "shared");
        Self { project, target, provider, signer, bot, keys }
    }

    fn bot_for(&self, server: &Server, name: &str, subject: &str) -> Api {
        let claims = json!({ "sub": subject, "email": format!("{name}@example.com"), "email_verified": true });
        server.agent(&self.bot).acting_for(&self.signer.token(claims))
    }

    fn refund(&self, server: &Server, name: &str, amount: u64) -> Reply {
        self.bot_for(server, name, name).propose(REFUND, refund(amount))
    }

    /// Gives the path at which the provider sends the browser back.
    fn agree(&self, browser: &Browser, user: &str) -> String {
        let onwards = browser.submit(&browser.open("/accounts"), "link", &[]).assert_status(200);
        let url = onwards.headers["refresh"].to_str().unwrap().strip_prefix("0; url=").unwrap();
        let back = self.provider.agree(&Url::parse(url).unwrap(), user);
        back.as_str().strip_prefix(PAGES).unwrap().into()
    }

    fn link(&self, browser: &Browser, user: &str) {
        let page = browser.follow(browser.get(&self.agree(browser, user))).text();
        assert!(page.contains("is linked") && page.contains(&format!("as {user}")), "{page}");
    }

    fn browsers(&self, server: &Server) -> [Browser; 2] {
        self.keys.each_ref().map(|key| Browser::logged_in(server, key))
    }
}

#[track_caller]
fn assert_not_linked(reply: Reply) {
    let reply = reply.assert_state("denied").assert_code("not-linked");
    assert!(reply.text.contains(&format!("{PAGES}/accounts")), "{}", reply.text);
}

#[test]
fn a_write_carries_its_actors_own_token_and_never_the_shared_one() {
    let office = Office::new(Project::split());
    let Office { project, provider, target, .. } = &office;
    let [gate, executor] = ["gate", "executor"].map(|role| project.serve_with(&["--role", role]));
    let [ann, bob] = office.browsers(&gate);
    gate.agent(&office.bot)
        .propose(REFUND, refund(1))
        .assert_status(403)
        .assert_code("actor-required");
    assert_not_linked(office.refund(&gate, "ann", 1));
    office.link(&ann, "ann");
    office.refund(&gate, "ann", 1).assert_state("executed");
    assert_not_linked(office.refund(&gate, "bob", 2));
    assert!(bob.open("/accounts").text().contains("Not linked"));
    office.link(&bob, "bob");
    office.refund(&gate, "bob", 2).assert_state("executed");
    assert_eq!(writers(target), ["ann.1", "bob.1"]);
    // Whoever else has her address is someone else, also after she has linked again.
    for _ in 0..2 {
        let refused = office.bot_for(&gate, "ann", "other").propose(REFUND, refund(3));
        assert!(refused.assert_code("not-linked").text.contains("another subject"));
        office.link(&ann, "ann");
    }

    project.run(&["backup", "copy.db"]).ok();
    let backup =
        String::from_utf8_lossy(&std::fs::read(project.path("copy.db")).unwrap()).into_owned();
    let all = project.store_text() + &backup + &gate.log() + &executor.log();
    let verifiers =
        Vec::from_iter(provider.server.writes().iter().filter_map(|it| it.field("code_verifier")));
    assert!(
        verifiers.iter().map(String::as_str).chain(SECRETS).all(|secret| !all.contains(secret))
    );
    assert!(!project.path("credentials/gate/token_key").exists());

    let hers = target.writes()[0].credential().unwrap().to_owned();
    target.route("GET /*", move |_| Response::json(json!({ "log": hers })));
    office.refund(&gate, "bob", 4).assert_state("denied").assert_code("reply-unreadable");

    let unlink = ann.open("/accounts");
    let (_, fields) = unlink.form("link").unwrap();
    assert!(ann.follow(ann.post("/accounts/unlink", &fields)).text().contains("is unlinked"));
    assert_not_linked(office.refund(&gate, "ann", 5));
    eventually("the provider is told", || provider.count("POST /revoke") == 1);

    project.run(&["person", "remove", "bob@example.com"]).ok().says("Removed the login");
    assert_not_linked(office.refund(&gate, "bob", 5));

    drop((gate, executor));
    project.run(&["restore", "copy.db", "--replace"]).ok().prints("OAuth logins removed: 3");
    assert_eq!(project.sql_value("SELECT count(*) FROM logins"), "0");
    assert!(target.requests().iter().all(|it| !it.credential().unwrap().contains("shared")));
}

#[test]
fn no_edit_of_the_store_and_no_foreign_link_gives_one_persons_token_to_another() {
    let office = Office::new(Project::new());
    let (Office { project, provider, .. }, server) = (&office, office.project.serve());
    let [ann, bob] = office.browsers(&server);
    // Bob's way back from the provider, in Ann's browser, would have her agent write as him.
    let back = office.agree(&bob, "bob");
    assert!(ann.follow(ann.get(&back)).text().contains("began in another browser"));
    assert_eq!(provider.count(TOKENS), 1);
    office.link(&ann, "ann");

    for whose in ["ann@example.com", ""] {
        project.sql(&format!(
            "INSERT INTO logins SELECT connection, 'bob@example.com', sealed, settings, account, since, 0, 0 \
             FROM logins WHERE person = '{whose}'"
        ));
        office.refund(&server, "bob", 1).assert_state("denied").assert_code("credential-invalid");
        project.run(&["connection", "logout", "stripe", "--person", "Bob@Example.com"]).ok();
    }
    assert_eq!((office.target.requests(), provider.count("POST /revoke")), (vec![], 0));

    // The gate has not signed this, so no executor takes it, and one that comes after it is served.
    let step = json!({ "key": { "connection": "stripe", "person": "bob@example.com" }, "step": { "begin": { "redirect_uri": PAGES } } });
    let (never, signature) =
        (4_000_000_000_000_i64, format!("{}.{}", "0".repeat(12), "A".repeat(43)));
    let request = format!("{signature} {}", json!(["2096-01-01T00:00:00Z", step]));
    project.sql(&format!(
        "INSERT INTO link_requests VALUES ('forged', {never}, '{request}', 0, NULL)"
    ));
    office.link(&bob, "bob");
    assert_eq!(project.sql_value("SELECT is_taken FROM link_requests WHERE id = 'forged'"), "0");
}

#[test]
fn nobody_is_asked_to_approve_without_a_link_and_one_that_ends_meanwhile_sends_nothing() {
    let office = Office::new(Project::new());
    let Office { project, provider, target, .. } = &office;
    project.action("script.run", "testing/scripted", "connection = \"stripe\"").escalate_all();
    let server = project.serve();
    let ([ann, _], bob) = (office.browsers(&server), server.person(&office.keys[1]));
    let bot = office.bot_for(&server, "ann", "ann");
    let script = json!({ "writes": [{ "method": "POST", "path": ["things"] }] });
    let post = || bot.propose("script.run", json!({ "script": script.to_string() }));
    assert_not_linked(post());

    office.link(&ann, "ann");
    let id = post().assert_state("pending").id();
    project.run(&["connection", "logout", "stripe", "--person", "ann@example.com"]).ok();
    bob.approve(&id);
    assert_not_linked(bot.await_state(&id, "denied"));
    assert_eq!(target.writes(), []);

    office.link(&ann, "ann");
    provider.end_all();
    target.on_next_read(Fault::StatusBefore(401));
    assert_not_linked(office.refund(&server, "ann", 1));
    assert!(ann.open("/accounts").text().contains("no longer takes this link"));
}
