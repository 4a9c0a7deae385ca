//! Rules about decimals, dates, maps, what is cleared, and the items of a list.

use writgate_schema::{Declared, DeclaredField, SettingNames};

use super::*;
use crate::Outcome;

const SCOPE: &str = r#"(principal, action == Action::"refund", resource)"#;

fn record(fields: Vec<DeclaredField>) -> Vec<Field> {
    Record::declare(&fields, SettingNames { texts: &[], integers: &[] }).unwrap().fields
}

fn typed_pins() -> Vec<Pin> {
    use Declared::{Enum, List, Map, String as Text};
    let field = |name: &str, docs: &str, declared| DeclaredField {
        wit_name: name.into(),
        docs: docs.into(),
        declared,
    };
    let option = |inner: Declared| Declared::Option(inner.into());
    let number = || Declared::Integer { min: 0, max: 9999 };
    let dns = Declared::Record(vec![
        field("type", "@one-of(A, MX, TXT)", Text),
        field("ttl", "@range(0, 9999)", number()),
        field("notes", "@max-items(3) @max-length(9)", option(List(Text.into()))),
    ]);
    let params = record(vec![
        field("price", "@decimal(-1e19, 1e19, 18)", Text),
        field("count", "@range(0, 9999)", number()),
        field("due", "@format(date)", Text),
        field("at", "@format(date-time)", Text),
        field("opens", "@format(time)", Text),
        field(
            "labels",
            "@max-items(3) @key-max-length(9) @key-pattern([a-z]+) @max-length(9)",
            Map(Text.into()),
        ),
        field("rates", "@max-items(3) @key-max-length(9) @decimal(0, 9, 6)", Map(Text.into())),
        field("old-note", "@max-length(9)", option(Text)),
        field("clear", "@clears", option(List(Enum(vec!["old-note".into()]).into()))),
    ]);
    let facts = record(vec![
        field("records", "@max-items(9)", option(List(dns.into()))),
        field("labels", "@max-items(3) @key-max-length(9) @max-length(9)", Map(Text.into())),
    ]);
    let mut pins = pins();
    pins[0] = pin("refund", "pay", params, Some(facts));
    pins
}

fn proposal(records: Json) -> IntentContent {
    let params = json!({
        "price": "50.000000000000000001", "count": 50, "due": "2030-01-31",
        "at": "2030-01-31T09:30:00.25Z", "opens": "09:30:00", "clear": ["old_note"],
        "labels": { "env": "prod", "app": "web" }, "rates": { "eur": "1.000001" },
    });
    let facts = json!({ "records": records, "labels": { "app": "web", "env": "prod" } });
    IntentContent {
        facts: facts.as_object().cloned(),
        ..intent("bot", "refund", params, &["ch_1"])
    }
}

fn zone() -> Json {
    json!([{ "type": "A", "ttl": 60, "notes": ["x", "y"] }, { "type": "MX", "ttl": 3600 }])
}

/// In a rule, `P`, `F` and `I` stand for the params, the facts and the item.
fn spelt_out(rule: &str) -> String {
    let rule = rule.replace("P.", "context.params.").replace("F.", "context.facts.");
    rule.replace("I.", "context.item.").replace("SCOPE", SCOPE)
}

fn policies(rules: &str) -> Policies {
    let loaded = load_with(&typed_pins(), &[("a.cedar", &spelt_out(rules))]);
    loaded.unwrap_or_else(|errors| panic!("{rules}\n{:#?}", lines(&errors)))
}

#[test]
fn a_typed_field_is_compared_exactly_and_as_people_write_it() {
    for (condition, holds) in [
        ("P.price > 50", true),
        ("P.price <= 50", false),
        ("-1 < P.price && P.price < 9223372036854775807", true),
        (r#"P.price >= "50.000000000000000002""#, false),
        (r#"P.price == "50.0000000000000000010""#, true),
        (r#"P.price != decimal("50.0")"#, true),
        (r#"P.price.greaterThan(decimal("50.0000"))"#, true),
        (r#"P.price.lessThanOrEqual(decimal("9999999999999999999.00001"))"#, true),
        (r#"[50, "50.1"].contains(P.price)"#, false),
        ("P.price > P.count && P.price < P.count + 1", true),
        ("principal has level && P.price < principal.level", false),
        (r#"P.price < (if principal.tenant == "acme" then "50.5" else 10)"#, true),
        (r#"P.due == "2030-01-31" && P.due < P.at && P.at.toDate() == P.due"#, true),
        (r#"P.at > "2030-01-31T10:30:00+01:00""#, true),
        (r#"P.at < context.now.offset(duration("30d"))"#, false),
        (r#"P.due >= datetime("2030-02-01")"#, false),
        (r#"P.opens < "9:31" && P.opens > duration("9h")"#, true),
        (r#"P.labels.hasTag("env") && P.labels.getTag("env") like "pr*""#, true),
        (r#"P.labels.hasTag("team")"#, false),
        (r#"["app", "env"].containsAll(P.labels.keys) && P.labels.values.contains("web")"#, true),
        ("P.labels == F.labels", true),
        (r#"P.rates.hasTag("eur") && P.rates.getTag("eur") > 1"#, true),
        (r#"P.rates.values.contains("1.000001")"#, true),
        (r#"context.params has clear && P.clear.contains("old_note")"#, true),
    ] {
        let policies = policies(&format!(r#"@id("r") permit SCOPE when {{ {condition} }};"#));
        let expected = if holds { "allow r" } else { "not-permitted" };
        assert_eq!(decide(&policies, &proposal(zone())), expected, "{condition}");
    }
}

#[test]
fn a_rule_is_asked_for_any_or_all_items() {
    let (any, all) = (r#"@any("F.records")"#, r#"@all("facts.records")"#);
    // Whether it holds of the zone, and of an empty or absent list.
    for (annotation, clauses, holds, holds_of_none) in [
        (any, r#"when { I.type == "MX" }"#, true, false),
        (any, r#"when { I.type == "MX" && I.ttl < 300 }"#, false, false),
        (all, "when { I.ttl >= 60 }", true, true),
        (all, r#"unless { I.type == "MX" }"#, false, true),
        (all, "when { I.ttl >= 60 && P.count > 50 }", false, false),
        (all, r#"unless { I.ttl < 60 || principal.tenant == "acme" }"#, false, false),
        (r#"@any("F.records.notes")"#, r#"when { context.item == "y" }"#, true, false),
        (r#"@all("P.labels")"#, r#"when { I.key == "app" || I.value == "prod" }"#, true, true),
        (r#"@any("P.rates")"#, "when { I.value <= 1 }", false, false),
        (r#"@any("P.clear")"#, r#"when { context.item like "old_*" }"#, true, true),
    ] {
        let policies = policies(&format!(r#"@id("r") {annotation} permit SCOPE {clauses};"#));
        for (records, holds) in
            [(zone(), holds), (json!([]), holds_of_none), (json!(null), holds_of_none)]
        {
            let expected = if holds { "allow r" } else { "not-permitted" };
            assert_eq!(
                decide(&policies, &proposal(records.clone())),
                expected,
                "{clauses} {records}"
            );
        }
    }
}

#[test]
fn an_item_that_cannot_be_evaluated_blocks_though_another_matches() {
    let policies = policies(
        r#"@id("r") @any("F.records") permit SCOPE
        when { I.ttl == 60 || I.ttl * 9223372036854775807 > 0 };"#,
    );
    assert_eq!(decide(&policies, &proposal(zone())), "policy-error r");
}

#[test]
fn before_the_read_a_rule_about_the_facts_items_decides_nothing() {
    let unread = IntentContent {
        plan: None,
        facts: None,
        named_targets: vec!["ch_1".into()],
        ..proposal(zone())
    };
    for (rule, expected) in [
        (r#"@any("F.records") forbid SCOPE when { I.type == "MX" || P.count > 0 }"#, None),
        (r#"@all("F.records") forbid SCOPE when { I.type == "MX" }"#, None),
        (
            r#"@any("F.records") forbid SCOPE when { I.type == "MX" && P.count > 50 }"#,
            Some("allow all"),
        ),
        (r#"@any("P.labels") forbid SCOPE when { I.key == "env" }"#, Some("forbidden r")),
    ] {
        let policies = policies(&format!(r#"{PERMIT_ALL} @id("r") {rule};"#));
        let ruling = policies.outlook(&unread, None, Timestamp::default()).ruling;
        assert_eq!(ruling.as_ref().map(brief).as_deref(), expected, "{rule}");
    }
}

#[test]
fn an_explanation_shows_the_item_that_settles_it() {
    let unmet = |condition: &str| Outcome::Unmet { condition: spelt_out(condition) };
    for (rule, outcome, value) in [
        (r#"@any("F.records") permit SCOPE when { I.ttl > 60 }"#, Outcome::Matched, "3600"),
        (r#"@all("F.records") permit SCOPE when { I.ttl > 60 }"#, unmet("I.ttl > 60"), "60"),
        (
            r#"@any("F.records") permit SCOPE when { I.type == "TXT" }"#,
            unmet(r#"I.type == "TXT", for any item of F.records"#),
            r#""A" or "MX""#,
        ),
        (
            "permit SCOPE when { P.price < 50 }",
            unmet("P.price < 50"),
            r#"decimal("50.000000000000000001")"#,
        ),
        (
            r#"permit SCOPE when { P.rates.hasTag("eur") }"#,
            Outcome::Matched,
            r#"{"eur":"1.000001"}"#,
        ),
    ] {
        let explained =
            policies(&format!("{rule};")).explain(&proposal(zone()), Timestamp::default());
        let finding = &explained.findings[0];
        assert_eq!(finding.outcome, outcome, "{rule}");
        assert_eq!(Vec::from_iter(finding.values.values()), [value], "{rule}");
    }
}

#[test]
fn a_rule_that_would_not_do_what_it_says_is_refused_with_the_remedy() {
    let records = r#"@any("F.records")"#;
    for (annotation, condition, expected) in [
        ("", "P.price > 49.99", "stands in quotes"),
        ("", r#"P.price > "$50""#, r#"like `"49.99"`"#),
        ("", r#"P.price > decimal("1e30")"#, "20 digits"),
        ("", "P.price > principal.tenant", "String"),
        ("", "P.price * 2 > 50", "compare it"),
        ("", r#"P.at > "2030-01-31T09:30""#, "with its offset"),
        ("", r#"P.due like "2030-*""#, "compare it"),
        ("", "P.labels has env", r#"hasTag("env")"#),
        ("", r#"P.labels.env == "prod""#, r#"getTag("env")"#),
        ("", r#"P.labels.getTag("env") == "prod""#, "hasTag"),
        ("", r#"P.labels.hasTag("Env")"#, "its keys match `[a-z]+`"),
        ("", r#"context.params has clear && P.clear.contains("old-note")"#, "`old_note`"),
        (
            "",
            r#"context.facts has records && F.records.type.contains("MX")"#,
            "`context.item.type`",
        ),
        ("", r#"context.facts has records && F.records.contains({ type: "MX" })"#, "`@any("),
        ("", r#"I.type == "MX""#, "name its list"),
        (records, r#"I.type == "mx""#, "`MX`"),
        (records, "I.tll > 1", "`ttl`"),
        (records, r#"I.ttl == "60""#, "not compatible"),
        (records, "P.count > 1", "reads none"),
        (r#"@all("F.record")"#, "I.ttl > 1", "`context.facts.records`"),
        (r#"@all("P.labels") @any("P.labels")"#, r#"I.key == "a""#, "both"),
    ] {
        let rule = spelt_out(&format!("{annotation} forbid SCOPE when {{ {condition} }};"));
        let Err(errors) = load_with(&typed_pins(), &[("a.cedar", &rule)]) else {
            panic!("loaded: {rule}")
        };
        assert!(
            lines(&errors).iter().any(|line| line.contains(expected)),
            "{rule}\n{:#?}",
            lines(&errors)
        );
    }
    let rule =
        spelt_out(&format!("{records} forbid (principal, action, resource) when {{ I.ttl > 1 }};"));
    let errors = lines(&load_with(&typed_pins(), &[("a.cedar", &rule)]).unwrap_err());
    assert!(errors[0].contains("name only the actions that have it"), "{errors:?}");
}
