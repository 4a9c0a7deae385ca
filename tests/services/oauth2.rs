//! A connection that gets its tokens from oidc-provider.

use std::collections::BTreeSet;

use crate::{
    harness::*,
    start::{Oidc, PASSWORD},
};

#[test]
fn one_token_serves_many_requests_and_a_wrong_secret_sends_nothing() {
    let (provider, target) = (Oidc::start("http://127.0.0.1/unused"), Target::start());
    let project = Project::new();
    let oauth2 = format!(
        r#"kind = "oauth2", token_url = "{}/token", client_id = "agent", resource = "urn:shop""#,
        provider.url
    );
    project.with_refunds(target.accept_any()).edit_config("kind = \"bearer\"", &oauth2);
    project.credential("stripe_token", PASSWORD).permit_all();
    let (bot, server) = (project.agent("bot"), project.serve());

    for amount in [100, 200] {
        server.agent(&bot).propose(REFUND, refund(amount)).assert_state("executed");
    }
    let requests = target.requests();
    let tokens: BTreeSet<_> = requests.iter().map(|each| each.credential().unwrap()).collect();
    let [token] = Vec::from_iter(tokens)[..] else { panic!("not one token in {requests:?}") };
    assert_eq!(token.split('.').count(), 3, "{token} is no JWT");
    assert!(!server.log().contains(token));

    project.credential("stripe_token", "another-secret");
    let refused = server.agent(&bot).propose(REFUND, refund(300)).assert_state("denied");
    assert!(refused.assert_code("token-unavailable").text.contains("invalid_client"));
    assert_eq!(target.requests(), requests);
}
