//! A handler's `handler.toml`: what it is, and all that it may touch.

mod plan_check;
mod settings;

use std::{collections::BTreeMap, ops::Range, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::{Spanned, de::DeTable};
use writgate_core::{
    text::{copying_artefact, describe_serde_error, excerpt, paragraph},
    time::Period,
};

use self::settings::WrittenSetting;
pub use self::settings::{Setting, SettingError, SettingType};
use crate::routes::{PathPattern, Route, Routes, WrittenDocument};

const FORMAT: i64 = 1;
const MAX_NAME_LENGTH: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2000;
const DEFAULT_SETTLE: Period = Period::seconds(5);
/// A run holds its targets' locks while it settles.
const MAX_SETTLE: Period = Period::seconds(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ConnectionKind {
    Http,
    Postgres,
    Smtp,
    Mcp,
}

impl ConnectionKind {
    fn of(route: &Route) -> Self {
        match route {
            Route::Http(..) => Self::Http,
            Route::Sql(_) => Self::Postgres,
            Route::Mail => Self::Smtp,
            Route::Tool(_) => Self::Mcp,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    /// One line, safe to show.
    pub description: String,
    pub connection: ConnectionKind,
    pub routes: Routes,
    pub settings: BTreeMap<String, Setting>,
    /// How long the target may take to show a write.
    pub settle: Duration,
    /// The handler sets a state, so that doing it twice does no harm.
    pub repeatable: bool,
    /// The handler only stops something, so its action should be a halt.
    pub stops: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ManifestError {
    pub message: String,
    /// The bytes of the manifest that are at fault.
    pub span: Option<Range<usize>>,
}

impl ManifestError {
    fn at<T>(place: &Spanned<T>, message: String) -> Self {
        Self { message, span: Some(place.span()) }
    }
}

#[derive(Deserialize)]
struct Versioned {
    format: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _format: i64,
    name: Spanned<String>,
    version: Spanned<String>,
    description: Spanned<String>,
    connection: ConnectionKind,
    settle: Option<Spanned<Period>>,
    #[serde(default)]
    repeatable: bool,
    #[serde(default)]
    stops: bool,
    #[serde(default)]
    routes: WrittenRoutes,
    #[serde(default)]
    documents: WrittenDocuments,
    #[serde(default)]
    settings: BTreeMap<Spanned<String>, WrittenSetting>,
}

type WrittenDocuments = BTreeMap<Spanned<String>, WrittenDocument>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenRoutes {
    read: Vec<Spanned<String>>,
    write: Vec<Spanned<String>>,
    except: Vec<Spanned<String>>,
}

impl Manifest {
    /// Says why `name` cannot be a handler's.
    pub fn check_name(name: &str) -> Result<(), String> {
        check_name(name, "a handler")
    }

    pub fn parse(text: &str) -> Result<Self, ManifestError> {
        // The format comes first: in another one, the other keys may mean anything.
        check_format(from_toml(text)?)?;
        let written: Written = from_toml(text)?;
        let settings = written
            .settings
            .into_iter()
            .map(|(name, setting)| Ok((checked_name(name, "a setting")?, setting.checked()?)));
        Ok(Self {
            name: checked_name(written.name, "a handler")?,
            version: checked_version(written.version)?,
            description: checked_description(&written.description)?,
            connection: written.connection,
            routes: written.routes.checked(written.connection, written.documents)?,
            settings: settings.collect::<Result<_, _>>()?,
            settle: checked_settle(written.settle)?,
            repeatable: written.repeatable,
            stops: written.stops,
        })
    }
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, ManifestError> {
    toml::from_str(text).map_err(|error| {
        let (mut message, span) = (describe_serde_error(error.message()), error.span());
        // Inside a well-formed text, such a character is no mistake.
        let malformed = span.as_ref().filter(|_| DeTable::parse(text).is_err());
        if let Some(artefact) = malformed.and_then(|span| copying_artefact(text, span.start)) {
            message = format!("{message}; {artefact}");
        }
        ManifestError { message, span }
    })
}

fn check_format(Versioned { format }: Versioned) -> Result<(), ManifestError> {
    match format {
        Some(format) if *format.get_ref() == FORMAT => Ok(()),
        Some(format) => {
            let message = format!(
                "the manifest has format {}, but this Writgate reads format {FORMAT}; \
                 use a Writgate that is as new as the handler",
                format.get_ref()
            );
            Err(ManifestError::at(&format, message))
        }
        None => Err(ManifestError {
            message: format!("the manifest names no format; start it with `format = {FORMAT}`"),
            span: None,
        }),
    }
}

fn checked_name(name: Spanned<String>, what: &str) -> Result<String, ManifestError> {
    check_name(name.get_ref(), what).map_err(|message| ManifestError::at(&name, message))?;
    Ok(name.into_inner())
}

fn check_name(text: &str, what: &str) -> Result<(), String> {
    if text.len() <= MAX_NAME_LENGTH
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    {
        return Ok(());
    }
    Err(format!(
        "`{}` cannot name {what}: use 1 to {MAX_NAME_LENGTH} lower-case letters, digits, `-` or `_`, \
         starting with a letter",
        excerpt(text, MAX_NAME_LENGTH)
    ))
}

fn checked_version(version: Spanned<String>) -> Result<String, ManifestError> {
    let text = version.get_ref();
    if text.len() <= MAX_NAME_LENGTH
        && text.starts_with(|first: char| first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte))
    {
        return Ok(version.into_inner());
    }
    let message =
        format!("`{}` is not a version; write it like \"1.0.0\"", excerpt(text, MAX_NAME_LENGTH));
    Err(ManifestError::at(&version, message))
}

fn checked_description(written: &Spanned<String>) -> Result<String, ManifestError> {
    let description = paragraph(written.get_ref());
    if (1..=MAX_DESCRIPTION_CHARS).contains(&description.chars().count()) {
        return Ok(description);
    }
    let message = format!("a description needs 1 to {MAX_DESCRIPTION_CHARS} characters");
    Err(ManifestError::at(written, message))
}

fn checked_settle(settle: Option<Spanned<Period>>) -> Result<Duration, ManifestError> {
    match settle {
        Some(settle) if *settle.get_ref() > MAX_SETTLE => {
            let message = format!(
                "`settle` is above the limit of {MAX_SETTLE}; for a slower target, let `observe` answer `not-yet`"
            );
            Err(ManifestError::at(&settle, message))
        }
        settle => Ok(settle.map_or(DEFAULT_SETTLE, Spanned::into_inner).0),
    }
}

impl WrittenRoutes {
    fn checked(
        self,
        connection: ConnectionKind,
        documents: WrittenDocuments,
    ) -> Result<Routes, ManifestError> {
        let mut of_http = self.except.iter().chain(documents.keys());
        if let Some(first) = of_http.next().filter(|_| connection != ConnectionKind::Http) {
            let message = format!(
                "this needs `connection = \"http\"`, but this handler's is \"{connection}\""
            );
            return Err(ManifestError::at(first, message));
        }
        let except = self.except.iter().map(|text| {
            PathPattern::parse(text.get_ref()).map_err(|reason| {
                let path = excerpt(text.get_ref(), 200);
                ManifestError::at(text, format!("`{path}` is not a path: {reason}"))
            })
        });
        let documents = documents.into_iter().map(|(place, document)| {
            let name = checked_name(place.clone(), "a document")?;
            let refuse = |why| ManifestError::at(&place, format!("the document `{name}` {why}"));
            let document = document.checked().map_err(refuse)?;
            Ok((name, document))
        });
        let list = |written: &[Spanned<String>], fits: fn(&Route) -> bool, other_list: &str| {
            let checked = written.iter().map(|text| {
                let message = match text.get_ref().parse::<Route>() {
                    Err(error) => error.to_string(),
                    Ok(route) if ConnectionKind::of(&route) != connection => format!(
                        "`{route}` needs `connection = \"{}\"`, but this handler's is \"{connection}\"",
                        ConnectionKind::of(&route)
                    ),
                    Ok(route) if !fits(&route) => {
                        format!("`{route}` is a {other_list}; move it to `{other_list}`")
                    }
                    Ok(route) => return Ok(route),
                };
                Err(ManifestError::at(text, message))
            });
            checked.collect::<Result<Vec<_>, _>>()
        };
        let read = list(&self.read, Route::can_read, "write")?;
        let write = list(&self.write, Route::can_write, "read")?;
        for (text, tool) in self.read.iter().zip(&read).filter_map(|(a, b)| Some((a, b.tool()?))) {
            if write.iter().filter_map(Route::tool).any(|other| other.name == tool.name) {
                let message = format!(
                    "`{}` is also a write, and a read is made with no decision; keep it in one list",
                    tool.name
                );
                return Err(ManifestError::at(text, message));
            }
        }
        Ok(Routes {
            read,
            write,
            except: except.collect::<Result<_, _>>()?,
            documents: documents.collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests;
