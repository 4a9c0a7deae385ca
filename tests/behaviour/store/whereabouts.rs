//! Commands and servers use the store that serves, and no other.

use std::fs;

use super::refunding;
use crate::harness::*;

const FILE: &str = "state/writgate.db";

/// A `url` that leads to the mock target, so that whatever used it as a store would fail.
fn elsewhere(target: &Target) -> String {
    format!("url = \"{}/nowhere\"", target.url().replace("http://", "postgres://nobody@"))
}

#[test]
fn no_command_creates_a_store_but_init() {
    let project = Project::new();
    for command in
        ["pause", "pause --list", "resume", "backup copy.db", "audit verify", "key retire"]
    {
        let arguments: Vec<_> = command.split(' ').collect();
        project.run(&arguments).exits(2).says("there is no store").says("writgate init --store");
    }
    project.run(&["check", "--online"]).ok();
    project.run(&["init", "--store"]).ok().prints("Created an empty store");
    project.run(&["pause"]).ok().says("no server is running on this store");
    project.run(&["init", "--store"]).ok().prints("Going on with the store");

    let _server = project.serve();
    assert_eq!(project.run(&["pause", "--list"]).ok().prints("all writes").stderr, "");
}

#[test]
fn with_any_edit_to_the_config_a_pause_stops_the_server_or_fails() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    project.store_setting("retention = \"90d\"");
    let (server, config) = (project.serve(), project.read("writgate.toml"));
    let (mut amount, is_sqlite) = (0, project.path(FILE).exists());
    // The last column says whether the store can still be known, if it is PostgreSQL.
    for (old, new, is_known) in [
        ("retention", "retension", true),
        ("\"90d\"", "\"soon\"", true),
        ("[listen]", "[lissen]", true),
        ("kind = \"http\"", "kind = ", true),
        ("[store]", "[stor]", false),
        ("[store]", "[Store]", false),
        ("[store]", "[listen.store]", false),
        ("[store]\n", "", false),
        ("url = \"postgres", "uri = \"postgres", false),
        (&config, "", false),
        (&config, "[listen]", false),
    ] {
        project.write("writgate.toml", config.replacen(old, new, 1));
        let paused = project.run(&["pause"]);
        project.write("writgate.toml", &config);
        amount += 1;
        let propose = || server.agent(&bot).propose(REFUND, refund(amount));
        if is_sqlite || is_known {
            paused.ok();
            // The gate may have seen the agents leave the config for a moment.
            eventually("the refund meets the pause", || propose()["code"] == "paused");
            project.run(&["resume"]).ok();
        } else {
            paused.exits(2);
        }
        assert_eq!(project.path(FILE).exists(), is_sqlite, "{new}");
    }
    assert_eq!(target.writes().len(), 0);
}

#[test]
fn a_store_table_that_is_added_under_a_running_server_leads_nothing_astray() {
    let target = Target::start();
    let (project, bot) = refunding(Project::on_sqlite(), &target);
    let server = project.serve();
    let paused = project.store_setting(&elsewhere(&target)).run(&["--json", "pause"]).ok().json();
    assert_eq!(paused["store"], FILE);
    server.agent(&bot).propose(REFUND, refund(2000)).assert_code("paused");
}

#[test]
fn a_line_that_went_astray_does_not_lead_to_a_file_that_was_left_behind() {
    let (project, target) = (Project::on_sqlite(), Target::start());
    project.serve().stop();
    let (config, url) = (project.read("writgate.toml"), elsewhere(&target));
    for broken in [
        format!("{config}\n[stor]\n{url}"),
        format!("{config}\n[store]\n{}", url.replace("url", "URL")),
        config.replace("[paths]", "[path]").replace("\"state\"", "\"moved\""),
    ] {
        project
            .write("writgate.toml", broken)
            .run(&["pause"])
            .exits(2)
            .says("which store is meant");
    }
    project
        .write("writgate.toml", config)
        .run(&["pause", "--list"])
        .ok()
        .prints("Nothing is paused");
}

#[test]
fn a_store_that_has_vanished_is_not_made_anew_unasked() {
    let project = Project::new();
    project.serve().stop();
    if fs::remove_file(project.path(FILE)).is_err() {
        project.sql("DROP SCHEMA writgate CASCADE");
    }
    for command in ["serve", "pause"] {
        project.run(&[command]).exits(2).says("is gone").says("writgate restore");
    }
    assert!(!project.path(FILE).exists());
    project.run(&["init", "--store"]).ok().prints("Created an empty store");
    project.serve().stop();
}

/// Every request is refused from then on, and nothing more is sent.
#[track_caller]
fn assert_stops_after(mishap: impl FnOnce(&Project)) {
    let target = Target::start();
    let (project, bot) = refunding(Project::on_sqlite(), &target);
    let server = project.serve();
    let agent = server.agent(&bot);
    project.run(&["backup", "copy.db"]).ok();
    agent.propose(REFUND, refund(1000)).assert_state("executed");
    mishap(&project);
    agent.propose(REFUND, refund(2000)).assert_code("store-unavailable");
    eventually("it is not ready", || agent.get("/readyz").status == 503);
    server.await_log("must be restarted");
    assert_eq!(target.refunds(), [1000]);
}

#[test]
fn a_server_whose_file_is_deleted_or_replaced_stops_writing_and_is_not_ready() {
    let remove = |project: &Project, suffix| {
        fs::remove_file(project.path(&format!("{FILE}{suffix}"))).unwrap()
    };
    assert_stops_after(|project| {
        ["", "-wal", "-shm"].into_iter().for_each(|suffix| remove(project, suffix))
    });
    assert_stops_after(|project| remove(project, "-wal"));
    assert_stops_after(|project| fs::rename(project.path("state"), project.path("moved")).unwrap());
    assert_stops_after(|project| fs::rename(project.path("copy.db"), project.path(FILE)).unwrap());
    assert_stops_after(|project| {
        _ = fs::copy(project.path("copy.db"), project.path(FILE)).unwrap()
    });
}

#[test]
fn a_plan_whose_store_is_deleted_before_its_write_does_not_send_it() {
    let target = Target::start();
    let project = Project::on_sqlite();
    let bot = project.with_home(&target).permit_all().agent("bot");
    let mut server = project.serve();
    target.on_next(&format!("GET /api/states/{GUARD}"), Fault::HoldBefore);
    server.agent(&bot).submit(LIGHT_SET, json!({ "room": "hall", "on": true }));
    target.await_held();
    fs::remove_file(project.path(FILE)).unwrap();
    target.release();
    server.await_log("an outcome cannot be recorded");
    server.stop();
    assert_eq!(target.writes().len(), 0);
}

#[test]
fn a_server_whose_store_goes_back_in_time_stops_writing_and_is_not_ready() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    let server = project.serve();
    let agent = server.agent(&bot);
    agent.propose(REFUND, refund(1000)).assert_state("executed");
    project.sql(
        "DELETE FROM agenda; DELETE FROM proposals; DELETE FROM grants; DELETE FROM audit_blocks",
    );
    agent.propose(REFUND, refund(1000)).assert_code("store-unavailable");
    eventually("it is not ready", || agent.get("/readyz").status == 503);
    assert_eq!(target.refunds(), [1000]);
}

#[test]
fn a_restore_is_refused_while_any_role_runs() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    let mut server = project.serve();
    project.run(&["backup", "copy.db"]).ok();
    let paid = server.agent(&bot).propose(REFUND, refund(2000)).assert_state("executed").id();
    let restore = || project.run(&["--json", "restore", "--replace", "copy.db"]);
    assert_eq!(restore().exits(2).error()["code"], "store-in-use");

    // A server on another machine, or of the first release, leaves no marker here.
    let files = fs::read_dir(project.path("state")).unwrap().map(|entry| entry.unwrap().path());
    let markers: Vec<_> = files.filter(|file| file.to_string_lossy().contains(".store-")).collect();
    assert_eq!(markers.len(), 1);
    fs::remove_file(&markers[0]).unwrap();
    assert_eq!(restore().exits(2).error()["code"], "store-in-use");
    server.agent(&bot).show(&paid).assert_state("executed");

    let mut executor = project.serve_with(&["--role", "executor"]);
    server.stop();
    restore().exits(2);
    executor.kill();
    restore().ok();
}
