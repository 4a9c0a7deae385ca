//! A compiled handler, and the steps of an action that is pinned to it.

use std::{collections::BTreeMap, sync::Arc};

use wasmtime::component::{ComponentExportIndex, InstancePre, Val};
use writgate_core::{
    action::ActionSpec,
    code::Code,
    digest::Digest,
    names::{ActionName, AgentName, ProposalId},
    observation::Observation,
    plan::{Plan, Receipt},
    text::excerpt,
    time::Timestamp,
    value::{CUT, Failure, Fields},
};
use writgate_schema::{Schema, manifest::Manifest};

use crate::{
    Caller, Package, Reads, Writes,
    call::{self, Call, HandlerStep, records, returns},
    package::Exports,
    resources::Resources,
    slots::Work,
};

#[derive(derive_more::Debug)]
#[debug("{} {} ({digest})", manifest.name, manifest.version)]
pub struct Handler {
    resources: Arc<Resources>,
    linked: InstancePre<call::Guest>,
    functions: BTreeMap<&'static str, ComponentExportIndex>,
    digest: Digest,
    manifest: Manifest,
    schema: Schema,
    exports: Exports,
}

#[derive(Debug)]
pub struct PinnedAction {
    pub spec: ActionSpec,
    pub handler: Arc<Handler>,
}

pub type Actions = BTreeMap<ActionName, Arc<PinnedAction>>;

impl Handler {
    pub(crate) fn new(
        resources: Arc<Resources>,
        linked: InstancePre<call::Guest>,
        package: &Package,
    ) -> wasmtime::Result<Self> {
        let component = linked.component();
        component.initialize_copy_on_write_image()?;
        let action = component.get_export_index(None, &package.exports.interface);
        let functions = ["targets", "inspect", "plan", "apply", "observe"]
            .into_iter()
            .filter_map(|name| Some((name, component.get_export_index(Some(&action?), name)?)))
            .collect();
        Ok(Self {
            resources,
            linked,
            functions,
            digest: package.digest,
            manifest: package.manifest.clone(),
            schema: package.schema.clone(),
            exports: package.exports.clone(),
        })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether this is a read action's handler, which exports `inspect` alone.
    pub fn is_read(&self) -> bool {
        self.exports.is_read
    }
}

/// Each step runs in a fresh instance. A trap or an exceeded cap is returned as a [`Failure`].
impl PinnedAction {
    /// For a list of actions.
    pub fn kind(&self) -> &'static str {
        match (self.spec.halt, self.handler.is_read()) {
            (true, _) => "halt",
            (_, true) => "read",
            _ => "write",
        }
    }

    /// The targets that the params alone name. Empty if the handler has no `targets` step.
    pub async fn targets(
        &self,
        agent: Option<&AgentName>,
        params: &Fields,
    ) -> Result<Vec<String>, Failure> {
        if !self.handler.functions.contains_key("targets") {
            return Ok(Vec::new());
        }
        // There is no proposal yet, and this step may not ask for its id.
        let proposal = ProposalId::first_at(Timestamp::default());
        let caller = Caller { proposal, agent: agent.cloned() };
        let targets =
            returns::targets(self.call(caller, HandlerStep::Targets, params, None).await?.value)?;
        Manifest::check_named_targets(&targets)?;
        Ok(targets)
    }

    /// Returns facts that are within their bounds. Only a read action's are cut to fit, and then
    /// they say so under [`CUT`]: a write's decision rests on its facts being whole.
    pub async fn inspect(
        &self,
        caller: impl Into<Caller>,
        params: &Fields,
        reads: Arc<dyn Reads>,
    ) -> Result<Fields, Failure> {
        let schema = self.handler.schema.facts.as_ref().ok_or_else(|| missing_step("inspect"))?;
        let returned = self.call(caller, HandlerStep::Inspect(reads), params, None).await?;
        let mut facts = records::lift(schema, returned.value);
        let cut = match self.handler.is_read() {
            true => (schema.cut(&mut facts, call::MAX_TRANSFER_BYTES))
                .ok_or_else(|| returns::too_large("its answer", call::MAX_TRANSFER_BYTES))?,
            false => Vec::new(),
        };
        let mut facts = schema.check_facts(facts, &self.spec.settings).map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            let errors = excerpt(&errors.join("; "), returns::MESSAGE_CHARS);
            Failure::new(
                Code::InvalidFacts,
                format!("The handler's facts are out of bounds: {errors}"),
            )
        })?;
        if !cut.is_empty() {
            facts.insert(CUT.into(), cut.into());
        }
        Ok(facts)
    }

    /// Returns a plan that the manifest allows.
    pub async fn plan(
        &self,
        caller: impl Into<Caller>,
        params: &Fields,
        facts: Option<&Fields>,
    ) -> Result<Plan, Failure> {
        let Handler { schema, exports, manifest, .. } = &*self.handler;
        let facts = schema.facts.as_ref().zip(exports.facts.as_ref()).map(|(record, declared)| {
            let lowered = facts.and_then(|facts| records::lower(record, declared, facts));
            lowered.ok_or_else(|| type_mismatch("facts"))
        });
        let plan =
            returns::plan(self.call(caller, HandlerStep::Plan, params, facts.transpose()?).await?)?;
        manifest.check_plan(&plan)?;
        Ok(plan)
    }

    /// For a handler without an `apply`, the host asks for each write itself.
    pub async fn apply(
        &self,
        caller: impl Into<Caller>,
        params: &Fields,
        writes: Arc<dyn Writes>,
    ) -> Result<Receipt, Failure> {
        if self.handler.functions.contains_key("apply") {
            return returns::receipt(
                self.call(caller, HandlerStep::Apply(writes), params, None).await?.value,
            );
        }
        let (resources, Caller { agent, .. }) = (&self.handler.resources, caller.into());
        // Take a slot although no instance runs: slots also limit the connections to targets.
        let _slot = resources.slots.take(&agent, &self.spec, Work::Writing).await;
        let memory = resources.memory_for(agent, &self.spec);
        while writes.send_next(&memory).await?.is_some() {}
        Ok(Receipt::default())
    }

    pub async fn observe(
        &self,
        caller: impl Into<Caller>,
        params: &Fields,
        receipt: Option<&Receipt>,
        reads: Arc<dyn Reads>,
    ) -> Result<Observation, Failure> {
        let receipt = Val::Option(receipt.map(|Receipt { id }| {
            let id = Val::Option(id.clone().map(|id| Box::new(Val::String(id))));
            Box::new(Val::Record(vec![("id".into(), id)]))
        }));
        let returned =
            self.call(caller, HandlerStep::Observe(reads), params, Some(receipt)).await?;
        match returns::observation(returned.value)? {
            // A handler that has not read the target could only have made these values up (P4).
            Observation::Values(_) if !returned.has_read => {
                Err(call::misbehaved("reported values without having read the target"))
            }
            observation => Ok(observation),
        }
    }

    async fn call(
        &self,
        caller: impl Into<Caller>,
        step: HandlerStep,
        params: &Fields,
        second: Option<Val>,
    ) -> Result<call::Returned, Failure> {
        let Handler { resources, linked, functions, schema, exports, .. } = &*self.handler;
        let function = functions.get(step.name()).ok_or_else(|| missing_step(step.name()))?;
        let params = records::lower(&schema.params, &exports.params, params);
        let arguments: Vec<_> =
            [params.ok_or_else(|| type_mismatch("params"))?].into_iter().chain(second).collect();
        let work = match step {
            HandlerStep::Targets | HandlerStep::Plan => Work::Computing,
            _ if self.handler.is_read() => Work::Reading,
            _ => Work::Writing,
        };
        let call =
            Call { resources, linked, function, action: &self.spec, work, caller: caller.into() };
        // Boxed, so that the call's large state does not grow every future that awaits a step.
        Box::pin(call.run(step, &arguments)).await
    }
}

fn missing_step(step: &str) -> Failure {
    Failure::new(Code::HandlerMismatch, format!("The pinned handler has no `{step}`."))
}

fn type_mismatch(what: &str) -> Failure {
    Failure::new(
        Code::HandlerMismatch,
        format!("The {what} are not of the pinned handler's types."),
    )
}
