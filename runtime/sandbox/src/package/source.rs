//! Packs an author's compiled code, WIT and manifest into one component.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::{Resolve, SourceMap, UnresolvedPackageGroup, WorldId};
use writgate_core::caps::Caps;
use writgate_schema::{DeclaredField, Schema, manifest::Manifest};

use super::{
    Exports, PackError, Package, PackedWit,
    contract::{Action, HOST_WIT, HostPackage},
    imports, interpreted, parse_manifest, sections,
};

/// A handler's WIT and manifest, checked without a compiler.
#[derive(derive_more::Debug)]
#[debug("the source of {}", manifest.name)]
pub struct Source {
    pub manifest: Manifest,
    pub schema: Schema,
    /// The functions that the WIT declares.
    pub steps: Vec<String>,
    exports: Exports,
    manifest_text: String,
    packed_wit: String,
    resolve: Resolve,
    world: WorldId,
}

/// The same inputs give the same bytes, whatever folder they are in.
pub fn pack(
    module_or_component: &[u8],
    wit_dir: &Path,
    manifest_text: &str,
) -> Result<Package, PackError> {
    let source = Source::read(wit_dir, manifest_text)?;
    if Parser::is_core_wasm(module_or_component) {
        source.pack(&componentize(module_or_component, &source.resolve, source.world)?)
    } else {
        source.pack(module_or_component)
    }
}

impl Source {
    pub fn read(wit_dir: &Path, manifest_text: &str) -> Result<Self, PackError> {
        let (resolve, world) = parse_wit(wit_dir)?;
        let action = Action::exported_by(&resolve, world)?;
        let (docs, manifest) = (action.doc_comments(), parse_manifest(manifest_text)?);
        let (schema, exports) = action.declare(&docs, &manifest)?;
        let packed_wit =
            serde_json::to_string(&PackedWit { signatures: action.signatures(), docs })
                .map_err(|error| PackError(error.to_string()))?;
        let (steps, manifest_text) = (action.steps(), manifest_text.into());
        Ok(Self { manifest, schema, steps, exports, manifest_text, packed_wit, resolve, world })
    }

    /// The WIT types of the params and of the facts.
    pub fn types(&self) -> (&[DeclaredField], Option<&[DeclaredField]>) {
        (&self.exports.params, self.exports.facts.as_deref())
    }

    /// For compilers that import all of a world, used or not: finds an import that would be refused.
    pub fn check_world_imports(&self) -> Result<(), PackError> {
        imports::check(&self.resolve, self.world, &self.manifest, self.exports.is_read).map(drop)
    }

    /// Packs a declared handler's program with the interpreter.
    pub fn pack_programs(
        &self,
        programs: &BTreeMap<String, Vec<u8>>,
        interfaces: &[&str],
    ) -> Result<Package, PackError> {
        self.pack(&interpreted::component(&self.resolve, self.world, programs, interfaces)?)
    }

    fn pack(&self, component: &[u8]) -> Result<Package, PackError> {
        let packed = sections::write(component, &self.manifest_text, &self.packed_wit)?;
        // No size limit here: each operator's own limit applies when the handler is registered.
        Package::open(packed, &Caps { component_bytes: usize::MAX, ..Caps::default() })
    }
}

/// Uses the host package that is built into the binary, and ignores the copy under `deps` that other
/// tools need.
fn parse_wit(dir: &Path) -> Result<(Resolve, WorldId), PackError> {
    let HostPackage { resolve, id: host } = HostPackage::get()?;
    let (mut resolve, host) = (resolve.clone(), resolve.packages[*host].name.clone());
    let main = parse_package(dir)?;
    let mut deps = Vec::new();
    if dir.join("deps").is_dir() {
        for path in entries(&dir.join("deps"))?.iter().filter(|path| path.is_dir() || is_wit(path))
        {
            deps.push(parse_package(path)?);
        }
    }
    deps.retain(|dep| !imports::covers(&host, &dep.main.name));
    // A WIT may name an earlier version of the host package, all of which today's has too.
    let named = [&main].into_iter().chain(&deps).flat_map(|group| group.main.foreign_deps.keys());
    let earlier = named.filter(|name| **name != host && imports::covers(&host, name));
    for name in earlier.map(ToString::to_string).collect::<BTreeSet<_>>() {
        let renamed =
            HOST_WIT.replacen(&format!("package {host};"), &format!("package {name};"), 1);
        resolve
            .push_source("host.wit", &renamed)
            .map_err(|error| PackError(format!("{error:#}")))?;
    }
    let package = resolve
        .push_groups(main, deps)
        .map_err(|error| with_remedy(error.render(&resolve.source_map)))?;
    let world = resolve.select_world(&[package], None).map_err(|_| {
        PackError::new(
            "a handler's WIT has exactly one world",
            "write `world handler { include writgate:host/imports@1.1.0; export action; }`",
        )
        .at(Some(dir.display()))
    })?;
    Ok((resolve, world))
}

fn parse_package(path: &Path) -> Result<UnresolvedPackageGroup, PackError> {
    let mut files = if path.is_dir() { entries(path)? } else { vec![path.to_owned()] };
    files.retain(|file| is_wit(file));
    if files.is_empty() {
        let error = PackError::new("no `.wit` file is there", "name the handler's `wit` folder");
        return Err(error.at(Some(path.display())));
    }
    let mut sources = SourceMap::new();
    for file in files {
        let text = fs::read_to_string(&file).map_err(|error| unreadable(&file, &error))?;
        // The parser takes a lone carriage return for part of a line.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        sources.push(&file, text);
    }
    sources.parse().map_err(|(sources, error)| with_remedy(error.render(&sources)))
}

/// Adds a hint to the parser's error for mistakes that come from habits of other languages.
fn with_remedy(rendered: String) -> PackError {
    let has = |words| rendered.lines().next().is_some_and(|line| line.contains(words));
    let remedy = if has("identifier") && !has("expected") {
        "WIT writes names and types in lower case with hyphens, as in `flag-name: string`"
    } else if has("found keyword") {
        "put `%` before a keyword to use it as a name, as in `%type`"
    } else if has("does not exist") || has("is not defined") {
        "the types are bool, string, u8 to u64, s8 to s64, list<T>, option<T>, and your own records and enums"
    } else {
        "compare it with the WIT that `writgate handler new` writes"
    };
    PackError(format!("{rendered}\n{remedy}"))
}

fn is_wit(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "wit")
}

fn entries(dir: &Path) -> Result<Vec<std::path::PathBuf>, PackError> {
    let paths =
        fs::read_dir(dir).and_then(|entries| entries.map(|each| Ok(each?.path())).collect());
    let mut paths: Vec<_> = paths.map_err(|error| unreadable(dir, &error))?;
    paths.sort();
    Ok(paths)
}

fn unreadable(path: &Path, error: &std::io::Error) -> PackError {
    let message = format!("cannot read {}: {error}", path.display());
    match error.kind() {
        std::io::ErrorKind::InvalidData => PackError::new(message, "save the file as UTF-8"),
        _ => PackError(message),
    }
}

fn componentize(module: &[u8], resolve: &Resolve, world: WorldId) -> Result<Vec<u8>, PackError> {
    // Bindings generators leave their world in the module. A module made without one gets the WIT's.
    let has_world = sections::outermost(module)?.iter().any(|payload| {
        matches!(payload, Payload::CustomSection(each) if each.name().starts_with("component-type"))
    });
    let mut module = module.to_vec();
    let embedded = if has_world {
        Ok(())
    } else {
        wit_component::embed_component_metadata(&mut module, resolve, world, StringEncoding::UTF8)
    };
    embedded
        .and_then(|()| ComponentEncoder::default().validate(true).module(&module)?.encode())
        .map_err(|error| {
            PackError::new(
                format_args!("the module does not fit the handler's world ({error:#})"),
                "compile it from this WIT, for `wasm32-unknown-unknown` or `wasm32-wasip2`",
            )
        })
}
