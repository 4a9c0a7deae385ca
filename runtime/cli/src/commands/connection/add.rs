//! `writgate connection add`.

use std::{
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

use miette::Result;
use secrecy::SecretString;
use serde_json::json;
use writgate_admin::connections::{self, Added, Browser, Login, NewConnection, OAuth2};
use writgate_core::{names::ConnectionName, text::visible, time::Period};
use writgate_problem::{CommandCode, Problem};

use crate::context::Context;

const MAX_SECRET_BYTES: usize = 64 * 1024;
const LOGIN: &str = "Logging in [default: a bearer token, or the URL's user and a password]";

/// Add a connection; asks for its token or password, or reads that from stdin
#[derive(clap::Args)]
#[command(after_help = "\
The secret, of up to 64 KiB, is never taken from an argument or the URL. It goes into a new file in
the credentials folder (with split roles, the executor's), such as NAME_token, with mode 600. PEM
files are copied there too. A token loses spaces, quotes and a pasted `Authorization:` or `Bearer`.

A running server loads the connection on SIGHUP. To change or remove one, edit the config.

Examples:
  writgate connection add gitea https://git.example.com/api/v1
  writgate connection add dns http://127.0.0.1:8081 --header X-API-Key < key.txt
  writgate connection add cluster https://cluster.example.com:6443 --ca ca.crt --check-path /api
  writgate connection add notes https://mcp.example.com/mcp --mcp --oauth-login
  writgate connection add crm postgres://writgate@db.example.com/crm
  writgate connection add mail smtp://mail.example.com --username bot@example.com")]
pub(crate) struct Add {
    /// What actions and rules will call it
    name: ConnectionName,
    /// http, https, postgres, smtp or smtps. A handler's routes stand under an HTTP URL's path
    url: String,
    // These two are taken only to refuse them, since clap's own refusal would print the secret.
    #[arg(hide = true)]
    further: Vec<String>,
    #[arg(long, hide = true, aliases = ["password", "secret"], allow_hyphen_values = true)]
    token: Option<String>,

    /// What `check --online` reads to try the credential, such as /user
    #[arg(long, value_name = "PATH")]
    check_path: Option<String>,
    /// The header by which the target recognises a write that is sent twice
    #[arg(long, value_name = "NAME")]
    idempotency_header: Option<String>,
    /// For one request [default: 10s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Period>,
    /// Trust only the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Use no TLS for postgres or smtp
    #[arg(long)]
    plaintext: bool,
    /// The URL is that of an MCP server
    #[arg(long)]
    mcp: bool,

    #[command(flatten)]
    login: LoginOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = LOGIN)]
struct LoginOptions {
    /// Send the token in this header
    #[arg(long, value_name = "NAME", group = "way")]
    header: Option<String>,
    /// Put this before the token, in `Authorization` or the --header
    #[arg(long, value_name = "WORD", conflicts_with_all = ["username", "token_url", "no_auth", "aws_region", "github_app", "browser"])]
    prefix: Option<String>,
    /// Log in as this user, with a password; for HTTP that is Basic
    #[arg(long, alias = "user", value_name = "NAME", group = "way")]
    username: Option<String>,
    /// Get tokens from there, by OAuth 2's client credentials
    #[arg(long, value_name = "URL", groups = ["way", "oauth"], requires = "client_id")]
    token_url: Option<String>,
    /// Log in once, in a browser, with `writgate connection login`
    #[arg(long, groups = ["way", "oauth", "browser"])]
    oauth_login: bool,
    /// Use the account of the person for whom the agent acts, which they link on the pages
    #[arg(long, groups = ["way", "oauth", "browser"])]
    personal: bool,
    /// The provider of that login [default: the one that the target names, or else the target]
    #[arg(long, value_name = "URL", requires = "browser")]
    issuer: Option<String>,
    /// That client has no secret
    #[arg(long, requires_all = ["browser", "client_id"], conflicts_with = "credential")]
    public_client: bool,
    /// The OAuth 2 client. Without one, a login in a browser registers its own
    #[arg(long, value_name = "ID", requires = "oauth")]
    client_id: Option<String>,
    /// The scope of its tokens
    #[arg(long, requires = "oauth")]
    scope: Option<String>,
    /// The audience of its tokens
    #[arg(long, requires = "oauth")]
    audience: Option<String>,
    /// Sign requests for this AWS region, with a credentials file from stdin
    #[arg(long, value_name = "REGION", group = "way", requires = "aws_service")]
    aws_region: Option<String>,
    /// The AWS service's name in signatures, such as s3
    #[arg(long, value_name = "NAME", requires = "aws_region")]
    aws_service: Option<String>,
    /// The profile in that file
    #[arg(long, value_name = "NAME", requires = "aws_region")]
    aws_profile: Option<String>,
    /// Log in as the GitHub App of this id or client id, with its private key from stdin
    #[arg(long, value_name = "ID", group = "way", requires = "installation")]
    github_app: Option<String>,
    /// The id of that app's installation
    #[arg(long, value_name = "ID", requires = "github_app")]
    installation: Option<i64>,
    /// Send no token or password
    #[arg(long, group = "way")]
    no_auth: bool,
    /// Take the secret from this file, which is in the credentials folder already
    #[arg(long, value_name = "NAME", conflicts_with = "no_auth")]
    credential: Option<String>,
    /// Show this certificate, from a PEM file
    #[arg(long, value_name = "FILE", requires = "client_key")]
    client_certificate: Option<PathBuf>,
    /// That certificate's unencrypted key
    #[arg(long, value_name = "FILE", requires = "client_certificate")]
    client_key: Option<PathBuf>,
}

impl LoginOptions {
    fn chosen(&self) -> Result<Option<Login>, Problem> {
        Ok(if self.no_auth {
            Some(Login::None)
        } else if self.username.is_some() {
            Some(Login::Password { username: self.username.clone() })
        } else if self.header.is_some() || self.prefix.is_some() {
            Some(Login::header(self.header.as_deref(), self.prefix.as_deref())?)
        } else if let Some((region, service)) =
            self.aws_region.clone().zip(self.aws_service.clone())
        {
            Some(Login::Aws { region, service, profile: self.aws_profile.clone() })
        } else if self.oauth_login || self.personal {
            Some(Login::Browser(Browser {
                is_personal: self.personal,
                issuer: self.issuer.clone(),
                client_id: self.client_id.clone(),
                has_secret: self.client_id.is_some() && !self.public_client,
                scope: self.scope.clone(),
                audience: self.audience.clone(),
            }))
        } else if let Some((app, installation)) = self.github_app.clone().zip(self.installation) {
            Some(Login::GithubApp { app, installation })
        } else {
            self.token_url.clone().zip(self.client_id.clone()).map(|(token_url, client_id)| {
                let (scope, audience) = (self.scope.clone(), self.audience.clone());
                Login::OAuth2(OAuth2 { token_url, client_id, scope, audience })
            })
        })
    }
}

impl Add {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let Self { name, url, further, token, login, .. } = self;
        if token.is_some() || !further.is_empty() {
            let message =
                "it takes only a name and a URL: in an argument, other users could see a secret";
            Err(Problem::bad_input(CommandCode::Usage, message)
                .help("leave the secret out to be asked for it, or give it on stdin"))?;
        }
        let config = context.config()?;
        let new = NewConnection {
            name: name.clone(),
            url,
            login: login.chosen()?,
            credential: login.credential,
            ca: self.ca,
            client_certificate: login.client_certificate.zip(login.client_key),
            check_path: self.check_path,
            idempotency_header: self.idempotency_header,
            timeout: self.timeout,
            plaintext: self.plaintext,
            is_mcp: self.mcp,
        };
        let takes_file = new.login.as_ref().is_some_and(Login::takes_file);
        let Added { kind, url, auth, credential, files } =
            connections::add(&config, new, |word| read_secret(word, &name, takes_file))?;
        let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let written: String =
            files.iter().map(|file| format!("\nWrote {}", visible(file))).collect();
        context.output.result(
            &json!({
                "name": name, "kind": kind, "url": url, "auth": auth, "credential": credential,
                "files": files,
            }),
            format_args!("Added the connection {name} to {}{written}", visible(&url)),
        )?;
        if config.paths.is_split() && !files.is_empty() {
            context.output.note(
                "Under systemd or Kubernetes, hand each new file to the executor like its other credentials.",
            );
        }
        if let Some(pages) = config.tables.public_url.as_ref().filter(|_| login.personal) {
            context.output.note(format_args!(
                "People link their accounts at {pages}/accounts. Let the provider return to {pages}/accounts/callback/{name}"
            ));
        }
        let first = login.oauth_login.then(|| format!("\n  writgate connection login {name}"));
        let first = first.unwrap_or_default();
        context.output.note(format_args!(
            "Next:{first}\n  writgate check --online\n  writgate action add NAME --handler HANDLER --connection {name}"
        ));
        Ok(())
    }
}

fn read_secret(word: &str, connection: &str, is_file: bool) -> Result<SecretString, Problem> {
    let refuse = |fault: String| {
        Problem::bad_input(
            CommandCode::BadCredential,
            format!("the {word} {fault}; nothing was changed"),
        )
    };
    let unreadable = |error: io::Error| refuse(format!("cannot be read: {error}"));
    if io::stdin().is_terminal() {
        if is_file {
            return Err(refuse("cannot be typed".into()).help("give it on stdin, as with `< FILE`"));
        }
        let typed =
            rpassword::prompt_password(format!("The {word} for {connection} (not shown): "));
        return typed.map(SecretString::from).map_err(unreadable);
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_SECRET_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    let alone = format!("give only the {word} on stdin, as UTF-8");
    if bytes.len() > MAX_SECRET_BYTES {
        return Err(refuse(format!("is longer than {MAX_SECRET_BYTES} bytes")).help(alone));
    }
    String::from_utf8(bytes)
        .map(SecretString::from)
        .map_err(|_| refuse("is not text".into()).help(alone))
}
