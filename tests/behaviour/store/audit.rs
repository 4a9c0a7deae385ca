use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use writgate_core::digest::Digest;

use super::{exported, refunding};
use crate::harness::*;

/// The two entries of a first start, and two refunds of four entries each.
fn audited() -> Project {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    let mut server = project.serve();
    for amount in [2000, 3000] {
        server.agent(&bot).propose(REFUND, refund(amount)).assert_state("executed");
    }
    server.stop();
    project
}

#[test]
fn the_export_is_the_chain_and_verify_names_the_first_bad_entry() {
    let project = audited();
    let entries = exported(&project);
    let events: Vec<_> = entries.iter().map(|entry| entry["event"].as_str().unwrap()).collect();
    assert_eq!(events[..2], ["loaded", "key-added"]);
    assert_eq!(events[2..], ["proposed", "granted", "spent", "executed"].repeat(2));
    assert_eq!(entries[2]["detail"]["params"], refund(2000));
    assert!(entries.windows(2).all(|pair| pair[0]["hash"] == pair[1]["previous"]));
    assert_eq!(project.run(&["--json", "audit", "verify"]).ok().json()["entries"], 10);

    // From the end, so that each edit is the first.
    let is_broken_at = |first_bad: u64, why| {
        let error = project.run(&["--json", "audit", "verify"]).exits(1).says(why).error();
        assert_eq!(error["first_bad"], first_bad);
    };
    project.sql("DELETE FROM audit_blocks WHERE last_id = 10");
    is_broken_at(10, "cut short");
    // The entries of one commit share a signature, so the first of them is named.
    project
        .edit_log(|text| text.replace("ch_", if text.contains(":3000") { "xx_" } else { "ch_" }));
    is_broken_at(7, "signature");
    project.edit_log(|text| match text.rsplit_once('\t').filter(|_| text.contains("observed")) {
        Some((rest, detail)) => format!("{rest}\t{}", Digest::of(detail)),
        None => text.into(),
    });
    is_broken_at(6, "detail");
    project.sql("DELETE FROM audit_blocks WHERE last_id = 5");
    is_broken_at(3, "missing");
    project.run(&["audit", "export", "--after", "6"]).exits(1).says("--after 9");
    assert_eq!(project.run(&["audit", "export", "--after", "9"]).ok().stdout, "");
    project.run(&["audit", "export", "--after", "99"]).exits(2).says("no entry 99");
}

#[test]
fn only_a_checkpoint_shows_a_tail_that_was_cut_with_its_proposal_or_written_anew() {
    let project = audited();
    let checkpoint = project.run(&["audit", "checkpoint"]).ok().stdout;
    project.write("kept", checkpoint.replace('\n', "\r\n").repeat(2));
    let verify = || project.run(&["audit", "verify", "--checkpoint", "kept"]);
    verify().ok().prints("up to entry 10");

    project.sql("DELETE FROM audit_blocks WHERE last_id > 6; DELETE FROM proposals WHERE id = (SELECT max(id) FROM proposals)");
    project.run(&["audit", "verify"]).ok().prints("6 entries");
    verify().exits(1).says("entry 7").says("once reached entry 10");
    for command in ["pause", "resume", "pause", "resume"] {
        project.run(&[command]).ok();
    }
    verify().exits(1).says("entry 10").says("was replaced");

    project.write("kept", checkpoint.replace("\"id\":10", "\"id\":6"));
    verify().exits(2).says("line 1 of kept: its signature does not match");
    project.write("kept", "\n");
    verify().exits(2).says("holds no checkpoint");
}

#[test]
fn a_follower_prints_each_new_entry_once_across_a_rotation() {
    let project = audited();
    let mut follow = project.command(&["audit", "export", "--follow", "--after", "9"]);
    let mut follower = follow.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!(next()["id"], 10);
    project.run(&["pause"]).ok();
    assert_eq!(next()["event"], "paused");
    project.run(&["key", "rotate"]).ok();
    project.run(&["resume"]).ok();
    assert_eq!(next()["event"], "resumed");

    drop(lines);
    project.run(&["pause"]).ok();
    let ended = eventually_some("it finds its reader gone", || follower.try_wait().unwrap());
    assert!(ended.success() && follower.wait().is_ok());
}

#[test]
fn a_store_that_is_gone_does_not_verify() {
    Project::on_sqlite().run(&["audit", "verify"]).exits(2).says("state/writgate.db");
}
