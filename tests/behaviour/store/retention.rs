use super::{exported, refunding};
use crate::harness::*;

#[test]
fn old_params_and_text_are_gone_from_every_table_and_file_and_the_log_verifies() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    project.store_setting("retention = \"90d\"").config("[timing]\nduplicates = \"1ms\"");
    project.policy(
        r#"@id("big") @escalate("Big") forbid (principal, action, resource) when { context.params.amount > 5000 };"#,
    );
    let mut server = project.serve();
    let agent = server.agent(&bot);
    let text = json!({ "reason": "Forgetme asked", "source": "Forgetme wrote this. ".repeat(500) });
    let params = |amount: i64| json!({ "charge": "ch_Forgetme", "amount": amount });
    let done = agent.propose_with(REFUND, params(2000), text.clone()).assert_state("executed").id();
    agent.propose_with(REFUND, params(-1), text).assert_status(422);
    let pending = agent.propose(REFUND, refund(9000)).assert_state("pending").id();
    assert!(project.store_text().contains("Forgetme"));
    server.stop();

    let server = project.edit_config("\"90d\"", "\"1s\"").serve();
    eventually("the text is erased", || !project.store_text().to_lowercase().contains("forgetme"));
    server.agent(&bot).show(&done).assert_status(404);
    server.agent(&bot).show(&pending).assert_state("pending");
    project.run(&["audit", "verify"]).ok();
    let executed =
        exported(&project).into_iter().find(|entry| entry["event"] == "executed").unwrap();
    assert_eq!((&executed["proposal_id"], &executed["erased"]), (&json!(done), &json!(true)));
}

#[test]
fn text_that_a_release_stored_before_there_was_a_retention_is_erased_from_the_files() {
    let old = Released::open("0.1.0");
    // As the release did it: what it replaces stays in the file's unused space.
    old.project.sql(&format!(
        "INSERT INTO sessions VALUES ('old', 0, '{}'); DELETE FROM sessions",
        "Forgetme ".repeat(50_000)
    ));
    old.project.serve().stop();
    let is_sqlite = old.project.path("state/writgate.db").exists();
    assert_eq!(old.project.store_text().contains("Forgetme"), is_sqlite);

    let _server = old.project.store_setting("retention = \"1s\"").serve();
    eventually("the text is erased", || {
        let text = old.project.store_text();
        !text.contains("Forgetme") && !text.contains("over-limit") && !text.contains("“blocked”")
    });
    old.project.run(&["audit", "verify"]).ok();
}

#[test]
fn text_from_before_the_retention_is_erased_though_a_reader_held_the_log_at_first() {
    let target = Target::start();
    let (project, bot) = refunding(Project::on_sqlite(), &target);
    project.config("[timing]\nduplicates = \"1ms\"").escalate_all();
    let (ann, mut server) = (project.person("ann", &[]), project.serve());
    // Each step rewrites the proposal, and so leaves a copy of it behind.
    for amount in 1..=5 {
        let text = json!({ "source": "Forgetme wrote this. ".repeat(700) });
        let id = server.agent(&bot).propose_with(REFUND, refund(amount), text).id();
        server.person(&ann).approve(&id).assert_state("executed");
    }
    server.stop();

    let reader = rusqlite::Connection::open(project.path("state/writgate.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM audit_blocks").unwrap();
    let _server = project.store_setting("retention = \"1s\"").serve();
    eventually("the rows are erased", || {
        project.sql("SELECT 1 FROM proposals").is_empty()
            && !project.log_lines().join("\n").contains("\t{")
    });
    assert!(project.store_text().contains("Forgetme"));
    drop(reader);
    eventually("their copies are", || !project.store_text().contains("Forgetme"));
}
