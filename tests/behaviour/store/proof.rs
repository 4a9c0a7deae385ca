//! One proposal's proof, and the export of a part of the log.

use std::fs;

use writgate_core::digest::Digest;

use super::{exported, refunding};
use crate::harness::*;

/// A refund that Ann approved, between another agent's two.
fn approved_refund(project: Project) -> (Project, String) {
    let target = Target::start();
    let (project, bot) = refunding(project, &target);
    project.policy(r#"@id("large") @escalate("It is large") forbid (principal, action, resource) when { context.params.amount > 2000 };"#);
    let (other, ann) = (project.agent("other"), project.person("ann", &["finance"]));
    let mut server = project.serve();
    server.agent(&other).propose(REFUND, refund(111)).assert_state("executed");
    let id = server.agent(&bot).propose(REFUND, refund(2345)).assert_state("pending").id();
    server.person(&ann).approve(&id);
    server.agent(&bot).await_state(&id, "executed");
    server.agent(&other).propose(REFUND, refund(222)).assert_state("executed");
    server.stop();
    (project, id)
}

/// A folder with nothing but the public keys.
fn outsider(of: &Project) -> Project {
    let outsider = Project::empty();
    outsider.write("gate_key.pub", of.read("credentials/executor/gate_key.pub"));
    outsider.write("executor_key.pub", of.read("credentials/gate/executor_key.pub"));
    outsider
}

#[test]
fn an_outsider_verifies_a_proof_with_the_public_keys_and_learns_of_no_other_proposal() {
    let (project, id) = approved_refund(Project::split());
    let proof = project.run(&["audit", "proof", &id]).ok();
    assert_eq!(proof.stderr, "");
    assert!(proof.stdout.len() < 12_000 && !proof.stdout.contains("other"), "{proof}");
    let ids = exported(&project)
        .into_iter()
        .filter_map(|it| it["proposal_id"].as_str().map(String::from));
    assert!(ids.filter(|each| *each != id).all(|other| !proof.stdout.contains(&other)));

    let outsider = outsider(&project);
    outsider.write("proof.json", &proof.stdout);
    let verified = outsider.run(&["audit", "verify", "--proof", "proof.json"]).ok();
    let shown =
        ["The proof verifies", "amount = 2345", "large", "by ann", "POST /v1/refunds", "executed"];
    let verified = shown.into_iter().fold(verified, Run::prints);
    assert!(
        !verified.stdout.contains("undone") && !verified.stdout.contains("withheld"),
        "{verified}"
    );
    let json = outsider.run(&["--json", "audit", "verify", "--proof", "proof.json"]).ok().json();
    let events = json["entries"].as_array().unwrap().iter().map(|it| it["event"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(events),
        ["proposed", "escalated", "voted", "granted", "spent", "executed"]
    );
    assert_eq!(json["proposal"]["votes"][0]["groups"], json!(["finance"]));
    assert_eq!(json["proposal"]["observed"]["amount"], 2345);
    assert_eq!(json["proposal"].get("cannot_undo"), None);

    let mut withheld = proof.json();
    let detail = &mut withheld["entries"][0]["detail"];
    *detail = json!(Digest::of(detail.as_str().unwrap()));
    outsider.write("proof.json", withheld.to_string());
    let verified = outsider.run(&["audit", "verify", "--proof", "proof.json"]).ok();
    verified.prints("proposed (its detail is erased or withheld)");
}

#[test]
fn a_proof_that_was_changed_or_is_of_other_keys_does_not_verify() {
    let (project, id) = approved_refund(Project::split());
    let (proof, outsider) = (project.run(&["audit", "proof", &id]).ok().json(), outsider(&project));
    let other = exported(&project).pop().unwrap()["proposal_id"].as_str().unwrap().to_owned();
    let other = project.run(&["audit", "proof", &other]).ok().json();
    let replaced = |pointer: &str, old: &str, new: &str| {
        let mut edited = proof.clone();
        let text = edited.pointer_mut(pointer).unwrap();
        assert!(text.as_str().unwrap().contains(old), "{pointer}");
        *text = text.as_str().unwrap().replace(old, new).into();
        edited
    };
    let with_entries = |edit: &dyn Fn(&mut Vec<Value>)| {
        let mut edited = proof.clone();
        edit(edited["entries"].as_array_mut().unwrap());
        edited
    };
    for edited in [
        replaced("/intent", "2345", "23"),
        replaced("/request", "ann", "bob"),
        replaced("/status", "2345", "23"),
        replaced("/entries/0/detail", "2345", "23"),
        replaced("/entries/2/heading", "ann", "bob"),
        replaced("/proposal_id", &id, other["proposal_id"].as_str().unwrap()),
        with_entries(&|entries| drop(entries.remove(1))),
        with_entries(&|entries| entries.swap(1, 2)),
        with_entries(&|entries| entries.push(other["entries"][0].clone())),
    ] {
        outsider.write("proof.json", edited.to_string());
        outsider
            .run(&["audit", "verify", "--proof", "proof.json"])
            .exits(1)
            .says("does not verify");
    }
    let stranger = self::outsider(&Project::split());
    stranger.write("proof.json", proof.to_string());
    stranger
        .run(&["audit", "verify", "--proof", "proof.json"])
        .exits(1)
        .says("not a key of")
        .says("rotated");
    stranger.write("proof.json", "{}");
    stranger.run(&["audit", "verify", "--proof", "proof.json"]).exits(2).says("is not a proof");

    project.sql("DELETE FROM audit_blocks WHERE events LIKE '%voted%'");
    project.run(&["audit", "proof", &id]).exits(1).says("no proof");
}

#[test]
fn with_a_shared_key_a_proof_says_who_can_verify_it() {
    let (project, id) = approved_refund(Project::new());
    let proof = project.run(&["audit", "proof", &id]).ok().says("could also have made it").stdout;
    project.write("proof.json", &proof);
    project.run(&["audit", "verify", "--proof", "proof.json"]).ok().says("could also have made it");
    let outsider = Project::empty();
    outsider.write("proof.json", &proof);
    let refused = outsider.run(&["audit", "verify", "--proof", "proof.json"]).says("shared secret");
    assert_eq!(refused.stdout, "");
}

#[test]
fn the_export_is_filtered_by_proposal_agent_and_time() {
    let (project, id) = approved_refund(Project::new());
    let all = exported(&project);
    let only = |options: &[&str]| -> Vec<Value> {
        let lines = project.run(&[&["audit", "export"], options].concat()).ok().stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert_eq!(only(&["--proposal", &id]), all[8..14]);
    assert_eq!(only(&["--proposal", &id, "--after", "12"]), all[12..14]);
    assert_eq!(only(&["--agent", "other"]), [&all[4..8], &all[14..]].concat());
    assert_eq!(only(&["--agent", "bot", "--after", "12"]), all[12..14]);
    let voted = all[10]["at"].as_str().unwrap();
    assert_eq!([only(&["--until", voted]), only(&["--since", voted])], [&all[..10], &all[10..]]);
    assert_eq!(only(&["--since", "1h"]), all);
    for (options, why) in [
        (&["--agent", "bott"][..], "exactly"),
        (&["--since", "2020-01-01", "--until", "2020-01-01"], "later than --since"),
        (&["--until", "2020-01-01"], "UTC"),
    ] {
        let run = project.run(&[&["audit", "export"], options].concat()).ok();
        assert_eq!(run.says("no entry matches").says(why).stdout, "");
    }
    let last = all.len().to_string();
    assert_eq!(
        project.run(&["audit", "export", "--agent", "bot", "--after", &last]).ok().stderr,
        ""
    );
    project.run(&["audit", "export", "--follow", "--until", voted]).exits(2).says("--follow");
}

#[test]
fn what_a_release_stored_has_proofs_and_is_exported_by_its_agent() {
    let released = Released::open("0.1.0");
    let (project, all) = (&released.project, exported(&released.project));
    let ids = released.proposals().values().filter(|it| it["agent"] == "bot").map(|it| &it["id"]);
    let ids = Vec::from_iter(ids);
    for id in &ids {
        project.write(
            "proof.json",
            project.run(&["audit", "proof", id.as_str().unwrap()]).ok().stdout,
        );
        project.run(&["audit", "verify", "--proof", "proof.json"]).ok();
    }
    let spent =
        all.iter().filter(|it| it["event"] == "spent" && ids.contains(&&it["proposal_id"])).count();
    let own = project.run(&["audit", "export", "--agent", "bot"]).ok().stdout;
    assert!(spent > 0 && own.matches(r#""event":"spent""#).count() == spent, "{own}");
}

#[test]
fn a_batchs_id_exports_all_its_steps_and_leads_to_their_proofs() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    let ann = project.escalate_all().person("ann", &["finance"]);
    let server = project.serve();
    let bot = server.agent(&bot);
    let steps = ["ch_a", "ch_b"]
        .map(|charge| json!({ "action": REFUND, "params": { "charge": charge, "amount": 100 } }));
    let batch = bot.propose_batch(&steps).assert_state("pending");
    let other = bot.propose(REFUND, refund(3)).id();
    let id = batch["batch_id"].as_str().unwrap();
    server.person(&ann).approve_at(&batch.path());
    bot.await_end(&batch.path()).assert_state("executed");

    let mut expected = exported(&project);
    expected.retain(|it| it["proposal_id"].as_str().is_some_and(|id| id != other));
    let lines = project.run(&["audit", "export", "--proposal", id]).ok().stdout;
    let found = Vec::from_iter(lines.lines().map(|it| it.parse::<Value>().unwrap()));
    assert_eq!(found, expected);

    for step in batch["steps"].as_array().unwrap() {
        let step = step["proposal_id"].as_str().unwrap();
        project.run(&["audit", "proof", id]).exits(2).says("is a batch").says(step);
        project.write("proof.json", project.run(&["audit", "proof", step]).ok().stdout);
        let proven = project.run(&["--json", "audit", "verify", "--proof", "proof.json"]).ok();
        assert_eq!(proven.json()["proposal"]["votes"][0]["person"], "ann", "{proven}");
    }
}

#[test]
fn the_public_keys_suffice_to_verify_export_and_back_up() {
    let (project, _) = approved_refund(Project::split());
    let all = exported(&project);
    let works = |backup| {
        project.run(&["audit", "verify"]).ok();
        project.run(&["backup", backup]).ok();
        assert_eq!(exported(&project), all);
    };
    for secret in ["gate/gate_key", "executor/executor_key"] {
        fs::remove_file(project.path(&format!("credentials/{secret}"))).unwrap();
    }
    works("first.db");
    for (folder, file) in [("executor", "gate_key.pub"), ("gate", "executor_key.pub")] {
        let usual = project.path(&format!("credentials/{folder}/{file}"));
        fs::rename(usual, project.path(&format!("credentials/{file}"))).unwrap();
    }
    works("second.db");
}
