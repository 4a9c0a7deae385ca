//! What a person says of an unconfirmed write, and how they take it back.

use super::*;

#[test]
fn a_finding_is_confirmed_first_and_a_correction_brings_the_duplicate_protection_back() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let (bot, id) = (server.agent(&shop.bot), shop.doubt(&server, 100));
    let ann = Browser::logged_in(&server, &shop.ann);

    let finding = [("happened", "false"), ("note", "Not in the dashboard")];
    let asked = Html(ann.submit(&ann.proposal(&id), "resolve", &finding).assert_status(200).text);
    asked
        .shows("Are you sure")
        .shows("Refund $1.00")
        .shows("done twice")
        .shows("Not in the dashboard");
    assert_eq!(bot.propose(REFUND, refund(100)).id(), id);
    let page = ann.follow(ann.submit(&asked, "resolve", &finding[1..]));
    bot.show(&id).assert_code("resolved-did-not-happen");

    let page = ann.follow(ann.submit(&page, "resolve", &[("happened", "true")]));
    page.shows("Resolved by ann: it did not happen").shows("Corrected by ann: it happened");
    let again = bot.propose(REFUND, refund(100)).assert_code("resolved-happened");
    assert_eq!((again.id(), shop.target.refunds()), (id.clone(), vec![100]));

    // The other way round, it asks first again, and then lets the agent try anew.
    let asked = Html(ann.submit(&page, "resolve", &finding).assert_status(200).text);
    ann.submit(&asked, "resolve", &[]).assert_status(303);
    assert_ne!(bot.propose(REFUND, refund(100)).id(), id);
}

#[test]
fn only_who_has_seen_a_finding_corrects_it_and_the_repeat_that_it_invited_ends() {
    let shop = Shop::new();
    shop.project.config("[access]\nauditors = [\"audit\"]");
    let auditor = shop.project.person("aud", &["audit"]);
    let server = shop.project.serve();
    let (bot, ann, id) =
        (server.agent(&shop.bot), server.person(&shop.ann), shop.doubt(&server, 6000));
    let path = format!("/v1/proposals/{id}/resolve");
    server.run(&shop.ann, &["resolve", &id, "--happened", "--correct"]).says("nothing to correct");
    let mistaken = ann.resolve(&id, false).assert_status(200)["resolution"]["at"].clone();
    let [repeat, other] = [6000, 7000].map(|amount| shop.escalate(&server, amount));

    assert!(ann.resolve(&id, true).assert_status(409).text.contains("--correct"));
    ann.post(&path, json!({ "happened": true, "corrects": "2001-01-01T00:00:00Z" }))
        .assert_status(409);
    let correction = json!({ "happened": true, "corrects": mistaken });
    server.person(&auditor).post(&path, &correction).assert_code("not-an-approver");
    server
        .run(&shop.ann, &["resolve", &id, "--happened", "--correct"])
        .ok()
        .prints("resolved-happened");
    ann.post(&path, &correction).assert_status(409);

    assert!(bot.show(&repeat).assert_code("already-happened").text.contains(&id));
    bot.show(&other).assert_state("pending");
    assert_eq!(bot.propose(REFUND, refund(6000)).id(), id);
    assert_eq!(shop.target.refunds(), [6000]);
    assert_eq!(shop.project.count_entries("resolved"), 2);
}

#[test]
fn a_further_read_says_what_came_of_it() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let (id, ann) = (shop.doubt(&server, 100), Browser::logged_in(&server, &shop.ann));
    ann.follow(ann.submit(&ann.proposal(&id), "recheck", &[])).shows("A further read");
}

#[test]
fn a_finding_that_its_run_has_since_contradicted_is_marked_until_it_is_corrected() {
    let shop = Shop::new();
    let server = shop.project.config("[timing]\nlease = \"1s\"").serve();
    let (bot, other) = (server.agent(&shop.bot), shop.doubt(&server, 200));
    server.person(&shop.ann).resolve(&other, false).assert_status(200);
    shop.target.set_refund_status("succeeded");
    shop.target.on_next_write(Fault::HoldAfter);
    let id = bot.submit(REFUND, refund(100)).id();
    shop.target.await_held();
    shop.project.take_runs_away();
    bot.await_state(&id, "unconfirmed");
    server.person(&shop.ann).resolve(&id, false).assert_status(200);
    shop.target.release();

    let (ann, step) = (Browser::logged_in(&server, &shop.ann), "came back, and ended executed");
    eventually("the page has its late end", || ann.proposal(&id).0.contains(step));
    let page = ann.proposal(&id);
    page.shows("ann recorded that it did not happen, but its run has since ended executed");
    ann.proposal(&other).lacks(step).lacks("has since ended");
    let corrected = ann.follow(ann.submit(&page, "resolve", &[("happened", "true")]));
    corrected.shows(step).lacks("has since ended").lacks("cannot be shown");
}
