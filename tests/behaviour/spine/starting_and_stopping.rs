//! What `serve` does at its start, and on SIGTERM.

use std::{fs, net::TcpStream, os::unix::fs::MetadataExt};

use super::rig::*;

fn refunds(project: &Project, target: &Target) -> Arranged {
    project.with_refunds(target).done()
}

#[test]
fn sigterm_takes_no_further_request_and_finishes_the_runs_that_have_begun() {
    let mut rig = Rig::start(refunds);
    rig.target.on_next_write(Fault::HoldBefore);
    let running = rig.bot.submit(REFUND, refund(100)).id();
    rig.target.await_held();
    let in_line = rig.bot.submit(REFUND, refund(200)).id();
    rig.bot.await_state(&in_line, "approved");

    rig.server.signal(Signal::TERM);
    let address = rig.server.agents_url()["http://".len()..].to_owned();
    eventually("the listener has closed", || TcpStream::connect(&address).is_err());
    rig.target.release();
    assert!(rig.server.await_exit().success());
    assert_eq!(rig.events(&running).last().unwrap(), "executed");

    rig.serve_again(&[]);
    rig.bot.await_state(&in_line, "executed");
    assert_eq!(rig.target.refunds(), [100, 200]);
}

#[test]
fn a_second_signal_stops_it_at_once() {
    let mut rig = Rig::start(refunds);
    rig.target.on_next_write(Fault::HoldBefore);
    rig.bot.submit(REFUND, refund(100));
    rig.target.await_held();
    rig.server.signal(Signal::TERM);
    rig.server.await_log("stopping");
    rig.server.signal(Signal::INT);
    assert_eq!(rig.server.await_exit().code(), Some(1));
}

#[test]
fn a_store_with_a_newer_schema_is_refused_and_left_as_it_is() {
    let project = Project::on_sqlite();
    project.serve().stop();
    project.sql("PRAGMA user_version = 99");
    let before = fs::read(project.path("state/writgate.db")).unwrap();
    for command in ["serve", "pause"] {
        let refused = project.run(&[command]).says("version 99").says("upgrade Writgate");
        assert_ne!(refused.code, Some(0));
    }
    assert!(fs::read(project.path("state/writgate.db")).unwrap() == before);
}

#[test]
fn a_port_that_is_taken_is_named_with_its_line() {
    let (project, taken) = (Project::new(), Target::start());
    project.edit_config("127.0.0.1:0", &taken.url()["http://".len()..]);
    project.run(&["serve"]).exits(2).says("cannot listen on").says("writgate.toml:");
}

#[test]
fn a_value_in_the_config_that_looks_right_is_refused_with_what_is_wrong() {
    let project = Project::new();
    let sound = project.read("writgate.toml");
    for (line, said) in [
        ("nesting = \"16\"", "expected a whole number, 0 or more, without quotes"),
        ("nesting = -1", "expected a whole number, 0 or more"),
    ] {
        project.write("writgate.toml", format!("{sound}[caps]\n{line}\n"));
        project.run(&["check"]).exits(2).says(said);
    }
}

#[test]
fn a_second_start_compiles_nothing() {
    let mut rig =
        Rig::start(|project, target| refunds(project.set("paths", "cache", "compiled"), target));
    let files = |rig: &Rig| -> Vec<_> {
        let files = fs::read_dir(rig.project.path("compiled")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().ino()).collect()
    };
    let compiled = files(&rig);
    rig.crash();
    rig.bot.propose(REFUND, refund(100)).is(EXECUTED);
    assert!(!compiled.is_empty() && files(&rig) == compiled);
}
