//! What an operator does with the store: audits, backups, keys, retention, and a full disk.

mod audit;
mod backup;
#[cfg(target_os = "linux")]
mod full_disk;
mod keys;
mod limits;
mod migration;
mod proof;
mod released;
mod retention;
mod takeover;
mod whereabouts;

use crate::harness::*;

/// A project in which the agent whose key is returned may refund.
fn refunding(project: Project, target: &Target) -> (Project, String) {
    project.with_refunds(target).permit_all();
    let bot = project.agent("bot");
    (project, bot)
}

fn exported(project: &Project) -> Vec<Value> {
    let lines = project.run(&["audit", "export"]).ok().stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Begins a statement that has the table `numbers`, with `n` from 1 to `last`.
fn numbers(last: u32) -> String {
    format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})"
    )
}

/// That of the store's tables.
fn version(project: &Project) -> u32 {
    let is_sqlite = project.path("state/writgate.db").exists();
    let query = if is_sqlite { "PRAGMA user_version" } else { "SELECT version FROM store" };
    project.sql_value(query).parse().unwrap()
}

#[test]
fn a_mistake_in_the_store_table_names_its_remedy_and_shows_no_password() {
    for (lines, remedy) in [
        ("url = \"postgres://wg:hunter2@127.0.0.1/wg\"", "name that as `credential`"),
        ("url = \"mysql://wg@127.0.0.1/wg\"", "write it like"),
        ("credential = \"store_password\"", "the store has no `url`"),
        ("retention = \"0s\"", "remove the line to keep everything"),
        ("retension = \"90d\"", "retention"),
        ("url = \"postgres://wg@127.0.0.1/wg\"\ncredential = \"../x\"", "without a path"),
        ("url = \"postgres://wg@127.0.0.1/wg\"\ncredential = \"absent\"", "credentials/absent"),
    ] {
        let refused =
            Project::on_sqlite().store_setting(lines).run(&["check"]).exits(2).says(remedy);
        assert!(!refused.stderr.contains("hunter2"), "{refused}");
    }
}
