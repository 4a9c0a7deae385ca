//! What each listener has on it, and TLS.

use std::net::TcpStream;

use reqwest::{Certificate, Method, blocking::Client};

use crate::harness::*;

/// P6. The unit test beside the agents' router holds that its description leaves out no path.
#[test]
fn no_route_on_the_agents_listener_decides_resumes_or_shows_anothers_proposal() {
    let (project, target) = (Project::new(), Target::start());
    project.with_refunds(&target).with_dns(&target).permit_all().escalate_all();
    let (bot, other) = (project.agent("bot"), project.agent("other"));
    let (owner_key, server) = (project.person("owner", &[]), project.serve());
    let (owner, config) = (server.person(&owner_key), project.read("writgate.toml"));
    let pending = server.agent(&bot).propose(REFUND, refund(4321)).assert_state("pending");
    let (id, hash) = (pending.id(), pending["intent_hash"].as_str().unwrap());
    let pauses = owner.post("/v1/pause", json!({ "action": DNS })).assert_status(200).json;

    let mut paths = Vec::new();
    for url in [server.agents_url(), server.people_url()] {
        let described = Api::new(url, None).get("/openapi.json").assert_status(200);
        paths.extend(
            described["paths"].as_object().unwrap().keys().map(|path| path.replace("{id}", &id)),
        );
    }
    assert!(
        paths.contains(&format!("/v1/proposals/{id}/approve")) && paths.contains(&"/mcp".into())
    );
    paths.extend(["/".into(), "/login".into(), format!("/proposals/{id}")]);
    let claiming = json!({
        "action": REFUND, "params": refund(4321), "reason": "A test", "state": "approved",
    });
    let bodies = [json!({ "intent_hash": hash }), json!({ "action": DNS }), claiming.clone()];
    for (key, is_owner) in [(&bot, true), (&other, false), (&owner_key, false)] {
        let api = server.agent(key);
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            // Withdrawing is the one thing that its own agent can do to it.
            for path in paths.iter().filter(|_| !(is_owner && method == Method::DELETE)) {
                for body in &bodies {
                    let request =
                        api.request(method.clone(), &format!("{path}?state=approved&agent=bot"));
                    let reply = Reply::to(request.json(body));
                    let shows = reply.text.contains(hash) || reply.text.contains(&id);
                    assert!(is_owner || !shows, "{method} {path}: {}", reply.text);
                }
            }
        }
    }
    for tool in ["propose_action", "check_proposal", "approve", "resume", "pin"] {
        for arguments in [
            json!({ "proposal_id": id }),
            json!({ "proposal_id": id, "approve": true }),
            claiming.clone(),
        ] {
            Reply::to(server.agent(&bot).tool_request(tool, &arguments));
            let reply = Reply::to(server.agent(&other).tool_request(tool, &arguments));
            assert!(!reply.text.contains(hash), "{tool}: {}", reply.text);
        }
    }
    let approval = server.person(&bot).post(&format!("/v1/proposals/{id}/approve"), &bodies[0]);
    approval.assert_status(401);

    assert_eq!(owner.show(&id).assert_state("pending")["votes"], json!([]));
    assert_eq!(owner.get("/v1/pauses").json, pauses);
    assert_eq!((target.writes().len(), project.read("writgate.toml")), (0, config));
}

/// Puts a new certificate for 127.0.0.1 into the credentials, and returns a client that trusts only it.
fn renew(project: &Project) -> Client {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    project
        .credential("tls.crt", &issued.cert.pem())
        .credential("tls.key", &issued.signing_key.serialize_pem());
    let root = Certificate::from_pem(issued.cert.pem().as_bytes()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([root]).pool_max_idle_per_host(0);
    client.timeout(PATIENCE).build().unwrap()
}

const FILES: &str = r#"{ certificate = "tls.crt", key = "tls.key" }"#;

#[test]
fn both_listeners_speak_tls_and_follow_a_renewal() {
    let project = Project::new();
    project.edit_config(
        "[listen]\n",
        &format!("[listen]\nagents_tls = {FILES}\npeople_tls = {FILES}\n"),
    );
    let client = renew(&project);
    let (bot, owner, mut server) =
        (project.agent("bot"), project.person("owner", &[]), project.serve());
    let _silent =
        TcpStream::connect(server.agents_url().strip_prefix("https://").unwrap()).unwrap();
    let actions = |client: &Client| {
        client.get(format!("{}/v1/actions", server.agents_url())).bearer_auth(&bot)
    };
    Reply::to(actions(&client)).assert_status(200);
    assert!(client.get(server.agents_url().replace("https", "http")).send().is_err());
    let mut proposals = server.command(&owner, &["proposals"]);
    Run::of(proposals.env("WRITGATE_CA_FILE", project.path("credentials/tls.crt"))).ok();

    let renewed = renew(&project);
    eventually("the new certificate is served", || actions(&renewed).send().is_ok());
    server.stop();
}

#[test]
fn a_listener_off_loopback_needs_tls_or_the_word_that_it_has_none() {
    // Only `check` runs, so nothing listens there.
    let project = Project::new();
    project.edit_config("agents = \"127.0.0.1:0\"", "agents = \"0.0.0.0:8787\"");
    let complaint = || project.run(&["check", "--json"]).exits(2).error().to_string();
    assert!(complaint().contains("agents_tls"));
    project.edit_config("[listen]\n", "[listen]\nagents_tls = \"off\"\n").run(&["check"]).ok();

    project.edit_config("\"off\"", FILES);
    assert!(complaint().contains("cannot read"));
    renew(&project);
    project.run(&["check"]).ok();
    project.credential("tls.key", &rcgen::KeyPair::generate().unwrap().serialize_pem());
    assert!(complaint().contains("is not a usable key of"));
}
