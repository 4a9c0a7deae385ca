//! Single sign-on, against a provider that says whatever a test has it say.

use jsonwebtoken::{EncodingKey, Header};
use url::Url;

use super::*;

pub(super) const SECRET: &str = "test-only-client-secret-5e0a7c41d9b3";

pub(super) struct Provider(pub Target);

impl Provider {
    /// `lines` go into `[oidc]`.
    pub(super) fn start(shop: &Shop, lines: &str) -> Self {
        let provider = Self(Target::start());
        let url = provider.0.accept_any().url();
        provider.publish(json!({}));
        provider.0.route("GET /keys", |_| Response::json(json!({ "keys": [] })));
        provider.0.route("GET /me", |_| Response::json(json!({})));
        shop.project
            .credential("oidc_secret", &format!("{SECRET}\r\n"))
            .edit_config("[listen]", "public_url = \"http://gate.example\"\n[listen]")
            .edit_config("[people.ann]", "[people.ann]\nlogins = [\"Ann@example.com\"]")
            .config(&format!(
                "[oidc]\nissuer = \"{url}\"\nclient_id = \"gate\"\nclient_secret = \"oidc_secret\"\n{lines}"
            ));
        provider
    }

    /// Its configuration, with `changes`.
    pub(super) fn publish(&self, changes: Value) {
        let url = self.0.url();
        let mut metadata = json!({
            "issuer": url, "authorization_endpoint": format!("{url}/auth"),
            "token_endpoint": format!("{url}/token"), "jwks_uri": format!("{url}/keys"),
            "userinfo_endpoint": format!("{url}/me"),
            "response_types_supported": ["code"], "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["HS256", "ES256"],
        });
        metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.0.route("GET /.well-known/openid-configuration", move |_| {
            Response::json(metadata.clone())
        });
    }

    /// Sends the browser to the provider, and gives the path by which it would come back.
    pub(super) fn begin(&self, browser: &Browser, claims: &Value, secret: &str) -> String {
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        self.begin_with(browser, claims, |token| {
            jsonwebtoken::encode(&Header::default(), token, &key).unwrap()
        })
    }

    pub(super) fn begin_with(
        &self,
        browser: &Browser,
        claims: &Value,
        sign: impl Fn(&Value) -> String,
    ) -> String {
        let to_provider = Url::parse(location(&browser.get("/login/oidc?next=/history"))).unwrap();
        let asked: BTreeMap<_, _> = to_provider.query_pairs().into_owned().collect();
        assert_eq!(asked["redirect_uri"], "http://gate.example/login/callback");
        assert_eq!(asked["code_challenge_method"], "S256");
        let mut token = json!({
            "iss": self.0.url(), "aud": "gate", "iat": 1, "exp": 32_000_000_000_u64, "nonce": asked["nonce"],
            "sub": claims["email"], "email_verified": true,
        });
        token.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        token.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let tokens =
            json!({ "access_token": "a", "token_type": "bearer", "id_token": sign(&token) });
        self.0.route("POST /token", move |_| Response::json(tokens.clone()));
        format!("/login/callback?code=c&state={}", asked["state"])
    }

    pub(super) fn log_in(&self, server: &Server, claims: Value) -> Browser {
        let browser = Browser::at(server);
        browser.get(&self.begin(&browser, &claims, SECRET));
        browser
    }
}

#[test]
fn only_a_true_token_for_this_browser_and_an_allowed_person_logs_in() {
    let shop = Shop::new();
    let allow = r#"allow = { people = ["Guest@other.org"], domains = ["example.com"], groups = ["staff"] }"#;
    let provider = Provider::start(&shop, allow);
    let server = shop.project.serve();
    for (claims, enters) in [
        (json!({ "email": "bo@Example.com" }), true),
        (json!({ "email": "guest@other.org" }), true),
        (json!({ "email": "x@other.org", "groups": ["staff"] }), true),
        (json!({ "email": "x@other.org", "groups": ["finance"] }), false),
        (json!({ "email": "bo@notexample.com" }), false),
        (json!({ "email": "bo@example.com@other.org" }), false),
        (json!({ "email": "b\u{200B}o@example.com" }), false),
        (json!({ "email": "ann", "groups": ["staff"] }), false),
        (json!({ "email": "bo@example.com", "email_verified": false }), false),
        (json!({ "email": "bo@example.com", "email_verified": null }), false),
        (json!({ "email": "bo@example.com", "aud": "another-client" }), false),
        (json!({ "email": "bo@example.com", "iss": "https://other.org" }), false),
        (json!({ "email": "bo@example.com", "nonce": "of another login" }), false),
        (json!({ "email": "bo@example.com", "exp": 2 }), false),
    ] {
        assert_eq!(provider.log_in(&server, claims.clone()).is_logged_in(), enters, "{claims}");
    }

    let (browser, bo) = (Browser::at(&server), json!({ "email": "bo@example.com" }));
    browser.get(&provider.begin(&browser, &bo, "not-the-secret")).assert_status(403);
    let way_back = provider.begin(&browser, &bo, SECRET);
    Html(Browser::at(&server).get(&way_back).assert_status(403).text).shows("another browser");
    let other_gate = shop.project.serve_with(&["--role", "gate"]);
    assert_eq!(location(&browser.moved_to(&other_gate).get(&way_back)), "/history");

    provider.0.stop();
    Html(browser.get("/login/oidc").text).shows("cannot read the provider's configuration");
    assert!(Browser::logged_in(&server, &shop.ann).is_logged_in());
}

#[test]
fn one_person_counts_once_however_they_log_in() {
    let shop = Shop::with_quorum_of_two();
    let provider =
        Provider::start(&shop, "groups_claim = \"realm.roles\"\nallow.groups = [\"finance\"]");
    let server = shop.project.serve();
    let (bot, [id, other]) =
        (server.agent(&shop.bot), [6000, 7000].map(|amount| shop.escalate(&server, amount)));
    let staff = |email| json!({ "sub": "7", "email": email, "realm": { "roles": ["finance"] } });

    let ann = provider.log_in(&server, json!({ "email": "ann@EXAMPLE.com" }));
    ann.approve(&id);
    assert_eq!(
        server.person(&shop.ann).approve(&id).assert_state("pending")["votes"][0]["person"],
        "ann"
    );

    // The same account, after its owner has changed their address.
    let [bo, renamed] =
        ["bo@example.com", "bo2@example.com"].map(|email| provider.log_in(&server, staff(email)));
    let seen_before = renamed.proposal(&other);
    bo.approve(&other);
    renamed.submit(&seen_before, "approve", &[]).assert_status(303);
    bot.show(&other).assert_state("pending");

    assert!(shop.target.writes().is_empty());
    bo.approve(&id);
    bot.await_state(&id, "executed");
}

#[test]
fn a_person_who_is_added_without_a_reload_counts_once_too() {
    let shop = Shop::with_quorum_of_two();
    let provider = Provider::start(&shop, r#"allow.groups = ["finance"]"#);
    let server = shop.project.serve();
    let id = shop.escalate(&server, 6000);
    let add = ["person", "add", "cy", "--login", "cy@example.com", "--group", "finance"];
    let key = shop.project.run(&add).ok().stdout;
    provider
        .log_in(&server, json!({ "email": "cy@example.com", "groups": "finance" }))
        .approve(&id);
    server.person(key.trim()).approve(&id).assert_state("pending");
}

#[test]
fn a_session_and_its_votes_end_when_the_config_no_longer_lets_the_person_in() {
    let shop = Shop::with_quorum_of_two();
    let provider = Provider::start(&shop, r#"allow.people = ["bo@example.com", "cy@example.com"]"#);
    shop.project.config("[people.\"cy@example.com\"]");
    let mut server = shop.project.serve();
    let id = shop.escalate(&server, 6000);
    let [bo, cy] = ["bo@example.com", "cy@example.com"]
        .map(|email| provider.log_in(&server, json!({ "email": email, "groups": "finance" })));
    bo.approve(&id);
    assert!(cy.is_logged_in());

    shop.project
        .edit_config("\"bo@example.com\", ", "")
        .run(&["person", "remove", "cy@example.com"])
        .ok();
    reload(&mut server);
    assert!(!bo.is_logged_in() && !cy.is_logged_in());
    server.person(&shop.ann).approve(&id).assert_state("pending");
}

#[test]
fn a_config_that_could_count_someone_twice_or_cannot_work_is_refused() {
    let shop = Shop::new();
    let (provider, project) = (Provider::start(&shop, ""), &shop.project);
    project.run(&["person", "add", "ben"]).exits(2).says("--login");
    project
        .run(&["person", "add", "ben", "--login", "ANN@example.com"])
        .exits(2)
        .says("already belongs");
    project.run(&["person", "add", "ben", "--login", "ben@example.com"]).ok();
    project.run(&["person", "add", "pager", "--key-only"]).ok();
    let good = project.read("writgate.toml");
    for (old, new, complaint) in [
        ("public_url = \"http://gate.example\"", "", "needs `public_url`"),
        ("\"http://gate.example\"", "\"gate.example\"", "https://writgate.example.com"),
        (&format!("issuer = \"{}", provider.0.url()), "issuer = \"http://id.example", "https URL"),
        ("\"oidc_secret\"", "\"../writgate.toml\"", "credentials folder"),
        ("\"oidc_secret\"", "\"absent\"", "client secret"),
        ("client_id", "ca = \"absent\"\nclient_id", "credentials/absent"),
        ("client_id", "alow.groups = []\nclient_id", "did you mean `allow`"),
    ] {
        project
            .write("writgate.toml", &good)
            .edit_config(old, new)
            .run(&["check"])
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn a_resume_needs_the_providers_recent_word_and_a_pause_does_not() {
    let shop = Shop::new();
    let provider = Provider::start(&shop, "recheck = \"1ms\"");
    let mut server = shop.project.serve();
    let (bot, claims) = (server.agent(&shop.bot), json!({ "email": "ann@example.com" }));
    let ann = provider.log_in(&server, claims.clone());
    reload(&mut server);
    let paused = ann.follow(ann.submit(&ann.open("/status"), "pause", &[]));

    let detour = ann.get(location(&ann.submit(&paused, "resume", &[])));
    let onwards = detour.headers["refresh"].to_str().unwrap();
    assert!(onwards.contains("/login/oidc") && onwards.contains("status"), "{onwards}");
    bot.propose(REFUND, refund(100)).assert_code("paused");

    shop.project.edit_config("\"1ms\"", "\"1h\"");
    reload(&mut server);
    ann.get(&provider.begin(&ann, &claims, SECRET));
    ann.submit(ann.open("/status").shows("Nothing was resumed yet"), "resume", &[]);
    bot.propose(REFUND, refund(100)).assert_state("executed");
}

#[test]
fn an_approval_needs_the_providers_recent_word_and_a_page_fetches_that_by_itself() {
    let shop = Shop::new();
    let provider = Provider::start(&shop, "recheck = \"1h\"");
    let mut server = shop.project.serve();
    let (id, claims) = (shop.escalate(&server, 6000), json!({ "email": "ann@example.com" }));
    let ann = provider.log_in(&server, claims.clone());
    let page = ann.proposal(&id);
    shop.project.edit_config("\"1h\"", "\"1ms\"");
    reload(&mut server);

    assert!(location(&ann.submit(&page, "approve", &[])).starts_with("/login"));
    let detour = ann.get(location(&ann.get(&format!("/proposals/{id}"))));
    let onwards = detour.headers["refresh"].to_str().unwrap();
    assert!(onwards.contains("/login/oidc") && onwards.contains(&id), "{onwards}");
    // The provider no longer knows her.
    let refusal = provider.begin(&ann, &claims, SECRET).replace("code=c", "error=access_denied");
    ann.get(&refusal).assert_status(403);
    ann.submit(&page, "approve", &[]);
    server.agent(&shop.bot).show(&id).assert_state("pending");

    shop.project.edit_config("\"1ms\"", "\"1h\"");
    reload(&mut server);
    let earlier = ann.moved_to(&server);
    ann.get(&provider.begin(&ann, &claims, SECRET));
    assert!(!earlier.is_logged_in());
    ann.approve(&id);
    server.agent(&shop.bot).await_state(&id, "executed");
}
