//! A batch's page, undo, and going from one decision to the next.

use super::*;

fn refund_step(charge: &str, amount: u64) -> Value {
    json!({ "action": REFUND, "params": { "charge": charge, "amount": amount } })
}

fn page_of(reply: &Reply) -> String {
    reply.path().replace("/v1", "")
}

#[test]
fn a_batch_is_one_row_of_the_inbox_and_one_page_with_its_risky_steps_first_and_its_totals() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let steps = [refund_step("ch_a", 100), refund_step("ch_b", 6000), refund_step("ch_c", 200)];
    let batch = server.agent(&shop.bot).propose_batch(&steps).assert_state("pending");
    let ann = Browser::logged_in(&server, &shop.ann);
    ann.open("/").shows("1 waiting");

    let (page, id) = (ann.open(&page_of(&batch)), |n: usize| &batch["steps"][n]["proposal_id"]);
    page.shows("$63.00").shows("no transaction").shows("This cannot be undone");
    assert_eq!(json!(page.ids()[..3]), json!([id(1), id(0), id(2)]));
    let step = ann.proposal(id(1).as_str().unwrap());
    assert!(step.shows("Decide on the whole batch").form("approve").is_none());

    ann.follow(ann.submit(&page, "approve", &[]));
    server.agent(&shop.bot).await_end(&batch.path()).assert_state("executed");
    assert_eq!(shop.target.writes().len(), 3);
}

#[test]
fn the_undo_button_makes_a_proposal_that_links_to_the_first_and_sends_nothing() {
    let shop = Shop::new();
    shop.project.with_dns(&shop.target);
    shop.target.set_record("www.example.com", "A", "192.0.2.1");
    let server = shop.project.serve();
    let first = server.agent(&shop.bot).propose(DNS, dns_record("192.0.2.2")).id();
    let ann = Browser::logged_in(&server, &shop.ann);
    let undo = ann.follow(ann.submit(&ann.proposal(&first), "undo", &[("reason", "Too early")]));
    assert!(undo.shows("Too early").shows("It undoes an earlier write").ids().contains(&first));
    ann.proposal(&first).shows("An undo was asked for");
    assert_eq!(shop.target.writes().len(), 1);
}

#[test]
fn the_page_of_what_is_in_force_has_the_running_rules_and_warns_where_the_files_differ() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let ann = Browser::logged_in(&server, &shop.ann);
    ann.open("/in-force").shows("What runs is what the files say").shows("amount > 5000");
    let rules = shop.project.read("policies/rules.cedar");
    shop.project.write("policies/rules.cedar", rules.replace("5000", "10"));
    ann.open("/in-force").shows("The files differ").shows("amount > 5000").shows("stripe-refund");
    ann.open("/status").shows("The files differ");
}

#[test]
fn a_batch_is_not_called_undone_while_a_step_may_still_stand() {
    let shop = Shop::new();
    shop.project.with_dns(&shop.target);
    shop.target.set_record("www.example.com", "A", "192.0.2.1").set_refund_status("pending");
    let server = shop.project.serve();
    let (bot, person) = (server.agent(&shop.bot), server.person(&shop.ann));
    let steps =
        [json!({ "action": DNS, "params": dns_record("192.0.2.2") }), refund_step("ch_a", 100)];
    let batch = bot.await_end(&bot.propose_batch(&steps).path()).assert_code("partly-done");
    let first = batch["steps"][0]["proposal_id"].as_str().unwrap();
    person.take_back(&person.show(first));

    let ann = Browser::logged_in(&server, &shop.ann);
    ann.proposal(first).shows("This has been undone");
    ann.open(&page_of(&batch))
        .lacks("This has been undone")
        .shows("Step 2: Only an executed write");
}
