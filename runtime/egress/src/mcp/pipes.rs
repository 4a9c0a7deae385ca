//! MCP over a command's standard input and output: one message to a line.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use regex::bytes::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::{mpsc, oneshot},
};
use writgate_core::{plan::Fate, value::Failure};

use super::{
    Limits,
    child::{Child, Program, Started},
    message::{self, Incoming, Outgoing, Purpose, Reply},
};
use crate::{Check, deadline::timeout, failures, scrub::Scrubber};

/// A command that writes this much, beside a reply's own limit, and answers nothing is ended.
const MAX_UNASKED_BYTES: usize = 64 << 20;
/// So is one that lets this many requests in a row time out.
const MAX_TIMEOUTS: u32 = 3;
/// Of its standard error. More than the longest secret, so that the lines that are shown cannot hold
/// the end of one whose start has been dropped.
const KEPT_ERROR_BYTES: usize = 128 * 1024;
const SHOWN_ERROR_CHARS: usize = 600;
const ID_WINDOW_BYTES: usize = 100;

pub(super) struct Pipes(Arc<Shared>);

struct Shared {
    limits: Limits,
    secrets: Vec<SecretString>,
    /// Taken out for each line, so that half a line is followed by the end of the input.
    stdin: tokio::sync::Mutex<Option<ChildStdin>>,
    /// Who waits for a reply, by the request's id. `Err` once the command has ended.
    waiting: Mutex<Result<Waiting, Failure>>,
    timeouts: AtomicU32,
    /// Lines that nobody waits to have written. One that finds no room is dropped.
    later: mpsc::Sender<String>,
    child: Child,
}

type Waiting = BTreeMap<u64, oneshot::Sender<Result<Reply, Failure>>>;

impl Pipes {
    pub(super) async fn to(
        program: &Program,
        secrets: Vec<SecretString>,
        limits: &Limits,
    ) -> Result<Self, Failure> {
        let scrubber = Scrubber::new(secrets.iter().map(ExposeSecret::expose_secret))?;
        let Started { child, stdin, stdout, stderr } =
            program.start(&limits.name, &secrets).await?;
        let (later, mut lines) = mpsc::channel::<String>(64);
        let shared = Arc::new(Shared {
            limits: limits.clone(),
            secrets,
            stdin: Some(stdin).into(),
            waiting: Mutex::new(Ok(Waiting::new())),
            timeouts: 0.into(),
            later,
            child,
        });
        let weak = Arc::downgrade(&shared);
        tokio::spawn(listen(weak.clone(), stdout, stderr, scrubber, limits.clone()));
        tokio::spawn(async move {
            while let Some((line, shared)) = lines.recv().await.zip(weak.upgrade()) {
                let _ = Self(shared).tell(&line).await;
            }
        });
        Ok(Self(shared))
    }

    pub(super) fn holds(&self, secrets: &[SecretString]) -> bool {
        let own = self.0.secrets.iter().map(ExposeSecret::expose_secret);
        own.eq(secrets.iter().map(ExposeSecret::expose_secret))
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.waiting.lock().is_ok()
    }

    pub(super) async fn tell(&self, line: &str) -> Result<(), Failure> {
        let Limits { name, timeout: patience, .. } = &self.0.limits;
        let writing = async { self.0.write(&mut *self.0.stdin.lock().await, line).await };
        timeout(*patience, writing).await.map_err(|_| failures::timeout(name, *patience))
    }

    pub(super) async fn exchange<C: Check>(
        &self,
        request: Outgoing,
        last_check: impl Fn() -> C,
    ) -> Result<Reply, Fate> {
        let (shared, name) = (&*self.0, &self.0.limits.name);
        let timed_out = || failures::timeout(name, request.timeout);
        let stdin = timeout(request.timeout, shared.stdin.lock()).await;
        let mut stdin = stdin.map_err(|_| Fate::NotSent(timed_out()))?;
        last_check().await.map_err(Fate::NotSent)?;
        let (sender, reply) = oneshot::channel();
        match &mut *shared.waiting.lock() {
            Ok(waiting) => {
                waiting.retain(|_, sender| !sender.is_closed());
                waiting.insert(request.id, sender)
            }
            Err(ended) => {
                let failure = failures::unreachable(name, "its command has ended");
                return Err(Fate::NotSent(Failure { private: ended.private.clone(), ..failure }));
            }
        };
        let replied = timeout(request.timeout, async {
            shared.write(&mut stdin, &request.line).await;
            drop(stdin);
            reply.await.unwrap_or_else(|_| Err(failures::lost(name, "its command has ended")))
        });
        let Ok(reply) = replied.await else {
            if shared.timeouts.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_TIMEOUTS {
                shared
                    .end(failures::lost(name, "its command had stopped answering, and was ended"));
            } else if let Purpose::Read = request.purpose {
                // A write is left to finish, since a later read can still confirm it.
                let params = json!({ "requestId": request.id }).to_string();
                let _ = shared.later.try_send(message::request(
                    None,
                    "notifications/cancelled",
                    &params,
                ));
            }
            return Err(Fate::Unknown(timed_out()));
        };
        reply.map_err(Fate::Unknown)
    }
}

impl Shared {
    /// A command that cannot be written to is killed, which fails all that waits for it.
    async fn write(&self, slot: &mut Option<ChildStdin>, line: &str) {
        if let Some(mut stdin) = slot.take()
            && stdin.write_all(format!("{line}\n").as_bytes()).await.is_ok()
        {
            *slot = Some(stdin);
        } else {
            self.child.kill();
        }
    }

    /// Without an id, for all who wait.
    fn answer(&self, id: Option<u64>, reply: Result<Reply, Failure>) {
        self.timeouts.store(0, Ordering::Relaxed);
        let Ok(waiting) = &mut *self.waiting.lock() else { return };
        match (id, reply) {
            (Some(id), reply) => drop(waiting.remove(&id).map(|sender| sender.send(reply))),
            (None, Err(why)) => fail_all(std::mem::take(waiting), &why),
            (None, Ok(_)) => {}
        }
    }

    fn end(&self, why: Failure) {
        self.child.kill();
        let mut waiting = self.waiting.lock();
        if let Ok(open) = &mut *waiting {
            fail_all(std::mem::take(open), &why);
            *waiting = Err(why);
        }
    }
}

fn fail_all(waiting: Waiting, why: &Failure) {
    waiting.into_values().for_each(|sender| drop(sender.send(Err(why.clone()))));
}

async fn listen(
    shared: Weak<Shared>,
    stdout: ChildStdout,
    stderr: ChildStderr,
    scrubber: Scrubber,
    Limits { name, reply_bytes, .. }: Limits,
) {
    let last_words = tokio::spawn(last_words(stderr, scrubber.clone()));
    let (mut stdout, mut unasked) = (BufReader::new(stdout), 0);
    let why = loop {
        let allowed = (MAX_UNASKED_BYTES + reply_bytes).saturating_sub(unasked);
        let Some((line, bytes)) = next_line(&mut stdout, reply_bytes, allowed).await else {
            break "its command has ended";
        };
        if bytes >= allowed {
            break "its command wrote more than 64 MiB that is no reply, and was ended";
        }
        let Some(shared) = shared.upgrade() else { return };
        unasked += bytes;
        if bytes > reply_bytes {
            shared.answer(id_at_either_end(&line), Err(failures::too_large(&name, reply_bytes)));
            continue;
        }
        match Incoming::read(&line, |text| scrubber.finds_secret(text)) {
            Incoming::Reply(id, reply) => {
                unasked = 0;
                shared.answer(Some(id), Ok(reply));
            }
            Incoming::Request(answer) => drop(shared.later.try_send(answer)),
            Incoming::Other => {}
        }
    };
    let Some(shared) = shared.upgrade() else { return };
    shared.child.kill();
    let words = timeout(Duration::from_millis(200), last_words).await;
    let private = words.ok().and_then(Result::ok).flatten();
    tracing::warn!(connection = &*name, said = private, "{why}");
    shared.end(Failure { private, ..failures::lost(&name, why) });
}

/// A line and its length. Of one that is longer than `kept`, only the two ends are returned. Reading
/// stops at `allowed`.
async fn next_line(
    stdout: &mut BufReader<ChildStdout>,
    kept: usize,
    allowed: usize,
) -> Option<(Vec<u8>, usize)> {
    let (mut line, mut bytes) = (Vec::new(), 0);
    while !line.ends_with(b"\n") && bytes < allowed {
        let mut part = (&mut *stdout).take(64 * 1024);
        bytes += part.read_until(b'\n', &mut line).await.ok().filter(|read| *read > 0)?;
        if bytes > kept && line.len() > 2 * ID_WINDOW_BYTES {
            line.drain(ID_WINDOW_BYTES..line.len() - ID_WINDOW_BYTES);
        }
    }
    Some((line, bytes))
}

/// SDKs put a reply's id before its result or after it.
fn id_at_either_end(line: &[u8]) -> Option<u64> {
    static ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let version = r#""jsonrpc":\s*"2\.0""#;
        let first = format!(r#"^\{{\s*(?:{version},\s*)?"id":\s*(\d+)"#);
        Regex::new(&format!(r#"(?-u){first}|"id":\s*(\d+)(?:,\s*{version})?\s*\}}\s*$"#)).ok()
    });
    let (_, [digits]) = ID.as_ref()?.captures(line)?.extract();
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The end of what it wrote to standard error, for people.
async fn last_words(mut stderr: ChildStderr, scrubber: Scrubber) -> Option<String> {
    let (mut kept, mut chunk) = (VecDeque::new(), vec![0; 8192]);
    while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
        kept.extend(&chunk[..read]);
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    let kept = kept.make_contiguous();
    if scrubber.finds_secret(&*kept) {
        return Some("What the command last wrote held its credential, and is left out.".into());
    }
    let words = Vec::from_iter(String::from_utf8_lossy(kept).split_whitespace().map(String::from));
    let words = words.join(" ");
    let start = words.char_indices().rev().nth(SHOWN_ERROR_CHARS).map_or(0, |(at, _)| at);
    let shown = writgate_core::text::visible(&words[start..]);
    (!shown.is_empty()).then(|| format!("The command last wrote: {shown}"))
}
