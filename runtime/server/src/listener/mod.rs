//! Accepts connections, and serves a router on them until it is told to close.

mod connections;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, Request, header::CONNECTION},
};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::connections::Connection;
use self::connections::{Connections, OpenConnection};
use crate::Tls;

const BACKLOG: u32 = 4096;
/// How long a connection may stay idle, or take over a request's head. It is longer than the idle
/// time of common clients and proxies, so that they close first and lose no request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(100);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// How long requests that have begun get to finish.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(8);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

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

    /// Keeps at most `max_connections` open.
    pub async fn serve(self, router: Router, max_connections: usize, closing: CancellationToken) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES);
        let Self { socket, address, tls } = self;
        let connections = Connections::new(max_connections);
        let server = Arc::new(Server { http, router, tls, connections, closing: closing.clone() });
        let shutdown = GracefulShutdown::new();
        let accept = async {
            for number in 0.. {
                let (stream, peer) = accept(&socket, address).await;
                let admitted = server.connections.admit(number, peer.ip()).await;
                tokio::spawn(server.clone().serve(stream, admitted, shutdown.watcher()));
            }
        };
        closing.run_until_cancelled(accept).await;
        drop(socket);
        let _ = tokio::time::timeout(CLOSING_TIMEOUT, shutdown.shutdown()).await;
    }
}

async fn accept(socket: &TcpListener, address: SocketAddr) -> (TcpStream, SocketAddr) {
    let mut has_warned = false;
    loop {
        match socket.accept().await {
            Ok((stream, peer)) => {
                // It fails only where the peer is gone already, which the first read then shows.
                let _ = stream.set_nodelay(true);
                return (stream, peer);
            }
            // Mostly the process is out of descriptors, until some connection closes.
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%error, %address, "a connection cannot be accepted");
                }
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// What all connections of one listener share.
struct Server {
    http: http1::Builder,
    router: Router,
    tls: Option<Tls>,
    connections: Arc<Connections>,
    closing: CancellationToken,
}

impl Server {
    async fn serve(self: Arc<Self>, stream: TcpStream, admitted: OpenConnection, watcher: Watcher) {
        let connection = &admitted.connection;
        let serve = async {
            let Some(Tls(acceptor)) = &self.tls else {
                return self.answer_requests(stream, connection, watcher).await;
            };
            // Boxed, so that a connection without TLS does not carry its state.
            let with_tls = Box::pin(async {
                let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream));
                match self.closing.run_until_cancelled(handshake).await {
                    Some(Ok(Ok(stream))) => self.answer_requests(stream, connection, watcher).await,
                    Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
                    Some(Err(_)) | None => {}
                }
            });
            with_tls.await;
        };
        tokio::select! {
            // A request that has just arrived is read before its connection is taken for idle.
            biased;
            () = serve => {}
            () = connection.evicted() => {}
        }
    }

    async fn answer_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        connection: &Connection,
        watcher: Watcher,
    ) {
        let router = TowerToHyperService::new(self.router.clone());
        let (connection, connections) = (connection.clone(), self.connections.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(connection.clone());
            let response = router.call(request.map(|body| connection.track_body(body)));
            let (connection, connections) = (connection.clone(), connections.clone());
            async move {
                let Ok(mut response) = response.await;
                connection.set_busy(false);
                if connections.is_nearly_full() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let _ = watcher.watch(self.http.serve_connection(TokioIo::new(stream), service)).await;
    }
}
