//! What an agent is told of the actions that it may propose, in `GET /v1/actions` and the tool list.

mod search;

use writgate_api::agents::{Action, ActionKind, ActionLimit, ActionList};
use writgate_core::{
    identity::Agent,
    limits::{Limit, OnExceed},
};
use writgate_gate::Setup;

pub(crate) use self::search::search;

pub(crate) fn list<'a>(setup: &'a Setup, agent: &'a Agent) -> ActionList<'a> {
    let actions = setup.actions_for(agent).map(|action| {
        let (spec, handler) = (&action.spec, &action.handler);
        let kind = match (handler.is_read(), spec.halt, handler.manifest().repeatable) {
            (true, ..) => ActionKind::Read,
            (_, true, _) => ActionKind::Halt,
            (.., true) => ActionKind::Set,
            _ => ActionKind::Once,
        };
        let is_limited = matches!(kind, ActionKind::Set | ActionKind::Once);
        let limits = setup.limits.iter().filter(|limit| is_limited && limit.covers(&spec.name));
        let mut settings = spec.settings.clone();
        settings.retain(|name, _| handler.manifest().settings.get(name).is_some_and(|it| it.shown));
        Action {
            name: &spec.name,
            description: &handler.manifest().description,
            kind,
            params: handler.schema().params.json_schema(&spec.settings),
            example: handler.schema().params.example(&spec.settings),
            settings,
            limits: limits.map(describe_limit).collect(),
            handler: spec.binding.handler,
        }
    });
    ActionList { actions: actions.collect() }
}

fn describe_limit(limit: &Limit) -> ActionLimit<'_> {
    let beyond = match limit.on_exceed {
        OnExceed::Deny => "it is denied",
        OnExceed::Escalate { .. } => "a person decides",
    };
    ActionLimit { name: &limit.name, description: format!("{limit}; past that {beyond}") }
}
