//! `stripe-refund` against localstripe.

use crate::{harness::*, start::Stripe};

const LARGE_REFUNDS: &str = r#"
@id("large-refunds") @escalate("Refunds above $50 need a person") @approvers("finance")
forbid (principal, action, resource) when { context.params.amount > 5000 };"#;

#[test]
fn a_large_refund_waits_until_a_person_approves_it_on_the_command_line() {
    let (stripe, project) = (Stripe::start(), Project::new());
    let charge = stripe.charge(20_000);
    project.connection("stripe", &stripe.url).credential("stripe_token", Stripe::KEY);
    project.config("idempotency_header = \"Idempotency-Key\"");
    project.config(&format!("[actions.\"{REFUND}\"]\nconnection = \"stripe\""));
    project.config("settings.currency = \"usd\"").pin(REFUND, "stripe-refund");
    let (bot, owner) = (project.agent("bot"), project.person("owner", &["finance"]));
    let server = project.permit_all().policy(LARGE_REFUNDS).serve();
    let refund = |amount: u64| {
        server.agent(&bot).propose(REFUND, json!({ "charge": charge, "amount": amount }))
    };

    refund(2000).assert_state("executed");
    let id = refund(9000).assert_status(202).assert_state("pending").id();
    assert_eq!(stripe.refunds(&charge).len(), 1);

    server.run(&owner, &["approve", &id]).ok().prints("executed");
    let done = server.agent(&bot).show(&id).assert_state("executed");
    let refunds = stripe.refunds(&charge);
    let made = refunds.iter().find(|each| each["metadata"]["writgate_proposal"] == id).unwrap();
    assert_eq!((&made["id"], &made["amount"]), (&done["observed"]["refund"], &json!(9000)));

    // localstripe would carry out both of these.
    assert_eq!(refund(9000).id(), id);
    refund(9001).assert_state("denied").assert_code("amount-too-large");
    assert_eq!(stripe.refunds(&charge).len(), 2);
    project.run(&["audit", "verify"]).ok();
}
