//! An action as users have it: a pinned component in the sandbox, and a connection in `egress`.

mod reads;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use writgate_core::{
    action::ActionSpec,
    budget::CallMemory,
    grant::ReadPermit,
    intent::Intent,
    lifecycle::run::{Cleared, ReadBack},
    names::ActionName,
    outcome::Reading,
    plan::{Fate, Receipt, Sent},
    value::Failure,
};
use writgate_egress::{Connection, Egress, Socket};
use writgate_sandbox::{Actions, PinnedAction, Writes};
use writgate_store::Clock;

use self::reads::{HurriedReads, TargetReads};
use crate::{
    action::{Action, Inspection, StopCheck},
    exchanges::Timed,
};

#[derive(Clone)]
struct Pinned {
    action: Arc<PinnedAction>,
    connection: Arc<Connection>,
}

pub fn pinned_actions(actions: &Actions, egress: &Egress) -> BTreeMap<ActionName, Arc<dyn Action>> {
    let with_connection = |(name, action): (&ActionName, &Arc<PinnedAction>)| {
        let connection = egress.connection(&action.spec.connection)?.clone();
        Some((name.clone(), Arc::new(Pinned { action: action.clone(), connection }) as _))
    };
    actions.iter().filter_map(with_connection).collect()
}

#[async_trait]
impl Action for Pinned {
    fn spec(&self) -> &ActionSpec {
        &self.action.spec
    }

    fn is_read(&self) -> bool {
        self.action.handler.is_read()
    }

    fn settle(&self) -> Duration {
        self.action.handler.manifest().settle
    }

    async fn inspect(&self, permit: &ReadPermit, clock: &Clock) -> Inspection {
        let (action, intent) = (&self.action, permit.intent());
        let reads = TargetReads::new(self, permit, clock);
        if !action.spec.halt
            && let Err(failure) = self.connection.check_login(permit, reads.lane()).await
        {
            return Inspection { facts: Err(failure), has_heard: false };
        }
        let mut hurried_facts = None;
        if action.spec.halt {
            let hurried = HurriedReads::new(reads.clone());
            let facts = action.inspect(intent, &intent.params, hurried.clone()).await;
            // Where the handler cannot do without the read, a late halt is better than none.
            hurried_facts = Some(facts).filter(|facts| facts.is_ok() || !hurried.gave_up());
        }
        let facts = match hurried_facts {
            Some(facts) => facts,
            None => action.inspect(intent, &intent.params, reads.clone()).await,
        };
        // A halt goes out even where a reply was withheld from its handler (P9).
        let is_halt_ready = action.spec.halt && facts.is_ok();
        let facts = if is_halt_ready { facts } else { reads.log().unless_withheld(facts) };
        Inspection { facts, has_heard: reads.has_heard() }
    }

    async fn apply(&self, intent: &Intent, writes: Arc<dyn Writes>) -> Result<Receipt, Failure> {
        self.action.apply(intent, &intent.params, writes).await
    }

    async fn check_guards(&self, permit: &ReadPermit) -> Result<bool, Failure> {
        if !self.connection.has_guards() {
            return Ok(false);
        }
        self.connection.check_guards(permit).await.map(|()| true)
    }

    async fn send(
        &self,
        write: Cleared,
        memory: &CallMemory,
        stops: StopCheck<'_>,
    ) -> (Fate, Option<Sent>) {
        let socket = if self.action.spec.halt { Socket::New } else { Socket::Pooled };
        let routes = &self.action.handler.manifest().routes;
        let timed = Timed::begin(&write.write().to_string());
        let (fate, sent) = self.connection.send(write, routes, socket, memory, stops).await;
        match (&sent, &fate) {
            (Some(Sent::Http(reply)), _) => timed.end(reply.status),
            (_, Fate::NotSent(why)) => timed.end(format_args!("not sent: {}", why.code)),
            _ => timed.end(fate.failure().map_or("ok", |why| why.code.as_str())),
        }
        (fate, sent)
    }

    async fn observe(
        &self,
        permit: &ReadPermit,
        receipt: Option<&Receipt>,
        clock: &Clock,
    ) -> ReadBack {
        let (intent, reads) = (permit.intent(), TargetReads::new(self, permit, clock));
        let observed = self.action.observe(intent, &intent.params, receipt, reads.clone()).await;
        let expect = intent.plan.as_ref().map_or(&[][..], |plan| &plan.expect);
        let names = self.action.handler.schema().fact_names();
        let facts = intent.facts.as_ref().map(|facts| (&names[..], facts));
        let log = reads.log();
        ReadBack { reading: Reading::of(expect, facts, observed, &log), retry_at: log.retry_at() }
    }
}
