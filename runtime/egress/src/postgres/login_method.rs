//! Notices whether a server asks for the password itself, which the client library does not tell.
//!
//! With SCRAM, MD5, a certificate or no login, the password never leaves. The server then cannot
//! echo it, and a row that holds the same word is only data.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::future::{BoxFuture, FutureExt, TryFutureExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

/// The server's first message: `R`, its length, and the number of a login method.
const REQUEST_BYTES: usize = 9;
const NO_LOGIN: u8 = 0;
const MD5: u8 = 5;
const SASL: u8 = 10;

/// The first bytes that a server sent, after TLS.
#[derive(Clone, Default)]
pub(super) struct LoginRequest(Arc<Mutex<Vec<u8>>>);

impl LoginRequest {
    /// Whether the server asked for the password in clear. A request that is not recognised counts.
    pub(super) fn was_for_the_password(&self) -> bool {
        !matches!(self.0.lock()[..], [b'R', _, _, _, _, 0, 0, 0, NO_LOGIN | MD5 | SASL])
    }

    /// `inner` is a stream, or what makes a TLS stream.
    pub(super) fn watch<T>(&self, inner: T) -> Watched<T> {
        Watched { inner, request: self.clone() }
    }
}

pub(super) struct Watched<T> {
    inner: T,
    request: LoginRequest,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let earlier = buffer.filled().len();
        ready!(Pin::new(&mut self.inner).poll_read(context, buffer))?;
        let mut request = self.request.0.lock();
        let missing = REQUEST_BYTES - request.len();
        request.extend(buffer.filled().iter().skip(earlier).take(missing));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

impl<S: TlsStream + Unpin> TlsStream for Watched<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.inner.channel_binding()
    }
}

impl<S, T: TlsConnect<S, Future: Send + 'static>> TlsConnect<S> for Watched<T> {
    type Stream = Watched<T::Stream>;
    type Error = T::Error;
    type Future = BoxFuture<'static, Result<Self::Stream, T::Error>>;

    fn connect(self, stream: S) -> Self::Future {
        let Self { inner, request } = self;
        inner.connect(stream).map_ok(move |stream| request.watch(stream)).boxed()
    }
}
