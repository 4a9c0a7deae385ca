//! What a vote counts for, and what the pages say of it and of the target.

use super::*;

const LEGAL: &str =
    r#"@id("legal") @escalate("Legal looks too") forbid (principal, action, resource);"#;

#[test]
fn an_approval_without_its_round_does_not_cover_a_reason_that_was_added() {
    let shop = Shop::new();
    let mut server = shop.project.serve();
    let id = shop.escalate(&server, 6000);
    let (ann, path) = (server.person(&shop.ann), format!("/v1/proposals/{id}/approve?wait=45"));
    let hash = ann.show(&id)["intent_hash"].as_str().unwrap().to_owned();
    shop.project.policy(LEGAL);
    reload(&mut server);

    // Its first sending finds the new rule, and its retry must not pass that.
    let as_first_seen = json!({ "intent_hash": hash });
    ann.post(&path, &as_first_seen).assert_state("pending");
    ann.post(&path, &as_first_seen).assert_status(409).assert_code("escalated-anew");
    let approve = ["approve", &id, "--intent-hash", &hash, "--yes"];
    server.run(&shop.ann, &approve).says("A further reason");
    let browser = Browser::logged_in(&server, &shop.ann);
    browser.proposal(&id).shows("earlier approvals no longer count").shows("Sent to people anew");
    browser.open("/").lacks("You approved");
    assert!(shop.target.writes().is_empty());

    server.run(&shop.ann, &[&approve[..], &["--round", "2"]].concat()).ok();
    assert_eq!(shop.target.refunds(), [6000]);
}

#[test]
fn an_approval_needs_no_round_where_the_same_reasons_are_asked_again() {
    let shop = Shop::new();
    // With no executor to spend its grant, an approved proposal comes back in a new round.
    shop.project.config("[timing]\napproved_grant = \"1ms\"");
    let mut both_roles = shop.project.serve();
    let id = shop.escalate(&both_roles, 6000);
    both_roles.stop();
    let gate = shop.project.serve_with(&["--role", "gate"]);
    let ann = gate.person(&shop.ann);
    let shown = json!({ "intent_hash": ann.show(&id)["intent_hash"] });
    for round in [2, 3] {
        ann.post(&format!("/v1/proposals/{id}/approve"), &shown).assert_status(200);
        eventually("it is asked again", || ann.show(&id)["round"] == round);
    }
}

#[test]
fn a_vote_stands_once_and_one_that_has_lapsed_is_not_called_an_approval() {
    let shop = Shop::with_quorum_of_two();
    let mut server = shop.project.serve();
    let (id, ann) = (shop.escalate(&server, 6000), Browser::logged_in(&server, &shop.ann));
    let page = ann.proposal(&id);
    for _ in 0..2 {
        ann.submit(&page, "approve", &[]).assert_status(303);
    }
    assert_eq!(shop.project.count_entries("voted"), 1);
    ann.open("/").shows("You approved");

    shop.project.edit_config("\"finance\"", "\"finance\", \"sales\"");
    reload(&mut server);
    ann.open("/").lacks("You approved");
    ann.proposal(&id).shows("0 of 2 approvals").shows("The approval by ann no longer counts");
    assert_eq!(server.person(&shop.ann).show(&id)["votes"], json!([]));
    ann.approve(&id);
    ann.proposal(&id)
        .shows("1 of 2 approvals")
        .shows("Approved again by ann")
        .lacks("no longer counts");

    server.person(&shop.ann).post("/v1/pause", "{}").assert_status(200);
    ann.proposal(&id).shows("If its last approval comes while they are, it ends as denied");
}

#[test]
fn a_read_is_shown_with_its_time_and_as_outdated_once_writgate_has_written_there() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let (bot, id) = (server.agent(&shop.bot), shop.escalate(&server, 6000));
    let ann = Browser::logged_in(&server, &shop.ann);
    bot.propose(REFUND, json!({ "charge": "ch_test12", "amount": 100 })).assert_state("executed");
    ann.proposal(&id).shows("Before read").lacks("There now").lacks("outdated");

    let later = bot.propose(REFUND, refund(100)).assert_state("executed").id();
    assert_eq!(ann.proposal(&id).shows("What was read is outdated").ids()[0], later);
    ann.proposal(&shop.escalate(&server, 7000)).lacks("outdated");
}
