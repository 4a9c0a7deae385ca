//! Reads what a target says of itself, for the operator: its OpenAPI description, or its tools.

use writgate_core::{caps::Caps, code::Code, plan::HttpReply, value::Failure};

use crate::{
    Egress, Lane,
    config::{AuthConfig, Table},
    http::Http,
    transport::Transport,
};

impl Egress {
    /// The entries of an MCP server's `tools/list`. `None` if there is no such MCP connection.
    pub async fn tools(&self, connection: &str) -> Option<Result<Vec<serde_json::Value>, Failure>> {
        let Transport::Mcp(mcp) = &self.connections.get(connection)?.transport else { return None };
        Some(mcp.tools().await.map(|tools| tools.to_vec()))
    }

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
        config.url = config.read_url.take().or(config.url);
        while let Some(rest) = path.strip_prefix("../") {
            config.url.as_mut()?.0.path_segments_mut().ok()?.pop_if_empty().pop();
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
