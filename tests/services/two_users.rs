//! The gate and the executor as two Unix users, who share nothing but the store.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use writgate_core::keys::Key;

use crate::harness::*;

const GROUP: u32 = 61_000;
const GATE: u32 = 61_001;
const EXECUTOR: u32 = 61_002;

/// A split project, handed to its users as `init --split` says. It escalates every refund.
struct Machine {
    project: Project,
    bot: String,
    owner: String,
}

impl Machine {
    fn new(target: &Target) -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "only root can start processes as other users"
        );
        let project = Project::empty();
        project.run(&["init", "--split"]).ok();
        project.edit_config(":8787", ":0").edit_config(":8788", ":0");
        project.with_refunds(target).permit_all().escalate_all();
        let (bot, owner) = (project.agent("bot"), project.person("owner", &[]));
        // The build folder may be closed to them.
        fs::copy(env!("CARGO_BIN_EXE_writgate"), project.path("writgate")).unwrap();
        let machine = Self { project, bot, owner };
        let hand_over = format!(
            "chmod -R a+rX writgate.toml policies registry && chmod a+rx . credentials cache &&
             chown -R {GATE} credentials/gate cache/gate &&
             chown -R {EXECUTOR} credentials/executor cache/executor && chgrp {GROUP} state"
        );
        machine.shell(0, &hand_over).ok();
        machine
    }

    fn command(&self, user: u32, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.project.path("")).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin").uid(user).gid(GROUP);
        command
    }

    fn shell(&self, user: u32, script: &str) -> Run {
        Run::of(&mut self.command(user, script))
    }

    fn serve(&self, user: u32, options: &str) -> Server {
        Server::start(&mut self.command(user, &format!("exec ./writgate serve --json {options}")))
    }

    fn refund_with_approval(&self, gate: &Server, amount: u64) {
        let id = gate.agent(&self.bot).propose(REFUND, refund(amount)).assert_state("pending").id();
        gate.person(&self.owner).approve(&id).assert_state("executed");
    }
}

#[test]
fn neither_user_can_open_the_others_secrets_or_touch_its_code_and_together_they_refund() {
    let target = Target::start();
    let machine = Machine::new(&target);
    let (gate, executor) =
        (machine.serve(GATE, "--role gate"), machine.serve(EXECUTOR, "--role executor"));
    machine.refund_with_approval(&gate, 2000);
    assert_eq!(target.refunds(), [2000]);

    for (user, role, other) in [(GATE, "gate", "executor"), (EXECUTOR, "executor", "gate")] {
        let report =
            machine.shell(user, &format!("./writgate check --json --role {role}")).ok().json();
        assert_eq!(report["warnings"], json!([]));
        assert_eq!(
            fs::read_dir(machine.project.path(&format!("cache/{role}"))).unwrap().count(),
            1
        );
        for script in [
            format!("cat credentials/{other}/{other}_key"),
            format!("touch cache/{other}/code"),
            format!("mv cache/{other} cache/swapped"),
            "touch policies/more.cedar".into(),
            "./writgate serve".into(),
        ] {
            machine.shell(user, &script).exits(1).says("Permission denied");
        }
        machine
            .shell(user, "./writgate pause && ./writgate resume && ./writgate audit verify")
            .ok();
    }
    machine.shell(EXECUTOR, "cat credentials/executor/stripe_token").ok().prints(TOKEN);
    machine.shell(GATE, "cat credentials/executor/stripe_token").exits(1).says("Permission denied");
    machine
        .shell(GATE, &format!("cat /proc/{}/environ", executor.pid()))
        .exits(1)
        .says("Permission denied");
}

#[test]
fn an_executor_that_can_write_the_store_makes_no_grant_that_another_accepts() {
    let target = Target::start();
    let machine = Machine::new(&target);
    // With all that its user has, it plays the gate: it plans, approves and signs a write grant.
    let own = "mkdir cache/executor/own && cp credentials/executor/* cache/executor/own && cd cache/executor/own &&
               cp executor_key gate_key";
    machine.shell(EXECUTOR, own).ok();
    let public = Key::parse_file(&machine.project.read("credentials/executor/executor_key"))
        .unwrap()[0]
        .public()
        .unwrap();
    fs::copy(
        machine.project.path("credentials/gate/executor_key.pub"),
        machine.project.path("cache/executor/own/executor_key.pub"),
    )
    .unwrap();
    let rogue = |options: &str| {
        let mut serve =
            machine.command(EXECUTOR, &format!("exec ./writgate serve --json {options}"));
        Server::start(serve.env("CREDENTIALS_DIRECTORY", "cache/executor/own"))
    };
    let id =
        rogue("").agent(&machine.bot).propose(REFUND, refund(9000)).assert_state("pending").id();
    let posing = rogue("--role gate");
    let owner = posing.person(&machine.owner);
    let shown = json!({ "intent_hash": owner.show(&id)["intent_hash"] });
    owner.post(&format!("/v1/proposals/{id}/approve"), shown).assert_state("approved");
    drop(posing);

    let executor = machine.serve(EXECUTOR, "--role executor");
    executor.await_log("which is not a key of the gate role");
    // It then claims that the signatures are the gate's.
    let gates =
        Key::parse_file(&machine.project.read("credentials/executor/gate_key.pub")).unwrap();
    let (from, to) = (public.id(), gates[0].id());
    machine.project.sql(&format!(
        "UPDATE proposals SET docket_signature = replace(docket_signature, '{from}', '{to}')"
    ));
    executor.await_log("was tampered with");
    assert_eq!(target.writes(), []);

    machine.refund_with_approval(&machine.serve(GATE, "--role gate"), 2000);
    assert_eq!(target.refunds(), [2000]);
}
