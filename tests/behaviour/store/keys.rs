use super::{exported, refunding};
use crate::harness::*;

#[track_caller]
fn reload(server: &mut Server) {
    let reloads = |server: &Server| server.log().matches("\"reloaded\"").count();
    let before = reloads(server);
    server.signal(Signal::HUP);
    eventually("the server has reloaded", || reloads(server) > before);
}

fn keys_in_the_log(project: &Project) -> usize {
    let entries = exported(project);
    let ids = entries.iter().map(|entry| entry["signature"].as_str().unwrap().split('.').next());
    ids.collect::<std::collections::HashSet<_>>().len()
}

#[test]
fn a_pending_proposal_outlives_a_rotation_and_a_retired_key_vouches_only_for_the_past() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    let owner = project.escalate_all().person("owner", &[]);
    let mut server = project.serve();
    let (agent, person) = (server.agent(&bot), server.person(&owner));
    let [past, first, second] = [1000, 2000, 3000].map(|amount| {
        let params = json!({ "charge": format!("ch_{amount}"), "amount": amount });
        agent.propose(REFUND, params).assert_state("pending").id()
    });
    person.approve(&past).assert_state("executed");

    project.run(&["key", "rotate"]).ok().prints("signing_key: now signs with");
    reload(&mut server);
    person.approve(&first).assert_state("executed");
    assert_eq!(keys_in_the_log(&project), 2);

    project.run(&["key", "retire"]).exits(2).says("signed 1 of the unfinished");
    project.run(&["backup", "before.db"]).ok();
    project.run(&["key", "retire", "--force"]).ok();
    reload(&mut server);
    agent.show(&past).assert_state("executed");
    eventually("it has ended", || agent.show(&second)["code"] == "key-retired");
    person.approve(&second).assert_code("not-pending");
    project.run(&["backup", "after.db"]).ok();

    server.stop();
    project.run(&["restore", "before.db", "--replace"]).ok();
    project
        .serve()
        .agent(&bot)
        .show(&second)
        .assert_state("unconfirmed")
        .assert_code("key-retired");
    assert_eq!(target.refunds(), [1000, 2000]);
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn split_roles_with_ed25519_keys_execute_at_every_step_of_a_rotation() {
    let target = Target::start();
    let (project, bot) = refunding(Project::split(), &target);
    let as_role = |role: &str, arguments: &[&str]| {
        let mut command = project.command(arguments);
        command.env("CREDENTIALS_DIRECTORY", project.path(&format!("credentials/{role}")));
        command
    };
    let mut servers = ["gate", "executor"]
        .map(|role| Server::start(&mut as_role(role, &["serve", "--json", "--role", role])));
    let (agent, mut amount) = (servers[0].agent(&bot), 0);
    for step in [&["key", "rotate", "--stage"][..], &["key", "rotate"]] {
        project.run(step).ok().prints("gate_key.pub").prints("executor_key.pub");
        for server in &mut servers {
            reload(server);
            amount += 100;
            agent.propose(REFUND, refund(amount)).assert_state("executed");
        }
    }
    assert!(!project.read("credentials/executor/gate_key.pub").contains("secret"));
    let log = Run::of(&mut as_role("executor", &["audit", "export"])).ok().stdout;
    let ids = log.split("\"signature\":\"").skip(1).map(|rest| &rest[..12]);
    assert_eq!(ids.collect::<std::collections::HashSet<_>>().len(), 4);
}
