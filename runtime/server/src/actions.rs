//! What an agent is told of the actions that it may propose, in `GET /v1/actions` and the tool list.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use writgate_core::{
    digest::Digest,
    identity::Agent,
    limits::{Limit, OnExceed},
    value::Fields,
};
use writgate_gate::Setup;

#[derive(Serialize, ToSchema)]
pub(crate) struct ActionList<'a> {
    pub actions: Vec<Action<'a>>,
}

/// An action that some `permit` has in scope for the agent. Policy still decides each proposal.
#[derive(Serialize, ToSchema)]
pub(crate) struct Action<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub kind: ActionKind,
    /// The JSON Schema of `params`, with every bound and the choices that the settings allow.
    #[schema(value_type = Object)]
    pub params: Value,
    /// Params in the right form. Their values are made up.
    #[schema(value_type = Object)]
    example: Fields,
    /// The settings that the handler shows to agents, such as a currency.
    #[schema(value_type = Object)]
    pub settings: Fields,
    pub limits: Vec<ActionLimit<'a>>,
    #[serde(skip)]
    pub handler: Digest,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ActionKind {
    /// It changes nothing, and answers in `observed`.
    Read,
    /// It sets a state, so doing it twice does no harm.
    Set,
    /// Each one has an effect of its own, as a refund or a mail does.
    Once,
    /// It stops something, and is never limited or queued.
    Halt,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ActionLimit<'a> {
    pub name: &'a str,
    /// Such as "at most 4 actions per target in 2m; past that it is denied".
    pub description: String,
}

impl<'a> ActionList<'a> {
    pub(crate) fn of(setup: &'a Setup, agent: &'a Agent) -> Self {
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
            settings
                .retain(|name, _| handler.manifest().settings.get(name).is_some_and(|it| it.shown));
            Action {
                name: &spec.name,
                description: &handler.manifest().description,
                kind,
                params: handler.schema().params.json_schema(&spec.settings),
                example: handler.schema().params.example(&spec.settings),
                settings,
                limits: limits.map(ActionLimit::of).collect(),
                handler: spec.binding.handler,
            }
        });
        Self { actions: actions.collect() }
    }
}

impl<'a> ActionLimit<'a> {
    fn of(limit: &'a Limit) -> Self {
        let beyond = match limit.on_exceed {
            OnExceed::Deny => "it is denied",
            OnExceed::Escalate { .. } => "a person decides",
        };
        Self { name: &limit.name, description: format!("{limit}; past that {beyond}") }
    }
}
