//! An OAuth provider that checks PKCE, rotates refresh tokens, and ends a login whose refresh token
//! it sees twice.

use std::sync::Arc;

use base64::prelude::*;
use parking_lot::Mutex;
use url::Url;
use writgate_core::digest::Digest;

use crate::harness::*;

pub(crate) const TOKENS: &str = "POST /token";
/// Every access token and refresh token starts with one of these.
pub(crate) const SECRETS: [&str; 2] = ["access-9f3c61", "refresh-4be7d0"];

pub(crate) struct Provider {
    pub server: Target,
    logins: Arc<Mutex<Vec<Granted>>>,
}

struct Granted {
    user: String,
    challenge: String,
    redirect_uri: String,
    /// How many pairs of tokens it has had.
    count: usize,
    is_ended: bool,
}

impl Provider {
    /// `life` is each access token's `expires_in`.
    pub(crate) fn start(life: Value) -> Self {
        let (server, logins) = (Target::start(), Arc::new(Mutex::new(Vec::<Granted>::new())));
        let url = server.url();
        let metadata = json!({
            "issuer": url, "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"), "revocation_endpoint": format!("{url}/revoke"),
            "code_challenge_methods_supported": ["S256"], "userinfo_endpoint": format!("{url}/me"),
        });
        server.accept_any().route("POST /revoke", |_| Response::new(200, ""));
        server.route("GET /.well-known/openid-configuration", move |_| {
            Response::json(metadata.clone())
        });
        server.route("GET /me", |request| {
            Response::json(json!({ "sub": request.credential().unwrap().split('.').nth(1) }))
        });
        let all = logins.clone();
        server.route(TOKENS, move |request| {
            let given = request.field("code").or(request.field("refresh_token")).unwrap();
            let mut numbers = given.rsplit('.').map(|part| part.parse::<usize>().unwrap());
            let (count, index) = (numbers.next().unwrap(), numbers.next().unwrap());
            let login = &mut all.lock()[index];
            login.is_ended |= count != login.count;
            let is_proven = count > 0 || {
                let hash = Digest::of(request.field("code_verifier").unwrap());
                BASE64_URL_SAFE_NO_PAD.encode(hash.as_bytes()) == login.challenge
                    && request.field("redirect_uri").unwrap() == login.redirect_uri
            };
            if login.is_ended || !is_proven {
                return Response::new(400, json!({ "error": "invalid_grant" }));
            }
            login.count += 1;
            let [access, refresh] =
                SECRETS.map(|it| format!("{it}.{}.{index}.{}", login.user, login.count));
            Response::json(
                json!({ "access_token": access, "refresh_token": refresh, "expires_in": life }),
            )
        });
        Self { server, logins }
    }

    /// The keys of an `auth` that logs in here.
    pub(crate) fn auth(&self, kind: &str) -> String {
        format!(r#"kind = "{kind}", issuer = "{}", client_id = "writgate""#, self.server.url())
    }

    /// `user` agrees at the address that Writgate gave. Gives where their browser goes then.
    pub(crate) fn agree(&self, url: &Url, user: &str) -> Url {
        let field = |name| url.query_pairs().find(|(each, _)| each == name).unwrap().1.into_owned();
        assert_eq!((url.path(), &*field("code_challenge_method")), ("/authorize", "S256"));
        let (challenge, redirect_uri) = (field("code_challenge"), field("redirect_uri"));
        let mut logins = self.logins.lock();
        let answer = [("code", format!("code.{}.0", logins.len())), ("state", field("state"))];
        let back = Url::parse_with_params(&redirect_uri, answer).unwrap();
        logins.push(Granted {
            user: user.into(),
            challenge,
            redirect_uri,
            count: 0,
            is_ended: false,
        });
        back
    }

    pub(crate) fn log_in(&self, project: &Project, connection: &str, user: &str) {
        let mut login = project.begin_login(connection);
        Api::new(self.agree(&login.url, user).as_str(), None).get("").assert_status(200);
        login.end().unwrap();
    }

    pub(crate) fn end_all(&self) {
        self.logins.lock().iter_mut().for_each(|login| login.is_ended = true);
    }

    pub(crate) fn count(&self, route: &str) -> usize {
        self.server.requests().iter().filter(|request| request.is(route)).count()
    }
}

/// Of each write, the user of its token and how many that login has had, like `ann.2`.
pub(crate) fn writers(target: &Target) -> Vec<String> {
    let of = |write: &Request| {
        let parts = Vec::from_iter(write.credential().unwrap().split('.'));
        assert_eq!(parts[0], SECRETS[0]);
        format!("{}.{}", parts[1], parts[3])
    };
    target.writes().iter().map(of).collect()
}
