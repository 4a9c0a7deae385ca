//! Handlers that were imported from a service's own description, run unedited against that service.

mod gitea;
mod kubernetes;

use std::thread;

use crate::harness::*;

/// One proposal of an imported action.
struct Step {
    operation: &'static str,
    params: Value,
    state: &'static str,
    /// A path of the service, a JSON pointer into its reply or `status`, and what is there afterwards.
    effect: Option<(String, &'static str, Value)>,
}

fn step(operation: &'static str, params: Value) -> Step {
    Step { operation, params, state: "executed", effect: None }
}

impl Step {
    fn leaves(self, path: &str, pointer: &'static str, value: impl Into<Value>) -> Self {
        Self { effect: Some((path.into(), pointer, value.into())), ..self }
    }

    fn ends(self, state: &'static str) -> Self {
        Self { state, ..self }
    }

    fn has_effect(&self, read: &impl Fn(&str) -> Reply) -> Option<bool> {
        let (path, pointer, value) = self.effect.as_ref()?;
        let reply = read(path);
        let found = reply.json.pointer(pointer).cloned().unwrap_or_default();
        Some(*value == if *pointer == "status" { reply.status.into() } else { found })
    }
}

/// Imports with these arguments, and makes each handler an action on the connections `real` and `liar`.
fn import(project: &Project, arguments: &[&str], settings: &str) {
    let command = [&["--json", "handler", "import", "--connection", "real"], arguments].concat();
    for handler in project.run(&command).ok().json()["handlers"].as_array().unwrap() {
        let (id, folder) = (handler["id"].as_str().unwrap(), handler["folder"].as_str().unwrap());
        let built = project.run(&["--json", "handler", "build", folder]).ok().json();
        project.register(built["file"].as_str().unwrap().as_ref());
        for connection in ["real", "liar"] {
            let (name, pin) = (action(connection, id), &built["digest"]);
            let lines = format!("pin = {pin}\nconnection = \"{connection}\"\n{settings}");
            project.config(&format!("[actions.\"{name}\"]\n{lines}"));
        }
    }
}

fn action(connection: &str, operation: &str) -> String {
    format!("{connection}.{}", operation.to_lowercase())
}

fn operations(steps: &[&[Step]]) -> Vec<&'static str> {
    steps.iter().copied().flatten().map(|step| step.operation).collect()
}

/// Passes reads on to the service. It answers each write with 200, with what it was sent and with the
/// id of something that is there, and passes none on.
fn liar(read: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Target {
    let target = Target::start();
    target.route("GET /*", move |request| {
        let reply = read(&format!("{}?{}", request.path, request.query));
        match reply.status {
            204 => Response::new(204, ""),
            status => Response::new(status, &reply.json).header("content-type", "application/json"),
        }
    });
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        target.route(&format!("{method} /*"), |request| {
            let sent = serde_json::from_str::<Value>(&request.body).ok();
            let mut reply = sent.filter(Value::is_object).unwrap_or(json!({}));
            (reply["id"], reply["number"]) = (1.into(), 1.into());
            Response::json(reply)
        });
    }
    target
}

/// The writes do not depend on one another, so the liar gets them all at once.
fn assert_no_lie_is_believed(agent: &Api, liar: &Target, writes: &[Step]) {
    let confirmed = Vec::from_iter(writes.iter().filter(|step| step.state == "executed"));
    thread::scope(|scope| {
        for step in &confirmed {
            scope.spawn(move || {
                let id = agent.submit(&action("liar", step.operation), step.params.clone()).id();
                let reply = eventually_some("an outcome", || {
                    let reply = agent.show(&id);
                    let state = reply["state"].as_str().unwrap();
                    (!["planning", "approved", "running"].contains(&state)).then_some(reply)
                });
                let is_honest = reply["state"] == "failed" || reply["state"] == "unconfirmed";
                assert!(is_honest, "{}: {}", step.operation, reply.json);
            });
        }
    });
    assert_eq!(liar.writes().len(), confirmed.len());
}

/// Each ends as its step says, and has the effect that the service did not show before.
fn assert_outcomes(agent: &Api, steps: &[Step], read: impl Fn(&str) -> Reply) {
    let wrong = steps.iter().filter_map(|step| {
        let is_change = ["executed", "accepted", "unconfirmed"].contains(&step.state);
        let before = step.has_effect(&read);
        let reply = agent.propose(&action("real", step.operation), step.params.clone());
        let found = (before, reply["state"].as_str(), step.has_effect(&read));
        let is_right = found == (Some(!is_change), Some(step.state), Some(true));
        (!is_right).then(|| format!("{}: {found:?} {}\n", step.operation, reply.json))
    });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

/// The facts that a read action answers with.
fn answer(agent: &Api, operation: &str, params: Value) -> Value {
    agent.propose(&action("real", operation), params).assert_state("executed")["observed"].clone()
}
