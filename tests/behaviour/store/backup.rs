use std::{fs, os::unix::fs::PermissionsExt};

use super::refunding;
use crate::harness::*;

#[test]
fn what_was_spent_after_a_backup_does_not_leave_again_after_a_restore() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    project.config("[timing]\nallowed_grant = \"10m\"");
    let action = "connection = \"dns\"\nsettings = { zones = [\"example.com\"] }";
    project.connection("dns", &target.url()).action(DNS, "powerdns-record", action);
    let mut server = project.serve();
    let agent = server.agent(&bot);
    let done = agent.propose(DNS, dns_record("192.0.2.1")).assert_state("executed").id();
    // The second refund waits for the first one's lock, so its grant is open in the backup.
    target.on_next_write(Fault::HoldBefore);
    let running = agent.submit(REFUND, refund(2000)).id();
    target.await_held();
    let approved = agent.submit(REFUND, refund(3000)).id();
    agent.await_state(&approved, "approved");
    project.run(&["backup", "copy.db"]).ok().prints("3 proposals");
    target.release();
    agent.await_state(&approved, "executed");
    server.stop();
    assert_eq!(fs::metadata(project.path("copy.db")).unwrap().permissions().mode() & 0o777, 0o600);
    project.run(&["backup", "copy.db"]).exits(2).says("already exists");

    project.run(&["restore", "copy.db"]).exits(2).says("--replace");
    let restored = project.run(&["--json", "restore", "--replace", "copy.db"]).ok().json();
    assert_eq!(
        (&restored["grants_voided"], &restored["unconfirmed"]),
        (&json!(1), &json!([approved]))
    );
    // The lease of the run that the backup caught need not be waited out.
    project.sql("UPDATE agenda SET due = due - 15000 WHERE queue = 'running'");
    let server = project.serve();
    let agent = server.agent(&bot);
    agent.show(&done).assert_state("executed");
    agent.propose(DNS, dns_record("192.0.2.2")).assert_code("paused");
    project.run(&["resume"]).ok();
    for id in [&running, &approved] {
        agent.await_state(id, "executed");
    }
    assert_eq!(target.refunds(), [2000, 3000]);
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_backup_that_is_copied_over_the_store_is_not_served() {
    let target = Target::start();
    let (project, bot) = refunding(Project::on_sqlite(), &target);
    let (ann, mut server) = (project.escalate_all().person("ann", &[]), project.serve());
    let id = server.agent(&bot).propose(REFUND, refund(2000)).id();
    project.run(&["backup", "copy.db"]).ok();
    server.person(&ann).approve(&id).assert_state("executed");
    server.stop();

    // In the copy the refund is still pending, and nothing warns whoever approves it again.
    fs::remove_dir_all(project.path("state")).unwrap();
    project.write("state/writgate.db", fs::read(project.path("copy.db")).unwrap());
    for command in [&["audit", "verify"][..], &["serve"], &["init", "--store"]] {
        project.run(command).exits(2).says("is a backup").says("writgate restore");
    }
    fs::rename(project.path("state/writgate.db"), project.path("moved.db")).unwrap();
    project.run(&["restore", "moved.db"]).ok().prints("may have been carried out");
}

#[test]
fn a_backup_that_does_not_verify_restores_nothing() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    project.serve().agent(&bot).propose(REFUND, refund(2000)).assert_state("executed");
    project.run(&["backup", "good.db"]).ok();
    let good = fs::read(project.path("good.db")).unwrap();
    let fresh = Project::new();
    let restore = |bytes: &[u8]| fresh.write("copy.db", bytes).run(&["restore", "copy.db"]);
    restore(&good).exits(1).says("the keys that signed it");

    fresh.credential("signing_key", &project.read("credentials/signing_key"));
    for bytes in
        [&good[..good.len() / 2], b"", b"not a database, though long enough to be read as one"]
    {
        restore(bytes).exits(2).says("cannot use copy.db");
    }
    for (edit, complaint) in [
        ("UPDATE proposals SET packed_status = packed", "not what was signed"),
        ("UPDATE audit_blocks SET signatures = ' ' WHERE last_id = 6", "broken at entry 6"),
        ("DELETE FROM audit_blocks WHERE last_id = 6", "cut short"),
    ] {
        fresh.write("copy.db", &good);
        rusqlite::Connection::open(fresh.path("copy.db")).unwrap().execute(edit, []).unwrap();
        fresh.run(&["restore", "copy.db"]).exits(1).says(complaint);
    }
    restore(&good).ok().prints("Restored 1 proposals");
    fresh.run(&["audit", "verify"]).ok();
}
