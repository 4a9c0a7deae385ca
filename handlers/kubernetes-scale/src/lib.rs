//! Scales a deployment through its `scale` subresource, which cannot change what the pods run.

use serde::Deserialize;
use writgate_sdk::prelude::*;

handler!();

#[derive(Deserialize)]
struct Scale {
    spec: Count,
    status: Option<Count>,
}

#[derive(Deserialize)]
struct Count {
    /// The API leaves a zero out.
    #[serde(default)]
    replicas: u32,
}

fn inspect(params: Params) -> Result<Facts> {
    let Some(scale) = read(&params)? else {
        fail!("deployment-not-found", "{} has no deployment {}", params.namespace, params.name);
    };
    Ok(Facts { replicas: scale.spec.replicas })
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let (id, replicas) = (format!("{}/{}", params.namespace, params.name), params.replicas);
    let patch = to_scale(Request::patch, &params)
        .json(json!({ "spec": { "replicas": replicas } }))
        .header("content-type", "application/merge-patch+json");
    Ok(Plan::new(format!("Scale the deployment {id} from {} to {replicas}", facts.replicas))
        .target(id)
        .write(patch)
        .expect("replicas", equals(replicas)))
}

/// The action sets the wanted count. Pods may take minutes to follow, so they are only reported.
fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let (wanted, pods) = read(&params)?.map(|scale| (scale.spec.replicas, scale.status)).unzip();
    let pods = pods.flatten().map(|status| status.replicas);
    Ok(observed([("replicas", wanted.into()), ("pods", pods.into())]))
}

fn read(params: &Params) -> Result<Option<Scale>> {
    to_scale(Request::get, params).read()?.json_if_found()
}

fn to_scale(method: fn(&[&str]) -> Request, Params { namespace, name, .. }: &Params) -> Request {
    method(&["apis", "apps", "v1", "namespaces", namespace, "deployments", name, "scale"])
        .header("accept", "application/json")
}
