//! Takes a provider's code from the operator's browser: on loopback (RFC 8252), or pasted on stdin.

use std::{collections::BTreeMap, io, net::Ipv4Addr, time::Duration};

use axum::{Router, extract::RawQuery, http::StatusCode, routing::get};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};
use url::form_urlencoded;
use writgate_core::{code::Code, names::ConnectionName, text::excerpt, time::Period};
use writgate_problem::Problem;

const PATIENCE: Period = Period::seconds(600);
const CLOSING: Duration = Duration::from_secs(1);
const OTHER_LOGIN: &str = "That is not the answer to this login.";

pub(super) struct Redirect {
    pub(super) uri: String,
    /// It has the connection's name, so that one provider cannot pass off another's code as its own.
    path: String,
    listener: TcpListener,
}

fn failed(message: String) -> Problem {
    Problem::other(Code::LoginFailed, message)
}

/// The code, or why the provider gave none. `None` unless the query has this `state`.
fn answer_in(query: &str, state: &str) -> Option<Result<String, String>> {
    let mut pairs: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    pairs.remove("state").filter(|given| given == state)?;
    let why = pairs.remove("error_description").or(pairs.remove("error")).unwrap_or_default();
    Some(pairs.remove("code").ok_or(why))
}

impl Redirect {
    pub(super) async fn listen(port: u16, connection: &ConnectionName) -> Result<Self, Problem> {
        let listen = async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
            let path = format!("/callback/{connection}");
            io::Result::Ok(Self {
                uri: format!("http://{}{path}", listener.local_addr()?),
                path,
                listener,
            })
        };
        listen.await.map_err(|error| {
            failed(format!("cannot listen on port {port}: {error}"))
                .help("choose another with --port")
        })
    }

    pub(super) async fn await_code(self, state: String) -> Result<String, Problem> {
        let (answers, mut answered) = mpsc::unbounded_channel();
        let (pasted, expected, start) = (answers.clone(), state.clone(), format!("{}?", self.path));
        // A thread and no task, since a runtime cannot end while it reads stdin.
        std::thread::spawn(move || {
            for line in io::stdin().lines().map_while(Result::ok).filter(|it| !it.trim().is_empty())
            {
                let address = line.trim().trim_matches(['"', '\'']).split('#').next();
                let query = address.and_then(|it| it.split_once(&start)).map(|(_, query)| query);
                match query.and_then(|query| answer_in(query, &expected)) {
                    Some(answer) => drop(pasted.send(answer)),
                    None => eprintln!("{OTHER_LOGIN} Paste the whole address, with its `state`."),
                }
            }
        });
        let callback = get(async move |RawQuery(query): RawQuery| {
            let Some(answer) = answer_in(&query.unwrap_or_default(), &state) else {
                return (StatusCode::BAD_REQUEST, OTHER_LOGIN);
            };
            let page = match answer {
                Ok(_) => "You can close this page. The terminal says how the login ended.",
                Err(_) => "The provider refused, so nothing is logged in. You can close this page.",
            };
            drop(answers.send(answer));
            (StatusCode::OK, page)
        });
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(self.listener, Router::new().route(&self.path, callback))
            .with_graceful_shutdown(async { drop(stopped.await) });
        let serving = tokio::spawn(serving.into_future());
        let answer = timeout(PATIENCE.0, answered.recv()).await.ok().flatten();
        drop(stop);
        // The browser should get its page, but need not close its connection.
        drop(timeout(CLOSING, serving).await);
        let answer =
            answer.ok_or_else(|| failed(format!("no browser came back within {PATIENCE}")))?;
        answer.map_err(|why| failed(format!("the provider refused: {}", excerpt(&why, 300))))
    }
}
