//! `handler import`: reads a description or a list of tools, and writes the folders of the handlers that are derived from it.

mod folder;

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::Serialize;
use writgate_config::Config;
use writgate_core::{code::Code, text::excerpt};
use writgate_import::{BadDescription, Catalog, Importer, MAX_BYTES, Selected};
pub use writgate_import::{Description, Options, Outcome, Overview, Tools, Usage};
use writgate_problem::{CommandCode, FileResult, Problem};

use self::folder::Folder;
pub use self::folder::State;

/// From a file, or from stdin for `-`.
pub fn read(file: &Path) -> Result<Description, Problem> {
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        Some(url) if url.starts_with("http://") || url.starts_with("https://") => {
            let help = "download it first, or give its path with --connection NAME";
            return Err(Problem::bad_input(CommandCode::Usage, "a URL is not fetched").help(help));
        }
        _ => Box::new(File::open(file).or_cannot("read", file)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).or_cannot("read", file)?;
    parse(&bytes, &file.display().to_string())
}

/// `None` unless the config has an MCP connection of this name. Its command is started, confined.
pub async fn fetch_tools(config: &Config, connection: &str) -> Result<Option<Tools>, Problem> {
    let listed = config.online_egress()?.tools(connection).await.transpose();
    let listed =
        listed.map_err(|failure| Problem::other(failure.code.clone(), failure.for_people()))?;
    Ok(listed.as_deref().map(Tools::new))
}

/// Through one of the config's connections.
pub async fn fetch(config: &Config, connection: &str, path: &str) -> Result<Description, Problem> {
    let Some(reply) = config.online_egress()?.fetch(connection, path, MAX_BYTES).await else {
        let message =
            format!("the config has no HTTP or MCP connection `{}`", excerpt(connection, 100));
        let known = config.tables.connections.keys().map(|name| &**name);
        let problem = Problem::bad_input(Code::UnknownName, message);
        return Err(problem.suggest(connection, known, "add it with `writgate connection add`"));
    };
    let reply = reply.map_err(|failure| Problem::other(failure.code, failure.message))?;
    if reply.status != 200 {
        let path = excerpt(path, 200);
        let message = format!("`{connection}` answered HTTP {} to GET {path}", reply.status);
        let help = "the path stands under the connection's URL; start it with ../ to go above that";
        return Err(Problem::other(CommandCode::UnexpectedReply, message).help(help));
    }
    parse(&reply.body, path)
}

fn parse(bytes: &[u8], source: &str) -> Result<Description, Problem> {
    let parsed = match std::str::from_utf8(bytes) {
        _ if bytes.len() > MAX_BYTES => Err(BadDescription::TooLarge.to_string()),
        Ok(text) => Description::parse(text).map_err(|error| error.to_string()),
        Err(_) => Err("it is not text in UTF-8; unpack it, or save it as UTF-8".into()),
    };
    parsed.map_err(|why| bad_description(&excerpt(source, 200), why))
}

fn bad_description(source: &str, why: impl std::fmt::Display) -> Problem {
    Problem::bad_input(CommandCode::BadDescription, format!("cannot import {source}: {why}"))
}

/// The operations that the user has named, or all of them for no name.
pub struct Selection<'d> {
    importer: Box<dyn Catalog + 'd>,
    selected: BTreeSet<Selected>,
}

#[derive(Serialize)]
pub struct Written {
    #[serde(flatten)]
    pub overview: Overview,
    pub folder: String,
    pub state: State,
    /// From the files as they were to what the description now gives.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub difference: String,
}

impl<'d> Selection<'d> {
    pub fn of(description: &'d Description, names: &[String]) -> Result<Self, Problem> {
        let importer =
            Importer::new(description).map_err(|why| bad_description("the description", why))?;
        Self::among(Box::new(importer), names)
    }

    pub fn among(importer: Box<dyn Catalog + 'd>, names: &[String]) -> Result<Self, Problem> {
        let mut selected =
            BTreeSet::from_iter(importer.all().into_iter().filter(|_| names.is_empty()));
        for name in names {
            selected.extend(importer.select(name).map_err(|unknown| {
                let help = unknown.hint.as_deref().unwrap_or("--list shows the operations");
                Problem::bad_input(Code::UnknownName, &unknown).help(help)
            })?);
        }
        Ok(Self { importer, selected })
    }

    pub fn list(&self, options: &Options) -> Result<Vec<Overview>, Problem> {
        let mut names = Names::default();
        let overviews = self.selected.iter().map(|selected| {
            let imported = self.importer.import(*selected, options);
            names.note(&imported);
            imported.overview
        });
        let overviews = overviews.collect();
        names.check(options).map(|()| overviews)
    }

    /// Writes a folder under `out` for each operation that can be imported.
    pub fn write(&self, options: &Options, out: &Path) -> Result<Vec<Written>, Problem> {
        // All are derived first, so that a mistake in the options writes nothing.
        let (mut names, mut derived) = (Names::default(), Vec::new());
        for selected in &self.selected {
            let folder = Folder::open(out.join(self.importer.name(*selected)))?;
            let options = options.after(folder.options());
            let mut imported = self.importer.import(*selected, &options);
            names.note(&imported);
            // Without it, the agent would get a field that the operator had taken away.
            let lost = folder.options().narrowed().find(|name| !imported.used.contains(*name));
            if let Some(name) = lost.filter(|_| imported.overview.outcome.is_some()) {
                imported.overview.outcome = None;
                imported.overview.why = Some(format!(
                    "it was imported with `{}` narrowed, and has no such field now; \
                     take that out of its import.toml, and narrow what has taken its place",
                    excerpt(name, 100)
                ));
            }
            // Kept, so that a server cannot later turn a write into a read by a hint.
            let options = Options { usage: imported.usage, ..options };
            derived.push((folder, options.only(&imported.used), imported));
        }
        names.check(options)?;
        let written = derived.into_iter().map(|(folder, options, imported)| {
            let (state, difference) = match imported.overview.outcome {
                Some(_) => folder.update(&imported, options)?,
                None => (State::Skipped, String::new()),
            };
            let folder = folder.path.display().to_string();
            Ok(Written { overview: imported.overview, folder, state, difference })
        });
        written.collect()
    }
}

/// The fields of all chosen operations, to find a name in the options that none of them has.
#[derive(Default)]
struct Names {
    used: BTreeSet<String>,
    known: BTreeSet<String>,
}

impl Names {
    fn note(&mut self, imported: &writgate_import::Imported) {
        self.used.extend(imported.used.iter().cloned());
        self.known.extend(imported.fields.iter().cloned());
    }

    fn check(&self, options: &Options) -> Result<(), Problem> {
        let Some(name) = options.names().find(|name| !self.used.contains(*name)) else {
            return Ok(());
        };
        let message = format!("no chosen operation has a field `{}`", excerpt(name, 100));
        let known = Vec::from_iter(self.known.iter().map(String::as_str));
        let all = format!("there are: {}", excerpt(&known.join(", "), 600));
        Err(Problem::bad_input(Code::UnknownName, message).suggest(name, known, all))
    }
}
