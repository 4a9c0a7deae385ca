//! Talks to a running server, as an agent or as a person.

mod mcp;
mod own;
mod view;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use reqwest::{
    StatusCode, Url,
    blocking::RequestBuilder,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use writgate_api::{
    ErrorBody,
    people::{Listing, ProposalList, View},
};
use writgate_config::{Holder, Listen};
use writgate_core::{
    batch::AnyId,
    code::Code,
    names::ProposalId,
    text::{root_cause, visible},
};
use writgate_outbound::{http, secret_file};
use writgate_problem::{CommandCode, Exit, FileResult, Problem};
use writgate_tls::Roots;

pub use self::{
    mcp::McpBridge,
    view::{ProposalReply, parse},
};

const PAGE: usize = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a reply may take beyond the time that the server is asked to wait. A stream may be
/// silent for as long, which is twice the time between its signs of life.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// For one request: well inside the server's default cap and the idle time-out of most proxies.
const MAX_WAIT_SECONDS: u64 = 20;
/// The pause between two requests for a pending proposal, which the server answers without waiting.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Which server to ask, and with which key.
pub struct Options<'a> {
    /// Without one, the listener that fits the key: in `config`, or else on its default port.
    pub url: Option<&'a str>,
    pub config: Option<&'a Path>,
    /// Without one, the key is read from `WRITGATE_KEY`.
    pub key_file: Option<&'a Path>,
    /// Holds the token of the person for whom an agent acts.
    pub actor_file: Option<&'a Path>,
    pub ca_file: Option<&'a Path>,
}

pub enum Route {
    NewProposal,
    NewBatch,
    /// With a verb such as `approve`.
    About(AnyId, &'static str),
}

pub struct Client {
    http: reqwest::blocking::Client,
    url: Url,
    authorization: HeaderValue,
    key_file: Option<PathBuf>,
    actor_file: Option<PathBuf>,
    /// `None` for a token that is not a static key.
    holder: Option<Holder>,
}

impl Options<'_> {
    /// `needs` is whose key the command takes; `None` takes either.
    pub fn connect(&self, needs: Option<Holder>) -> Result<Client, Problem> {
        let key = read_key(self.key_file, needs)?;
        let holder = Holder::of_key(&key);
        if let (Some(holder), Some(needs)) = (holder, needs)
            && holder != needs
        {
            let (needed, given) = (needs.with_article(), holder.with_article());
            let message = format!("this command needs {needed}'s key, and was given {given}'s");
            return Err(Problem::new(Exit::Refused, CommandCode::WrongKey, message)
                .help(needs.how_to_get_a_key()));
        }
        let authorization = authorization(&key)?;

        let url = self.url(holder.or(needs).unwrap_or(Holder::Agent))?;
        let uses_tls = url.scheme() == "https";
        let ca = self.ca_file.filter(|_| uses_tls).map(roots).transpose()?;
        let no_client = |why| Problem::other(CommandCode::NoClient, why);
        let http = http::client_for(&url, ca).map_err(no_client)?.connect_timeout(CONNECT_TIMEOUT);
        let http = reqwest::blocking::ClientBuilder::from(http).timeout(REPLY_TIMEOUT).build();
        let http = http.map_err(|error| no_client(root_cause(&error)))?;
        let actor_file = self.actor_file.filter(|_| holder != Some(Holder::Person));
        let (key_file, actor_file) = (self.key_file.map(Into::into), actor_file.map(Into::into));
        Ok(Client { http, url, authorization, key_file, actor_file, holder })
    }

    fn url(&self, holder: Holder) -> Result<Url, Problem> {
        let text = match self.url.map(str::trim) {
            Some(url) if !url.is_empty() => url.to_owned(),
            _ => {
                let listen = self.config.map(Listen::load_lenient).transpose()?.unwrap_or_default();
                listen.url(holder, listen.address(holder))
            }
        };
        Url::parse(&text).ok().filter(http::is_http).ok_or_else(|| {
            Problem::bad_input(CommandCode::BadUrl, format!("`{text}` is not a listener's URL"))
                .help("write it like http://127.0.0.1:8787")
        })
    }
}

impl Client {
    /// Whatever is no person's key is taken for an agent's, such as a workload's token.
    pub fn is_person(&self) -> bool {
        self.holder == Some(Holder::Person)
    }

    /// Up to `wanted` proposals, and the id to go on from if there are more.
    pub fn list(
        &self,
        mut query: Listing,
        wanted: usize,
    ) -> Result<(Vec<View>, Option<ProposalId>), Problem> {
        let mut views = Vec::new();
        while views.len() < wanted {
            query.limit = Some(PAGE.min(wanted - views.len()));
            let request = self.http.get(self.url_of(&["proposals"])).query(&query);
            let page: ProposalList =
                parse(&self.send(request, Duration::ZERO)?, "that is no list of proposals")?;
            views.extend(page.proposals);
            query.before = page.next;
            if page.next.is_none() {
                break;
            }
        }
        Ok((views, query.before))
    }

    pub fn status(&self) -> Result<Value, Problem> {
        self.send(self.http.get(self.url_of(&["status"])), Duration::ZERO)
    }

    pub fn show(&self, id: AnyId, wait: Duration) -> Result<ProposalReply, Problem> {
        let url = self.url_of(&[id.collection(), &id.to_string()]);
        ProposalReply::parse(self.send(self.http.get(url), wait)?)
    }

    /// Sends it once. Then this waits for the outcome, unless a person must decide first.
    pub fn post(
        &self,
        to: Route,
        body: &impl Serialize,
        wait: Duration,
    ) -> Result<ProposalReply, Problem> {
        let started = Instant::now();
        let url = match to {
            Route::About(id, verb) => self.url_of(&[id.collection(), &id.to_string(), verb]),
            Route::NewProposal => self.url_of(&["proposals"]),
            Route::NewBatch => self.url_of(&["batches"]),
        };
        let reply = ProposalReply::parse(self.send(self.http.post(url).json(body), wait)?)?;
        let left = wait.saturating_sub(started.elapsed());
        Ok(self.follow(reply, left, |reply| reply.answer.state.is_under_way()))
    }

    /// Asks again while `waits` holds and time is left.
    pub fn follow(
        &self,
        mut reply: ProposalReply,
        wait: Duration,
        waits: fn(&ProposalReply) -> bool,
    ) -> ProposalReply {
        let started = Instant::now();
        let left = || wait.saturating_sub(started.elapsed());
        while waits(&reply) && !left().is_zero() {
            let asked = Instant::now();
            // If the server cannot answer, as during a restart, its last answer stands.
            if let Ok(newer) = self.show(reply.id, left()) {
                reply = newer;
            }
            if waits(&reply) {
                std::thread::sleep(POLL_INTERVAL.saturating_sub(asked.elapsed()));
            }
        }
        reply
    }

    /// Read anew each time, since a platform replaces a token's file before it expires.
    fn current_credentials(&self) -> Result<HeaderMap, Problem> {
        self.credentials(authorization(&read_key(self.key_file.as_deref(), Some(Holder::Agent))?)?)
    }

    fn credentials(&self, own: HeaderValue) -> Result<HeaderMap, Problem> {
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, own)]);
        if let Some(path) = &self.actor_file {
            let token = secret_file::read_token(path).or_cannot("read", path)?;
            headers.insert("writgate-actor", authorization(&token)?);
        }
        Ok(headers)
    }

    /// `/v1/PATH…`
    fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        url
    }

    fn send(&self, mut request: RequestBuilder, wait: Duration) -> Result<Value, Problem> {
        let seconds = wait.as_secs().min(MAX_WAIT_SECONDS);
        if seconds > 0 {
            request = request.query(&[("wait", seconds)]);
        }
        let request = request.headers(self.credentials(self.authorization.clone())?);
        let reply = request.timeout(Duration::from_secs(seconds) + REPLY_TIMEOUT).send();
        let (status, body) = reply
            .and_then(|reply| Ok((reply.status(), reply.bytes()?)))
            .map_err(|error| self.unreachable(&error))?;
        self.read_reply(status, &body)
    }

    fn read_reply(&self, status: StatusCode, body: &[u8]) -> Result<Value, Problem> {
        match serde_json::from_slice::<Value>(body) {
            // A proposal that was denied or failed comes with an error status, and is an answer all the same.
            Ok(body)
                if status.is_success()
                    || ["proposal_id", "batch_id"].iter().any(|id| body[id].is_string()) =>
            {
                Ok(body)
            }
            Ok(body) if let Ok(error) = ErrorBody::deserialize(&body) => {
                Err(self.refusal(status, error, body))
            }
            _ => {
                let exit = if status.is_server_error() { Exit::Unreachable } else { Exit::Error };
                let message =
                    format!("{} answered {status}, and not as Writgate's API does", self.origin());
                Err(Problem::new(exit, CommandCode::UnexpectedReply, message)
                    .help(self.listener_hint()))
            }
        }
    }

    fn refusal(&self, status: StatusCode, error: ErrorBody, body: Value) -> Problem {
        let exit = match status.as_u16() {
            _ if body["state"] == "denied" => Exit::Denied,
            400 | 413 | 415 | 422 => Exit::BadInput,
            500.. => Exit::Unreachable,
            _ => Exit::Refused,
        };
        let mut message = visible(&error.message).into_owned();
        for field in error.fields.iter().map(|field| visible(&field.message)) {
            if !message.contains(&*field) {
                message += &format!("\n{field}");
            }
        }
        let code = Code::parse(&visible(error.code.as_str()));
        let problem = Problem::new(exit, code, message).with_reply(body);
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::METHOD_NOT_ALLOWED => {
                problem.help(self.listener_hint())
            }
            _ => problem,
        }
    }

    fn listener_hint(&self) -> String {
        let Some(holder) = self.holder else {
            return "the key starts with neither wga_ (an agent's) nor wgp_ (a person's)".into();
        };
        let (one, origin, table) = (holder.with_article(), self.origin(), holder.table());
        format!(
            "{one}'s key works only on the listener at `listen.{table}` in the config; check that {origin} is that one"
        )
    }

    fn unreachable(&self, error: &reqwest::Error) -> Problem {
        let (origin, cause) = (self.origin(), root_cause(error));
        if error.is_connect() {
            let message = format!("cannot reach {origin}: {cause}");
            Problem::new(Exit::Unreachable, CommandCode::Unreachable, message).help(
                match cause.contains("certificate") {
                    true => "this command takes its `ca` as --ca-file, or in WRITGATE_CA_FILE",
                    false => "start `writgate serve`, or set WRITGATE_URL to where it listens",
                },
            )
        } else {
            let message = format!("no answer came from {origin}: {cause}");
            Problem::new(Exit::Unreachable, CommandCode::NoReply, message).help(
                "the request may have been taken; `writgate proposals` shows what became of it",
            )
        }
    }

    /// The URL without a password that may stand in it.
    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

fn authorization(key: &str) -> Result<HeaderValue, Problem> {
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).map_err(|_| {
        Problem::bad_input(
            CommandCode::BadKey,
            "the key has a line break or a control character in it",
        )
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn roots(path: &Path) -> Result<Roots, Problem> {
    let pem = fs::read(path).or_cannot("read", path)?;
    Roots::parse(path.display(), &pem).map_err(|why| Problem::bad_input(CommandCode::BadCa, why))
}

fn read_key(file: Option<&Path>, needs: Option<Holder>) -> Result<String, Problem> {
    let key = match file {
        Some(path) => secret_file::read_token(path).or_cannot("read", path)?,
        None => std::env::var("WRITGATE_KEY").unwrap_or_default(),
    };
    match key.trim_start_matches('\u{feff}').trim() {
        "" => Err(Problem::bad_input(
            CommandCode::NoKey,
            "no key was given: set WRITGATE_KEY, or use --key-file",
        )
        .help(needs.unwrap_or(Holder::Person).how_to_get_a_key())),
        key => Ok(key.into()),
    }
}
