//! `writgate policy`: asks the policy what it would decide.

mod replay;

use std::{path::PathBuf, time::SystemTime};

use miette::Result;
use writgate_authoring::policy::{Hypothetical, Project, TEST_SUFFIX};
use writgate_config::Config;
use writgate_core::{names::AgentName, text::excerpt, time::Timestamp, value::Fields};
use writgate_problem::{CommandCode, Exit, Problem};

use super::propose;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum PolicyCommand {
    Test(Test),
    Explain(Explain),
    Replay(replay::Replay),
}

impl PolicyCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        match self {
            Self::Test(command) => return command.run(context, &config).await,
            Self::Explain(command) => command.run(context, &config).await,
            Self::Replay(command) => command.run(context, &config).await,
        }?;
        Ok(Exit::Success)
    }
}

/// Run the cases in policies/*.test.toml
#[derive(clap::Args)]
#[command(after_help = "\
A case also fails if a rule cannot be evaluated, or if the handler refuses to plan it.
A rule that no case matches is a warning. It exits with 1 if a case fails, and 2 if a file is wrong.

Examples:
  writgate policy test
  writgate policy test policies/refunds.test.toml --only 'above $50'
  writgate policy test --policy candidate/")]
pub(crate) struct Test {
    /// Files of cases [default: every *.test.toml in the policies folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// A folder or a file of rules to test, in place of the project's
    #[arg(long, value_name = "PATH")]
    policy: Option<PathBuf>,

    /// Run only the cases whose name holds this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

impl Test {
    async fn run(self, context: &Context, config: &Config) -> Result<Exit> {
        let project = Project::load(config, self.policy.as_deref(), &context.warn())?;
        let is_whole = self.files.is_empty() && self.only.is_none();
        let files = if self.files.is_empty() { project.test_files()? } else { self.files };
        if files.is_empty() {
            let message = format!("{} holds no *{TEST_SUFFIX}", config.paths.policies.display());
            Err(Problem::bad_input(CommandCode::NoCases, message)
                .help(format!("write the cases for rules.cedar into rules{TEST_SUFFIX}")))?;
        }
        let tested = project.test(&files, self.only.as_deref()).await?;
        let exit = context.output.case_results("policy", &tested.results)?;
        for rule in
            project.policies.rule_ids().filter(|id| is_whole && !tested.matched.contains(*id))
        {
            context.output.warn(format_args!("no case matches the rule `{rule}`"));
        }
        Ok(exit)
    }
}

/// Say which rules decide a proposal, and why
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate policy explain 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40
  writgate policy explain mail.send to=a@example.com subject=Hi body=Hello --agent support-bot
  writgate policy explain billing.refund.issue charge=ch_1 amount=9000 --agent support-bot \\
      --facts currency=usd paid=10000 refunded=0 disputed=false

Nothing is proposed and no target is read. A stored proposal is put to today's rules, and what
policy answered at the time is shown too. It exits with 3 if the handler refuses to plan it.")]
pub(crate) struct Explain {
    /// A stored proposal's id, or an action
    #[arg(value_name = "ID|ACTION")]
    subject: String,
    /// The action's params, as for `propose`
    params: Vec<String>,

    /// Who proposes the action
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentName>,
    /// What `inspect` would find, written like params
    #[arg(long, num_args = 1..)]
    facts: Vec<String>,
    /// When it is decided [default: when the stored one was proposed, or now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// A folder or a file of rules to ask, in place of the project's
    #[arg(long, value_name = "PATH")]
    policy: Option<PathBuf>,
}

impl Explain {
    async fn run(self, context: &Context, config: &Config) -> Result<()> {
        let project = Project::load(config, self.policy.as_deref(), &context.warn())?;
        let explained = match self.subject.parse() {
            Ok(_) if self.agent.is_some() || !self.params.is_empty() || !self.facts.is_empty() => {
                let message = "a stored proposal has its own agent, params and facts";
                Err(Problem::bad_input(CommandCode::Usage, message)
                    .help("give its id alone, or an action in place of the id"))
            }
            Ok(id) => project.explain_stored(id, self.at).await,
            Err(_) => project.explain(self.hypothetical()?).await,
        }?;
        if self.policy.is_none() {
            writgate_admin::check::stale_processes(config)
                .await
                .iter()
                .for_each(|it| context.output.warn(it));
        }
        context.output.result(&explained, &explained)
    }

    fn hypothetical(&self) -> Result<Hypothetical<'_>, Problem> {
        let agent = self.agent.as_ref().ok_or_else(|| {
            let subject = excerpt(&self.subject, 100);
            Problem::bad_input(CommandCode::Usage, format!("`{subject}` is not a proposal's id"))
                .help("for an action, say who proposes it with --agent NAME")
        })?;
        let (params, facts) = (fields(&self.params)?, fields(&self.facts)?);
        let at = self.at.unwrap_or_else(|| SystemTime::now().into());
        Ok(Hypothetical { agent, attributes: None, action: &self.subject, params, facts, at })
    }
}

fn fields(arguments: &[String]) -> Result<Fields, Problem> {
    serde_json::from_value(propose::params(arguments)?).map_err(|_| {
        Problem::bad_input(CommandCode::Usage, "params and facts are each one JSON object")
    })
}
