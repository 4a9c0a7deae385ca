//! The agents' listener as an OAuth resource server (RFC 9728), so that an MCP client finds where
//! its user logs in. Writgate issues no tokens.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Json,
    extract::State,
    http::{
        HeaderValue, StatusCode, Uri,
        header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use serde_json::json;
use url::Url;
use writgate_gate::{Gate, Setup};

use crate::wire;

pub(crate) const PATH: &str = "/.well-known/oauth-protected-resource";

struct Resource<'a> {
    /// The audience that tokens must have.
    id: &'a str,
    metadata: Url,
    issuers: BTreeSet<&'a str>,
    scopes: BTreeSet<&'a str>,
}

impl<'a> Resource<'a> {
    fn of(setup: &'a Setup) -> Option<Self> {
        let id = setup.identities.login_issuers().find_map(|issuer| issuer.resource())?;
        let issuers = || setup.identities.login_issuers().filter(|it| it.resource() == Some(id));
        let mut metadata = Url::parse(id).ok()?;
        metadata.set_path(&format!("{PATH}{}", metadata.path().trim_end_matches('/')));
        Some(Self {
            id,
            metadata,
            issuers: issuers().map(|issuer| issuer.url()).collect(),
            scopes: issuers().flat_map(|issuer| issuer.scopes()).map(String::as_str).collect(),
        })
    }
}

pub(crate) async fn metadata(State(gate): State<Arc<Gate>>, uri: Uri) -> Response {
    let setup = gate.setup();
    let is_asked = |it: &Resource| [PATH, it.metadata.path()].contains(&uri.path());
    let Some(Resource { id, issuers, scopes, .. }) = Resource::of(&setup).filter(is_asked) else {
        return wire::no_such_route().await.into_response();
    };
    let mut document = json!({
        "resource": id, "resource_name": "Writgate", "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    });
    if !scopes.is_empty() {
        document["scopes_supported"] = json!(scopes);
    }
    // It is public, and a client in a browser must be able to read it.
    ([(ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(document)).into_response()
}

/// Points each 401 to the metadata.
pub(crate) async fn challenge(State(gate): State<Arc<Gate>>, mut response: Response) -> Response {
    if response.status() != StatusCode::UNAUTHORIZED {
        return response;
    }
    let setup = gate.setup();
    let Some(Resource { metadata, scopes, .. }) = Resource::of(&setup) else { return response };
    let mut challenge = format!("Bearer resource_metadata=\"{metadata}\"");
    if !scopes.is_empty() {
        challenge += &format!(", scope=\"{}\"", Vec::from_iter(scopes).join(" "));
    }
    let headers = response.headers_mut();
    if let Ok(challenge) = HeaderValue::try_from(challenge) {
        headers.insert(WWW_AUTHENTICATE, challenge);
    }
    headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, WWW_AUTHENTICATE.into());
    response
}
