//! The way from a released store's tables to today's.

use std::{fs, process::Stdio, thread};

use super::{
    released::{assert_log_is_whole, serve_flags},
    version,
};
use crate::harness::*;

const MORE_CHARGES: u32 = 100_000;

/// A store of version 1 whose migration takes a while: the turn `full` has named many more flags,
/// one each millisecond, long ago.
fn large_store() -> Released {
    let old = Released::open("0.1.0");
    serve_flags(&old.target);
    let numbers = super::numbers(MORE_CHARGES);
    old.project.sql(&format!(
        "{numbers} INSERT INTO charges SELECT 'p' || n, bucket, 'flag ' || n, 1, expires
         FROM numbers, charges WHERE proposal_id = '{}' AND item IS NOT NULL;
         {numbers} INSERT INTO grants SELECT 'p' || n || '/1', n FROM numbers",
        old.id("two-20")
    ));
    old
}

fn is_migrating(project: &Project) -> bool {
    match fs::exists(project.path("state/writgate.db")).unwrap() {
        true => fs::metadata(project.path("state/writgate.db-wal")).is_ok_and(|log| log.len() > 0),
        false => {
            project.sql_value(
                "SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
             WHERE datname = current_database() AND mode = 'AccessExclusiveLock'",
            ) != "0"
        }
    }
}

#[test]
fn a_migration_that_is_killed_changes_nothing_and_several_processes_then_start_at_once() {
    let old = large_store();
    let project = &old.project;
    let charges = project.sql_value("SELECT count(*) FROM charges");
    let mut serve = project.command(&["serve"]);
    let mut killed = serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // The later ones are for a machine so loaded that this test sleeps through the migration.
    eventually("it migrates", || is_migrating(project) || version(project) > 1);
    killed.kill().unwrap();
    killed.wait().unwrap();
    let table = if version(project) == 1 { "charges" } else { "limit_charges" };
    assert_eq!(project.sql_value(&format!("SELECT count(*) FROM {table}")), charges);
    assert_log_is_whole(&old);

    let servers = thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| project.serve())).map(|server| server.join().unwrap())
    });
    assert_eq!(
        project.sql_value("SELECT count(*) FROM limit_charges WHERE item LIKE 'flag %'"),
        MORE_CHARGES.to_string()
    );
    for server in &servers {
        server.agent(old.key("bot")).await_state(old.id("approved"), "executed");
    }
    assert_eq!(
        old.target.writes().iter().filter(|write| write.last_segment() == "granted").count(),
        1
    );

    // Every migrated charge counts: with this maximum, the 2,003 oldest must leave the window first.
    drop(servers);
    project.edit_config(
        "distinct = \"flag\"\nmax = 2",
        &format!("distinct = \"flag\"\nmax = {}", MORE_CHARGES - 2000),
    );
    let another = json!({ "environment": "staging", "flag": "another", "percent": 20 });
    let refused = project.serve().agent(old.key("bot")).propose_with(
        "flag.set",
        another,
        json!({ "turn": "full" }),
    );
    assert_eq!(refused.assert_code("limit-exceeded")["retry_at"], "2069-12-07T00:00:02.003Z");
}

/// On PostgreSQL every release reads the version in each transaction.
#[test]
fn a_process_of_the_first_release_cannot_write_to_a_migrated_sqlite_store() {
    let project = Project::on_sqlite();
    project.serve().stop();
    project.sql("INSERT INTO agenda (proposal_id, queue, due, agent, action, binding, kind) VALUES ('', '', 0, '', '', '', '')");
    let old = rusqlite::Connection::open(project.path("state/writgate.db")).unwrap();
    assert!(
        old.prepare("SELECT 1 FROM audit").is_err(),
        "it could still follow the log, or add to it"
    );
    for statement in [
        "INSERT INTO heartbeats (kind, at) VALUES ('writer', 1) ON CONFLICT (kind) DO UPDATE SET at = 1",
        "UPDATE agenda SET node = 'old'",
    ] {
        let refusal = old.execute(statement, []).unwrap_err().to_string();
        assert!(refusal.contains("upgrade Writgate"), "{statement}: {refusal}");
    }
}

#[test]
fn a_server_stops_writing_once_a_newer_writgate_has_migrated_its_store() {
    let target = Target::start();
    let (project, bot) = super::refunding(Project::new(), &target);
    let server = project.serve();
    let is_sqlite = project.path("state/writgate.db").exists();
    project.sql(if is_sqlite {
        "PRAGMA user_version = 99"
    } else {
        "UPDATE store SET version = 99"
    });
    server.agent(&bot).propose(REFUND, refund(2000)).assert_code("store-unavailable");
    server.await_log("upgrade Writgate");
    eventually("it is not ready", || server.agent(&bot).get("/readyz").status == 503);
    assert_eq!(target.writes().len(), 0);
}

#[test]
fn an_old_proposal_of_a_tokens_holder_is_filed_under_its_subject() {
    let old = Released::open("0.1.0");
    let id = old.id("keyed");
    let attributes =
        r#""attributes":{"a":"\u0000\\u0000","jwt_issuer":"https://i","jwt_subject":"sa:one","#;
    old.project.sql(&format!(
        r#"UPDATE proposals SET intent = replace(intent, '"attributes":{{', '{attributes}') WHERE id = '{id}'"#
    ));
    old.project.serve().await_log("migrating the store from version 1 to 2");
    let filed = old.project.sql("SELECT id, subject FROM proposals WHERE subject <> ''");
    assert_eq!(filed, [[id, "sa:one https://i"]]);
}
