//! Reads one document from a target for the operator, such as its OpenAPI description.

use writgate_core::{caps::Caps, code::Code, plan::HttpReply, value::Failure};

use crate::{
    Egress, Lane,
    config::{AuthConfig, Table},
    http::Http,
    transport::Transport,
};

impl Egress {
    /// One GET of `path` under the connection's URL, with a reply of up to `reply_bytes`.
    ///
    /// Each `../` at its start leads one segment above that URL. The credential is meant for what
    /// stands under it, so such a request goes without (P1). `None` if there is no such HTTP connection.
    pub async fn fetch(
        &self,
        connection: &str,
        path: &str,
        reply_bytes: usize,
    ) -> Option<Result<HttpReply, Failure>> {
        let (name, config) = self.configs.get_key_value(connection)?;
        let Transport::Http(_) = self.connections.get(name)?.transport else { return None };
        let (mut config, mut path) = (config.clone(), path.trim_start_matches('/'));
        config.url = config.read_url.take().unwrap_or(config.url);
        while let Some(rest) = path.strip_prefix("../") {
            config.url.0.path_segments_mut().ok()?.pop_if_empty().pop();
            (config.auth, config.read_auth, path) = (AuthConfig::default(), None, rest);
        }
        let caps = Caps { reply_bytes, ..Caps::default() };
        let prepared = Http::new(name, &config, &self.credentials, &caps)
            .and_then(|http| Ok((http.own_path(path, &Table::new("connections", name))?, http)));
        Some(match prepared {
            Ok((path, http)) => http.get(Lane::Read, &path).await,
            Err(error) => Err(Failure::new(Code::InvalidPath, error.message)),
        })
    }
}
