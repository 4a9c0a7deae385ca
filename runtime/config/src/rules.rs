//! The policy files and `[[limits]]`, checked against the pinned actions.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use miette::Result;
use writgate_core::actor;
use writgate_core::{action::ActionSpec, limits::Limit};
use writgate_policy::{ActionSchema, Policies, PolicyFile, Principals};
use writgate_problem::{FileResult, Problem};
use writgate_sandbox::{Actions, Package};

use super::Config;
use crate::files;

impl Config {
    pub fn policies(&self, actions: &Actions) -> Result<Policies> {
        let files = policy_files(&self.paths.policies)?;
        Ok(Policies::load(&files, &schemas_of(actions), &self.principals()?)?)
    }

    pub fn limits(&self, actions: &Actions) -> Result<Vec<Limit>, Problem> {
        self.check_limits(&schemas_of(actions))?;
        Ok(self.tables.limits.clone())
    }

    /// Whether pins, policy and limits still fit together, as after an edit. Nothing is compiled.
    pub fn check_rules(&self) -> Result<Policies> {
        self.check_rules_with(&self.packages()?)
    }

    /// The same, with these in place of the pinned actions.
    pub fn check_rules_with(&self, packages: &[(ActionSpec, Arc<Package>)]) -> Result<Policies> {
        let schemas: Vec<_> =
            packages.iter().map(|(spec, package)| packaged_schema(spec, package)).collect();
        let files = policy_files(&self.paths.policies)?;
        let policies = Policies::load(&files, &schemas, &self.principals()?)?;
        self.check_limits(&schemas)?;
        Ok(policies)
    }

    pub fn principals(&self) -> Result<Principals, Problem> {
        let agents = self.tables.agents.iter().map(|(name, table)| table.as_policy_sees(name));
        let mut principals = Principals::of(&agents.collect::<Vec<_>>()).map_err(|conflict| {
            self.problem(&["agents", &conflict.agent, "attributes", &conflict.attribute], &conflict)
        })?;
        let mut rules = self.tables.agents.values().filter_map(|table| table.actor.as_ref());
        if rules.any(|rule| !rule.is_required()) {
            let all = principals.attributes.iter_mut();
            all.filter(|(name, _)| actor::ATTRIBUTES.contains(&name.as_str()))
                .for_each(|(_, attribute)| attribute.required = false);
        }
        let groups = self.tables.people.values().flat_map(|person| &person.groups);
        let groups = groups.map(ToString::to_string).collect();
        // A login provider can bring groups that the config does not know.
        Ok(Principals { groups: self.tables.oidc.is_none().then_some(groups), ..principals })
    }

    fn check_limits(&self, actions: &[ActionSchema]) -> Result<(), Problem> {
        let is_halt = |action: &ActionSchema| {
            self.tables.actions.get(action.name).is_some_and(|table| table.halt)
        };
        let counted = actions.iter().filter(|action| !action.is_read && !is_halt(action));
        let counted: Vec<_> = counted.map(|action| (action.name, action.schema)).collect();
        let mut names = BTreeSet::new();
        Problem::all(self.tables.limits.iter().enumerate().filter_map(|(index, limit)| {
            let at = |key, message| self.problem(&["limits", &index.to_string(), key], message);
            if !names.insert(&limit.name) {
                let name = &limit.name;
                let message = format!("an earlier limit is named `{name}` too; give each its own");
                return Some(at("name", message));
            }
            writgate_schema::check_limit(limit, &counted)
                .err()
                .map(|error| at(error.key, error.message))
        }))
    }

    /// Files that look like policy but are not loaded. An operator would wrongly rely on their rules.
    pub fn ignored_policy_files(&self) -> Result<Vec<PathBuf>, Problem> {
        let mut left_out = Vec::new();
        for path in files::list(&self.paths.policies)?.into_iter().filter(|path| !is_policy(path)) {
            if path.is_dir() {
                left_out.extend(files::list(&path)?.into_iter().filter(|inner| is_policy(inner)));
            } else if path.file_stem().is_some_and(|stem| is_policy(Path::new(stem))) {
                left_out.push(path);
            }
        }
        Ok(left_out)
    }
}

fn schemas_of(actions: &Actions) -> Vec<ActionSchema<'_>> {
    let schemas = actions.values().map(|action| ActionSchema {
        name: &action.spec.name,
        connection: &action.spec.connection,
        schema: action.handler.schema(),
        is_read: action.handler.is_read(),
    });
    schemas.collect()
}

/// What policy needs to know of an action, without compiling its handler.
pub fn packaged_schema<'a>(spec: &'a ActionSpec, package: &'a Package) -> ActionSchema<'a> {
    ActionSchema {
        name: &spec.name,
        connection: &spec.connection,
        schema: &package.schema,
        is_read: package.is_read(),
    }
}

/// Every `*.cedar` in `folder`, in the order of their names.
pub fn policy_files(folder: &Path) -> Result<Vec<PolicyFile>, Problem> {
    // A rule without an `@id` is named after its file, so the name must not depend on the current folder.
    let within = folder.parent().unwrap_or(Path::new(""));
    let read = |path: PathBuf| {
        let name = path.strip_prefix(within).unwrap_or(&path).display().to_string();
        let text = fs::read_to_string(&path).or_cannot("read", &path)?;
        Ok(PolicyFile { name, text })
    };
    policy_paths(folder)?.into_iter().map(read).collect()
}

pub(crate) fn policy_paths(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    Ok(files::list(folder)?.into_iter().filter(|path| is_policy(path)).collect())
}

fn is_policy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cedar"))
}
