//! Declared handlers share one stored and compiled interpreter, which each one's pin still covers.

use std::{fs, path::PathBuf};

use super::Folder;
use crate::harness::*;

const PING: Folder = Folder {
    params: "loud: bool",
    facts: "up: bool",
    routes: "read = ['GET /ping']",
    action: "read.ping.request = 'GET /ping'\nfacts.up = '{{ ping.up }}'",
    types: "",
};

fn files(project: &Project, folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project.path(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().unwrap_or_default() == extension).collect()
}

#[test]
fn the_interpreter_is_kept_once_and_a_handler_never_runs_on_one_that_has_changed() {
    let project = Project::new();
    project.edit_config("\ncache = ", "\n# cache = ").connection("api", "http://127.0.0.1:9");
    ["first", "second", "third"].into_iter().for_each(|name| PING.add(&project, name));
    let size = |path: &PathBuf| fs::metadata(path).unwrap().len();
    let (thin, modules) =
        (files(&project, "registry/sha256", "thin"), files(&project, "registry/modules", "wasm"));
    assert_eq!((thin.len(), modules.len()), (3, 1));
    assert!(thin.iter().all(|file| size(file) < 10_000));
    let compiled = files(&project, "state/cache", "");
    assert_eq!(compiled.len(), 4);
    assert_eq!(compiled.iter().filter(|file| size(file) > 200_000).count(), 1);
    project.run(&["handler", "list"]).ok().prints("second");

    for file in [&modules[0], &thin[0]] {
        let mut bytes = fs::read(file).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(file, bytes).unwrap();
        let name = file.file_name().unwrap().to_str().unwrap();
        project
            .run(&["serve"])
            .exits(2)
            .says(&format!("{name} has changed since it was registered"));
        for name in ["first", "second", "third"] {
            project.register(&project.path(&format!("{name}/{name}.wasm")));
        }
        project.run(&["check"]).ok();
    }
}
