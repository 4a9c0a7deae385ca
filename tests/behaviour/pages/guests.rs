//! Those whom only `allow.domains` lets in.

use writgate_identity::{Account, Oidc};

use super::{sign_on::Provider, *};

const ALLOW: &str = r#"allow = { domains = ["example.com"], groups = ["staff"] }"#;
const ANYONE: &str = r#"@id("odd") @escalate("Someone looks") forbid (principal, action, resource)
                        when { context.params.amount == 77 || context.params.amount == 7777 };"#;

#[test]
fn a_domain_lets_people_in_and_gives_them_nothing_that_a_group_does_not() {
    let shop = Shop::new();
    let provider = Provider::start(&shop, ALLOW);
    shop.project.policy(ANYONE);
    let server = shop.project.serve();
    let doubtful = shop.doubt(&server, 100);
    let [anyones, finances, both] = [77, 6000, 7777].map(|amount| shop.escalate(&server, amount));
    let log_in = |name: &str, groups: &[&str]| {
        provider
            .log_in(&server, json!({ "email": format!("{name}@example.com"), "groups": groups }))
    };
    let staff = log_in("sam", &["staff"]);
    assert_eq!(staff.open("/").ids(), [anyones.as_str(), &both]);
    staff.open("/status").shows("How often people are asked");
    let approval = staff.proposal(&anyones);

    for (guest, sees) in [
        (log_in("bo", &[]), vec![]),
        (log_in("cy", &["everyone", "*"]), vec![]),
        (log_in("di", &["finance"]), vec![finances.as_str(), &both]),
    ] {
        let inbox = guest.open("/");
        assert_eq!(inbox.shows("let in by the domain").ids(), sees);
        assert_eq!(guest.open("/history").ids().len(), sees.len());
        assert!(guest.open("/unconfirmed").lacks("At least").ids().is_empty());
        guest.open("/status").lacks("How often people are asked").lacks(REFUND);
        let token = inbox.form("logout").unwrap().1[0];
        guest.submit(&approval, "approve", &[token]).assert_status(404);
        guest.post(&format!("/proposals/{anyones}/deny"), &[token]).assert_status(404);
        for verb in ["recheck", "resolve"] {
            let path = format!("/proposals/{doubtful}/{verb}");
            guest.post(&path, &[token, ("happened", "true")]).assert_status(404);
        }
        // Stopping is open to all who may enter.
        let paused = guest.follow(guest.submit(&guest.open("/status"), "pause", &[]));
        guest.submit(paused.shows("An operator can resume"), "resume", &[]).assert_status(403);
        staff.submit(&staff.open("/status"), "resume", &[]).assert_status(303);
    }

    // Their vote answers the rule that names their group, and not the one that names none.
    let di = log_in("di", &["finance"]);
    di.approve(&both);
    di.proposal(&both).shows("large · 1 of 1 approval").shows("odd · 0 of 1 approval");
    assert_eq!(shop.target.refunds(), [100]);
}

#[test]
fn a_guest_has_what_access_gives_their_group_and_a_demotion_ends_a_vote_that_needed_more() {
    let shop = Shop::new();
    let provider = Provider::start(&shop, ALLOW);
    shop.project.policy(&ANYONE.replace("forbid", "@quorum(\"2\") forbid"));
    shop.project.config("[access]\nauditors = [\"audit\"]\noperators = [\"oncall\"]");
    let mut server = shop.project.serve();
    let id = shop.escalate(&server, 77);
    let guest = provider
        .log_in(&server, json!({ "email": "bo@example.com", "groups": ["audit", "oncall"] }));
    assert!(guest.proposal(&id).form("approve").is_none());
    let paused = guest.follow(guest.submit(&guest.open("/status"), "pause", &[]));
    guest.submit(paused.shows("How often people are asked"), "resume", &[]).assert_status(303);

    provider.log_in(&server, json!({ "email": "sam@example.com", "groups": "staff" })).approve(&id);
    shop.project.edit_config(r#", groups = ["staff"]"#, "");
    reload(&mut server);
    server.person(&shop.ann).approve(&id).assert_state("pending");
}

#[test]
fn an_account_that_the_domain_does_not_manage_is_not_let_in_by_its_address() {
    let shop = Shop::new();
    let provider = Provider::start(&shop, ALLOW);
    let server = shop.project.serve();
    let with = |hd| json!({ "email": "bo@example.com", "hd": hd });
    assert!(provider.log_in(&server, with("Example.com")).is_logged_in());
    let browser = Browser::at(&server);
    let refused = browser.get(&provider.begin(&browser, &with("other.org"), sign_on::SECRET));
    Html(refused.assert_status(403).text).shows("the account that your organisation gave you");

    // Only Google must say so, and no test can stand at its address.
    let issuer = "https://accounts.google.com";
    let config =
        json!({ "issuer": issuer, "client_id": "gate", "allow": { "domains": ["example.com"] } });
    let google: Oidc = serde_json::from_value(config).unwrap();
    for (hd, enters) in [(Some("example.com"), true), (Some("other.org"), false), (None, false)] {
        let account = Account {
            issuer: issuer.into(),
            subject: "1".into(),
            login: "bo@example.com".into(),
            groups: [].into(),
            hosted_domain: hd.map(Into::into),
        };
        assert_eq!(google.admits_by_domain(&account), enters, "{hd:?}");
    }
}
