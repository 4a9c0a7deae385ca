//! Reads `cases.toml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
    sync::Arc,
};

use serde::{Deserialize, Serialize, de};
use serde_json::Value;
use toml::Spanned;
use writgate_core::{
    code::Code,
    names::ProposalId,
    time::Timestamp,
    value::{Fields, NamedValues},
};
use writgate_problem::Problem;
use writgate_schema::manifest::{ConnectionKind, Manifest};

use crate::cases;

/// Stands for the proposal's id.
pub(super) const PROPOSAL: &str = "$PROPOSAL";

/// The id of every test proposal. It is fixed, so that reports are the same in every run.
pub(super) fn proposal_id() -> ProposalId {
    ProposalId::new(Timestamp::from_millis(1_800_000_000_000), 0, [0x5a; 10])
}

/// A case with the defaults filled in.
pub(super) struct Case {
    pub name: String,
    pub place: String,
    /// Checked against the manifest.
    pub settings: Fields,
    pub params: Fields,
    pub script: Arc<Script>,
    pub writes: Option<Vec<Write>>,
    pub expect: Expect,
}

pub(super) struct Script {
    pub before: Answers,
    pub after: Answers,
    /// The reply to each write. Any further one is accepted.
    pub writes: Vec<Reply>,
}

type File = cases::File<Defaults, WrittenCase>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Defaults {
    settings: Fields,
    params: Fields,
    before: Answers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCase {
    name: Spanned<String>,
    #[serde(default)]
    settings: Fields,
    #[serde(default)]
    params: Fields,
    #[serde(default)]
    before: Answers,
    #[serde(default)]
    after: Answers,
    write: Option<Vec<Write>>,
    expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expect {
    pub state: FinalState,
    pub code: Option<Code>,
    pub message: Option<String>,
    pub summary: Option<String>,
    pub targets: Option<Vec<String>>,
    pub facts: Option<Fields>,
    pub observed: Option<Fields>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FinalState {
    Executed,
    Accepted,
    Denied,
    Failed,
    Unconfirmed,
    /// The params are outside their bounds, so there never was a proposal.
    Invalid,
}

/// What a planned write must be, as far as it is given, and what the target answers.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    request: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    json: Option<Value>,
    form: Option<BTreeMap<String, String>>,
    body: Option<String>,
    base64: Option<String>,
    pub parts: Option<Vec<Part>>,
    statements: Option<Vec<Fields>>,
    mail: Option<Fields>,
    #[serde(default, skip_serializing)]
    reply: Reply,
}

/// One part of a multipart body, whole.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    pub name: String,
    pub file_name: Option<String>,
    pub content_type: Option<String>,
    pub text: Option<String>,
    pub base64: Option<String>,
}

pub(super) type Answers = BTreeMap<Read, Replies>;

/// A read, or the part of one that a reply depends on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Read {
    /// `GET /path`, `HEAD /path`, a document's `POST /path`, `SQL name` or `TOOL name`.
    pub route: String,
    pub arguments: BTreeSet<(String, String)>,
}

impl TryFrom<String> for Read {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (route, query) = text.trim().split_once('?').unwrap_or((text.trim(), ""));
        let (verb, subject) = route.split_once(char::is_whitespace).unwrap_or_default();
        let (verb, subject) = (verb.to_ascii_uppercase(), subject.trim());
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        match (verb.as_str(), subject.starts_with('/')) {
            ("GET" | "HEAD" | "POST", true) | ("SQL" | "TOOL", false) => Ok(Self {
                route: format!("{verb} {subject}"),
                arguments: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
            }),
            _ => Err(format!(
                "`{text}` is not a read; write it in quotes, like \"GET /v1/charges/ch_1\", \"SQL get_customer?id=7\" or \"TOOL read_file\""
            )),
        }
    }
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.route)?;
        let mut arguments = self.arguments.iter().enumerate();
        arguments.try_for_each(|(index, (name, value))| {
            write!(f, "{}{name}={value}", if index == 0 { '?' } else { '&' })
        })
    }
}

/// One or more replies to a read. They are given in order, and the last one repeats.
#[derive(Clone)]
pub(super) struct Replies(pub Vec<Reply>);

// Written out, since `untagged` would hide which key is misspelt.
impl<'de> Deserialize<'de> for Replies {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrList;
        impl<'de> de::Visitor<'de> for OneOrList {
            type Value = Vec<Reply>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a reply, like { status = 404 }, or a list of replies")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Vec<Reply>, A::Error> {
                Ok(vec![Reply::deserialize(de::value::MapAccessDeserializer::new(map))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Vec<Reply>, A::Error> {
                let replies = Vec::deserialize(de::value::SeqAccessDeserializer::new(list))?;
                if replies.is_empty() {
                    Err(de::Error::invalid_length(0, &self))
                } else {
                    Ok(replies)
                }
            }
        }
        deserializer.deserialize_any(OneOrList).map(Self)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Reply {
    pub status: Option<u16>,
    pub headers: BTreeMap<String, String>,
    pub json: Option<Value>,
    pub body: Option<String>,
    pub rows: Option<Vec<NamedValues>>,
    pub lost: bool,
    pub refused: Option<String>,
    /// The text of a tool's result with `isError`.
    pub error: Option<String>,
}

impl Reply {
    /// Refuses a key that would be ignored.
    fn check(&self, connection: ConnectionKind) -> Result<(), String> {
        let content = [
            ("json", self.json.is_some()),
            ("body", self.body.is_some()),
            ("rows", self.rows.is_some()),
            ("refused", self.refused.is_some()),
            ("error", self.error.is_some()),
            ("lost", self.lost),
        ];
        let head = [("status", self.status.is_some()), ("headers", !self.headers.is_empty())];
        let given = |keys: &[(&'static str, bool)]| -> Vec<_> {
            keys.iter().filter(|(_, is_given)| *is_given).map(|(key, _)| *key).collect()
        };
        let (content, head) = (given(&content), given(&head));
        let possible: &[&str] = match connection {
            ConnectionKind::Http => &["status", "headers", "json", "body", "lost"],
            ConnectionKind::Postgres => &["rows", "refused", "lost"],
            ConnectionKind::Smtp => &["refused", "lost"],
            ConnectionKind::Mcp => &["json", "body", "error", "lost"],
        };
        if let Some(key) = content.iter().chain(&head).find(|key| !possible.contains(key)) {
            let possible = possible.join("`, `");
            return Err(format!(
                "a reply over {connection} has no `{key}`; it can have `{possible}`"
            ));
        }
        match (content.as_slice(), head.as_slice(), self.status) {
            ([one, other, ..], ..) | ([one @ "lost"], [other, ..], _) => {
                Err(format!("a reply cannot have both `{one}` and `{other}`"))
            }
            (.., Some(status @ (..200 | 600..))) => {
                Err(format!("`status` is {status}; give one from 200 to 599"))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn read(path: &Path, manifest: &Manifest) -> Result<Vec<Case>, Problem> {
    let mut source = cases::read(path)?;
    // First as it was written, so that a mistake is shown in the author's own text.
    source.parse::<File>()?;
    source.text = source.text.replace(PROPOSAL, &proposal_id().to_string());
    let File { defaults, case: written, .. } = source.parse()?;

    let check_all = |answers: &Answers, keys: &[&str]| {
        answers.iter().try_for_each(|(read, Replies(replies))| {
            replies.iter().try_for_each(|reply| reply.check(manifest.connection)).map_err(|fault| {
                let read = read.to_string();
                source.problem(&[keys, &[&read]].concat(), format!("for `{read}`, {fault}"))
            })
        })
    };
    check_all(&defaults.before, &["defaults", "before"])?;
    let complete = |(index, case): (usize, WrittenCase)| {
        let index = index.to_string();
        check_all(&case.before, &["case", &index, "before"])?;
        check_all(&case.after, &["case", &index, "after"])?;
        let writes: Vec<_> = case.write.iter().flatten().map(|write| write.reply.clone()).collect();
        for (number, reply) in writes.iter().enumerate() {
            reply.check(manifest.connection).map_err(|fault| {
                source.problem(&["case", &index, "write", &number.to_string(), "reply"], fault)
            })?;
        }
        let settings = cases::with_defaults(&defaults.settings, &case.settings);
        let settings = manifest.check_settings(&settings).map_err(|errors| {
            let is_default =
                |name| defaults.settings.contains_key(name) && !case.settings.contains_key(name);
            let keys = match errors.first().map(|error| error.setting.as_str()) {
                Some(name) if is_default(name) => vec!["defaults", "settings", name],
                name => vec!["case", &index, "settings", name.unwrap_or_default()],
            };
            let messages: Vec<_> = errors.iter().map(|it| it.message.as_str()).collect();
            source.problem(&keys, messages.join("\n"))
        })?;
        let before = defaults.before.clone().into_iter().chain(case.before).collect();
        Ok(Case {
            place: cases::place(&source, &case.name),
            name: case.name.into_inner(),
            settings,
            params: cases::with_defaults(&defaults.params, &case.params),
            script: Arc::new(Script { before, after: case.after, writes }),
            writes: case.write,
            expect: case.expect,
        })
    };
    written.into_iter().enumerate().map(complete).collect()
}
