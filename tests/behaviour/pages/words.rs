//! The pages speak to a person, and find what a person looks for.

use super::*;

#[test]
fn drift_is_told_as_what_changed_in_the_units_of_the_page() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let (id, ann) = (shop.escalate(&server, 6000), Browser::logged_in(&server, &shop.ann));
    shop.target.refund_elsewhere(25_000);
    server.person(&shop.ann).approve(&id).assert_code("drift");
    ann.proposal(&id).shows("$0.00 → $250.00").lacks("Propose it");
}

#[test]
fn the_timeline_has_each_request_to_the_target_with_its_duration() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let id = server.agent(&shop.bot).propose(REFUND, refund(100)).assert_state("executed").id();
    let text = Browser::logged_in(&server, &shop.ann).proposal(&id).text();
    let timeline = text.split_once("Timeline").unwrap().1;
    assert!(timeline.contains("POST /v1/refunds") && timeline.contains(" ms"), "{timeline}");
}

#[test]
fn history_is_filtered_by_days_and_finds_a_target_exactly_and_a_removed_agent() {
    let shop = Shop::new();
    let mut server = shop.project.serve();
    let bot = server.agent(&shop.bot);
    let [short, long] = ["ch_12", "ch_1234"]
        .map(|charge| bot.propose(REFUND, json!({ "charge": charge, "amount": 100 })).id());
    let pending = shop.escalate(&server, 6000);
    let ann = Browser::logged_in(&server, &shop.ann);
    let found = |query: &str| ann.open(&format!("/history?{query}")).ids();

    assert_eq!(found("q=stripe%2Fch_12"), [&*long, &short]);
    assert_eq!(found("q=%22ch_12%22"), [&*short]);
    assert_eq!(found("state=pending"), [&*pending]);
    assert_eq!(found("since=2020-01-01").len(), 3);
    assert_eq!(found("since=2020-01-01&until=2020-12-31"), [""; 0]);
    assert_eq!(found("since=2999-01-01"), [""; 0]);

    shop.project.edit_config("agents.bot", "agents.successor");
    reload(&mut server);
    assert!(ann.open("/history").0.contains(">bot"), "the removed agent cannot be chosen");
    assert_eq!(found("agent=bot&state=executed"), [&*long, &short]);
}

#[test]
fn an_unknown_path_is_a_page_with_its_navigation() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let ann = Browser::logged_in(&server, &shop.ann);
    let asked = ann.site.request(Method::GET, "/nowhere").header("accept", "text/html");
    let missing = ann.send(asked).assert_status(404);
    Html(missing.text).shows("Inbox").shows("History");
}
