//! What runs, and where that is not what the files say.

use super::rig::*;

fn warnings(rig: &Rig) -> Vec<String> {
    let status = rig.owner.get("/v1/status").assert_status(200);
    let all = status["faults"].as_array().unwrap_or_else(|| panic!("{}", status.text));
    all.iter().map(|warning| warning["code"].as_str().unwrap().into()).collect()
}

fn entries(rig: &Rig, event: &str) -> Vec<Value> {
    rig.audit().into_iter().filter(|entry| entry["event"] == event).collect()
}

#[test]
fn a_changed_policy_file_is_shown_as_not_in_force_until_it_is_loaded() {
    let mut rig = Rig::start(|project, target| project.with_refunds(target).done());
    assert_eq!(warnings(&rig), [""; 0]);
    rig.project.escalate_all();
    assert_eq!(warnings(&rig), ["files-differ"]);
    rig.server.run(&rig.owner_key, &["status"]).prints("The files differ");
    let allowed = rig.bot.propose(REFUND, refund(100)).is(EXECUTED).id();
    rig.project.run(&["policy", "explain", &allowed]).says("The files differ");

    rig.reload();
    assert_eq!(warnings(&rig), [""; 0]);
    let escalated = rig.pending(REFUND, refund(200));
    eventually("both loads are in the log", || entries(&rig, "loaded").len() == 2);
    let loaded = Vec::from_iter(entries(&rig, "loaded").iter().map(|it| it["policy"].clone()));
    let decided_by = [(allowed, "granted"), (escalated, "escalated")]
        .map(|(id, event)| rig.await_entry(&id, event)["policy"].clone());
    assert_eq!(loaded, decided_by);
    assert_ne!(loaded[0], loaded[1]);
}

#[test]
fn a_failed_reload_is_audited_and_shown_until_one_succeeds() {
    let mut rig = Rig::start(|project, target| project.with_kv(target).done());
    rig.project.write("policies/broken.cedar", "permit (");
    rig.server.signal(Signal::HUP);
    eventually("it is in the log", || entries(&rig, "reload-failed").len() == 1);
    assert_eq!(warnings(&rig), ["reload-failed", "files-differ"]);
    std::fs::remove_file(rig.project.path("policies/broken.cedar")).unwrap();
    rig.reload();
    assert_eq!(warnings(&rig), [""; 0]);
}

#[test]
fn gates_that_run_different_rules_are_both_listed_and_said_to_differ() {
    let mut rig = Rig::start(|project, target| project.with_kv(target).done());
    let mut second = rig.project.serve();
    rig.project.escalate_all();
    rig.reload();
    eventually("they differ", || warnings(&rig).contains(&"nodes-differ".into()));
    let status = rig.owner.get("/v1/status");
    assert_eq!(status["in_force"]["processes"].as_array().unwrap().len(), 2);
    second.stop();
    assert_eq!(warnings(&rig), [""; 0]);
}

#[test]
fn the_status_names_a_process_that_alone_has_stopped_writes() {
    let mut rig = Rig::gate(|project, target| project.with_kv(target).done());
    let (mut executor, sound) = (rig.executor(), rig.project.read("writgate.toml"));
    let is_named = |rig: &Rig| rig.owner.get("/v1/status").text.contains("holds in the executor");
    for flag in ["enabled = false", "enabled: false"] {
        rig.project.write("writgate.toml", format!("{flag}\n{sound}"));
        executor.signal(Signal::HUP);
        eventually("it is named", || is_named(&rig));
        rig.hang_up_until("reloaded");
        eventually("both have stopped", || !is_named(&rig));
        rig.project.write("writgate.toml", &sound);
        rig.reload();
        executor.signal(Signal::HUP);
        eventually("both go on", || warnings(&rig).is_empty());
    }
}

#[test]
fn status_has_the_running_actions_and_rules_and_the_use_of_each_limit() {
    let rig = Rig::start(|project, target| {
        project.with_refunds(target).limit("few", "per = \"agent\"\nmax = 5").done()
    });
    for amount in [1, 2] {
        rig.bot.propose(REFUND, refund(amount)).is(EXECUTED);
    }
    let in_force = &rig.owner.get("/v1/status")["in_force"];
    assert_eq!(in_force["actions"][0]["handler"], "stripe-refund");
    assert_eq!(in_force["rules"][0]["effect"], "permit");
    assert_eq!(in_force["limits"][0]["uses"], json!([{ "of": "bot", "used": 2 }]));
}

#[test]
fn a_vote_is_audited_with_its_login_and_groups() {
    let mut rig = Rig::start(|project, target| project.with_kv(target).escalate_all().done());
    let ann = rig.add_person("ann", &["ops"]);
    let id = rig.pending(KV, kv("a", "1"));
    ann.approve(&id).is(EXECUTED);
    let vote = rig.await_entry(&id, "voted");
    assert_eq!(vote["detail"]["groups"], json!(["ops"]), "{vote}");
    assert!(vote["detail"]["login"].as_str().unwrap().starts_with("key "), "{vote}");
}

#[test]
fn a_fresh_clone_is_checked_without_its_secrets_and_its_faults_are_still_found() {
    let (project, target) = (Project::on_sqlite(), Target::start());
    project.with_refunds(&target).permit_all();
    for ignored in project.read(".gitignore").lines().filter(|line| !line.starts_with('#')) {
        let path = project.path(ignored.trim_matches('/'));
        if !ignored.is_empty() && path.is_dir() {
            std::fs::remove_dir_all(path).unwrap();
        }
    }
    project.run(&["check"]).exits(2).says("signing key");
    let before = project.files();
    project.run(&["check", "--no-secrets"]).ok();
    assert_eq!(project.files(), before);
    project.policy("permit (");
    project.run(&["check", "--no-secrets"]).exits(2).says("rules.cedar");
}
