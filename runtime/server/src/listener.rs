//! Accepts connections, and serves a router on them until it is told to close.

use std::{io, net::SocketAddr, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::Tls;

const BACKLOG: u32 = 4096;
/// How long a connection may stay idle, or take over a request's head. It is longer than the idle
/// time of common clients and proxies, so that they close first and lose no request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(100);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// How long requests that have begun get to finish.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(8);
const ACCEPT_AGAIN: Duration = Duration::from_millis(50);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<Tls>) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(BACKLOG)?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    /// With the port that the system chose, where the config says 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn serve(self, router: Router, closing: CancellationToken) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES);
        let connections = GracefulShutdown::new();
        while let Some(accepted) = closing.run_until_cancelled(self.socket.accept()).await {
            match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => {
                    let service = TowerToHyperService::new(router.clone());
                    let Some(Tls(acceptor)) = &self.tls else {
                        let connection = http.serve_connection(TokioIo::new(stream), service);
                        tokio::spawn(connections.watch(connection));
                        continue;
                    };
                    // In the connection's own task, so that a silent client holds up no other.
                    let handshake =
                        tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream));
                    let (http, watcher, closing) =
                        (http.clone(), connections.watcher(), closing.clone());
                    tokio::spawn(async move {
                        match closing.run_until_cancelled(handshake).await {
                            Some(Ok(Ok(stream))) => {
                                let connection =
                                    http.serve_connection(TokioIo::new(stream), service);
                                let _ = watcher.watch(connection).await;
                            }
                            Some(Ok(Err(error))) => {
                                tracing::debug!(%error, "a TLS handshake failed")
                            }
                            Some(Err(_)) | None => {}
                        }
                    });
                }
                // Mostly the process is out of descriptors, until some connection closes.
                Err(error) => {
                    tracing::warn!(%error, address = %self.address, "a connection cannot be accepted");
                    tokio::time::sleep(ACCEPT_AGAIN).await;
                }
            }
        }
        drop(self.socket);
        let _ = tokio::time::timeout(CLOSING_TIMEOUT, connections.shutdown()).await;
    }
}
