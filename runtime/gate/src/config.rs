//! What the gate's drivers need of a loaded config. [`crate::Setup`] is the real one, and the
//! simulator has its own.

use serde_json::Value;
use writgate_core::{
    action::Binding,
    identity::{Agent, Person},
    intent::Intent,
    lifecycle::gate::{Advice, Rules},
    names::{ActionName, AgentName, ConnectionName},
    plan::Plan,
    proposal::{Kind, Request},
    value::{Failure, Fields},
};
use writgate_store::Audience;

use crate::Refusal;

/// A request whose params are typed.
pub struct Submission {
    pub action: ActionName,
    pub connection: ConnectionName,
    pub binding: Binding,
    pub kind: Kind,
    /// The handler reads its target before it plans.
    pub needs_facts: bool,
    pub params: Fields,
    pub request: Request,
}

/// The [`Rules`], and the calls to handlers and the advisor, which take time.
pub trait Config: Rules + Send + Sync + 'static {
    /// `turn` comes from the agent's harness, and wins over what the model wrote.
    fn read_request(
        &self,
        agent: &Agent,
        body: &Value,
        turn: Option<&str>,
    ) -> Result<Submission, Refusal>;

    /// The actions that could reverse the intent, each with the names of its facts: its own, or else
    /// those of this handler on its connection that its agent has.
    fn reversing_actions(
        &self,
        intent: &Intent,
        handler: Option<&str>,
    ) -> Vec<(ActionName, Vec<String>)>;

    /// Which proposals the person may see.
    fn audience(&self, person: &Person) -> Audience;

    /// The targets that the params alone name. Empty where the handler cannot tell without a read.
    fn targets(
        &self,
        action: &str,
        agent: &AgentName,
        params: &Fields,
    ) -> impl Future<Output = Result<Vec<String>, Failure>> + Send;

    fn plan(
        &self,
        intent: &Intent,
        facts: Option<&Fields>,
    ) -> impl Future<Output = Result<Plan, Failure>> + Send;

    fn advise(&self, intent: &Intent, request: &Request) -> impl Future<Output = Advice> + Send;
}
