use super::*;
use crate::Outcome;

#[test]
fn an_explanation_names_the_part_that_does_not_hold_and_the_values_read() {
    let unmet = |condition: &str| Outcome::Unmet { condition: condition.into() };
    let amount = "context.params.amount = 7";
    for (tail, outcome, values) in [
        ("resource) when { context.params.amount > 5 }", Outcome::Matched, amount),
        (
            r#"resource) when { principal.tenant == "acme" && context.params.amount > 9 }"#,
            unmet("context.params.amount > 9"),
            r#"context.params.amount = 7, principal.tenant = "acme""#,
        ),
        (
            "resource) unless { context.params.amount > 5 }",
            unmet("unless { context.params.amount > 5 }"),
            amount,
        ),
        (
            r#"resource == Target::"pay/ch_2") when { context.params.amount > 9 }"#,
            Outcome::OtherTarget,
            "",
        ),
        (r#"resource == Target::"pay/ch_2")"#, Outcome::OtherTarget, ""),
    ] {
        let policies = loaded(&format!(
            r#"permit (principal, action == Action::"refund", {tail};
            permit (principal == Agent::"intern", action, resource);
            permit (principal, action == Action::"dns.update", resource);"#
        ));
        let findings = policies.explain(&refund("bot", 7), Timestamp::default()).findings;
        let [finding] = findings.as_slice() else { panic!("{findings:?}") };
        let read: Vec<_> =
            finding.values.iter().map(|(path, value)| format!("{path} = {value}")).collect();
        assert_eq!((&finding.outcome, read.join(", ").as_str()), (&outcome, values), "{tail}");
    }
}

#[test]
fn the_cause_of_an_evaluation_error_is_explained_but_kept_from_the_agent() {
    let policies = loaded(
        r#"forbid (principal, action == Action::"refund", resource)
        when { context.facts.refunded * 9223372036854775807 > 0 };"#,
    );
    let explained = policies.explain(&refund("bot", 7), Timestamp::default());
    let (Outcome::Failed { error }, Verdict::Block(told)) =
        (&explained.findings[0].outcome, &explained.ruling.verdict)
    else {
        panic!("{explained:?}")
    };
    assert!(error.contains("overflow") && error.contains("1000"), "{error}");
    assert!(!told.message.contains("1000"), "{told}");
}
