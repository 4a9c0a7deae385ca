//! Agents with tokens from real issuers.

use crate::{
    harness::*,
    start::{Kubernetes, Oidc},
};

#[test]
fn an_agent_proposes_with_a_token_of_an_oidc_provider() {
    let (project, target) = (Project::new(), Target::start());
    let provider = Oidc::start("http://127.0.0.1/unused");
    project.with_refunds(&target).config(&format!(
        "[issuers.company]\nurl = \"{}\"\naudience = \"urn:writgate\"\n\n\
         [agents.bot.jwt]\nissuer = \"company\"\nsubject = \"agent\"\n\
         attributes = {{ client = \"client_id\" }}",
        provider.url
    ));
    project.policy(r#"permit (principal, action, resource) when { principal.client == "agent" };"#);
    let (server, token) = (project.serve(), provider.token("urn:writgate"));

    let id = server.agent(&token).propose(REFUND, refund(100)).assert_state("executed").id();
    let renewed = server.agent(&provider.token("urn:writgate"));
    let checked = renewed.call_tool("check_proposal", json!({ "proposal_id": id }));
    assert_eq!(checked["structuredContent"]["executed"], true);
    server.run(&token, &["show", &id]).ok().prints("executed");
    server.agent(&provider.token("urn:another")).propose(REFUND, refund(200)).assert_status(401);
    assert_eq!(target.refunds(), [100]);
}

#[test]
fn a_kubernetes_service_account_is_an_agent_with_its_namespace_as_an_attribute() {
    let (project, target, cluster) = (Project::new(), Target::start(), Kubernetes::start());
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    let token = |name: &str, spec: Value| {
        cluster.create(accounts, &json!({ "metadata": { "name": name } }));
        let issued = cluster.create(&format!("{accounts}/{name}/token"), &json!({ "spec": spec }));
        issued.assert_status(201)["status"]["token"].as_str().unwrap().to_owned()
    };
    // Every service account may read the keys, so the gate's own token is enough.
    project.credential("cluster_token", &token("gate", json!({})));
    project.credential("cluster_ca", &cluster.authority.pem()).with_refunds(&target).config(
        &format!(
            "[issuers.cluster]\nurl = \"{}\"\naudience = \"writgate\"\n\
         ca = \"cluster_ca\"\ncredential = \"cluster_token\"\n\n\
         [agents.bot.jwt]\nissuer = \"cluster\"\nsubject = \"system:serviceaccount:*:bot\"\n\
         attributes = {{ namespace = \"/kubernetes.io/namespace\" }}",
            cluster.url
        ),
    );
    project.policy(
        r#"permit (principal, action, resource) when { principal.namespace == "default" };"#,
    );
    let (server, for_gate) = (project.serve(), json!({ "audiences": ["writgate"] }));

    let bot = server.agent(&token("bot", for_gate.clone()));
    eventually("the cluster serves its keys", || bot.get("/v1/actions").status != 503);
    bot.propose(REFUND, refund(100)).assert_state("executed");
    server.agent(&token("bot", json!({}))).get("/v1/actions").assert_status(401);
    server.agent(&token("other", for_gate)).get("/v1/actions").assert_status(401);
}
