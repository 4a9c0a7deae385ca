//! Keeps the opening of a connection apart from the sending of a write.
//!
//! A handshake can take seconds, and a stop that comes meanwhile must still hold (P5). The client
//! opens and sends in one call, so its connector is told here when to refuse and when to wait.

use std::{future::ready, sync::Arc};

use futures_util::future::BoxFuture;
use reqwest::{Client, Request, Response};
use tokio::sync::Notify;
use tower::BoxError;

tokio::task_local! {
    static OPENING: Opening;
}

#[derive(Clone)]
enum Opening {
    Refused,
    Held(Arc<Hold>),
}

#[derive(Default)]
struct Hold {
    opened: Notify,
    released: Notify,
}

/// Wraps each of the client's attempts to connect. That of a read passes through unchanged.
pub(super) fn wrap_connect<C: Send + 'static>(
    connect: impl Future<Output = Result<C, BoxError>> + Send + 'static,
) -> BoxFuture<'static, Result<C, BoxError>> {
    match OPENING.try_with(Opening::clone) {
        Err(_) => Box::pin(connect),
        Ok(Opening::Refused) => Box::pin(ready(Err("no connection is idle".into()))),
        Ok(Opening::Held(hold)) => Box::pin(async move {
            let connection = connect.await?;
            hold.opened.notify_one();
            hold.released.notified().await;
            Ok(connection)
        }),
    }
}

/// Sends at once, or fails to connect.
pub(super) async fn send_if_idle(client: &Client, request: Request) -> reqwest::Result<Response> {
    OPENING.scope(Opening::Refused, async { client.execute(request).await }).await
}

/// Opens a connection, or fails to. Nothing of the request leaves until the result is awaited.
/// The client must keep no pool, or the request could leave on another connection meanwhile.
pub(super) async fn open(
    client: Arc<Client>,
    request: Request,
) -> BoxFuture<'static, reqwest::Result<Response>> {
    let hold = Arc::<Hold>::default();
    let execute = async move { client.execute(request).await };
    let mut sending = Box::pin(OPENING.scope(Opening::Held(hold.clone()), execute));
    tokio::select! {
        failed = &mut sending => return Box::pin(ready(failed)),
        () = hold.opened.notified() => {}
    }
    Box::pin(async move {
        hold.released.notify_one();
        sending.await
    })
}
