//! `kubernetes-scale`, a private CA and client certificates against a Kubernetes API server.

use crate::{
    harness::*,
    start::{Authority, Kubernetes},
};

const SCALE: &str = "cloud.deployment.scale";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
const BEARER: &str = r#"auth = { kind = "bearer", credential = "cluster_token" }"#;

/// The deployments `web` and `db`. The user `gateway` may scale the first and only look at the second.
fn cluster() -> Kubernetes {
    let cluster = Kubernetes::start();
    for (name, verbs) in [("web", json!(["get", "patch"])), ("db", json!(["get"]))] {
        let (metadata, labels) = (json!({ "name": name }), json!({ "app": name }));
        let pod = json!({
            "metadata": { "labels": labels }, "spec": { "containers": [{ "name": name, "image": name }] },
        });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": pod });
        cluster
            .create(DEPLOYMENTS, &json!({ "metadata": metadata, "spec": spec }))
            .assert_status(201);
        let role = json!({ "metadata": metadata, "rules": [{
            "apiGroups": ["apps"], "resources": ["deployments/scale"], "resourceNames": [name], "verbs": verbs,
        }] });
        cluster.create(&format!("{RBAC}/roles"), &role).assert_status(201);
        let binding = json!({
            "metadata": metadata, "roleRef": { "kind": "Role", "name": name },
            "subjects": [{ "kind": "User", "name": "gateway" }],
        });
        cluster.create(&format!("{RBAC}/rolebindings"), &binding).assert_status(201);
    }
    cluster
}

#[test]
fn a_deployment_is_scaled_with_the_least_rights_by_token_or_by_client_certificate() {
    let (cluster, project) = (cluster(), Project::new());
    project.connection("cluster", &cluster.url).config("ca = \"ca\"");
    project
        .credential("cluster_token", Kubernetes::TOKEN)
        .credential("ca", &cluster.authority.pem());
    let lines = "connection = \"cluster\"\nsettings.namespaces = [\"default\"]";
    let bot = project.action(SCALE, "kubernetes-scale", lines).permit_all().agent("bot");
    let scale = |server: &Server, name: &str, replicas: u32| {
        let params = json!({ "namespace": "default", "name": name, "replicas": replicas });
        server.agent(&bot).propose(SCALE, params)
    };
    let replicas =
        |name: &str| cluster.get(&format!("{DEPLOYMENTS}/{name}"))["spec"]["replicas"].clone();

    let (owner, mut server) = (project.person("owner", &[]), project.serve());
    server.person(&owner).take_back(&scale(&server, "web", 4));
    assert_eq!(replicas("web"), 1);
    for count in [3, 0] {
        assert_eq!(
            scale(&server, "web", count).assert_state("executed")["observed"]["replicas"],
            count
        );
        assert_eq!(replicas("web"), count);
    }
    scale(&server, "db", 0).assert_state("failed").assert_code("target-refused");
    project.credential("ca", &Authority::new().pem());
    scale(&server, "web", 5).assert_state("denied").assert_code("target-unreachable");
    assert_eq!((replicas("web"), replicas("db")), (json!(0), json!(1)));
    server.stop();

    let client = cluster.authority.issue("gateway");
    project.credential("client.pem", &client.certificate).credential("client.key", &client.key);
    project.edit_config(BEARER, "client_certificate = \"client.pem\"\nclient_key = \"client.key\"");
    let server = project.credential("ca", &cluster.authority.pem()).serve();
    scale(&server, "web", 2).assert_state("executed");
    assert_eq!(replicas("web"), 2);
}
