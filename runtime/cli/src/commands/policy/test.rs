//! `writgate policy test`: runs the cases that are kept beside the policies.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use miette::Result;
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;
use writgate_core::{
    names::AgentName,
    time::Timestamp,
    value::{Fields, NamedValues},
};
use writgate_policy::{Explanation, Finding, Outcome, Policies};
use writgate_problem::{Exit, Problem};

use super::{
    Project,
    decision::{Answer, Decision},
    explain,
    supposing::{Obstacle, Planner, Supposition},
};
use crate::{
    cases::{
        Trial, {self},
    },
    context::Context,
};

const SUFFIX: &str = ".test.toml";

/// Run the cases in policies/*.test.toml
#[derive(clap::Args)]
#[command(after_help = "\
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    defaults: Defaults,
    #[serde(default)]
    case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Defaults {
    agent: Option<AgentName>,
    action: Option<String>,
    params: Fields,
    facts: Fields,
    at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: Spanned<String>,
    agent: Option<AgentName>,
    attributes: Option<NamedValues>,
    action: Option<String>,
    #[serde(default)]
    params: Fields,
    #[serde(default)]
    facts: Fields,
    at: Option<Timestamp>,
    expect: Answer,
    rules: Option<BTreeSet<String>>,
    approvers: Option<BTreeSet<String>>,
}

struct Session<'a> {
    policies: Policies,
    planner: Planner<'a>,
    only: Option<String>,
    trials: Vec<Trial>,
    /// The rules that some case has matched.
    matched: BTreeSet<String>,
}

impl Test {
    pub(super) async fn run(self, context: &Context, project: &Project) -> Result<Exit> {
        let is_whole = self.files.is_empty() && self.only.is_none();
        let policies = project.policies(context, self.policy.as_ref())?;
        let mut session = Session::new(project, policies, self.only)?;
        let folder = &project.config.paths.policies;
        let files = if self.files.is_empty() { test_files(folder)? } else { self.files };
        if files.is_empty() {
            let message = format!("{} holds no *{SUFFIX}", folder.display());
            Err(Problem::bad_input("no-cases", message)
                .help(format!("write the cases for rules.cedar into rules{SUFFIX}")))?;
        }
        for file in &files {
            session.run_file(file).await?;
        }
        let exit = cases::report(context.output, "policy", &session.trials)?;
        let untested = session.policies.rule_ids().filter(|id| !session.matched.contains(*id));
        for rule in untested.filter(|_| is_whole) {
            context.output.warn(format_args!("no case matches the rule `{rule}`"));
        }
        Ok(exit)
    }
}

/// Every case in the policies folder.
pub(super) async fn run_all(context: &Context, project: &Project) -> Result<Vec<Trial>> {
    let mut session = Session::new(project, project.policies(context, None)?, None)?;
    for file in test_files(&project.config.paths.policies)? {
        session.run_file(&file).await?;
    }
    Ok(session.trials)
}

impl<'a> Session<'a> {
    fn new(
        project: &'a Project,
        policies: Policies,
        only: Option<String>,
    ) -> Result<Self, Problem> {
        let planner = Planner::new(project)?;
        Ok(Self { policies, planner, only, trials: Vec::new(), matched: BTreeSet::new() })
    }

    async fn run_file(&mut self, path: &Path) -> Result<(), Problem> {
        let source = cases::read(path)?;
        let File { defaults, case: all, .. } = source.parse()?;
        for (index, case) in all.iter().enumerate() {
            let name = case.name.get_ref();
            if self.only.as_ref().is_some_and(|part| !name.contains(part)) {
                continue;
            }
            let mistake =
                |key, message| source.problem(&["case", &index.to_string(), key], message);
            let lacks = |key| mistake(key, format!("the case has no `{key}`, nor has [defaults]"));
            let action = case.action.as_ref().or(defaults.action.as_ref());
            // Another action has other fields.
            let inherits = defaults.action.is_none() || action == defaults.action.as_ref();
            let over = |default, own: &Fields| match inherits {
                true => cases::over(default, own),
                false => own.clone(),
            };
            let given_time = case.at.or(defaults.at);
            let at = given_time.unwrap_or_else(|| SystemTime::now().into());
            let supposition = Supposition {
                agent: case
                    .agent
                    .as_ref()
                    .or(defaults.agent.as_ref())
                    .ok_or_else(|| lacks("agent"))?,
                attributes: case.attributes.as_ref(),
                action: action.ok_or_else(|| lacks("action"))?,
                params: over(&defaults.params, &case.params),
                facts: over(&defaults.facts, &case.facts),
                at,
            };
            let differences = match self.planner.intent(supposition).await {
                Err(Obstacle::Mistake(key, message)) => return Err(mistake(key, message)),
                Err(Obstacle::Refused(why)) => {
                    vec![format!("the handler refuses it before policy is asked: {why}")]
                }
                Ok(intent) => {
                    let explanation = self.policies.explain(&intent, at);
                    let matched =
                        explanation.findings.iter().filter(|it| it.outcome == Outcome::Matched);
                    self.matched.extend(matched.map(|finding| finding.rule.clone()));
                    differences(case, &explanation, given_time.is_some())
                }
            };
            let place = Some(cases::place(&source, &case.name));
            self.trials.push(Trial { name: name.clone(), place, differences });
        }
        Ok(())
    }
}

fn differences(case: &Case, explanation: &Explanation, has_time: bool) -> Vec<String> {
    if let Some(finding) = explanation.findings.iter().find(|it| !has_time && reads_the_time(it)) {
        return vec![format!(
            "the rule `{}` reads the time; give one, like `at = 2030-01-31T12:00:00Z`",
            finding.rule
        )];
    }
    let found = Decision::of(&explanation.ruling);
    let mut lines = Vec::new();
    if found.answer != case.expect {
        lines.push(format!("expected {}, found {found}", case.expect));
    }
    for (key, expected, found) in
        [("rules", &case.rules, &found.rules), ("approvers", &case.approvers, &found.approvers)]
    {
        if let Some(expected) = expected.as_ref().filter(|expected| *expected != found) {
            lines.push(format!("{key}: expected {}, found {}", json!(expected), json!(found)));
        }
    }
    // A rule that cannot be evaluated blocks, but not for the reason that the case was written for.
    let has_failed = |finding: &Finding| matches!(finding.outcome, Outcome::Failed { .. });
    if !lines.is_empty() || explanation.findings.iter().any(has_failed) {
        lines.extend(explain::findings(explanation));
    }
    lines
}

fn reads_the_time(finding: &Finding) -> bool {
    finding.values.keys().any(|path| path == "context.now" || path.starts_with("context.clock"))
}

fn test_files(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| Problem::file("read the folder", folder, &error))?;
    let is_test = |entry: &&fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        name.ends_with(SUFFIX) && !name.starts_with('.')
    };
    let mut files: Vec<_> = entries.iter().filter(is_test).map(fs::DirEntry::path).collect();
    files.sort();
    Ok(files)
}
