//! An author's way in each language: from `handler new`, outside the checkout, to a proposal that runs.
//!
//! The folders beside this file hold further handlers, written once in each language, which use
//! the rest of the SDKs and are held to the same cases.

mod workshop;

use std::{fs, os::unix::fs::MetadataExt, sync::Arc};

use parking_lot::Mutex;

use self::workshop::{Language, PYTHON, RUST, TYPESCRIPT, Workshop};
use crate::harness::*;

const ACTION: &str = "flag.set";

#[test]
fn a_rust_handler_goes_from_nothing_to_running_and_stays_in_its_sandbox() {
    goes_from_nothing_to_running(RUST);
    stays_in_its_sandbox(RUST);
}

#[test]
fn a_python_handler_goes_from_nothing_to_running_and_stays_in_its_sandbox() {
    goes_from_nothing_to_running(PYTHON);
    stays_in_its_sandbox(PYTHON);
}

#[test]
fn a_typescript_handler_goes_from_nothing_to_running_and_stays_in_its_sandbox() {
    goes_from_nothing_to_running(TYPESCRIPT);
    stays_in_its_sandbox(TYPESCRIPT);
}

#[test]
fn the_python_sdk_covers_sql_mail_and_read_actions() {
    covers_the_other_kinds(PYTHON);
}

#[test]
fn the_typescript_sdk_covers_sql_mail_and_read_actions() {
    covers_the_other_kinds(TYPESCRIPT);
}

#[test]
fn each_sdk_covers_slashes_documents_bodies_and_placeholders() {
    for language in [RUST, PYTHON, TYPESCRIPT] {
        let workshop = Workshop::new(language, "requests");
        workshop.take_from("tests/services/authoring/requests");
        workshop.run("build").ok();
        workshop.run("test").ok().prints("0 failed");
    }
}

#[test]
fn every_sdk_carries_decimals_dates_choices_maps_and_clearing() {
    for language in [RUST, PYTHON, TYPESCRIPT] {
        let workshop = Workshop::new(language, "typed");
        workshop.take_from("tests/services/authoring/typed");
        workshop.run("build").ok();
        workshop.run("test").ok().prints("0 failed");
    }
}

#[test]
fn a_handler_that_was_started_with_the_first_host_package_still_builds_and_runs() {
    for language in [RUST, PYTHON, TYPESCRIPT] {
        let workshop = Workshop::new(language, "earlier");
        workshop.go_back_to_the_first_host_package();
        workshop.run("build").ok();
        workshop.run("test").ok().prints("0 failed");
    }
}

#[test]
fn a_mistake_in_the_source_is_named_and_nothing_is_packed() {
    for (language, old, new, said) in [
        (RUST, "flag.percent }", "flag.percnt }", "src/lib.rs:"),
        (PYTHON, "def observe(", "def observes(", "the WIT declares `observe`"),
        (TYPESCRIPT, "flag.percent }", "flag.percnt }", "src/handler.ts("),
    ] {
        let workshop = Workshop::new(language, "mistaken");
        workshop.edit(language.source, old, new);
        workshop.run("build").exits(2).says(said).says("nothing was packed");
        assert!(!workshop.component().exists());
    }
}

#[test]
fn a_step_that_would_never_run_is_named_and_nothing_is_packed() {
    const RUST_APPLY: &str = "handler!();\nfn apply(_: Params) -> Result<Receipt> { todo!() }";
    const TS_APPLY: &str = "export function apply() { return {}; }\ninterface Flag";
    for (language, undeclared, old, new, remedy) in [
        (
            TYPESCRIPT,
            "apply",
            "plan, observe }",
            "plan, observe, apply: () => ({}) }",
            "wit/action.wit",
        ),
        (TYPESCRIPT, "", "interface Flag", TS_APPLY, "pass it to `writeAction`"),
        (RUST, "", "handler!();", RUST_APPLY, "`handler!(apply)`"),
        (RUST, "apply", "handler!();", RUST_APPLY, "wit/action.wit"),
        (PYTHON, "apply", "def observe(", "def apply(_): ...\ndef observe(", "wit/action.wit"),
        (PYTHON, "inspect", "", "", "wit/action.wit"),
    ] {
        let workshop = Workshop::new(language, "unused");
        workshop.edit(language.source, old, new);
        if !undeclared.is_empty() {
            workshop.edit("wit/action.wit", &format!("  {undeclared}: func"), "  // func");
        }
        if undeclared == "inspect" {
            workshop.edit("wit/action.wit", ", facts: facts", "");
        }
        let step = if undeclared.is_empty() { "apply" } else { undeclared };
        workshop.run("build").exits(2).says(&format!("`{step}` would never run")).says(remedy);
        assert!(!workshop.component().exists());
    }
}

fn goes_from_nothing_to_running(language: Language) {
    let workshop = Workshop::new(language, "flag-set");
    let built = workshop.run("build").ok();
    assert!(!built.stderr.to_lowercase().contains("warning"), "{built}");
    workshop.run("test").ok().prints("0 failed");

    let target = flag_service();
    let (project, bot) = deploy(&workshop, &target);
    let compiled = cached_files(&project);
    assert_eq!(compiled.len(), 1, "registering compiles it");
    for percent in [25, 50] {
        let mut server = project.serve();
        let params = json!({ "environment": "staging", "flag": "dark-mode", "percent": percent });
        let reply = server.agent(&bot).propose(ACTION, params).assert_state("executed");
        assert_eq!(reply["observed"], json!({ "percent": percent }));
        server.stop();
        assert_eq!(cached_files(&project), compiled, "a start that compiles replaces the file");
    }
    let sent: Vec<_> = target.writes().iter().map(Request::json).collect();
    assert_eq!(sent, [json!({ "percent": 25 }), json!({ "percent": 50 })]);
}

fn stays_in_its_sandbox(language: Language) {
    let workshop = Workshop::new(language, "probe");
    workshop.take_from("tests/services/authoring/probe");
    workshop.copy("handlers/testing/hostile/wit/deps/wasi.wit", "wit/deps/wasi.wit");
    // Python's runtime imports WASI by itself, and the Rust probe has bindings of its own.
    if language == TYPESCRIPT {
        let wasi = ["cli/environment", "filesystem/preopens", "sockets/tcp-create-socket"];
        let imports = wasi.map(|name| format!("import wasi:{name}@0.2.0;")).concat();
        workshop.edit("wit/action.wit", "export action;", &format!("{imports} export action;"));
    }
    workshop.run("build").ok();
    workshop.run("test").ok().prints("0 failed");

    let target = flag_service();
    target.route("GET /environments/staging/flags/credential", |request| {
        let sent = request.header("authorization").unwrap();
        Response::new(200, format!("you sent {sent}")).header("x-echo", sent)
    });
    let (project, bot) = deploy(&workshop, &target);
    let server = project.serve();
    let attempt = |flag: &str, code: &str| {
        let params = json!({ "environment": "staging", "flag": flag, "percent": 1 });
        let reply = server.agent(&bot).propose(ACTION, params);
        reply.assert_state("denied").assert_code(code)["message"].as_str().unwrap().to_owned()
    };
    attempt("loop", "handler-cpu-limit");
    attempt("allocate", "handler-memory-limit");
    let outside = attempt("outside", "saw");
    assert!(outside.contains("folders=0 variables=0 tcp=false"), "{outside}");
    // A guest that was given the reply would report it backwards, under the code `saw`.
    attempt("credential", "reply-unreadable");

    let source = workshop.read(language.source);
    let line = source.lines().position(|line| line.contains("on purpose")).unwrap() + 1;
    let crash = attempt("crash", "handler-trapped");
    let place = format!("{}:{line}:", language.source);
    assert!(crash.contains(&place) && crash.contains("on purpose"), "{crash}");
    assert!(target.writes().is_empty());
}

#[test]
fn a_handler_in_python_or_typescript_can_name_its_targets() {
    let declared =
        "  targets: func(params: params) -> result<list<string>, failure>;\n  inspect: func";
    for (language, old, new) in [
        (PYTHON, "def observe(", "def targets(params): return [params.flag]\ndef observe("),
        (TYPESCRIPT, "{ inspect, ", "{ targets: ({ flag }: wit.Params) => [flag], inspect, "),
    ] {
        let workshop = Workshop::new(language, "naming");
        workshop.edit("wit/action.wit", "  inspect: func", declared);
        workshop.edit(language.source, old, new);
        workshop.run("build").ok();
        // The plan names it with its environment, and the host holds the one against the other.
        workshop.run("test").exits(1).prints("invalid-plan").prints("`dark-mode`");
    }
}

fn covers_the_other_kinds(language: Language) {
    for (name, shipped) in [
        ("statements", None),
        ("reading", None),
        ("mail", Some("mail-send")),
        ("reply", Some("mail-reply")),
    ] {
        let workshop = Workshop::new(language, name);
        if let Some(shipped) = shipped {
            workshop.take_from(&format!("handlers/{shipped}"));
            workshop.edit("wit/action.wit", &format!("writgate:{shipped}"), "local:handler");
            let imports = ["write", "mail", "context", "log"]
                .map(|name| format!("import writgate:host/{name}@1.1.0;"));
            workshop.edit(
                "wit/action.wit",
                "include writgate:host/imports@1.1.0;",
                &imports.concat(),
            );
        }
        workshop.take_from(&format!("tests/services/authoring/{name}"));
        workshop.run("build").ok();
        workshop.run("test").ok().prints("0 failed");
    }
}

/// The service that the scaffold is written for, with one flag at 10%.
fn flag_service() -> Target {
    let (target, flag) = (Target::start(), Arc::new(Mutex::new(json!({ "percent": 10 }))));
    let written = flag.clone();
    target.route("GET /environments/staging/flags/dark-mode", move |_| {
        Response::json(flag.lock().clone())
    });
    target.route("PUT /environments/staging/flags/dark-mode", move |request| {
        *written.lock() = request.json();
        Response::new(204, "")
    });
    target
}

/// Registers and pins what was built, in a project with a compile cache of its own. Returns an agent's key too.
fn deploy(workshop: &Workshop, target: &Target) -> (Project, String) {
    let project = Project::new();
    project.edit_config("cache = ", "# cache = ").connection("flags", &target.url());
    project.config(&format!(
        "[actions.\"{ACTION}\"]\nconnection = \"flags\"\nsettings.environments = [\"staging\"]"
    ));
    project.register(&workshop.component()).pin(ACTION, workshop.name).permit_all();
    let bot = project.agent("bot");
    (project, bot)
}

/// Each file's identity and time of writing.
fn cached_files(project: &Project) -> Vec<(u64, i64, i64)> {
    let files = fs::read_dir(project.path("state/cache")).unwrap();
    let files = files.map(|file| file.unwrap().metadata().unwrap());
    files.map(|file| (file.ino(), file.mtime(), file.mtime_nsec())).collect()
}
