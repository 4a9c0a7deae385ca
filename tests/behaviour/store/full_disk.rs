use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::refunding;
use crate::harness::*;

/// To the server, a limit on the size of its files is a disk without room.
fn set_full(server: &Server, is_full: bool) {
    let own = getrlimit(Resource::Fsize);
    let limit = Rlimit { current: if is_full { Some(0) } else { own.current }, ..own };
    prlimit(Pid::from_raw(server.pid().try_into().unwrap()), Resource::Fsize, limit).unwrap();
}

#[test]
fn a_full_disk_refuses_with_503_loses_nothing_acknowledged_and_heals() {
    let target = Target::start();
    let (project, bot) = refunding(Project::on_sqlite(), &target);
    let mut serve = Command::new("sh");
    serve.args(["-c", "trap '' XFSZ; exec \"$0\" serve --json", env!("CARGO_BIN_EXE_writgate")]);
    let server = Server::start(serve.env_clear().current_dir(project.path("")));
    let agent = server.agent(&bot);
    let before = agent.propose(REFUND, refund(1000)).assert_state("executed").id();
    target.on_next_write(Fault::HoldAfter);
    let during = agent.submit(REFUND, refund(2000)).id();
    target.await_held();

    set_full(&server, true);
    target.release();
    for amount in [3000, 4000] {
        agent.propose(REFUND, refund(amount)).assert_status(503).assert_code("store-unavailable");
    }
    agent.show(&before).assert_state("executed");
    agent.show(&during).assert_state("running");

    set_full(&server, false);
    agent.await_state(&during, "executed");
    agent.propose(REFUND, refund(5000)).assert_state("executed");
    assert_eq!(target.refunds(), [1000, 2000, 5000]);
    project.run(&["audit", "verify"]).ok();
}
