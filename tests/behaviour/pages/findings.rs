//! What a person says of an unconfirmed write, and how they take it back.

use std::thread;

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
fn a_run_that_sent_nothing_leaves_a_finding_and_shows_on_its_page_and_in_its_proof() {
    let shop = Shop::new();
    let server = shop.project.config("[timing]\nlease = \"1s\"").serve();
    let (bot, id) = (server.agent(&shop.bot), shop.escalate(&server, 6000));
    let ann = Browser::logged_in(&server, &shop.ann);
    shop.target.on_next_read(Fault::HoldBefore);
    thread::scope(|scope| {
        scope.spawn(|| server.person(&shop.ann).approve(&id));
        shop.target.await_held();
        shop.project.take_runs_away();
        bot.await_state(&id, "unconfirmed");
    });
    eventually("the log has the lost run", || {
        server.log().lines().any(|line| line.contains(&id) && line.contains("executor-lost"))
    });
    server.person(&shop.ann).resolve(&id, true).assert_status(200);
    let other = shop.doubt(&server, 200);
    server.person(&shop.ann).resolve(&other, true).assert_status(200);
    shop.target.release();

    let (step, warning) = ("came back, and ended denied", "it happened, but its run ended denied");
    eventually("the page has its late end", || ann.proposal(&id).0.contains(step));
    let page = ann.proposal(&id);
    ann.proposal(&other).lacks(step).lacks(warning);
    assert!(!bot.show(&id).assert_code("resolved-happened").text.contains(warning));
    let show = |id: &str| server.run(&shop.ann, &["show", id]).stdout;
    assert!(show(&id).contains(&format!("Warning    ann recorded that {warning}")));
    assert!(!show(&other).contains("Warning"));
    let asked = ann.submit(page.shows(warning), "resolve", &[("happened", "false")]);
    let corrected = ann.follow(ann.submit(&Html(asked.text), "resolve", &[]));
    corrected.shows(step).lacks(warning).lacks("cannot be shown");
    assert!(!show(&id).contains("Warning"));

    // The file cannot put the late entry in another place.
    let mut proof = shop.project.run(&["audit", "proof", &id]).ok().json();
    let entries = proof["entries"].as_array_mut().unwrap();
    let late = entries.remove(entries.len() - 2);
    entries.insert(0, late);
    shop.project.write("proof.json", proof.to_string());
    let shown = shop.project.run(&["audit", "verify", "--proof", "proof.json"]).ok().stdout;
    let last =
        Vec::from_iter(shown.trim().lines().rev().take(3).filter_map(|it| it.rsplit("  ").next()));
    assert_eq!(
        last,
        [
            "resolved, by ann: resolved-did-not-happen",
            "ended-late: denied",
            "resolved, by ann: resolved-happened"
        ]
    );
}
