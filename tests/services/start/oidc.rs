//! oidc-provider, with two clients whose secret is [`PASSWORD`], and a public one.
//!
//! `people` is for logins: its page takes any name and password, and everyone is in the group
//! `finance`. `agent` gets JWTs by the client credentials grant, and `desktop` gets them for its user.
//! Others can register themselves. A token for a URL that ends in `/notes` lasts a second.

use std::net::TcpStream;

use base64::prelude::*;
use reqwest::Method;
use url::Url;
use writgate_core::digest::Digest;

use super::{Authority, PASSWORD, Service, Visitor, free_port, installed};
use crate::harness::{Api, Reply};

const PROVIDER: &str = r#"
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import Provider from 'oidc-provider';
const { ISSUER, SECRET, REDIRECT_URI, FOLDER } = process.env;
const groups = ['finance'];
const provider = new Provider(ISSUER, {
  clients: [
    { client_id: 'people', client_secret: SECRET, redirect_uris: [REDIRECT_URI] },
    { client_id: 'desktop', token_endpoint_auth_method: 'none', redirect_uris: [REDIRECT_URI] },
    { client_id: 'agent', client_secret: SECRET, grant_types: ['client_credentials'], response_types: [] },
  ],
  scopes: ['openid', 'offline_access', 'propose'],
  claims: { openid: ['sub', 'groups'], email: ['email', 'email_verified'] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, groups, email: `${sub}@example.com`, email_verified: true }),
  }),
  extraTokenClaims: (_, { accountId }) => accountId && { email: `${accountId}@example.com`, email_verified: true, groups },
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: 'propose', accessTokenFormat: 'jwt', accessTokenTTL: audience.endsWith('/notes') ? 1 : undefined }),
    },
  },
});
const { protocol, port } = new URL(ISSUER);
const tls = () => ({ cert: readFileSync(`${FOLDER}/server.pem`), key: readFileSync(`${FOLDER}/server.key`) });
const server = protocol === 'https:' ? https.createServer(tls()) : http.createServer();
server.on('request', provider.callback()).listen(Number(port), '127.0.0.1');
"#;

pub(crate) struct Oidc {
    /// The issuer. Its token endpoint is `/token`.
    pub url: String,
    _service: Service,
}

impl Oidc {
    /// `redirect_uri` is where a login may return to; [`free_port`] gives a port ahead of time.
    pub(crate) fn start(redirect_uri: &str) -> Self {
        Self::start_as("http", Service::new("oidc"), redirect_uri)
    }

    /// Over HTTPS, with a certificate from `authority`.
    pub(crate) fn start_under(authority: &Authority, redirect_uri: &str) -> Self {
        let service = Service::new("oidc");
        authority.equip(&service);
        Self::start_as("https", service, redirect_uri)
    }

    fn start_as(scheme: &str, mut service: Service, redirect_uri: &str) -> Self {
        let (prefix, port) = (installed("oidc-provider"), free_port());
        let url = format!("{scheme}://127.0.0.1:{port}");
        let mut node = service.command(prefix.join("bin/node"), "--input-type=module --eval");
        node.arg(PROVIDER).current_dir(prefix).env("ISSUER", &url).env("FOLDER", service.path(""));
        service.spawn(node.env("SECRET", PASSWORD).env("REDIRECT_URI", redirect_uri));
        service.await_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url, _service: service }
    }

    /// A JWT that names the visitor. The provider was started with `http://127.0.0.1/back`.
    pub(crate) fn token_of(&self, visitor: &mut Visitor, audience: &str) -> String {
        let verifier = "v".repeat(43);
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Digest::of(&verifier).as_bytes());
        let both = [
            ("client_id", "desktop"),
            ("redirect_uri", "http://127.0.0.1/back"),
            ("resource", audience),
        ];
        let asked = [
            ("response_type", "code"),
            ("scope", "propose"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let url =
            Url::parse_with_params(&format!("{}/auth", self.url), [&both[..], &asked].concat());
        let back = Url::parse(&visitor.browse(url.unwrap().as_str())).unwrap();
        let (_, code) = back.query_pairs().find(|(name, _)| name == "code").unwrap();
        let form =
            [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", &verifier)];
        let request = Api::new(&self.url, None).request(Method::POST, "/token");
        let reply = Reply::to(request.form(&[both, form].concat()));
        reply.assert_status(200)["access_token"].as_str().unwrap().into()
    }

    /// A JWT of the client `agent`. `audience` is a URI, such as `urn:writgate`.
    pub(crate) fn token(&self, audience: &str) -> String {
        let form = [("grant_type", "client_credentials"), ("resource", audience)];
        let request = Api::new(&self.url, None).request(Method::POST, "/token");
        let reply = Reply::to(request.basic_auth("agent", Some(PASSWORD)).form(&form));
        reply.assert_status(200)["access_token"].as_str().unwrap().into()
    }
}
