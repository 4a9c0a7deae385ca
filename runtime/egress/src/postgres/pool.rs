//! Logs in to a PostgreSQL server and keeps a few sessions open.
//!
//! Invariant: a session returns to the pool only after its transaction has ended. Any other is
//! closed, which makes the server roll back.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tokio_postgres::{Client, Config, NoTls, config::SslMode, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use writgate_core::{
    budget::{self, Share},
    names::{AgentName, ConnectionName},
    text::root_cause,
    value::Failure,
};

use super::login_method::LoginRequest;
use crate::{
    config::{Address, AuthConfig, ConnectionConfig, EgressError, Table, Timeouts},
    credentials::{Cached, CredentialName, Credentials},
    deadline::timeout,
    failures,
    scrub::Scrubber,
    tls::TlsFiles,
};

const MAX_SESSIONS: usize = 16;
const MAX_IDLE: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    name: ConnectionName,
    server: (String, u16),
    config: Config,
    credentials: Credentials,
    password: Option<CredentialName>,
    tls: TlsFiles,
    /// `None` for plaintext.
    sslmode: Option<writgate_tls::SslMode>,
    timeouts: Timeouts,
    /// Shares the sessions fairly among agents. The holder `None` is `check --online`.
    slots: budget::Pool<Option<AgentName>>,
    login: Cached<Login>,
}

/// The sessions that were opened with one password. All are dropped when its file changes.
struct Login {
    config: Config,
    tls: MakeRustlsConnect,
    scrubber: Scrubber,
    idle: Mutex<Vec<(Session, Instant)>>,
}

struct Session {
    client: Client,
    /// Knows the password only if this session was opened by sending it.
    scrubber: Scrubber,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

pub(super) struct Transaction {
    session: Session,
    login: Arc<Login>,
    _slot: Share<Option<AgentName>>,
}

impl Pool {
    /// `url` and `auth` come with the keys that they stand under.
    pub(super) fn new(
        name: &ConnectionName,
        connection: &ConnectionConfig,
        (url_key, url): (&str, &Address),
        (auth_key, auth): (&str, &AuthConfig),
        credentials: &Credentials,
    ) -> Result<Self, EgressError> {
        let table = Table::new("connections", name);
        let decoded = |text| {
            Some(percent_decode_str(text).decode_utf8_lossy()).filter(|text| !text.is_empty())
        };
        let database = decoded(url.0.path().trim_matches('/'));
        let Some(database) =
            database.filter(|_| matches!(url.0.scheme(), "postgres" | "postgresql"))
        else {
            return Err(
                table.error(url_key, "write it like \"postgres://db.example.com:5432/DATABASE\"")
            );
        };
        let (mut plaintext, mut sslmode) =
            (connection.plaintext, writgate_tls::SslMode::VerifyFull);
        for (option, value) in url.0.query_pairs() {
            match (&*option, writgate_tls::SslMode::named(&value)) {
                ("sslmode", None) if value == "disable" => plaintext = true,
                ("sslmode", Some(named)) if !plaintext => sslmode = named,
                _ => {
                    let message = "the URL's only option is `sslmode=verify-full`, `verify-ca`, or `disable` for plaintext";
                    return Err(table.error(url_key, message));
                }
            }
        }
        if plaintext {
            let files = [
                ("ca", connection.ca.is_some()),
                ("client_certificate", connection.client_certificate.is_some()),
            ];
            table.refuse("a plaintext connection", &files)?;
        }
        let username = match auth {
            AuthConfig::None {} => None,
            AuthConfig::Password { username, .. } => username.as_deref(),
            _ => {
                return Err(table
                    .within(auth_key)
                    .error("kind", "a postgres connection takes password or none"));
            }
        };
        let Some(username) = username.map(Into::into).or(decoded(url.0.username())) else {
            let message = format!(
                "name the database's user, as `username` in `{auth_key}` or as USER@ in the URL"
            );
            return Err(table.error(url_key, message));
        };
        let mut config = Config::new();
        config.dbname(database).user(username);
        config.application_name("writgate").ssl_mode(if plaintext {
            SslMode::Disable
        } else {
            SslMode::Require
        });
        Ok(Self {
            name: name.clone(),
            server: (url.host().into(), url.0.port().unwrap_or(5432)),
            config,
            credentials: credentials.clone(),
            password: auth.credential().cloned(),
            tls: connection.tls_files(&table)?,
            sslmode: (!plaintext).then_some(sslmode),
            timeouts: connection.timeouts(&table)?,
            slots: budget::Pool::new(MAX_SESSIONS),
            login: Cached::default(),
        })
    }

    /// `access` is `READ ONLY` or `READ WRITE`.
    pub(super) async fn begin(
        &self,
        agent: Option<&AgentName>,
        access: &str,
    ) -> Result<Transaction, Failure> {
        let login = self.login()?;
        // The server keeps to the time-out too, so that it holds no locks for a client that gave up.
        let millis = self.timeouts.whole.as_millis();
        let begin = format!(
            "BEGIN {access}; SET LOCAL statement_timeout = {millis}; \
             SET LOCAL idle_in_transaction_session_timeout = {millis}"
        );
        let open = async {
            let _slot = self.slots.take(&agent.cloned(), 1).await;
            // Nothing of a write has left yet, so a session that went stale can be passed over.
            while let Some(session) = login.take_idle() {
                if session.client.batch_execute(&begin).await.is_ok() {
                    return Ok(Transaction { session, login, _slot });
                }
            }
            let session = self.connect(&login, &begin).await?;
            Ok(Transaction { session, login, _slot })
        };
        let late = |_| {
            failures::unreachable(&self.name, "no session was to be had within `connect_timeout`")
        };
        timeout(self.timeouts.connect, open).await.map_err(late)?
    }

    fn login(&self) -> Result<Arc<Login>, Failure> {
        let password = self.credentials.read_if_named(self.password.as_ref())?;
        let pems = self.tls.read(&self.credentials)?;
        self.login.get(pems.contents().chain(&password), || {
            let password = password.as_ref().map(ExposeSecret::expose_secret);
            let mut config = self.config.clone();
            if let Some(password) = password {
                config.password(password);
            }
            let tls =
                MakeRustlsConnect::new(pems.client_config(self.sslmode.is_some(), self.sslmode)?);
            Ok(Login { config, tls, scrubber: Scrubber::new(password)?, idle: Mutex::default() })
        })
    }

    async fn connect(&self, login: &Login, begin: &str) -> Result<Session, Failure> {
        let unreachable = |error| failures::unreachable(&self.name, error);
        let describe = |error| self.describe(login, &error);
        let socket = TcpStream::connect(self.server.clone()).await.map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        let request = LoginRequest::default();
        let (client, driver) = if login.config.get_ssl_mode() == SslMode::Disable {
            let connected = login.config.connect_raw(request.watch(socket), NoTls).await;
            connected.map(|(client, driver)| (client, tokio::spawn(driver))).map_err(describe)?
        } else {
            let tls = MakeTlsConnect::<TcpStream>::make_tls_connect(
                &mut login.tls.clone(),
                &self.server.0,
            )
            .map_err(|error| failures::unreachable(&self.name, error))?;
            let connected = login.config.connect_raw(socket, request.watch(tls)).await;
            connected.map(|(client, driver)| (client, tokio::spawn(driver))).map_err(describe)?
        };
        let scrubber = if request.was_for_the_password() {
            login.scrubber.clone()
        } else {
            Scrubber::default()
        };
        let session = Session { client, scrubber, _driver: AbortOnDropHandle::new(driver) };
        session.client.batch_execute(begin).await.map_err(describe)?;
        Ok(session)
    }

    fn describe(&self, login: &Login, error: &tokio_postgres::Error) -> Failure {
        let why = login.scrubber.excerpt(
            error.as_db_error().map_or_else(|| root_cause(error), |db| db.message().to_owned()),
        );
        if error.code().is_some_and(|state| state.code().starts_with("28")) {
            failures::login_refused(&self.name, why)
        } else if why.contains("does not support TLS") {
            failures::unreachable(
                &self.name,
                format!("{why}; on a network that you trust, set `plaintext = true`"),
            )
        } else {
            failures::unreachable(&self.name, why)
        }
    }
}

impl Login {
    fn take_idle(&self) -> Option<Session> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        idle.pop().map(|(session, _)| session)
    }
}

impl Transaction {
    pub(super) fn client(&self) -> &Client {
        &self.session.client
    }

    pub(super) fn scrubber(&self) -> &Scrubber {
        &self.session.scrubber
    }

    /// After `COMMIT` or `ROLLBACK` has succeeded.
    pub(super) fn release(self) {
        self.login.idle.lock().push((self.session, Instant::now()));
    }
}
