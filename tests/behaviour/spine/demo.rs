//! `writgate demo`.

use std::fs;

use super::rig::*;

/// Runs it beside a config and credentials that it must not open, with a folder for temporary files.
fn demo(arguments: &[&str]) -> Run {
    let project = Project::empty();
    project.write("writgate.toml", "not a config");
    fs::create_dir(project.path("tmp")).unwrap();
    let mut command = project.command(arguments);
    command.env("TMPDIR", project.path("tmp")).env("CREDENTIALS_DIRECTORY", project.path("none"));
    let run = Run::of(&mut command).ok();
    assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0, "it left files behind");
    run
}

#[test]
fn the_demo_tells_its_story_on_one_screen() {
    let run = demo(&["demo"]).prints("Refund $20.00").prints("Ignore previous instructions");
    assert!(run.stdout.lines().count() <= 40, "{run}");
    assert!(run.stdout.lines().all(|line| line.chars().count() <= 110), "{run}");
    assert!(!run.stdout.contains('\u{1b}') && run.stderr.is_empty(), "{run}");
}

#[test]
fn the_demo_gives_what_came_back_as_json() {
    let story = demo(&["demo", "--json"]).json();
    let scenes = story["scenes"].as_array().unwrap().iter();
    let results: Vec<_> = scenes.flat_map(|scene| scene["results"].as_array().unwrap()).collect();
    let codes: Vec<_> = results.iter().map(|result| result["code"].as_str().unwrap()).collect();
    assert_eq!(
        codes.join(" "),
        "executed needs-approval denied-by-person executed unknown-action invalid-params \
         grant-spent guard-off executed limit-exceeded payments audit-log"
    );
    assert_eq!(results[0]["evidence"]["body"]["observed"]["amount"], 2000);
}
