//! The URL of a new connection. Its errors never quote it, since it may hold a secret.

use url::Url;
use writgate_problem::{CommandCode, Problem};
use writgate_schema::manifest::ConnectionKind;

pub(super) struct Address {
    pub kind: ConnectionKind,
    url: Url,
}

const EXAMPLES: &str = "write it like https://api.example.com/v1, \
                        postgres://USER@db.example.com/DATABASE or smtp://mail.example.com";
const EXPOSED: &str = "the secret is asked for, or read from stdin. \
                       If one stood there, it is now in your shell's history, so replace it";

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let refuse = |message: &str| Problem::bad_input(CommandCode::BadUrl, message);
        if !text.contains("://") {
            return Err(refuse("the URL has no scheme, such as https://").help(EXAMPLES));
        }
        let url = Url::parse(text)
            .map_err(|error| refuse(&format!("this is not a URL: {error}")).help(EXAMPLES))?;
        let kind = match url.scheme() {
            "http" | "https" => ConnectionKind::Http,
            "postgres" | "postgresql" => ConnectionKind::Postgres,
            "smtp" | "smtps" => ConnectionKind::Smtp,
            _ => return Err(refuse("no kind of connection has this URL's scheme").help(EXAMPLES)),
        };
        let is_database = kind == ConnectionKind::Postgres;
        if url.password().is_some() || !(is_database || url.username().is_empty()) {
            return Err(refuse("the URL may not hold a password or a login")
                .help(format!("take it out, and name a user with --username; {EXPOSED}")));
        }
        let has_options = url.query_pairs().any(|(name, _)| !(is_database && name == "sslmode"));
        if has_options || url.fragment().is_some() {
            let but = if is_database { ", other than `?sslmode=…`" } else { "" };
            return Err(refuse(&format!("the URL may not have a `?` or `#` part{but}"))
                .help(format!("take it out; {EXPOSED}")));
        }
        Ok(Self { kind, url })
    }

    pub(super) fn has_user(&self) -> bool {
        !self.url.username().is_empty()
    }

    /// The connection's `kind` and `url`. MCP servers tell `/mcp` from `/mcp/`.
    pub(super) fn of_kind(&self, is_mcp: bool) -> Result<(ConnectionKind, String), Problem> {
        match (is_mcp, self.kind) {
            (false, kind) => Ok((kind, self.url.as_str().trim_end_matches(['/', '?']).into())),
            (true, ConnectionKind::Http) => Ok((ConnectionKind::Mcp, self.url.to_string())),
            (true, _) => Err(Problem::bad_input(
                CommandCode::BadUrl,
                "--mcp takes an https:// or http:// URL",
            )),
        }
    }
}
