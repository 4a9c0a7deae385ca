//! Runs the cases that are kept beside the policies.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::SystemTime,
};

use miette::Result;
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;
use writgate_config::files;
use writgate_core::{
    names::AgentName,
    time::Timestamp,
    value::{Fields, NamedValues},
};
use writgate_policy::{Explanation, Finding, Outcome};
use writgate_problem::Problem;

use super::{
    Project,
    decision::{Answer, Decision},
    explain,
    hypothetical::{Hypothetical, NoIntent, Planner},
};
use crate::cases::{self, CaseResult};

pub const TEST_SUFFIX: &str = ".test.toml";

type File = cases::File<Defaults, Case>;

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

#[derive(Default)]
pub struct Tested {
    pub results: Vec<CaseResult>,
    /// The rules that some case has matched.
    pub matched: BTreeSet<String>,
}

impl Project<'_> {
    /// Every file of cases in the policies folder.
    pub fn test_files(&self) -> Result<Vec<PathBuf>, Problem> {
        let mut files = files::list(&self.config.paths.policies)?;
        files.retain(|path| path.to_string_lossy().to_lowercase().ends_with(TEST_SUFFIX));
        Ok(files)
    }

    /// Runs the cases in `files`, or only those whose name contains the text `only`.
    pub async fn test(&self, files: &[PathBuf], only: Option<&str>) -> Result<Tested, Problem> {
        let (mut planner, mut tested) = (Planner::new(self)?, Tested::default());
        for file in files {
            self.test_file(file, only, &mut planner, &mut tested).await?;
        }
        Ok(tested)
    }

    async fn test_file(
        &self,
        path: &Path,
        only: Option<&str>,
        planner: &mut Planner<'_>,
        tested: &mut Tested,
    ) -> Result<(), Problem> {
        let source = cases::read(path)?;
        let File { defaults, case: all, .. } = source.parse()?;
        for (index, case) in all.iter().enumerate() {
            let name = case.name.get_ref();
            if only.is_some_and(|part| !name.contains(part)) {
                continue;
            }
            let mistake =
                |key, message| source.problem(&["case", &index.to_string(), key], message);
            let lacks = |key| mistake(key, format!("the case has no `{key}`, nor has [defaults]"));
            let action = case.action.as_ref().or(defaults.action.as_ref());
            // A case for another action than the default one has other fields, so it inherits none.
            let inherits = defaults.action.is_none() || action == defaults.action.as_ref();
            let over = |default, own: &Fields| match inherits {
                true => cases::with_defaults(default, own),
                false => own.clone(),
            };
            let given_time = case.at.or(defaults.at);
            let at = given_time.unwrap_or_else(|| SystemTime::now().into());
            let agent = case.agent.as_ref().or(defaults.agent.as_ref());
            let proposal = Hypothetical {
                agent: agent.ok_or_else(|| lacks("agent"))?,
                attributes: case.attributes.as_ref(),
                action: action.ok_or_else(|| lacks("action"))?,
                params: over(&defaults.params, &case.params),
                facts: over(&defaults.facts, &case.facts),
                at,
            };
            let differences = match planner.intent(proposal).await {
                Err(NoIntent::Mistake(key, message)) => return Err(mistake(key, message)),
                Err(NoIntent::Refused(why)) => {
                    vec![format!("the handler refuses it before policy is asked: {why}")]
                }
                Ok(intent) => {
                    let explanation = self.policies.explain(&intent, at);
                    let matched =
                        explanation.findings.iter().filter(|it| it.outcome == Outcome::Matched);
                    tested.matched.extend(matched.map(|finding| finding.rule.clone()));
                    differences(case, &explanation, given_time.is_some())
                }
            };
            let place = Some(cases::place(&source, &case.name));
            tested.results.push(CaseResult { name: name.clone(), place, differences });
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
        lines.extend(explain::describe(&explanation.findings));
    }
    lines
}

fn reads_the_time(finding: &Finding) -> bool {
    finding.values.keys().any(|path| path == "context.now" || path.starts_with("context.clock"))
}
