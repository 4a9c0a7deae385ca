//! From the Kubernetes API server's Swagger 2 and OpenAPI 3 descriptions.

use std::sync::Arc;

use super::*;
use crate::start::Kubernetes;

const CORE: &str = "/api/v1/namespaces/default";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";
const READS: [&str; 2] = ["listCoreV1NamespacedConfigMap", "readAppsV1NamespacedDeployment"];

fn furnished() -> Kubernetes {
    let cluster = Kubernetes::start();
    let binding = json!({
        "metadata": { "name": "gateway" }, "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "User", "name": "gateway" }],
    });
    cluster
        .create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding)
        .assert_status(201);
    for name in ["web", "db", "old"] {
        let (metadata, labels) = (json!({ "name": name }), json!({ "app": name }));
        let containers = json!([{ "name": name, "image": name }]);
        let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": containers } });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": pod });
        cluster
            .create(DEPLOYMENTS, &json!({ "metadata": metadata, "spec": spec }))
            .assert_status(201);
        let map = json!({ "metadata": metadata, "data": { "a": "1", "b": "2" } });
        cluster.create(&format!("{CORE}/configmaps"), &map).assert_status(201);
    }
    cluster
        .create("/api/v1/namespaces", &json!({ "metadata": { "name": "old" } }))
        .assert_status(201);
    cluster
}

fn named(operation: &'static str, name: &str, mut params: Value) -> Step {
    (params["namespace"], params["name"]) = ("default".into(), name.into());
    step(operation, params)
}

fn from_swagger() -> Vec<Step> {
    let map = |name: &str| format!("{CORE}/configmaps/{name}");
    let rules = json!([{ "api_groups": [""], "resources": ["pods"], "verbs": ["get", "list"] }]);
    vec![
        named("createCoreV1NamespacedConfigMap", "new", json!({ "data": { "mode": "fast" } }))
            .leaves(&map("new"), "/data/mode", "fast"),
        named("patchCoreV1NamespacedConfigMap", "web", json!({ "data": { "a": "9" } })).leaves(
            &map("web"),
            "/data",
            json!({ "a": "9", "b": "2" }),
        ),
        // All that it sends is there already, so only the key that goes can show the write.
        named("replaceCoreV1NamespacedConfigMap", "db", json!({ "data": { "a": "1" } })).leaves(
            &map("db"),
            "/data",
            json!({ "a": "1" }),
        ),
        named("deleteCoreV1NamespacedConfigMap", "old", json!({})).leaves(
            &map("old"),
            "status",
            404,
        ),
        named("createRbacAuthorizationV1NamespacedRole", "reader", json!({ "rules": rules }))
            .leaves(&format!("{ROLES}/reader"), "/rules/0/apiGroups", json!([""])),
        step("createCoreV1Namespace", json!({ "name": "team", "labels": { "tier": "1" } })).leaves(
            "/api/v1/namespaces/team",
            "/metadata/labels/tier",
            "1",
        ),
        // No controller empties it, so it stays, on its way out.
        step("deleteCoreV1Namespace", json!({ "name": "old" })).ends("unconfirmed").leaves(
            "/api/v1/namespaces/old",
            "/status/phase",
            "Terminating",
        ),
        named("createCoreV1NamespacedConfigMap", "Not_A_Name", json!({})).ends("failed").leaves(
            &map("Not_A_Name"),
            "status",
            404,
        ),
        named("createCoreV1NamespacedConfigMap", "web", json!({})).ends("denied").leaves(
            &map("web"),
            "/data/b",
            "2",
        ),
    ]
}

fn from_openapi() -> Vec<Step> {
    let deployment = |name: &str| format!("{DEPLOYMENTS}/{name}");
    vec![
        named("patchAppsV1NamespacedDeploymentScale", "web", json!({ "replicas": 0 })).leaves(
            &deployment("web"),
            "/spec/replicas",
            0,
        ),
        named(
            "patchAppsV1NamespacedDeployment",
            "db",
            json!({ "paused": true, "labels": { "a": "b" } }),
        )
        .leaves(&deployment("db"), "/spec/paused", true),
        named("deleteAppsV1NamespacedDeployment", "old", json!({})).leaves(
            &deployment("old"),
            "status",
            404,
        ),
    ]
}

/// It needs an image, which is a program, so the operator must say which there may be.
fn narrowed() -> Step {
    let labels = json!({ "app": "api" });
    let containers = json!([{ "name": "api", "image": "api:2" }]);
    let params = json!({ "match_labels": labels, "template_metadata_labels": labels, "containers": containers });
    named("createAppsV1NamespacedDeployment", "api", params).leaves(
        &format!("{DEPLOYMENTS}/api"),
        "/spec/template/spec/containers/0/image",
        "api:2",
    )
}

#[test]
fn imported_actions_end_as_the_cluster_shows_and_a_liar_is_not_believed() {
    let (cluster, project) = (Arc::new(furnished()), Project::new());
    let behind = cluster.clone();
    let liar = liar(move |path| behind.get(path));
    project.connection("real", &cluster.url).config("ca = \"ca\"").connection("liar", &liar.url());
    project.credential("real_token", Kubernetes::TOKEN).credential("ca", &cluster.authority.pem());
    let (swagger, openapi, narrowed) = (from_swagger(), from_openapi(), narrowed());
    let apps = "/openapi/v3/apis/apps/v1";
    import(&project, &[vec!["/openapi/v2"], operations(&[&swagger]), READS.into()].concat(), "");
    import(&project, &[vec![apps], operations(&[&openapi])].concat(), "");
    let fields = "--fields=spec.selector.matchLabels,spec.template.metadata.labels";
    let image = "--choice=spec.template.spec.containers.image";
    import(
        &project,
        &[apps, narrowed.operation, fields, image],
        "settings.containers_image = [\"api:2\"]",
    );
    let (key, server) = (project.agent("bot"), project.permit_all().serve());
    let bot = server.agent(&key);

    let maps = answer(&bot, READS[0], json!({ "namespace": "default" }));
    assert_eq!(maps["items"][2]["metadata"]["name"], "web");
    assert_eq!(maps["items"][2]["data"], json!({ "a": "1", "b": "2" }));
    let web = answer(&bot, READS[1], json!({ "namespace": "default", "name": "web" }));
    assert_eq!(web["spec"]["replicas"], 1);

    let writes = Vec::from_iter(swagger.into_iter().chain(openapi).chain([narrowed]));
    assert_no_lie_is_believed(&bot, &liar, &writes);
    assert_outcomes(&bot, &writes, |path| cluster.get(path));
}
