//! Declared handlers: `action.toml`, its build, and the interpreter.

mod building;
mod outcomes;
mod requests;
mod sharing;
mod types;
mod undo;

use crate::harness::*;

/// A handler's folder, without what is the same in all.
#[derive(Clone, Copy, Default)]
struct Folder<'a> {
    /// The fields of the WIT's records, and its further types.
    params: &'a str,
    facts: &'a str,
    types: &'a str,
    /// What follows `[routes]` in the manifest.
    routes: &'a str,
    action: &'a str,
}

impl Folder<'_> {
    fn write(&self, project: &Project, name: &str) {
        let Self { params, facts, types, routes, action } = self;
        let mut items = vec![format!("record params {{\n{params}\n}}"), (*types).into()];
        let mut step = |name: &str, second: &str, result: &str| {
            items.push(format!(
                "{name}: func(params: params{second}) -> result<{result}, failure>;"
            ));
        };
        if action.contains("[[write]]") {
            step("plan", if facts.is_empty() { "" } else { ", facts: facts" }, "write-plan");
            step("observe", ", receipt: option<receipt>", "observation");
        }
        if action.contains("\nid = ") {
            step("apply", "", "receipt");
        }
        if !facts.is_empty() {
            step("inspect", "", "facts");
            items.push(format!("record facts {{\n{facts}\n}}"));
        }
        let wit = format!(
            "package local:handler;\ninterface action {{\n\
             use writgate:host/types@1.1.0.{{write-plan, receipt, observation, failure}};\n{}\n}}\n\
             world handler {{ include writgate:host/imports@1.1.0; export action; }}\n",
            items.join("\n")
        );
        let manifest = format!(
            "format = 1\nname = \"{name}\"\nversion = \"1.0.0\"\ndescription = \"A test\"\n\
             connection = \"http\"\nsettle = \"100ms\"\n[routes]\n{routes}\n"
        );
        project.write(&format!("{name}/wit/action.wit"), wit);
        project.write(&format!("{name}/handler.toml"), manifest);
        project.write(&format!("{name}/action.toml"), action);
    }

    /// As the action `name`, on the connection `api`.
    fn add(&self, project: &Project, name: &str) {
        self.write(project, name);
        let built = project.run(&["handler", "build", name, "--json"]).ok().json();
        project.register(&project.path(built["file"].as_str().unwrap()));
        project
            .config(&format!("[actions.{name}]\nconnection = \"api\"\npin = {}", built["digest"]));
    }
}

/// A server on which an agent may use these handlers.
struct Gateway {
    bot: Api,
    owner: Api,
    target: Target,
    _server: Server,
    _project: Project,
}

impl Gateway {
    fn with(handlers: &[(&str, Folder)]) -> Self {
        let (project, target) = (Project::new(), Target::start());
        // No deadline passes on a loaded machine.
        project.config("[caps]\nguest_cpu = \"1m\"\n[timing]\nplanning = \"2m\"\nlease = \"2m\"");
        project.connection("api", &target.url()).permit_all();
        handlers.iter().for_each(|(name, folder)| folder.add(&project, name));
        let (key, owner, server) =
            (project.agent("bot"), project.person("owner", &[]), project.serve());
        let (bot, owner) = (server.agent(&key), server.person(&owner));
        Self { bot, owner, target, _server: server, _project: project }
    }

    fn answer(&self, route: &str, body: Value) {
        self.target.route(route, move |_| Response::json(body.clone()));
    }

    fn last_write(&self) -> Request {
        self.target.writes().pop().unwrap()
    }
}
