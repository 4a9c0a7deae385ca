//! Checks that a world exports a read action or a write action.
//!
//! The same check runs on the author's WIT, where it can name a line, and on the component's real types.

use std::{collections::BTreeMap, sync::LazyLock};

use wit_parser::{
    Field, Function, Interface, PackageId, Resolve, Span, Type, TypeDefKind, WorldId, WorldItem,
};
use writgate_core::text::did_you_mean;
use writgate_schema::{
    Declared, DeclaredField, Record, Schema, SettingNames,
    manifest::{Manifest, SettingType},
};

use super::{
    Exports, PackError,
    types::{self, DocComments, kind_of, structure},
};

/// The host package, `writgate:host`.
pub const HOST_WIT: &str = include_str!("../../../../wit/host.wit");

const STEPS: [&str; 5] = ["targets", "inspect", "plan", "apply", "observe"];

pub(super) struct HostPackage {
    pub(super) resolve: Resolve,
    pub(super) id: PackageId,
}

impl HostPackage {
    pub(super) fn get() -> Result<&'static Self, PackError> {
        static PARSED: LazyLock<Result<HostPackage, String>> = LazyLock::new(|| {
            let mut resolve = Resolve::new();
            let id = resolve.push_source("host.wit", HOST_WIT);
            Ok(HostPackage { id: id.map_err(|error| format!("{error:#}"))?, resolve })
        });
        PARSED.as_ref().map_err(|error| PackError(error.clone()))
    }

    pub(super) fn interface(&self, name: &str) -> Option<&Interface> {
        self.resolve.packages[self.id].interfaces.get(name).map(|id| &self.resolve.interfaces[*id])
    }

    fn structure(&self, name: &str) -> String {
        let id = self.interface("types").and_then(|interface| interface.types.get(name));
        id.map(|id| structure(&self.resolve, Type::Id(*id))).unwrap_or_default()
    }
}

/// An exported `action` interface whose functions have the right signatures.
pub(super) struct Action<'a> {
    resolve: &'a Resolve,
    interface: &'a Interface,
    pub(super) export_name: String,
    params: Type,
    facts: Option<Type>,
    pub(super) is_read: bool,
}

impl<'a> Action<'a> {
    /// Other exports, which some toolchains add, are never called.
    pub(super) fn exported_by(resolve: &'a Resolve, world: WorldId) -> Result<Self, PackError> {
        let world = &resolve.worlds[world];
        let mut actions = world.exports.iter().filter_map(|(key, item)| {
            let WorldItem::Interface { id, .. } = item else { return None };
            let (interface, name) = (&resolve.interfaces[*id], resolve.name_world_key(key));
            (interface.name.as_ref().unwrap_or(&name) == "action").then_some((name, interface))
        });
        let (Some((export_name, interface)), None) = (actions.next(), actions.next()) else {
            return Err(PackError::new(
                "a handler exports exactly one interface named `action`",
                "declare `interface action { … }`, and put `export action;` into the world",
            )
            .at(place(resolve, world.span)));
        };

        let functions = &interface.functions;
        if let Some(odd) = functions.values().find(|each| !STEPS.contains(&each.name.as_str())) {
            let remedy = did_you_mean(&odd.name, STEPS).unwrap_or_else(|| {
                "an action has only `targets`, `inspect`, `plan`, `apply` and `observe`".into()
            });
            let cause = format_args!("`{}` is not a step", odd.name);
            return Err(PackError::new(cause, remedy).at(place(resolve, odd.span)));
        }
        let inspect = functions.get("inspect");
        let is_read = inspect.is_some() && functions.len() == 1;
        let missing = ["plan", "observe"].into_iter().find(|step| !functions.contains_key(*step));
        let first = inspect.or(functions.get("plan")).filter(|_| is_read || missing.is_none());
        let Some(first) = first else {
            return Err(PackError::new(
                format_args!("`action` has no `{}`", missing.unwrap_or("plan")),
                "a write action has `plan` and `observe`, and a read action `inspect` alone",
            )
            .at(place(resolve, interface.span)));
        };

        if let Some(targets) = functions.get("targets").filter(|_| inspect.is_none()) {
            return Err(PackError::new(
                "`targets` names targets before `inspect` reads them, and this action has no `inspect`",
                "remove `targets`: policy judges the plan before anything is read",
            )
            .at(place(resolve, targets.span)));
        }

        let is_record = |ty: &Type| matches!(kind_of(resolve, *ty), Some(TypeDefKind::Record(_)));
        let misdeclared = || wrong_signature(resolve, first, inspect.is_some());
        let params = first.params.first().map(|param| param.ty);
        let params = params.filter(is_record).ok_or_else(misdeclared)?;
        let facts =
            inspect.map(|inspect| match inspect.result.and_then(|ty| kind_of(resolve, ty)) {
                Some(TypeDefKind::Result(result)) => {
                    result.ok.filter(is_record).ok_or_else(misdeclared)
                }
                _ => Err(misdeclared()),
            });
        let action =
            Self { resolve, interface, export_name, params, facts: facts.transpose()?, is_read };
        action.check_signatures()?;
        Ok(action)
    }

    fn check_signatures(&self) -> Result<(), PackError> {
        let host = HostPackage::get()?;
        let params = structure(self.resolve, self.params);
        let facts = self.facts.map(|facts| structure(self.resolve, facts));
        let (receipt, failure) = (host.structure("receipt"), host.structure("failure"));
        for (name, function) in &self.interface.functions {
            let (second, returned) = match name.as_str() {
                "targets" => (None, "list<string>".into()),
                "inspect" => (None, facts.clone().unwrap_or_default()),
                "plan" => (facts.clone(), host.structure("write-plan")),
                "apply" => (None, receipt.clone()),
                _ => (Some(format!("option<{receipt}>")), host.structure("observation")),
            };
            let second = second.map(|ty| format!(",{ty}")).unwrap_or_default();
            let expected = format!("{name}({params}{second})result<{returned},{failure}>");
            if types::signature(self.resolve, function) != expected {
                return Err(wrong_signature(self.resolve, function, facts.is_some()));
            }
        }
        Ok(())
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = &'a Function> {
        self.interface.functions.values()
    }

    pub(super) fn steps(&self) -> Vec<String> {
        self.interface.functions.keys().cloned().collect()
    }

    /// The steps' signatures, which identify one version of an action's types.
    pub(super) fn signatures(&self) -> Vec<String> {
        let first = STEPS.iter().filter_map(|name| self.interface.functions.get(*name));
        first.map(|function| types::signature(self.resolve, function)).collect()
    }

    fn fields(&self) -> BTreeMap<String, &'a Field> {
        let mut fields = BTreeMap::new();
        types::fields_below(self.resolve, self.params, "params", &mut fields);
        if let Some(facts) = self.facts {
            types::fields_below(self.resolve, facts, "facts", &mut fields);
        }
        fields
    }

    pub(super) fn doc_comments(&self) -> DocComments {
        let fields = self.fields().into_iter();
        fields.filter_map(|(path, field)| Some((path, field.docs.contents.clone()?))).collect()
    }

    /// Gives params and facts the bounds that `docs` state. Reports every field at fault.
    pub(super) fn declare(
        &self,
        docs: &DocComments,
        manifest: &Manifest,
    ) -> Result<(Schema, Exports), PackError> {
        self.check_routes(manifest)?;
        let named = |kinds: &[SettingType]| -> Vec<_> {
            let found = manifest.settings.iter().filter(|(_, each)| kinds.contains(&each.kind));
            found.map(|(name, _)| name.as_str()).collect()
        };
        let texts = named(&[SettingType::Text, SettingType::List, SettingType::Map]);
        let integers = named(&[SettingType::Integer]);
        let settings = SettingNames { texts: &texts, integers: &integers };
        let places = self.fields();
        let mut faults = Vec::new();
        let mut declare = |name: &str, ty: Type| -> (Record, Vec<DeclaredField>) {
            let fields = match types::declared(self.resolve, ty, name, docs) {
                Declared::Record(fields) => fields,
                _ => Vec::new(),
            };
            let record = Record::declare(&fields, settings).unwrap_or_else(|errors| {
                faults.extend(errors.into_iter().map(|error| {
                    let path = [vec![name.to_owned()], error.field].concat().join(".");
                    let place = places.get(&path).and_then(|field| place(self.resolve, field.span));
                    PackError::new(format_args!("`{path}`: {}", error.message), error.remedy)
                        .at(place)
                        .0
                }));
                Record::default()
            });
            (record, fields)
        };
        let (params_record, params) = declare("params", self.params);
        let (facts_record, facts) = self.facts.map(|facts| declare("facts", facts)).unzip();
        if !faults.is_empty() {
            return Err(PackError(faults.join("\n")));
        }
        Ok((
            Schema { params: params_record, facts: facts_record },
            Exports { interface: self.export_name.clone(), params, facts, is_read: self.is_read },
        ))
    }

    fn check_routes(&self, manifest: &Manifest) -> Result<(), PackError> {
        let (cause, remedy) = match (self.is_read, manifest.routes.write.is_empty()) {
            (true, false) => (
                "this is a read action (it exports `inspect` alone), but it has write routes",
                "remove `write` from [routes]",
            ),
            (false, true) => (
                "this is a write action, but it has no write route",
                "list what it writes as `write` under [routes]",
            ),
            _ => return Ok(()),
        };
        Err(PackError::new(cause, remedy).at(Some("handler.toml")))
    }
}

fn wrong_signature(resolve: &Resolve, function: &Function, has_facts: bool) -> PackError {
    let name = &function.name;
    let right = match name.as_str() {
        "targets" => "(params: params) -> result<list<string>, failure>",
        "inspect" => "(params: params) -> result<facts, failure>",
        "plan" if has_facts => "(params: params, facts: facts) -> result<write-plan, failure>",
        "plan" => "(params: params) -> result<write-plan, failure>",
        "apply" => "(params: params) -> result<receipt, failure>",
        _ => "(params: params, receipt: option<receipt>) -> result<observation, failure>",
    };
    PackError::new(
        format_args!("`{name}` has the wrong signature"),
        format_args!(
            "declare it as `{name}: func{right};`, with records of your own for `params` and \
             `facts`, and the other types from `writgate:host/types`"
        ),
    )
    .at(place(resolve, function.span))
}

/// File, line and column. Types that were read from a component have none.
pub(super) fn place(resolve: &Resolve, span: Span) -> Option<String> {
    span.is_known().then(|| resolve.render_location(span))
}
