//! oidc-provider, with two clients whose secret is [`PASSWORD`].
//!
//! `people` is for logins: its page takes any name and password, and everyone is in the group
//! `finance`. `agent` gets JWTs by the client credentials grant.

use reqwest::Method;

use super::{PASSWORD, Service, free_port, installed};
use crate::harness::{Api, Reply};

const PROVIDER: &str = r#"
import Provider from 'oidc-provider';
const { PORT, SECRET, REDIRECT_URI } = process.env;
const groups = ['finance'];
new Provider(`http://127.0.0.1:${PORT}`, {
  clients: [
    { client_id: 'people', client_secret: SECRET, redirect_uris: [REDIRECT_URI] },
    { client_id: 'agent', client_secret: SECRET, grant_types: ['client_credentials'], response_types: [] },
  ],
  claims: { openid: ['sub', 'groups'], email: ['email', 'email_verified'] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, groups, email: `${sub}@example.com`, email_verified: true }),
  }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: 'propose', accessTokenFormat: 'jwt' }),
    },
  },
}).listen(Number(PORT), '127.0.0.1');
"#;

pub(crate) struct Oidc {
    /// The issuer. Its token endpoint is `/token`.
    pub url: String,
    _service: Service,
}

impl Oidc {
    /// `redirect_uri` is where a login may return to; [`free_port`] gives a port ahead of time.
    pub(crate) fn start(redirect_uri: &str) -> Self {
        let (mut service, port) = (Service::new("oidc"), free_port());
        let (prefix, url) = (installed("oidc-provider"), format!("http://127.0.0.1:{port}"));
        let mut node = service.command(prefix.join("bin/node"), "--input-type=module --eval");
        node.arg(PROVIDER).current_dir(prefix).env("PORT", port.to_string());
        service.spawn(node.env("SECRET", PASSWORD).env("REDIRECT_URI", redirect_uri));
        let discovery = "/.well-known/openid-configuration";
        service.await_answer(Api::new(&url, None).request(Method::GET, discovery));
        Self { url, _service: service }
    }

    /// A JWT of the client `agent`. `audience` is a URI, such as `urn:writgate`.
    pub(crate) fn token(&self, audience: &str) -> String {
        let form = [("grant_type", "client_credentials"), ("resource", audience)];
        let request = Api::new(&self.url, None).request(Method::POST, "/token");
        let reply = Reply::to(request.basic_auth("agent", Some(PASSWORD)).form(&form));
        reply.assert_status(200)["access_token"].as_str().unwrap().into()
    }
}
