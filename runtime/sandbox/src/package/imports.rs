//! Checks that a component imports only what its manifest and its kind of action can use.

use wit_parser::{Interface, PackageName, Resolve, WorldId, WorldItem};
use writgate_schema::manifest::{ConnectionKind, Manifest};

use super::{
    PackError,
    contract::{HostPackage, place},
    types::signature,
};

/// The WASI 0.2 packages that the host links, with no files or sockets behind them. Python imports
/// them all, used or not.
const WASI: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// Returns the names of the imports that have functions.
pub(super) fn check(
    resolve: &Resolve,
    world: WorldId,
    manifest: &Manifest,
    is_read: bool,
) -> Result<Vec<String>, PackError> {
    let host = HostPackage::get()?;
    let host_name = &host.resolve.packages[host.id].name;
    let mut names = Vec::new();
    for (key, item) in &resolve.worlds[world].imports {
        let name = resolve.name_world_key(key);
        let refuse = |cause: &str, remedy: &str| {
            let error =
                PackError::new(format_args!("the handler imports `{name}`, {cause}"), remedy);
            Err(error.at(place(resolve, resolve.worlds[world].span)))
        };
        let foreign = "which the host does not provide";
        let only_host = "a handler imports only `writgate:host` and WASI 0.2";
        let interface = match item {
            WorldItem::Interface { id, .. } => &resolve.interfaces[*id],
            WorldItem::Type { .. } => continue,
            WorldItem::Function(_) => return refuse(foreign, only_host),
        };
        // Types alone give a guest nothing to call.
        if interface.functions.is_empty() {
            continue;
        }
        let Some(package) = interface.package.map(|id| &resolve.packages[id].name) else {
            return refuse(foreign, only_host);
        };
        let is_0_2 = package.version.as_ref().is_some_and(|v| (v.major, v.minor) == (0, 2));
        match (package.namespace.as_str(), package.name.as_str()) {
            ("wasi", "http") => {
                return refuse(
                    "but a handler has no network of its own",
                    "read through `writgate:host/http` (with jco, pass `--disable http fetch-event`)",
                );
            }
            ("wasi", wasi) if is_0_2 && WASI.contains(&wasi) => {}
            ("writgate", "host")
                if !covers(host_name, package) || !fits(host, resolve, interface) =>
            {
                return refuse(
                    &format!("which is not as this Writgate's `{host_name}` has it"),
                    "upgrade Writgate, or compile the handler against this version's host package",
                );
            }
            ("writgate", "host") => {
                let own_name = interface.name.as_deref().unwrap_or_default();
                if let Some(cause) = why_unusable(own_name, manifest.connection, is_read) {
                    return refuse(
                        &cause,
                        "stop calling it; in Python and TypeScript, which import all of a world, \
                         give the world an `import` of each interface in use, and no `include`",
                    );
                }
            }
            _ => return refuse(foreign, only_host),
        }
        names.push(name);
    }
    Ok(names)
}

/// Why such a handler may not import the host's interface of this name.
fn why_unusable(interface: &str, kind: ConnectionKind, is_read: bool) -> Option<String> {
    let needed = match interface {
        "http" | "documents" | "bodies" | "placeholders" => ConnectionKind::Http,
        "sql" => ConnectionKind::Postgres,
        "mail" => ConnectionKind::Smtp,
        "tools" => ConnectionKind::Mcp,
        "write" | "undo" | "batches" if is_read => return Some("but it is a read action".into()),
        "write" if kind == ConnectionKind::Mcp => {
            return Some("but a tool is called with `tools.call-next`".into());
        }
        _ => kind,
    };
    (needed != kind).then(|| format!("but the manifest's `connection` is not \"{needed}\""))
}

/// The linker resolves an import of an earlier version with the same major number to the host's.
pub(super) fn covers(host: &PackageName, wanted: &PackageName) -> bool {
    let versions = host.version.as_ref().zip(wanted.version.as_ref());
    (&host.namespace, &host.name) == (&wanted.namespace, &wanted.name)
        && versions.is_some_and(|(host, wanted)| host.major == wanted.major && wanted <= host)
}

/// Each imported function is one of the host's, with the same types.
fn fits(host: &HostPackage, resolve: &Resolve, imported: &Interface) -> bool {
    let offered = imported.name.as_deref().and_then(|name| host.interface(name));
    imported.functions.iter().all(|(name, function)| {
        let offered = offered.and_then(|interface| interface.functions.get(name));
        offered.is_some_and(|each| signature(&host.resolve, each) == signature(resolve, function))
    })
}
