//! Turns a request to undo a write, or a batch, into the proposals that reverse it.
//!
//! Invariant (P6): they are the first write's agent's, and take the way of any other proposal.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use writgate_core::{
    audit::Event,
    batch::{AnyId, MAX_STEPS, Proposed},
    code::Code,
    identity::{Agent, Person},
    keys::Role,
    proposal::{Kind, Proposal, State},
    trace::TraceParent,
    undo::{Reversal, Undoing, Undone, impossible},
    value::{Failure, Fields},
};
use writgate_schema::FieldError;
use writgate_store::{Read, Storage, Turn};

use crate::{
    Answer, Config, Gate, Refusal, Submission, access::decided_by, admission::Typed,
    approvals::audit_refusal, form::Form,
};

/// Who asks for an undo.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    Agent(&'a Agent),
    Person(&'a Person),
}

/// What is said beside the request. Each text goes through the typing of a proposal's field of that name.
#[derive(Default)]
pub struct UndoRequest {
    pub reason: Option<String>,
    pub idempotency_key: Option<String>,
    pub parent: Option<TraceParent>,
}

/// The proposal of one reversal, with the first of the actions for it that takes these params.
fn submission(
    setup: &impl Config,
    first: &Proposal,
    reversal: &Reversal,
    params: Fields,
    said: &Value,
    person: Option<&Person>,
) -> Result<(Submission, Undoing), Failure> {
    let (intent, mut body) = (first.intent(), said.clone());
    let handler = reversal.handler.as_deref();
    let mut why_not = match handler {
        Some(handler) => format!(
            "It takes an action of the handler `{handler}` on the connection `{}`, and the agent has none",
            intent.connection
        ),
        None => "Its action is a halt, or is no longer the agent's".into(),
    };
    let given = Vec::from_iter(
        params.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.replace('-', "_")),
    );
    body["params"] = params.into();
    for (action, facts) in setup.reversing_actions(intent, handler) {
        body["action"] = json!(action);
        match setup.read_request(&intent.agent, &body, None) {
            Ok(it) if matches!(it.kind, Kind::Read | Kind::Halt) => {}
            // Typing takes some values, such as an empty text, for "leave it". That would undo only a part.
            Ok(it) if let Some(lost) = given.iter().find(|name| !it.params.contains_key(*name)) => {
                why_not = format!("`{action}` cannot set `{lost}` to what it was");
            }
            Ok(it) => return Ok((it, Undoing::of(first, reversal, &facts, person)?)),
            Err(refusal) => {
                why_not = match refusal.fields.first() {
                    // Its remedies are for whoever wrote the params, and nobody did.
                    Some(FieldError { field, bound, .. }) => {
                        format!(
                            "`{action}` cannot set `{field}` to what it was: it must be {bound}"
                        )
                    }
                    None => format!("`{action}` cannot reverse it: {}", refusal.message),
                };
            }
        }
    }
    Err(impossible(why_not))
}

fn check_unchanged(setup: &impl Config, first: &Proposal) -> Result<(), Failure> {
    let changed = |_| impossible("Its action or its agent has been changed or removed since");
    setup.check_unchanged(first.intent()).map_err(changed)
}

/// Whether the write could be undone by today's config, once it is executed. Policy, people and the
/// target still have their say.
pub fn can_be_undone(setup: &impl Config, write: &Proposal) -> Result<(), Failure> {
    let reversals = write.reversals()?;
    check_unchanged(setup, write)?;
    reversals.iter().try_for_each(|reversal| {
        let params = match reversal.params_after(write) {
            // Its id is not known yet, so its params cannot be typed.
            Err(_) if write.state() != State::Executed => {
                let actions = setup.reversing_actions(write.intent(), reversal.handler.as_deref());
                if let Some((_, facts)) = actions.first() {
                    return Undoing::of(write, reversal, facts, None).map(drop);
                }
                Fields::new()
            }
            params => params?,
        };
        submission(setup, write, reversal, params, &json!({ "reason": "-" }), None).map(drop)
    })
}

/// Seeing a write is not enough: an auditor only reads, and an undo uses up its agent's caps.
pub fn may_ask_to_undo(person: &Person, write: &Proposal) -> bool {
    decided_by(person, true).includes(write)
}

/// Whether it has, or may have, made a change that is not undone.
pub fn may_still_stand(write: &Proposal, undone: &Undone) -> bool {
    write.may_have_had_effect() && !undone.contains_key(&write.id())
}

/// The steps that an undo must reverse, the last first. Those that changed nothing, or are undone
/// already, are passed over.
pub fn to_reverse<'a>(done: &'a Proposed, undone: &Undone) -> Result<Vec<&'a Proposal>, Failure> {
    let Proposed::Batch(batch) = done else {
        if let Some(undo) = undone.get(&done.first().id()) {
            return Err(impossible(format!("The proposal {undo} has undone it already")));
        }
        return done.first().check_is_executed().map(|()| vec![done.first()]);
    };
    if batch.state().is_under_way() || batch.state() == State::Pending {
        return Err(impossible(format!("The batch is still {}", batch.state())));
    }
    let sent = batch.steps().iter().filter(|step| may_still_stand(step, undone));
    let sent = Vec::from_iter(sent.rev());
    for step in &sent {
        step.check_is_executed().map_err(|why| of_step(step, why))?;
    }
    match (sent.is_empty(), undone.is_empty()) {
        (false, _) => Ok(sent),
        (true, true) => Err(impossible("No step of the batch has changed anything")),
        (true, false) => Err(impossible("All that the batch changed is undone already")),
    }
}

pub fn of_step(step: &Proposal, why: Failure) -> Failure {
    let Some(place) = step.intent().batch else { return why };
    let number = place.index + 1;
    impossible(format!(
        "Step {number}: {} You can ask to undo any other executed step by its own id",
        why.message
    ))
}

impl<S: Storage, C: Config> Gate<S, C> {
    /// Gives one proposal where one reverses it, and otherwise a batch. Waits up to `wait` for it to
    /// come before people.
    pub async fn undo(
        self: &Arc<Self>,
        asker: Asker<'_>,
        id: AnyId,
        request: UndoRequest,
        wait: Duration,
    ) -> Result<Answer<Proposed>, Refusal> {
        let (setup, done) = (self.setup(), self.load_for(asker, id).await?);
        let (person, by) = match asker {
            Asker::Person(person) => (Some(person), &*person.name),
            Asker::Agent(agent) => (None, &*agent.name),
        };
        if person.is_some_and(|person| !may_ask_to_undo(person, done.first())) {
            let message = "You are in none of the groups that may decide its undo.";
            let why = Failure::new(Code::NotAnApprover, message);
            return Err(self.refuse_undo(done.first(), person, why).await);
        }
        let reason = self.check_note(request.reason)?;
        let reason = reason.unwrap_or_else(|| format!("{by} asks to undo {id}"));
        let mut said = json!({ "reason": reason, "idempotency_key": request.idempotency_key });
        let mut undone = self.undone(done.steps()).await?;
        // A retry must come to the same steps as the request that it repeats.
        let agent = &done.first().intent().agent;
        if let Some(key) = Form::of_any(&said).idempotency_key(agent) {
            let name = agent.name.clone();
            let earlier = self.store.query(Read::Quick, move |view| view.find_by_key(&name, &key));
            if let Some(earlier) = earlier.await? {
                undone.retain(|_, undo| *undo < earlier.id());
            }
        }
        let mut type_all = || {
            let mut steps = Vec::new();
            for first in to_reverse(&done, &undone)? {
                let in_place = |why| match done {
                    Proposed::Batch(_) => of_step(first, why),
                    Proposed::One(_) => why,
                };
                let reversals = first.reversals().map_err(in_place)?;
                check_unchanged(&*setup, first).map_err(in_place)?;
                for reversal in reversals {
                    let params = reversal.params_after(first).map_err(in_place)?;
                    let (submission, undoing) =
                        submission(&*setup, first, reversal, params, &said, person)
                            .map_err(in_place)?;
                    let agent = first.intent().agent.clone();
                    steps.push(
                        Typed::of_undo(agent, submission, undoing, self.store.now())
                            .under(request.parent),
                    );
                    said["idempotency_key"] = Value::Null;
                }
            }
            match steps.len() {
                ..=MAX_STEPS => Ok(steps),
                count => Err(impossible(format!(
                    "It would take {count} steps, and a batch has at most {MAX_STEPS}"
                ))),
            }
        };
        let mut steps = match type_all() {
            Ok(steps) => steps,
            Err(why) => {
                let why = impossible(format!("It cannot be undone. {}", why.message));
                return Err(self.refuse_undo(done.first(), person, why).await);
            }
        };
        if steps.len() == 1 && matches!(done, Proposed::One(_)) {
            return Ok(self.propose_typed(setup, Ok(steps.remove(0)), wait).await?.into_any());
        }
        Ok(self.propose_steps(setup, steps, wait).await?.into_any())
    }

    pub async fn undone(&self, writes: &[Proposal]) -> Result<Undone, Refusal> {
        let executed = writes.iter().filter(|write| write.state() == State::Executed);
        let needed = executed.filter_map(|write| Some((write.id(), write.reversals().ok()?.len())));
        let needed = Vec::from_iter(needed);
        if needed.is_empty() {
            return Ok(Undone::new());
        }
        let found = self.store.query(Read::Quick, move |view| {
            let mut undone = Undone::new();
            for (write, reversals) in needed {
                let undos = view.executed_undos(write)?;
                undone.extend(
                    undos.last().filter(|_| undos.len() >= reversals).map(|it| (write, it.id())),
                );
            }
            Ok(undone)
        });
        Ok(found.await?)
    }

    async fn load_for(&self, asker: Asker<'_>, id: AnyId) -> Result<Proposed, Refusal> {
        let found = self.store.query(Read::Quick, move |view| match id {
            AnyId::Proposal(id) => Ok(view.load(id)?.map(Proposed::One)),
            AnyId::Batch(id) => Ok(view.load_batch(id)?.map(Proposed::Batch)),
        });
        let visible = found.await?.filter(|found| match asker {
            Asker::Agent(agent) => found.first().intent().agent.is_same_holder(agent),
            Asker::Person(person) => self.setup().audience(person).includes(found.first()),
        });
        visible.ok_or_else(Refusal::no_such_proposal)
    }

    async fn refuse_undo(
        self: &Arc<Self>,
        first: &Proposal,
        person: Option<&Person>,
        why: Failure,
    ) -> Refusal {
        let (intent, event) = (first.intent(), Event::Refused);
        let Some(person) = person.cloned() else {
            let asked = json!({ "action": intent.action, "params": { "undo": first.id() } });
            return self.refuse(&intent.agent.name, &asked, why.into()).await;
        };
        let entry = first.entry(Role::Gate, event);
        let audited =
            self.store.transact(Turn::ROUTINE, move |tx| audit_refusal(tx, entry, person, why));
        audited.await.unwrap_or_else(Refusal::from)
    }
}
