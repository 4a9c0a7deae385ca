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

fn targets(Params { namespace, name, .. }: Params) -> Result<Vec<String>> {
    Ok(vec![format!("{namespace}/{name}")])
}

fn inspect(params: Params) -> Result<Facts> {
    let reply = to_scale(Request::get, &params).read()?;
    let Some(scale) = reply.json_if_found_by::<Scale>(|body| body["kind"] == "Status")? else {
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
        .undo(&Reversal::new(json!({ "namespace": params.namespace, "name": params.name, "replicas": facts.replicas })))
        .expect("replicas", equals(replicas)))
}

/// The action sets the wanted count. Pods may take minutes to follow, so they are only reported.
fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    // A deployment that has gone since may well have been scaled first, so a 404 shows nothing.
    let Scale { spec, status } = to_scale(Request::get, &params).read()?.json()?;
    let pods = status.map(|status| status.replicas);
    Ok(observed([("replicas", spec.replicas.into()), ("pods", pods.into())]))
}

fn to_scale(method: fn(&[&str]) -> Request, Params { namespace, name, .. }: &Params) -> Request {
    method(&["apis", "apps", "v1", "namespaces", namespace, "deployments", name, "scale"])
        .header("accept", "application/json")
}
