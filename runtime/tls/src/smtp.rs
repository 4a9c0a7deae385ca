//! Opens a session with a mail server. lettre takes no verifier but its own, so TLS is set up here
//! and lettre is handed the encrypted stream.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use lettre::{
    address::Envelope,
    transport::smtp::{
        client::{AsyncSmtpConnection, AsyncTokioStream},
        commands::Mail,
        extension::{ClientId, MailParameter},
    },
};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf},
    net::{TcpStream, lookup_host},
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use writgate_core::text::root_cause;

const MAX_REPLY_BYTES: u64 = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Security {
    /// From the first byte.
    Tls,
    StartTls,
    Plaintext,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// It may quote the server.
    #[error(transparent)]
    Smtp(#[from] lettre::transport::smtp::Error),
    #[error("{0}")]
    Transport(String),
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Transport(root_cause(&error))
    }
}

/// Returns a session that has been greeted. `timeout` is for connecting to each of the host's
/// addresses; the caller bounds the whole.
pub async fn connect(
    (host, port): (&str, u16),
    security: Security,
    tls: Arc<ClientConfig>,
    hello: &ClientId,
    timeout: Duration,
) -> Result<AsyncSmtpConnection, ConnectError> {
    let mut plain = open(host, port, timeout).await?;
    let greeting: &[u8] = match security {
        Security::Plaintext => {
            return Ok(AsyncSmtpConnection::connect_with_transport(Box::new(plain), hello).await?);
        }
        Security::Tls => b"",
        Security::StartTls => {
            ask_for_tls(&mut plain, hello).await?;
            b"220 TLS has begun\r\n"
        }
    };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let stream = TlsConnector::from(tls).connect(name, plain).await?;
    Ok(AsyncSmtpConnection::connect_with_transport(
        Box::new(TlsSession { greeting, stream }),
        hello,
    )
    .await?)
}

/// The `MAIL FROM` command, which asks for SMTPUTF8 only if an address needs it.
pub fn mail_from(envelope: &Envelope) -> Mail {
    let mut addresses = envelope.to().iter().chain(envelope.from());
    let is_ascii = addresses.all(|address| address.to_string().is_ascii());
    let options = if is_ascii { vec![] } else { vec![MailParameter::SmtpUtfEight] };
    Mail::new(envelope.from().cloned(), options)
}

/// Sends `QUIT`. The mail's fate is settled by then, so a slow or failed answer is ignored.
pub async fn close(mut session: AsyncSmtpConnection) {
    tokio::time::timeout(Duration::from_secs(1), session.abort()).await.ok();
}

async fn open(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("its name has no address");
    for address in lookup_host((host, port)).await? {
        failure = match tokio::time::timeout(timeout, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => error,
            Err(elapsed) => elapsed.into(),
        };
    }
    Err(failure)
}

/// Whatever the server sent beyond its last reply is dropped with the buffer, so that nothing from
/// before the handshake passes for encrypted (RFC 3207).
async fn ask_for_tls(plain: &mut TcpStream, hello: &ClientId) -> io::Result<()> {
    let mut server = BufReader::new(plain);
    expect_reply(&mut server, 220).await?;
    server.write_all(format!("EHLO {hello}\r\n").as_bytes()).await?;
    let extensions = expect_reply(&mut server, 250).await?;
    if !extensions.iter().any(|extension| extension.eq_ignore_ascii_case("STARTTLS")) {
        return Err(io::Error::other(
            "the server does not offer STARTTLS; on a network that you trust, set `plaintext = true`",
        ));
    }
    server.write_all(b"STARTTLS\r\n").await?;
    expect_reply(&mut server, 220).await.map(drop)
}

/// The text of each line.
async fn expect_reply(
    server: &mut BufReader<&mut TcpStream>,
    code: u16,
) -> io::Result<Vec<String>> {
    let (mut reply, mut texts) = (server.take(MAX_REPLY_BYTES), Vec::new());
    loop {
        let mut line = Vec::new();
        if reply.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::Error::other("the server broke off before STARTTLS"));
        }
        let line = String::from_utf8_lossy(&line);
        match line.get(..3).and_then(|digits| digits.parse::<u16>().ok()) {
            Some(found) if found == code => {}
            Some(found) => {
                return Err(io::Error::other(format!(
                    "the server answered {found} before STARTTLS"
                )));
            }
            None => return Err(io::Error::other("the server's answer is not SMTP")),
        }
        texts.push(line.get(4..).unwrap_or_default().trim().to_owned());
        if line.get(3..4) != Some("-") {
            return Ok(texts);
        }
    }
}

#[derive(Debug)]
struct TlsSession {
    /// Read first. lettre waits for a greeting, which a server does not repeat after STARTTLS.
    greeting: &'static [u8],
    stream: TlsStream<TcpStream>,
}

impl AsyncTokioStream for TlsSession {
    fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.stream.get_ref().0.peer_addr()
    }
}

impl AsyncRead for TlsSession {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.greeting.is_empty() {
            Pin::new(&mut self.stream).poll_read(context, buffer)
        } else {
            Pin::new(&mut self.greeting).poll_read(context, buffer)
        }
    }
}

impl AsyncWrite for TlsSession {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
