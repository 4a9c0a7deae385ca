//! Agents that authenticate with a JWT.

use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};

use crate::harness::*;

pub(crate) const ISSUER: &str = "https://cluster.example.com";
const AGENT: &str = r#"
[agents.worker]
attributes = { team = "ops" }
[agents.worker.jwt]
issuer = "cluster"
subject = "sa:*"
require = { env = ["prod", "stage"] }
attributes = { tenant = "/k8s.io/namespace", roles = { claim = "roles", type = "texts" } }
"#;

pub(crate) struct Signer(&'static str, EncodingKey);

impl Signer {
    pub(crate) fn new(id: &'static str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self(id, EncodingKey::from_ec_der(&pair.serialize_der()))
    }

    pub(crate) fn public(&self) -> Value {
        let mut key = json!(Jwk::from_encoding_key(&self.1, Algorithm::ES256).unwrap());
        key["kid"] = self.0.into();
        key
    }

    /// `changes` replace claims, and null removes one.
    pub(crate) fn token(&self, changes: Value) -> String {
        let header = Header { kid: Some(self.0.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, &claims(changes), &self.1).unwrap()
    }
}

fn claims(changes: Value) -> Value {
    let mut claims = json!({
        "iss": ISSUER, "aud": ["other", "writgate"], "sub": "sa:one", "exp": get_current_timestamp() + 3600,
        "env": "prod", "k8s.io": { "namespace": "acme" }, "roles": "refunds",
    });
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    claims
}

fn trust(project: &Project, source: &str) {
    project.config(&format!(
        "[issuers.cluster]\nurl = \"{ISSUER}\"\naudience = \"writgate\"\n{source}\n{AGENT}"
    ));
}

fn trust_file(project: &Project, keys: Value) {
    trust(
        project.write("jwks.json", json!({ "keys": keys }).to_string()),
        "jwks_file = \"jwks.json\"",
    );
}

#[test]
fn only_a_token_of_the_issuer_for_this_gate_and_subject_is_taken() {
    let (project, signer) = (Project::new(), Signer::new("k1"));
    let shared = json!({ "kty": "oct", "kid": "k1", "k": "c2VjcmV0" });
    trust_file(&project, json!([{ "kty": "future" }, shared, signer.public()]));
    let server = project.serve();
    let good = signer.token(json!({}));
    server.agent(&good).get("/v1/actions").assert_status(200);
    server.person(&good).get("/v1/proposals").assert_status(401);

    let hmac = |secret: &[u8]| {
        let key = EncodingKey::from_secret(secret).unwrap();
        jsonwebtoken::encode(&Header::default(), &claims(json!({})), &key).unwrap()
    };
    let (now, payload) = (get_current_timestamp(), good.split('.').nth(1).unwrap());
    let altered = signer.token(json!({ "sub": "sa:two" }));
    for (token, why) in [
        (format!("eyJhbGciOiJub25lIn0.{payload}."), "must be signed"),
        (hmac(b"secret"), "must be signed"),
        (hmac(signer.public().to_string().as_bytes()), "must be signed"),
        (Signer::new("k1").token(json!({})), "keys signed it"),
        (altered.replace(altered.split('.').nth(1).unwrap(), payload), "keys signed it"),
        ("a.b.c".into(), "not a JWT"),
        (signer.token(json!({ "iss": "https://other.example.com" })), "of the issuer"),
        (signer.token(json!({ "aud": "other" })), "another audience"),
        (signer.token(json!({ "aud": null })), "`aud`"),
        (signer.token(json!({ "exp": now - 600 })), "expired"),
        (signer.token(json!({ "exp": null })), "`exp`"),
        (signer.token(json!({ "nbf": now + 3000 })), "not valid yet"),
        (signer.token(json!({ "sub": "user:one" })), "no agent has the subject"),
        (signer.token(json!({ "env": "dev" })), "no agent has the subject"),
        (signer.token(json!({ "env": null })), "no agent has the subject"),
        (signer.token(json!({ "k8s.io": null })), "lacks the claim"),
        (signer.token(json!({ "roles": [1] })), "not a list of texts"),
    ] {
        let reply = server.agent(&token).get("/v1/actions").assert_status(401);
        assert!(reply.text.contains(why), "{why}: {}", reply.text);
    }
    assert!(!server.log().contains(payload));
}

#[test]
fn claims_reach_policy_and_subjects_stay_apart() {
    let (project, target, signer) = (Project::new(), Target::start(), Signer::new("k1"));
    trust_file(&project, json!([signer.public()]));
    project.with_refunds(&target).escalate_all().policy(
        r#"permit (principal == Agent::"worker", action, resource)
           when { principal.tenant == "acme" && principal.roles.contains("refunds") && principal.team == "ops" };"#,
    );
    let (owner, server) = (project.person("owner", &[]), project.serve());
    let (owner, holder) = (server.person(&owner), |changes| server.agent(&signer.token(changes)));
    let (one, two) = (holder(json!({})), holder(json!({ "sub": "sa:two" })));
    holder(json!({ "k8s.io": { "namespace": "other" } }))
        .propose(REFUND, refund(1))
        .assert_state("denied");

    let propose = |agent: &Api| {
        agent
            .propose_with(REFUND, refund(100), json!({ "idempotency_key": "k" }))
            .assert_state("pending")
            .id()
    };
    let (first, second) = (propose(&one), propose(&two));
    assert_ne!(first, second);
    assert_eq!(propose(&holder(json!({ "jti": "renewed" }))), first);
    two.show(&first).assert_status(404);
    for (holder, own) in [(&one, &first), (&two, &second)] {
        let listed = &holder.get("/v1/proposals?state=pending&limit=1");
        let entry = &listed["proposals"][0];
        assert_eq!(
            json!([entry["proposal_id"], entry["idempotency_key"], listed["next"]]),
            json!([own, "k", null])
        );
    }
    let mut changes = two.follow("0");
    assert_eq!(changes.expect("proposal")["proposal_id"], second);
    let subject = project.sql_value(&format!("SELECT subject FROM proposals WHERE id = '{first}'"));
    assert_eq!(subject, format!("sa:one {ISSUER}"), "as the migration writes it");
    two.delete(&format!("/v1/proposals/{first}")).assert_status(404);
    assert_eq!(owner.show(&first)["attributes"]["jwt_subject"], "sa:one");

    // Narrowing the subject holds at once, also for what is already pending.
    project.edit_config(r#""sa:*""#, r#"["sa:one"]"#);
    eventually("the subject is refused", || two.get("/v1/actions").status == 401);
    assert_eq!(changes.expect("end")["code"], "unauthenticated");
    owner.approve(&second).assert_code("agent-changed");
    owner.approve(&first).assert_state("executed");

    owner.post("/v1/pause", json!({ "agent": "worker" })).assert_status(200);
    one.propose(REFUND, refund(5)).assert_state("denied");
    assert_eq!(target.refunds(), [100]);
}

#[test]
fn keys_rotate_and_outlast_an_outage() {
    let (project, issuer) = (Project::new(), Target::start());
    let (old, new) = (Signer::new("old"), Signer::new("new"));
    let publish = |signer: &Signer| {
        let keys = json!({ "keys": [signer.public()] });
        issuer.route("GET /keys", move |_| Response::json(keys.clone()));
    };
    let source =
        format!("jwks_url = \"{}/keys\"\ncredential = \"reader\"\nrefresh = \"1s\"", issuer.url());
    trust(project.credential("reader", TOKEN), &source);
    let server = project.serve();
    let status = |signer: &Signer| server.agent(&signer.token(json!({}))).get("/v1/actions").status;

    assert_eq!(status(&old), 503);
    publish(&old);
    eventually("the first key is taken", || status(&old) == 200);
    publish(&new);
    eventually("the withdrawn key is refused", || status(&old) == 401);
    assert_eq!(status(&new), 200);

    let failures = || server.log().matches("keys cannot be had").count();
    let before = failures();
    issuer.stop();
    eventually("a fetch has failed", || {
        assert_eq!(status(&new), 200);
        failures() > before
    });
    assert_eq!(status(&new), 200);
}

#[test]
fn a_subject_in_full_wins_over_a_pattern_and_a_tie_is_refused() {
    let (project, signer) = (Project::new(), Signer::new("k1"));
    trust_file(&project, json!([signer.public()]));
    for (name, subject) in [("exact", "sa:one"), ("rival", "sa:t*")] {
        project
            .config(&format!("[agents.{name}.jwt]\nissuer = \"cluster\"\nsubject = \"{subject}\""));
    }
    let target = Target::start();
    project
        .with_refunds(&target)
        .policy(r#"permit (principal == Agent::"exact", action, resource);"#);
    let server = project.serve();
    let actions =
        |subject| server.agent(&signer.token(json!({ "sub": subject }))).get("/v1/actions");
    assert_eq!(actions("sa:one")["actions"][0]["name"], REFUND);
    assert_eq!(actions("sa:six")["actions"], json!([]));
    assert!(actions("sa:two").assert_status(401).text.contains("several agents"));
}

#[test]
fn a_spiffe_bundle_vouches_for_the_tokens_of_its_own_trust_domain() {
    let (project, tokens, certificates) = (Project::new(), Signer::new("jwt"), Signer::new("ca"));
    let keys = [(&certificates, "x509-svid"), (&tokens, "jwt-svid")].map(|(signer, purpose)| {
        let mut key = signer.public();
        key["use"] = purpose.into();
        key
    });
    trust_file(&project, json!(keys));
    project.config(
        "[issuers.mesh]\nurl = 'spiffe://example.org'\naudience = 'writgate'\njwks_file = 'jwks.json'\n\
         [agents.meshed.jwt]\nissuer = 'mesh'\nsubject = 'spiffe://*'",
    );
    let server = project.serve();
    for (signer, issuer, subject, status) in [
        (&tokens, json!(ISSUER), "sa:one", 200),
        (&tokens, json!(null), "spiffe://example.org/billing", 200),
        (&tokens, json!("https://spire.example.org"), "spiffe://example.org/billing", 200),
        (&certificates, json!(null), "spiffe://example.org/billing", 401),
        (&tokens, json!(null), "spiffe://example.org.other/billing", 401),
        (&tokens, json!("spiffe://example.org"), "spiffe://other.org/billing", 401),
        (&tokens, json!(null), "sa:one", 401),
    ] {
        let token = signer.token(json!({ "iss": issuer, "sub": subject }));
        assert_eq!(server.agent(&token).get("/v1/actions").status, status, "{issuer} {subject}");
    }
}

#[test]
fn ids_and_flags_that_an_issuer_writes_as_texts_meet_a_rule_that_writes_them_plainly() {
    let (project, signer) = (Project::new(), Signer::new("k1"));
    trust_file(&project, json!([signer.public()]));
    project.edit_config("require = {", "require = { repository_id = 74, ref_protected = true,");
    project.edit_config(
        "{ tenant =",
        "{ id = { claim = 'repository_id', type = 'integer' }, tenant =",
    );
    let server = project.serve();
    for (id, protected, status) in [("74", "true", 200), ("074", "true", 401), ("74", "false", 401)]
    {
        let token = signer.token(json!({ "repository_id": id, "ref_protected": protected }));
        assert_eq!(server.agent(&token).get("/v1/actions").status, status, "{id} {protected}");
    }
}

#[test]
fn a_mistake_in_an_issuer_or_its_agent_is_refused_at_load() {
    let second = format!("[issuers.again]\nurl = \"{ISSUER}\"\naudience = \"x\"\n[agents.worker]");
    for (old, new, complaint) in [
        ("issuer = \"cluster\"", "issuer = \"clustr\"", "did you mean `cluster`"),
        ("\"sa:*\"", "[]", "name the subject"),
        ("\"writgate\"", "\"\"", "name the audience"),
        ("jwks_file = \"jwks.json\"", "jwks_url = \"http://keys.example.com\"", "https://"),
        ("\"jwks.json\"", "\"missing.json\"", "cannot read"),
        ("team =", "jwt_subject =", "only a verified token"),
        ("team =", "tenant =", "also read from a claim"),
        ("[agents.worker]", &second, "has this URL too"),
    ] {
        let project = Project::new();
        trust_file(&project, json!([]));
        let error = project.edit_config(old, new).run(&["check", "--json"]).exits(2).error();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}
