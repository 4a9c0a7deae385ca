//! Inbox and history, and who sees what in them.

use super::*;

fn all_pages(browser: &Browser, first: &str) -> Vec<String> {
    let pages =
        std::iter::successors(Some(browser.open(first)), |page| Some(browser.open(&page.more()?)));
    pages.flat_map(|page| page.ids()).collect()
}

#[test]
fn lists_are_paged_in_order_and_one_agents_flood_is_denied_at_once() {
    let shop = Shop::new();
    let other = shop.project.agent("other");
    let server = shop.project.serve();
    let mut ids: Vec<_> = (6000..6110).map(|amount| shop.escalate(&server, amount)).collect();
    let said = json!({ "reason": "A Cracked teapot" });
    let kept = server.agent(&other).propose_with(REFUND, refund(6000), said).id();
    ids.push(kept.clone());
    let ann = Browser::logged_in(&server, &shop.ann);

    assert_eq!(all_pages(&ann, "/"), ids);
    ids.reverse();
    assert_eq!(all_pages(&ann, "/history"), ids);
    for (query, found) in [
        ("q=teapot+cracked&state=&agent=&action=&until=", &ids[..1]),
        ("agent=bot&state=pending", &ids[1..]),
        ("q=ch_test1&until=9000-01-01", &ids[..]),
        ("until=2001-01-01", &[]),
        ("state=executed", &[]),
    ] {
        assert_eq!(all_pages(&ann, &format!("/history?{query}")), found, "{query}");
    }
    assert_eq!(location(&ann.get(&format!("/history?q=+{kept}"))), format!("/proposals/{kept}"));
    Html(ann.get("/history?until=soon").assert_status(422).text).shows("write a day like");

    let inbox = ann.open("/");
    inbox.shows("111 waiting").shows("Deny all from bot 110 waiting");
    let denied = ann.submit(&inbox, "deny-all", &[("agent", "bot"), ("note", "Stop")]);
    let inbox = ann.open(location(&denied));
    assert_eq!(inbox.shows("You denied 110 proposals").ids(), [kept]);
    let told = server.agent(&shop.bot).show(&ids[110]).assert_code("denied-by-person");
    assert!(told.text.contains("Their note: Stop"));
}

#[test]
fn people_see_only_what_their_groups_may_decide_or_audit() {
    let shop = Shop::new();
    shop.project.config("[access]\nauditors = [\"audit\"]\noperators = [\"oncall\"]");
    let keys = [("aud", "audit"), ("out", "sales")]
        .map(|(name, group)| shop.project.person(name, &[group]));
    let server = shop.project.serve();
    let allowed = server.agent(&shop.bot).propose(REFUND, refund(1234)).id();
    let pending = shop.escalate(&server, 6000);
    let [auditor, outsider] = keys.each_ref().map(|key| Browser::logged_in(&server, key));
    let ann = Browser::logged_in(&server, &shop.ann);

    assert_eq!(ann.open("/history").ids(), [pending.as_str()]);
    ann.proposal(&pending).lacks("Refund 12.34");
    ann.get(&format!("/proposals/{allowed}")).assert_status(404);
    assert!(server.person(&shop.ann).get("/v1/status")["figures"].is_null());

    outsider.open("/").shows("Nothing waits").lacks("bot");
    assert!(
        outsider.open("/history").ids().is_empty() && outsider.open("/status").ids().is_empty()
    );
    outsider.get(&format!("/proposals/{pending}")).assert_status(404);

    assert_eq!(auditor.open("/history").ids(), [pending.clone(), allowed]);
    let page = auditor.proposal(&pending);
    assert!(page.shows("none of the groups that may decide").form("approve").is_none());
    let (_, token) = page.form("logout").unwrap();
    auditor.post(&format!("/proposals/{pending}/deny"), &token).assert_status(403);
    let denied = auditor.post("/deny-all", &[token[0], ("agent", "bot")]);
    assert_eq!(location(&denied), "/?denied=0");
}
