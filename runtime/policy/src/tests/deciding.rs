use writgate_core::{code::Code, ruling::Escalation, value::Failure};

use super::*;
use crate::{Outcome, request::Request};

const REFUNDS: &str = r#"
@id("support") permit (principal == Agent::"bot", action == Action::"refund", resource);
@id("large") @escalate("Above $50") @approvers("finance")
forbid (principal, action == Action::"refund", resource) when { context.params.amount > 5000 };
@id("huge") @escalate("Above $500") @quorum("2")
forbid (principal, action == Action::"refund", resource) when { context.params.amount > 50000 };
@id("cap") @reason("Never above $900 in all")
forbid (principal, action == Action::"refund", resource)
when { context.params.amount + context.facts.refunded > 90000 };
"#;

#[test]
fn a_forbid_outranks_an_escalation_which_never_widens_access() {
    let policies = loaded(REFUNDS);
    for (agent, amount, expected) in [
        ("bot", 5000, "allow support"),
        ("bot", 5001, "escalate large"),
        ("bot", 89000, "escalate large huge"),
        ("bot", 89001, "forbidden cap"),
        ("intern", 1, "not-permitted"),
        ("intern", 5001, "not-permitted"),
    ] {
        assert_eq!(decide(&policies, &refund(agent, amount)), expected, "{agent} {amount}");
    }
}

#[test]
fn each_escalation_keeps_its_own_people_and_a_forbid_gives_its_reason() {
    let verdict =
        |amount| loaded(REFUNDS).decide(&refund("bot", amount), Timestamp::default()).verdict;
    let escalation = |rule: &str, reason: &str, group: Option<&str>, quorum| Escalation {
        quorum,
        ..Escalation::of_one(rule, reason, group.map(String::from))
    };
    let both = vec![
        escalation("large", "Above $50", Some("finance"), 1),
        escalation("huge", "Above $500", None, 2),
    ];
    assert_eq!(verdict(60000), Verdict::Escalate(both));
    assert_eq!(
        verdict(99000),
        Verdict::Block(Failure::new(Code::Forbidden, "Never above $900 in all"))
    );
}

#[test]
fn a_rule_that_fails_to_evaluate_blocks_whatever_its_effect() {
    for head in ["permit", "forbid", "@escalate forbid"] {
        let policies = loaded(&format!(
            r#"{PERMIT_ALL} @id("overflows") {head} (principal, action == Action::"refund", resource)
            when {{ context.params.amount * 9223372036854775807 < 0 }};"#
        ));
        assert_eq!(decide(&policies, &refund("bot", 1)), "allow all", "{head}");
        assert_eq!(decide(&policies, &refund("bot", 2)), "policy-error overflows", "{head}");
    }
}

#[test]
fn an_intent_that_does_not_fit_its_action_blocks() {
    let policies = loaded(&format!("{PERMIT_ALL}{REFUNDS}"));
    type Change = fn(&mut IntentContent);
    let changes: [(Change, &str); 7] = [
        (|intent| intent.plan = None, "policy-error"),
        (|intent| intent.plan.as_mut().unwrap().targets.clear(), "policy-error"),
        (|intent| intent.connection = "dns".parse().unwrap(), "policy-error"),
        (|intent| intent.params["amount"] = json!(1.5), "policy-error"),
        (|intent| intent.params["amount"] = json!("1"), "policy-error large huge cap"),
        (|intent| intent.facts = None, "policy-error cap"),
        (|intent| intent.action = "shell.exec".parse().unwrap(), "not-permitted"),
    ];
    for (row, (change, expected)) in changes.into_iter().enumerate() {
        let mut intent = refund("bot", 1);
        change(&mut intent);
        assert_eq!(decide(&policies, &intent), expected, "row {row}");
    }
}

const TARGETS: &str = r#"
@id("zone") permit (principal, action, resource in Target::"dns/a.com");
@id("one") permit (principal, action, resource == Target::"dns/b.com/www");
@id("mail") @escalate forbid (principal, action, resource in Target::"dns") when { resource.id like "*/mail" };
@id("apex") forbid (principal, action, resource == Target::"dns/a.com/@");
@id("reads") permit (principal == Agent::"guest", action, resource == Target::"home");
@id("house") permit (principal == Agent::"bot", action in Action::"home.*", resource);
"#;

#[test]
fn the_strictest_answer_over_the_targets_wins() {
    let policies = loaded(TARGETS);
    for (targets, expected) in [
        (&["a.com"][..], "allow zone"),
        (&["a.com/www", "b.com/www"], "allow zone one"),
        (&["a.com/www", "a.com/mail"], "escalate mail"),
        (&["a.com/mail", "b.com/ftp"], "not-permitted"),
        (&["a.com/@", "a.com/mail", "a.com/www"], "forbidden apex"),
        (&["a.com.evil/www"], "not-permitted"),
        (&["b.com/www/deeper"], "not-permitted"),
        (&[r#"a.com/"\ "#], "allow zone"),
    ] {
        let intent = intent("bot", "dns.update", json!({ "zone": "a.com", "type": "A" }), targets);
        assert_eq!(decide(&policies, &intent), expected, "{targets:?}");
    }
}

#[test]
fn a_read_is_decided_on_its_connection_and_a_group_covers_its_actions() {
    let policies = loaded(TARGETS);
    for (agent, action, expected) in [
        ("guest", "home.state.get", "allow reads"),
        ("guest", "home.light.set", "not-permitted"),
        ("bot", "home.state.get", "allow house"),
        ("bot", "home.light.set", "allow house"),
    ] {
        let intent = intent(agent, action, json!({}), &["light.hall"]);
        assert_eq!(decide(&policies, &intent), expected, "{agent} {action}");
    }
}

#[test]
fn an_action_is_in_scope_only_under_a_permit_for_that_agent_and_connection() {
    let policies = loaded(&format!("{TARGETS}{REFUNDS}"));
    for (name, action, expected) in [
        ("bot", "refund", true),
        ("intern", "refund", false),
        ("intern", "dns.update", true),
        ("bot", "home.light.set", true),
        ("intern", "home.light.set", false),
        ("guest", "home.state.get", true),
        ("guest", "home.light.set", false),
        ("bot", "home.*", false),
        ("bot", "shell.exec", false),
    ] {
        assert_eq!(policies.in_scope(&agent(name), action), expected, "{name} {action}");
    }
    assert!(!loaded(PERMIT_ALL).in_scope(&agent("bot"), "shell.exec"));
}

#[test]
fn a_clause_reads_attributes_params_and_the_target() {
    let params = json!({
        "zone": "a.com", "type": "A", "also": ["CNAME"], "old": { "kind": "CNAME" }, "in": "x",
    });
    let intent = intent("bot", "dns.update", params, &["a.com/www"]);
    for (clause, holds) in [
        (r#"principal.tenant == "acme""#, true),
        ("principal has level && principal.level > 3", false),
        (r#"principal has teams && principal.teams.contains("ops")"#, true),
        (r#"context.params.type == "A""#, true),
        (r#"context.params has "in" && context.params["in"] == "x""#, true),
        (r#"context.params has also && context.params.also.contains("A")"#, false),
        (r#"context.params has old.kind && context.params.old.kind == "CNAME""#, true),
        ("context.params has owner", false),
        (r#"resource.connection == "dns" && resource.id == "a.com/www""#, true),
    ] {
        let policies = loaded(&format!(
            r#"@id("it") permit (principal, action == Action::"dns.update", resource) when {{ {clause} }};"#
        ));
        let expected = if holds { "allow it" } else { "not-permitted" };
        assert_eq!(decide(&policies, &intent), expected, "{clause}");
    }
}

#[test]
fn the_clock_follows_its_rules_time_zone_through_daylight_saving() {
    let nine = r#"context.clock.hour == 9 && context.clock.weekday == "monday""#;
    let berlin = r#"@timezone("Europe/Berlin")"#;
    for (zone, clause, now, holds) in [
        ("", nine, "2030-01-07T09:30:00Z", true),
        ("", nine, "2030-01-08T09:30:00Z", false),
        (berlin, nine, "2030-01-07T08:00:00Z", true),
        (berlin, nine, "2030-07-01T08:00:00Z", false),
        (berlin, nine, "2030-07-01T07:00:00Z", true),
        (
            berlin,
            "context.clock.month == 1 && context.clock.day == 1",
            "2030-12-31T23:00:00Z",
            true,
        ),
        (berlin, r#"context.now < datetime("2030-01-01")"#, "2029-12-31T23:59:59.999Z", true),
        ("", r#"context.now < datetime("2030-01-01")"#, "2030-01-01T00:00:00Z", false),
        ("", r#"context.now.toTime() >= duration("9h")"#, "2030-01-01T09:00:00Z", true),
    ] {
        let policies =
            loaded(&format!("{zone} permit (principal, action, resource) when {{ {clause} }};"));
        let verdict = policies.decide(&refund("bot", 1), now.parse().unwrap()).verdict;
        assert_eq!(verdict == Verdict::Allow, holds, "{zone} {clause} {now}");
    }
}

/// Every combination of scopes, against the plain evaluation of every rule.
#[test]
fn the_index_and_explanations_leave_out_no_rule_that_matches() {
    let mut text = String::new();
    for principal in ["", r#"== Agent::"bot""#, r#"in Agent::"guest""#, "is Agent"] {
        for action in [
            "",
            r#"== Action::"home.light.set""#,
            r#"in [Action::"refund", Action::"home.*", Action::"home.light.*"]"#,
        ] {
            for resource in [
                "",
                r#"in Target::"home""#,
                r#"== Target::"home/a/b""#,
                r#"is Target in Target::"home/a""#,
            ] {
                text += &format!(
                    "permit (principal {principal}, action {action}, resource {resource});\n"
                );
            }
        }
    }
    let policies = loaded(&text);
    for name in ["bot", "guest", "intern"] {
        for action in ["refund", "home.light.set", "home.state.get"] {
            for target in ["a", "a/b", "a/b/c", "ab"] {
                let (intent, now) =
                    (intent(name, action, json!({}), &[target]), Timestamp::default());
                let (request, targets): (Request, _) = policies.request(&intent, now).unwrap();
                let matching: Vec<_> = (policies.rules.iter())
                    .filter(|rule| request.matches(rule, &rule.condition, &targets[0]).unwrap())
                    .map(|rule| rule.id.clone())
                    .collect();
                let explained = policies.explain(&intent, now);
                assert_eq!(explained.ruling.rules, matching, "{name} {action} {target}");
                let found =
                    explained.findings.into_iter().filter(|it| it.outcome == Outcome::Matched);
                assert_eq!(found.map(|it| it.rule).collect::<Vec<_>>(), matching);
            }
        }
    }
}
