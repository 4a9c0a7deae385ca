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
