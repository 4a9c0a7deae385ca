//! `writgate policy test` and `explain`, and the examples in `policies/`.

use std::{fs, path::Path};

use writgate_core::digest::Digest;

use crate::harness::{Project, REFUND, Run, component, json};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../policies");

fn example(file: &str) -> String {
    fs::read_to_string(Path::new(EXAMPLES).join(file)).unwrap()
}

/// Every example, with each action pinned to the handler that is named beside it.
pub(crate) fn with_examples() -> Project {
    let project = Project::new();
    let pinned = example("actions.toml").lines().fold(String::new(), |text, line| {
        let pin = line.split_once("] # ").map(|(_, handler)| {
            format!("pin = \"{}\"\n", Digest::of(fs::read(component(handler)).unwrap()))
        });
        format!("{text}{line}\n{}", pin.unwrap_or_default())
    });
    project.config(&pinned).config(&example("limits.toml"));
    for entry in fs::read_dir(EXAMPLES).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        project.write(&format!("policies/{file}"), example(&file));
    }
    project
}

fn with_refund_example() -> Project {
    let project = Project::new();
    project
        .config("[agents.support-bot]\n[agents.ops-bot]\n[people.owner]\ngroups = [\"finance\"]");
    project.connection("stripe", "http://127.0.0.1:1");
    project.action(REFUND, "stripe-refund", "connection = \"stripe\"\nsettings.currency = \"usd\"");
    for file in ["refunds.cedar", "refunds.test.toml"] {
        project.write(&format!("policies/{file}"), example(file));
    }
    project
}

#[track_caller]
fn edit(project: &Project, file: &str, old: &str, new: &str) {
    assert!(example(file).contains(old), "{old}");
    project.write(&format!("policies/{file}"), example(file).replacen(old, new, 1));
}

fn explain(project: &Project, line: &str) -> Run {
    Run::of(project.command(&["policy", "explain"]).args(line.split(' ')))
}

#[test]
fn the_examples_pass_their_cases_which_match_every_rule_and_use_every_shipped_handler() {
    let run = with_examples().run(&["policy", "test"]).ok().prints(" passed, 0 failed");
    assert_eq!(run.stderr, "");

    let files = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    let cases = files.filter(|path| path.to_str().unwrap().ends_with(".test.toml"));
    let cases: String = cases.map(|path| fs::read_to_string(path).unwrap()).collect();
    let (actions, init) =
        (example("actions.toml"), Project::empty().run(&["init", "--json"]).json());
    for handler in init["handlers"].as_array().unwrap() {
        let comment = format!("] # {}", handler.as_str().unwrap());
        let table = actions.lines().find_map(|line| line.strip_suffix(&comment)).unwrap();
        assert!(cases.contains(&table.replace("[actions.", "action = ")), "{handler}");
    }
}

#[test]
fn a_changed_rule_fails_its_case_with_what_each_rule_made_of_it() {
    let project = with_refund_example();
    edit(&project, "refunds.cedar", "> 5000", "> 50000");
    project
        .run(&["policy", "test"])
        .exits(1)
        .prints("FAIL  a refund above $50 goes to finance (policies/refunds.test.toml:15)")
        .prints("expected escalate, found allow")
        .prints(r#"rules: expected ["large-refunds"], found ["support-refunds"]"#)
        .prints("not met: context.params.amount + context.facts.refunded > 50000")
        .prints("context.params.amount is 5001")
        .prints("policy: 4 passed, 2 failed");

    project.write("candidate.cedar", example("refunds.cedar"));
    project.run(&["policy", "test", "--policy", "candidate.cedar"]).ok();
}

#[test]
fn a_case_does_not_pass_by_accident() {
    let project = with_refund_example();
    for (file, old, new, code, says) in [
        ("refunds.test.toml", "\"ops-bot\"", "\"ops-bt\"", 2, "did you mean `ops-bot`?"),
        (
            "refunds.test.toml",
            "refund.issue",
            "refund.isue",
            2,
            "did you mean `billing.refund.issue`?",
        ),
        ("refunds.test.toml", "facts.disputed", "facts.dispute", 2, "did you mean `disputed`?"),
        ("refunds.test.toml", "\"block\"", "\"deny\"", 2, "`allow`, `escalate`, `block`"),
        ("refunds.test.toml", "paid = 200000", "paid = 8999", 1, "the handler refuses it"),
        ("refunds.cedar", "facts.disputed", "clock.hour > 23", 1, "reads the time"),
        ("refunds.cedar", "facts.disputed", "facts.paid * 9223372036854775807 > 0", 1, "overflow"),
    ] {
        edit(&project, file, old, new);
        let run = project.run(&["policy", "test"]).exits(code);
        assert!(run.to_string().contains(says), "{says}\n{run}");
        project.write(&format!("policies/{file}"), example(file));
    }
    project.run(&["policy", "test", "--only", "no such case"]).exits(2);
    project.policy(
        r#"@id("idle") forbid (principal, action, resource) when { resource.id == "ch_9" };"#,
    );
    project.run(&["policy", "test"]).ok().says("no case matches the rule `idle`");
    fs::remove_file(project.path("policies/refunds.test.toml")).unwrap();
    project.run(&["policy", "test"]).exits(2).says("holds no *.test.toml");
}

#[test]
fn explain_names_the_rules_that_decide_and_the_values_that_they_read() {
    let project = with_refund_example();
    let facts = "--facts currency=usd paid=10000 refunded=0 disputed=false";
    let refund =
        |amount, agent| format!("{REFUND} charge=ch_1 amount={amount} --agent {agent} {facts}");
    explain(&project, &refund(9000, "support-bot"))
        .ok()
        .prints("Refund $90.00 of charge ch_1")
        .prints("Target::\"stripe/ch_1\"")
        .prints("matches   escalate  large-refunds (policies/refunds.cedar:7)")
        .prints("not met: context.facts.disputed")
        .prints("escalate to 1 of finance (large-refunds): Refunds above $50");
    explain(&project, &refund(100, "ops-bot")).ok().prints("block (not-permitted)");
    let report = explain(&project, &format!("--json {}", refund(100, "support-bot"))).ok().json();
    let allowed = json!({ "answer": "allow", "approvers": [], "rules": ["support-refunds"] });
    assert_eq!(report["decision"], allowed);

    explain(&project, &refund(10_001, "support-bot")).exits(3).says("amount-too-large");
    let without_facts = format!("{REFUND} charge=ch_1 amount=1 --agent support-bot");
    explain(&project, &without_facts).exits(2).says("`paid` is missing").says("--facts");
    let project = Project::on_sqlite();
    explain(&project, "019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40").exits(2).says("there is no store");
    assert!(!project.path("state/writgate.db").exists());
}
