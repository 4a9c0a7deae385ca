//! PostgreSQL as the store.

#[path = "../../../runtime/simulator/tests/simulator/backend.rs"]
mod backend;
mod cluster;
#[path = "../../../runtime/simulator/tests/simulator/contract.rs"]
mod contract;
mod faults;
mod locks;
mod nodes;
mod pooler;
mod relay;
mod whereabouts;

use std::process::Command;

use crate::{
    harness::*,
    start::{Authority, PASSWORD, Postgres},
};

/// A database that belongs to an ordinary user, `writgate`.
fn database() -> Postgres {
    let postgres = Postgres::start();
    postgres.sql(&format!("CREATE USER writgate PASSWORD '{PASSWORD}'"));
    postgres.sql("ALTER DATABASE postgres OWNER TO writgate");
    postgres
}

/// A project that may refund, and its agent's key. `lines` are the rest of `[store]`.
fn project_on(address: &str, lines: &str, target: &Target) -> (Project, String) {
    let project = Project::on_sqlite();
    project.credential("store_password", &format!("{PASSWORD}\n")).store_setting(&format!(
        "url = \"postgres://writgate@{address}\"\ncredential = \"store_password\"\n{lines}"
    ));
    let bot = project.with_refunds(target).permit_all().agent("bot");
    (project, bot)
}

fn project_over_tls(postgres: &Postgres, target: &Target) -> (Project, String) {
    let address = format!("127.0.0.1:{}/postgres", postgres.port);
    let (project, bot) = project_on(&address, "ca = \"store_ca\"\ntimeout = \"20s\"", target);
    project.credential("store_ca", &postgres.authority.pem());
    (project, bot)
}

#[test]
fn the_behavioural_suite_passes_on_postgres() {
    let postgres = Postgres::start();
    let url = postgres.url().replace("//", &format!("//admin:{PASSWORD}@"));
    let mut suite = Command::new(env!("CARGO"));
    // Few enough at once for the server's hundred connections.
    suite.args([
        "test",
        "--locked",
        "--workspace",
        "--test",
        "behaviour",
        "--",
        "--test-threads=3",
    ]);
    Run::of(suite.env(POSTGRES_VARIABLE, url)).ok();
    let statements = "SELECT count(*) > 0 FROM pg_stat_database WHERE sessions > 100";
    assert_eq!(postgres.sql(statements), "t", "the suite did not use the server");
}

#[test]
fn only_the_right_password_authority_and_schema_open_the_store() {
    let (postgres, target) = (database(), Target::start());
    let (project, _) = project_over_tls(&postgres, &target);
    let verify = || project.run(&["audit", "verify"]);
    postgres.sql("CREATE SCHEMA writgate AUTHORIZATION writgate; CREATE TABLE writgate.notes ()");
    verify().exits(2).says("not a Writgate store");
    postgres.sql("DROP TABLE writgate.notes");
    verify().exits(2).says("there is no store");
    project.run(&["init", "--store"]).ok();
    verify().ok().prints("0 entries");

    project.credential("store_ca", &Authority::new().pem());
    verify().exits(7).says("certificate");
    project.credential("store_ca", &postgres.authority.pem()).credential("store_password", "wrong");
    verify().exits(7).says("password authentication failed");
    project.run(&["check"]).ok();
    project.run(&["check", "--online"]).exits(7).says("password authentication failed");
    project.credential("store_password", PASSWORD);
    postgres.sql("UPDATE writgate.store SET version = 99");
    verify().exits(2).says("schema version 99");
}

#[test]
fn a_sqlite_backup_moves_to_postgres_and_back() {
    let (postgres, target) = (database(), Target::start());
    let (small, (large, _)) = (Project::on_sqlite(), project_over_tls(&postgres, &target));
    let bot = small.with_refunds(&target).permit_all().agent("bot");
    large.credential("signing_key", &small.read("credentials/signing_key"));
    let key_hash = |project: &Project| {
        project
            .read("writgate.toml")
            .lines()
            .find(|line| line.starts_with("keys"))
            .unwrap()
            .to_owned()
    };
    large.edit_config(&key_hash(&large), &key_hash(&small));
    let odd = json!({ "idempotency_key": "one", "reason": "Nul \u{0}, \u{1}0 and שלום" });
    let propose = |project: &Project, amount, fields| {
        project
            .serve()
            .agent(&bot)
            .propose_with(REFUND, refund(amount), fields)
            .assert_state("executed")
            .id()
    };
    let first = propose(&small, 1000, odd.clone());

    let file = small.path("moved.db").display().to_string();
    small.run(&["backup", &file]).ok();
    large.run(&["restore", &file]).ok();
    large.run(&["resume"]).prints("Resumed all writes");
    assert_eq!(propose(&large, 1000, odd), first);
    let second = propose(&large, 2000, json!({}));

    let file = small.path("back.db").display().to_string();
    large.run(&["backup", &file]).ok().prints("2 proposals");
    small.run(&["restore", "--replace", &file]).ok();
    small.serve().agent(&bot).show(&second).assert_state("executed");
    small.run(&["audit", "verify"]).ok();
    assert_eq!(target.refunds(), [1000, 2000]);
}
