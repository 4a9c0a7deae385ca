//! A Kubernetes API server with a private CA and RBAC. No controller runs, so no pod ever starts.

use rcgen::KeyPair;
use reqwest::{Certificate, Method, blocking::Client};

use super::{Authority, Service, free_port, installed};
use crate::harness::{PATIENCE, Reply, Value};

const ADMIN_TOKEN: &str = "test-only-admin";

pub(crate) struct Kubernetes {
    pub url: String,
    /// It signed the server's certificate, and a client certificate of it logs in under its name.
    pub authority: Authority,
    client: Client,
    _service: Service,
}

impl Kubernetes {
    /// The bearer token of the user `gateway`, who may do nothing until a test binds a role.
    pub(crate) const TOKEN: &str = "test-only-gateway";

    pub(crate) fn start() -> Self {
        let (mut service, bin) = (Service::new("kubernetes"), installed("kubernetes").join("bin"));
        let [port, etcd, peers] = [(); 3].map(|()| free_port());
        let (url, etcd) = (format!("https://127.0.0.1:{port}"), format!("http://127.0.0.1:{etcd}"));
        let authority = Authority::new();
        authority.equip(&service);
        let tokens = format!("{ADMIN_TOKEN},admin,1,system:masters\n{},gateway,2\n", Self::TOKEN);
        let accounts = KeyPair::generate().unwrap();
        service.write("tokens", tokens).write("accounts.key", accounts.serialize_pem());
        service.write("accounts.pub", accounts.public_key_pem());
        let arguments = format!(
            "--data-dir etcd --unsafe-no-fsync --listen-client-urls {etcd}
             --advertise-client-urls {etcd} --listen-peer-urls http://127.0.0.1:{peers}"
        );
        service.spawn(&mut service.command(bin.join("etcd"), &arguments));
        let arguments = format!(
            "--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1
             --secure-port {port} --endpoint-reconciler-type none --authorization-mode RBAC
             --tls-cert-file server.pem --tls-private-key-file server.key --client-ca-file ca.pem
             --token-auth-file tokens --service-cluster-ip-range 10.0.0.0/24
             --service-account-issuer {url} --service-account-key-file accounts.pub
             --service-account-signing-key-file accounts.key"
        );
        service.spawn(&mut service.command(bin.join("kube-apiserver"), &arguments));
        let root = Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([root]).timeout(PATIENCE);
        let client = client.build().unwrap();
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            service.await_answer(client.get(format!("{url}{path}")).bearer_auth(ADMIN_TOKEN));
        }
        Self { url, authority, client, _service: service }
    }

    /// As the administrator.
    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Reply {
        Reply::to(self.client.get(format!("{}{path}", self.url)).bearer_auth(ADMIN_TOKEN))
    }

    /// As the administrator. `path` may end in `?dryRun=All`.
    #[track_caller]
    pub(crate) fn create(&self, path: &str, object: &Value) -> Reply {
        let request = self.client.request(Method::POST, format!("{}{path}", self.url));
        Reply::to(request.bearer_auth(ADMIN_TOKEN).json(object))
    }
}
