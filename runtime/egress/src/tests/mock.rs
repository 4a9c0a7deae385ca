//! An HTTP server that answers with whatever bytes a test gives it, and certificates for TLS.

use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket},
};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub(super) enum Answer {
    /// The connection stays open.
    Whole(String),
    /// The connection is closed after these bytes.
    Cut(String),
    Never,
}

pub(super) fn reply(status: u16, headers: &str, body: &str) -> Answer {
    Answer::Whole(format!(
        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    ))
}

type Script = dyn Fn(&str, usize) -> Answer + Send + Sync;

pub(super) struct Mock {
    pub(super) url: String,
    /// Each with the number of the connection that it came on.
    requests: Arc<Mutex<Vec<(usize, String)>>>,
}

impl Mock {
    pub(super) async fn always(answer: Answer) -> Self {
        Self::start(None, move |_, _| answer.clone()).await
    }

    /// `script` gets the whole request and how many came before it.
    pub(super) async fn start(
        tls: Option<TlsAcceptor>,
        script: impl Fn(&str, usize) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mock = Self {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, script) = (mock.requests.clone(), Arc::new(script));
        tokio::spawn(async move {
            for number in 0.. {
                let (stream, _) = listener.accept().await.unwrap();
                let (tls, requests, script) = (tls.clone(), requests.clone(), script.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => {
                            serve(tls.accept(stream).await.ok()?, number, &requests, &*script).await
                        }
                        None => serve(stream, number, &requests, &*script).await,
                    }
                });
            }
        });
        mock
    }

    pub(super) fn requests(&self) -> Vec<String> {
        self.requests.lock().iter().map(|(_, request)| request.clone()).collect()
    }

    pub(super) fn connections(&self) -> usize {
        self.requests.lock().iter().map(|(number, _)| number + 1).max().unwrap_or(0)
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    number: usize,
    requests: &Mutex<Vec<(usize, String)>>,
    script: &Script,
) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            stream.read_line(&mut request).await.ok().filter(|length| *length > 0)?;
        }
        let length =
            request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request).await.ok()?;
        let answer = script(&request, requests.lock().len());
        requests.lock().push((number, request));
        match answer {
            Answer::Whole(bytes) => stream.write_all(bytes.as_bytes()).await.ok()?,
            Answer::Cut(bytes) => return stream.write_all(bytes.as_bytes()).await.ok(),
            Answer::Never => std::future::pending().await,
        }
    }
}

/// An address that refuses connections for as long as the socket is kept.
pub(super) fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(super) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(super) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(super) fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.into()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    pub(super) fn server(&self, name: &str, wants_client_certificate: bool) -> TlsAcceptor {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let clients = if wants_client_certificate {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let (certificate, key) = self.issue(name);
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients);
        Arc::new(config.with_single_cert(vec![certificate.der().clone()], key).unwrap()).into()
    }
}
