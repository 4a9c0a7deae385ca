use writgate_sdk::prelude::*;

handler!();

const ICON: [u8; 3] = [0, 255, 128];

fn plan(Params { branch, title }: Params) -> Result<Plan> {
    let id_at = |place| Placeholder::new(place, 0, "/id", "[0-9]+");
    let parts = [
        Part::field("release", ""),
        Part::field("title", &title),
        Part::file("file", "icon.png", "image/png", ICON),
    ];
    Ok(Plan::new("Publish")
        .target(&branch)
        .write(Request::post(&["branches", &branch, "releases"]))
        .write_bytes(Request::put(&["releases", "", "icon"]), &ICON)
        .fill(&id_at(Place::Segment(1)))
        .write_parts(Request::post(&["files"]), &parts)
        .fill(&id_at(Place::Form("release".into())))
        .write(Request::post(&["news"]).query("about", "").json(json!({ "release": "" })))
        .fill(&id_at(Place::Query("about".into())))
        .fill(&id_at(Place::Json("/release".into())))
        .expect("title", equals(title)))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let variables = json!({ "branch": params.branch });
    let reply: Json = read_document("latest", &["graphql"], &variables)?.json()?;
    Ok(observed([("title", reply["data"]["latest"].as_str().into())]))
}
