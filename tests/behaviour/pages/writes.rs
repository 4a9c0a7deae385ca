//! What the page shows of a write that is more than a text.

use writgate_core::digest::Digest;

use super::*;

#[test]
fn an_approver_sees_each_part_and_what_the_host_will_fill() {
    let (project, target) = (Project::new(), Target::start());
    project.connection("api", &target.url()).permit_all().escalate_all();
    project.action("script.run", "testing/scripted", "connection = \"api\"");
    let (bot, ann) = (project.agent("bot"), project.person("ann", &[]));
    let server = project.serve();
    let file = json!({ "name": "file", "file": "<i>.png", "type": "image/png", "data": [255, 0] });
    let script = json!({ "writes": [
        { "method": "POST", "path": ["things"], "bytes": [255] },
        { "method": "POST", "path": ["things", "42", "labels"],
          "parts": [{ "name": "note", "data": "<b>Look</b>" }, file],
          "fill": [{ "segment": 1, "pattern": "[0-9]+" }] },
    ] });
    let params = json!({ "script": script.to_string() });
    let id = server.agent(&bot).propose("script.run", params).assert_state("pending").id();
    Browser::logged_in(&server, &ann)
        .proposal(&id)
        .shows(&format!("binary body 1 byte, {}", Digest::of([255])))
        .shows("POST /things/{id-from-write-1}/labels")
        .shows("its text <b>Look</b>")
        .shows(&format!(r#"file "<i>.png", type "image/png", 2 bytes, {}"#, Digest::of([255, 0])))
        .shows("segment 2 of the path, with `/id` of the reply to write 1, if it matches [0-9]+");
}
