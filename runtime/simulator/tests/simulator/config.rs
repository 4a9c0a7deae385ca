//! The campaign's config, policy and handlers, as plain functions.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::{Value as Json, from_value, json};
use writgate_core::{
    action::{ActionSpec, Binding},
    caps::{Caps, Timing},
    code::Code,
    digest::Digest,
    identity::{Agent, Person},
    intent::{Intent, IntentContent},
    lifecycle::gate::{Advice, Rules},
    limits::Limit,
    names::{ActionName, AgentName},
    observation::{Check, Expectation},
    pause::Writing,
    plan::{HttpRequest, Method, Plan, PlannedWrite},
    proposal::{Kind, Request, Vote},
    ruling::{Escalation, Outlook, Ruling, Verdict},
    time::{Period, Timestamp},
    undo::{Reversal, Undo},
    value::{Failure, Fields, Value},
};
use writgate_gate::{Cause, Config, Refusal, Submission};
use writgate_simulator::script::{
    AGENTS, CHANGES_PER_NAME, COVER_STOP, DNS, Deed, PEOPLE, REFUND, STATE_GET, refund_budget,
};
use writgate_store::Audience;

use crate::{process::Process, target::ScriptedAction};

pub(crate) static APPROVERS: LazyLock<[Person; 2]> = LazyLock::new(|| {
    let groups = || ["finance".into()].into();
    PEOPLE.map(|name| Person {
        name: name.into(),
        groups: groups(),
        account: None,
        logins: [].into(),
        is_guest: false,
        login: None,
        key_id: None,
    })
});

/// Short, so that every kind of expiry happens. Limits and duplicates outlast any jump of the clock.
const TIMING: Timing = Timing {
    planning: Period::seconds(6),
    pending: Period::seconds(6),
    allowed_grant: Period::seconds(4),
    approved_grant: Period::seconds(2),
    lease: Period::seconds(1),
    duplicates: Period::seconds(30 * 86_400),
    reread: Period::seconds(2),
    reread_repeatable: Period::seconds(1),
};

/// What the operator has edited so far.
#[derive(Clone, Default)]
pub(crate) struct Files {
    /// How often each action has had a new pin or new settings.
    pub changes: BTreeMap<&'static str, usize>,
    pub attributes: i64,
    pub lacks_permit_for_refunds: bool,
}

/// The config as one process has it loaded. The model check has no process.
pub(crate) struct Scripted {
    process: Option<Process>,
    files: Files,
    actions: Vec<ActionSpec>,
    limits: Vec<Limit>,
    caps: Caps,
}

impl Scripted {
    pub(crate) fn new(files: Files, wishes: usize) -> Self {
        let actions = [DNS, REFUND, COVER_STOP, STATE_GET].map(|name| {
            let digest = Digest::of(format!("{name} {:?}", files.changes.get(name)));
            ActionSpec {
                name: name.parse().unwrap(),
                connection: "target".parse().unwrap(),
                settings: Fields::new(),
                halt: name == COVER_STOP,
                binding: Binding { handler: digest, setup: digest },
                former_setups: Vec::new(),
            }
        });
        let limits = json!([
            { "name": "budget", "actions": [REFUND], "window": "30d", "per": "agent", "sum": "amount", "max": refund_budget(wishes) },
            // It would stop the household's reads and halts too, if limits applied to them.
            { "name": "changes", "actions": ["*"], "window": "30d", "per": "target", "max": CHANGES_PER_NAME },
        ]);
        let (limits, caps) = (from_value(limits).unwrap(), Caps::default());
        Self { process: None, files, actions: actions.into(), limits, caps }
    }

    pub(crate) fn load(process: &Process) -> Self {
        let (files, wishes) = (process.world().files.lock().clone(), process.world().plan.wishes);
        Self { process: Some(process.clone()), ..Self::new(files, wishes) }
    }

    pub(crate) fn for_executor(&self) -> writgate_executor::Setup {
        let actions = self.actions.iter().map(|spec| {
            let action =
                ScriptedAction { spec: spec.clone(), process: self.process.clone().unwrap() };
            (spec.name.clone(), Arc::new(action) as _)
        });
        let (caps, writing) = (self.caps, Writing::Enabled);
        writgate_executor::Setup { actions: actions.collect(), caps, timing: TIMING, writing }
    }

    pub(crate) fn agent(&self, nth: usize) -> Agent {
        let attributes = [("mark".into(), Value::Integer(self.files.attributes))].into();
        Agent { name: AGENTS[nth].parse().unwrap(), attributes }
    }

    fn permits(&self, action: &str) -> bool {
        !(self.files.lacks_permit_for_refunds && action == REFUND)
    }

    async fn call_handler(&self) {
        if let Some(process) = &self.process {
            process.reach("during a handler's call").await;
        }
    }
}

/// What a wish's params ask for. `None` for the household's.
pub(crate) fn deed_of(params: &Fields) -> Option<Deed> {
    let text = |name: &str| params.get(name)?.as_str();
    let number = |name: &str| Some(params.get(name)?.as_u64()? as usize);
    Some(match text("charge") {
        Some(charge) => Deed::Refund { charge: charge.into(), amount: number("amount")? },
        None => Deed::Record {
            name: text("name")?.into(),
            address: text("value")?.parse().ok()?,
            ttl: number("ttl")?,
        },
    })
}

/// For a record, the wish that had set the value which this intent replaces.
pub(crate) fn wish_before(intent: &Intent, facts: Option<&Fields>) -> Option<usize> {
    let mut params = intent.params.clone();
    params.insert("value".into(), facts?.get("value")?.clone());
    Some(deed_of(&params).filter(|deed| deed.action() == DNS)?.wish())
}

/// The charge, name or shutter.
pub(crate) fn place_of(params: &Fields) -> &str {
    ["charge", "name", "room"].iter().find_map(|name| params.get(*name)?.as_str()).unwrap()
}

/// One write, whose body is the params, and the one value that a read must show.
pub(crate) fn plan_of(params: &Fields) -> Plan {
    let (name, value) = match deed_of(params) {
        Some(Deed::Refund { amount, .. }) => ("refund", Value::Integer(amount as i64)),
        Some(Deed::Record { address, .. }) => ("value", Value::Text(address.to_string())),
        None => ("is_still", Value::Flag(true)),
    };
    let write = HttpRequest {
        // Sorted, since a real store gives the params back in that order.
        body: serde_json::to_string(&BTreeMap::from_iter(params)).ok().map(Into::into),
        ..HttpRequest::new(Method::Post, Vec::new())
    };
    Plan {
        summary: "Do it".into(),
        targets: vec![place_of(params).into()],
        writes: vec![PlannedWrite::Http(write)],
        expect: vec![Expectation { name: name.into(), check: Check::Equals(value) }],
        ..Plan::default()
    }
}

impl Rules for Scripted {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn timing(&self) -> &Timing {
        &TIMING
    }

    fn writing(&self) -> Writing {
        Writing::Enabled
    }

    fn limits(&self) -> &[Limit] {
        &self.limits
    }

    fn action(&self, name: &str) -> Option<&ActionSpec> {
        self.actions.iter().find(|spec| *spec.name == *name)
    }

    fn has_agent(&self, agent: &Agent) -> bool {
        agent.attributes["mark"] == Value::Integer(self.files.attributes)
    }

    fn person(&self, name: &str) -> Option<&Person> {
        APPROVERS.iter().find(|person| person.name == name)
    }

    fn has_key(&self, _: &str, _: &str) -> bool {
        false
    }

    fn counts_signed_on(&self, _: &Vote, _: &[Escalation]) -> bool {
        false
    }

    fn policy_digest(&self) -> Digest {
        Digest::of([u8::from(self.files.lacks_permit_for_refunds)])
    }

    fn decide(&self, intent: &IntentContent, _: Timestamp) -> Ruling {
        let verdict = match deed_of(&intent.params).map_or(Some(0), |deed| deed.votes_needed()) {
            _ if !self.permits(&intent.action) => {
                Verdict::Block(Failure::new(Code::NotPermitted, "No"))
            }
            None => Verdict::Block(Failure::new(Code::Forbidden, "Too large")),
            Some(0) => Verdict::Allow,
            Some(quorum) => Verdict::Escalate(vec![Escalation {
                quorum: quorum as u32,
                ..Escalation::of_one("large", "Large", Some("finance".into()))
            }]),
        };
        Ruling { verdict, rules: Vec::new() }
    }

    /// No rule here needs the facts.
    fn outlook(&self, intent: &IntentContent, _: Option<&Fields>, now: Timestamp) -> Outlook {
        Outlook { ruling: Some(self.decide(intent, now)), mask: None }
    }

    fn advisor_escalation(&self, _: &str, _: &str) -> Option<Escalation> {
        None
    }
}

impl Config for Scripted {
    fn read_request(&self, _: &Agent, body: &Json, _: Option<&str>) -> Result<Submission, Refusal> {
        let text = |name: &str| body[name].as_str();
        let Some(spec) = self.action(text("action").unwrap()).filter(|it| self.permits(&it.name))
        else {
            return Err(Refusal::new(
                Cause::Denied,
                Code::UnknownAction,
                "You have no such action.",
            ));
        };
        let kind = match &*spec.name {
            DNS => Kind::Repeatable,
            REFUND => Kind::Once { remembered_for: TIMING.duplicates },
            COVER_STOP => Kind::Halt,
            _ => Kind::Read,
        };
        let (reason, idempotency_key) =
            (text("reason").unwrap().into(), text("idempotency_key").map(Into::into));
        Ok(Submission {
            action: spec.name.clone(),
            connection: spec.connection.clone(),
            binding: spec.binding,
            kind,
            needs_facts: true,
            params: body["params"].as_object().unwrap().clone(),
            request: Request { reason, idempotency_key, ..Request::default() },
        })
    }

    fn reversing_actions(
        &self,
        intent: &Intent,
        _: Option<&str>,
    ) -> Vec<(ActionName, Vec<String>)> {
        vec![(intent.action.clone(), vec!["value".into()])]
    }

    fn audience(&self, _: &Person) -> Audience {
        Audience::Everything
    }

    /// With every other seed, only the plan of a record says which name it sets.
    async fn targets(
        &self,
        action: &str,
        _: &AgentName,
        params: &Fields,
    ) -> Result<Vec<String>, Failure> {
        self.call_handler().await;
        let names_records = self.process.as_ref().is_some_and(|it| it.world().plan.seed % 2 == 0);
        let is_named = action != STATE_GET && (action != DNS || names_records);
        Ok(Vec::from_iter(is_named.then(|| place_of(params).into())))
    }

    async fn plan(&self, intent: &Intent, facts: Option<&Fields>) -> Result<Plan, Failure> {
        self.call_handler().await;
        let wishes = self.process.as_ref().map_or(&[][..], |it| &it.world().script.wishes);
        let undo = wish_before(intent, facts).and_then(|wish| {
            let params = wishes.get(wish)?.request()["params"].as_object()?.clone();
            Some(Undo::By(vec![Reversal {
                handler: None,
                params,
                id_param: None,
                unchanged: Vec::new(),
            }]))
        });
        Ok(Plan { undo, ..plan_of(&intent.params) })
    }

    async fn advise(&self, _: &Intent, _: &Request) -> Advice {
        Advice::NotAsked
    }
}
