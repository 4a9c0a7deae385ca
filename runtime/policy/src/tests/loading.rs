use super::*;

const ANY: &str = "(principal, action, resource)";

#[track_caller]
fn assert_refused(rule: &str, expected: &[&str]) {
    let Err(errors) = load(&format!("// A comment\n{rule}")) else { panic!("loaded: {rule}") };
    let lines = lines(&errors);
    let [line] = lines.as_slice() else { panic!("{rule}\n{lines:#?}") };
    assert!(line.starts_with("a.cedar:2: ") && !line.contains("policy0"), "{rule}\n{line}");
    assert!(expected.iter().all(|part| line.contains(part)), "{rule}\n{line}");
}

#[test]
fn nothing_pinned_and_no_rules_load_and_permit_nothing() {
    for text in ["", "\u{feff}", "// No rule yet.\r\n", PERMIT_ALL] {
        let policies = load_with(&[], &[("a.cedar", text)]).unwrap();
        assert_eq!(decide(&policies, &refund("bot", 1)), "not-permitted");
        assert_eq!(policies.warnings(), [""; 0]);
    }
    assert_eq!(Policies::load(&[], &[], &Principals::default()).unwrap().rule_ids().len(), 0);
    assert_eq!(decide(&loaded(""), &refund("bot", 1)), "not-permitted");
}

#[test]
fn a_wrong_annotation_is_refused() {
    for (head, expected) in [
        (r#"@escalte("x") forbid"#, &["`@escalte`", "did you mean `escalate`"][..]),
        (r#"@escalate("x") permit"#, &["never widens access"]),
        (r#"@approvers("finance") forbid"#, &["needs `@escalate`"]),
        (r#"@quorum("2") forbid"#, &["needs `@escalate`"]),
        (r#"@quorum("2") permit"#, &["cannot stand on a `permit`"]),
        (r#"@reason("x") permit"#, &["cannot stand on a `permit`"]),
        (r#"@reason("x") @escalate forbid"#, &["plain `forbid`"]),
        (r#"@escalate @quorum("0") forbid"#, &["from 1 to 100"]),
        (r#"@escalate @quorum("two") forbid"#, &["`two`"]),
        (r#"@escalate @quorum("101") forbid"#, &["from 1 to 100"]),
        ("@escalate @quorum(2) forbid", &[r#"`@quorum("2")`"#]),
        (r#"@escalate @approvers(" ") forbid"#, &["names no group"]),
        (r#"@escalate("a") @escalate("b") forbid"#, &["duplicate"]),
        ("@id(“a”) permit", &["a curly quote"]),
        (r#"@id("") permit"#, &["is empty"]),
        (r#"@id("a\nb") permit"#, &["control"]),
        (r#"@id("limit:x") permit"#, &["is kept for"]),
        (r#"@timezone("Europe/Berln") permit"#, &["`Europe/Berlin`"]),
    ] {
        assert_refused(&format!("{head} {ANY};"), expected);
    }
}

#[test]
fn a_scope_that_can_never_match_is_refused() {
    for (scope, expected) in [
        (r#"principal, action == Action::"refnd", resource"#, &["not pinned", "`refund`"][..]),
        (
            r#"principal, action in [Action::"refund", Action::"mail.send"], resource"#,
            &["handler pin mail.send"],
        ),
        (r#"principal, action in Action::"hom.*", resource"#, &["`home.*`"]),
        (r#"principal, action == Action::"home.*", resource"#, &["write `action in"]),
        (r#"principal == User::"bot", action, resource"#, &["write `Agent`"]),
        (r#"principal == Target::"dns", action, resource"#, &["write `Agent`"]),
        (r#"principal, action, resource in Target::"dsn/x""#, &["did you mean `dns`"]),
        (r#"principal, action, resource in Target::"dns/*""#, &["not a pattern"]),
        (r#"principal, action, resource in Target::"dns/""#, &[r#"in Target::"dns"`"#]),
        (r#"principal, action, resource == Target::"dns""#, &["write `resource in"]),
        (r#"principal, action == Action::"refund", resource in Target::"dns""#, &["never matches"]),
        ("principal == ?principal, action, resource", &["template"]),
        ("principal, action resource", &["unexpected token"]),
    ] {
        assert_refused(&format!("forbid ({scope});"), expected);
    }
}

#[test]
fn a_clause_that_is_mistyped_or_can_never_hold_is_refused() {
    for (action, clause, expected) in [
        ("refund", "context.params.amout > 1", &["has no `amout`", "`amount`"][..]),
        ("refund", "context.parms.amount > 1", &["`params`"]),
        ("refund", "context.params has amout", &["`amount`"]),
        ("refund", "context has facts.refunde", &["`refunded`"]),
        ("refund", r#"context.params.amount == "5""#, &["not compatible"]),
        ("refund", r#"principal.tenat == "a""#, &["`tenant`"]),
        ("refund", "principal.level > 1", &["principal has level"]),
        ("refund", r#"resource.name == "a""#, &["`connection`, `id`"]),
        ("refund", r#"resource.connection == "dns""#, &["`pay`"]),
        ("refund", r#"action == Action::"refnd""#, &["not pinned"]),
        ("refund", r#"context.clock.weekday == "Sunday""#, &["`sunday`"]),
        ("refund", r#"context.now > datetime("tomorrow")"#, &["datetime"]),
        ("home.light.set", "context.params.brightness > 1", &["context.params has brightness"]),
        ("home.state.get", "context.facts.on", &["decided before it reads"]),
        ("dns.update", r#"context.params.type == "a""#, &["is never `a`", "`A`"]),
        ("dns.update", r#""MX" != context.params.type"#, &["`A`, `CNAME`"]),
        ("dns.update", r#"["A", "CNAM"].contains(context.params.type)"#, &["`CNAME`"]),
        ("dns.update", r#"context.params.type like "c*""#, &["never like"]),
        (
            "dns.update",
            r#"context.params has also && context.params.also.containsAny(["MX"])"#,
            &["`MX`"],
        ),
        ("dns.update", r#"context.params has old && context.params.old.kind == "MX""#, &["`MX`"]),
        ("dns.update", r#"context.params.zone == "Example.COM.""#, &["write `example.com`"]),
        (
            "dns.update",
            r#"["a.com", "bücher.de"].contains(context.params.zone)"#,
            &["xn--bcher-kva"],
        ),
        ("dns.update", r#"context.params.zone == "https://a.com""#, &["always a DNS name"]),
        ("dns.update", r#"context.params.zone like "*.Prod.com""#, &["never like", "lower case"]),
        ("dns.update", r#"context.params.zone like "*.prod.com.""#, &["no final dot"]),
        (
            "dns.update",
            r#"context.params has owner && context.params.owner == "CEO@a.com""#,
            &["write `ceo@a.com`"],
        ),
        (
            "dns.update",
            r#"context.params has address && context.params.address == "0:0::1""#,
            &["write `::1`"],
        ),
        ("dns.update", r#"context.params.in == "x""#, &[r#"context.params["in"]"#]),
    ] {
        let scope = format!(r#"(principal, action == Action::"{action}", resource)"#);
        assert_refused(&format!("forbid {scope} when {{ {clause} }};"), expected);
    }
}

#[test]
fn a_rule_over_many_actions_is_checked_against_each_and_reported_once() {
    let unguarded = "context.params.amount > 1";
    assert_refused(&format!("forbid {ANY} when {{ {unguarded} }};"), &["only some"]);
    let other = r#"action == Action::"home.state.get""#;
    assert_refused(&format!("forbid {ANY} when {{ {other} && {unguarded} }};"), &["only some"]);
    for guard in ["context.params has amount", r#"action == Action::"refund""#] {
        let policies = loaded(&format!("forbid {ANY} when {{ {guard} && {unguarded} }};"));
        assert_eq!(decide(&policies, &refund("bot", 2)), "forbidden a.cedar:1");
    }
}

#[test]
fn a_rule_too_deep_for_the_stack_is_refused_and_one_just_inside_decides() {
    let rule = |terms| {
        let chain = vec!["context.clock.hour < 24"; terms].join(" && ");
        format!("permit {ANY} when {{ {chain} }};")
    };
    assert_eq!(decide(&loaded(&rule(100)), &refund("bot", 1)), "allow a.cedar:1");
    assert!(lines(&load(&rule(5000)).unwrap_err())[0].contains("128"));
}

#[test]
fn what_may_come_right_later_is_a_warning() {
    for (rule, expected) in [
        (r#"permit (principal == Agent::"bott", action, resource);"#.into(), "did you mean `bot`"),
        (format!(r#"@escalate @approvers("finanse") forbid {ANY};"#), "did you mean `finance`"),
        (format!("permit {ANY} when {{ principal has tenat }};"), "did you mean `tenant`"),
        (format!("permit {ANY} when {{ false }};"), "can never match"),
    ] {
        let policies = loaded(&rule);
        let [warning] = policies.warnings() else { panic!("{rule}: {:?}", policies.warnings()) };
        assert!(warning.starts_with("a.cedar:1: ") && warning.contains(expected), "{warning}");
    }
}

#[test]
fn every_mistake_in_every_file_is_reported_at_once() {
    let first = format!("{PERMIT_ALL}\n@escalte\nforbid {ANY}\nwhen {{ context.nw }};");
    let files = [("a.cedar", &*first), ("b.cedar", "\n\npermit (;"), ("c.cedar", PERMIT_ALL)];
    let errors = load_with(&pins(), &files).unwrap_err();
    let places: Vec<_> = errors.iter().map(|error| &error.place).collect();
    assert_eq!(places, ["a.cedar:2", "a.cedar:4", "b.cedar:3", "c.cedar:1"]);
    assert!(lines(&errors)[3].contains("the rule at a.cedar:1 is already named `all`"));
}

#[test]
fn a_rule_without_an_id_is_named_by_its_line_whatever_the_line_endings() {
    let clean =
        format!("// One\n\npermit {ANY}; permit {ANY};\n@escalate(\"a\nb\")\nforbid {ANY};");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let rulings = [clean, windows].map(|text| {
        let policies = loaded(&text);
        assert_eq!(
            policies.rule_ids().collect::<Vec<_>>(),
            ["a.cedar:3", "a.cedar:3#2", "a.cedar:4"]
        );
        policies.decide(&refund("bot", 1), Timestamp::default())
    });
    assert_eq!(rulings[0], rulings[1]);
}

#[test]
fn an_attribute_must_have_one_type() {
    let mut odd = agent("odd");
    odd.attributes.insert("tenant".into(), writgate_core::value::Value::Integer(7));
    let message = Principals::of([&agent("bot"), &odd]).unwrap_err().to_string();
    assert!(
        message.contains("a whole number for agent `odd`, but a text for agent `bot`"),
        "{message}"
    );
}
