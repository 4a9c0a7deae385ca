//! Asks Home Assistant whose token the gateway holds. Only its WebSocket API tells.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use crate::http::Http;

/// The greeting, the login's result and the answer.
const REPLIES: usize = 3;

pub(crate) struct Account {
    pub(crate) id: String,
    pub(crate) is_admin: bool,
}

pub(super) async fn own_account(http: &Http) -> Option<Account> {
    let (stream, token) = http.open_websocket("/api/websocket").await?;
    let mut socket = WebSocketStream::from_raw_socket(stream, Role::Client, None).await;
    for _ in 0..REPLIES {
        let reply: Value = serde_json::from_slice(&socket.next().await?.ok()?.into_data()).ok()?;
        let next = match reply["type"].as_str()? {
            "auth_required" => json!({ "type": "auth", "access_token": *token }),
            "auth_ok" => json!({ "id": 1, "type": "auth/current_user" }),
            _ => {
                let user = &reply["result"];
                let id = user["id"].as_str()?.into();
                return Some(Account { id, is_admin: user["is_admin"] == true });
            }
        };
        socket.send(Message::text(next.to_string())).await.ok()?;
    }
    None
}
