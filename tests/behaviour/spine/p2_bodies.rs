//! P2 for binary and multipart bodies.

use writgate_core::digest::Digest;

use super::{rig::*, scripts::*};

const IMAGE: [u8; 6] = [0x89, b'P', 0, 0xff, b'\r', b'\n'];

fn upload(more: Value) -> Value {
    post(&["uploads"], more)
}

#[test]
fn the_bytes_and_parts_that_leave_are_those_that_were_shown() {
    let rig = Rig::start(|project, target| {
        project.escalate_all();
        scripted(project, target)
    });
    let file =
        json!({ "name": "file", "file": "a\"; name=\"b.png", "type": "image/png", "data": IMAGE });
    let parts = json!([{ "name": "note", "data": "Two\nlines" }, file]);
    let writes =
        [upload(json!({ "type": "image/png", "bytes": IMAGE })), upload(json!({ "parts": parts }))];
    let id = rig.pending(SCRIPT, script(json!({ "writes": writes })));

    let measures = format!("6 bytes, {}", Digest::of(IMAGE));
    let shown = rig.server.run(&rig.owner_key, &["show", &id]);
    shown
        .prints(&format!("binary   {measures}"))
        .prints(&format!(r#"type "image/png", {measures}"#))
        .prints("| Two\n           | lines");
    let plan = rig.owner.show(&id)["plan"].clone();
    assert_eq!(plan["writes"][0]["http"]["body"], json!({ "base64": "iVAA/w0K" }));
    let boundary = plan["writes"][1]["http"]["body"]["boundary"].as_str().unwrap();

    rig.owner.approve(&id).assert_state("accepted");
    let [bytes, parts] = &rig.target.writes()[..] else { panic!("{:?}", rig.target.writes()) };
    assert_eq!((bytes.header("content-type"), &bytes.bytes[..]), (Some("image/png"), &IMAGE[..]));
    assert_eq!(parts.headers["content-type"], format!("multipart/form-data; boundary={boundary}"));
    let start = format!(
        "--{boundary}\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nTwo\nlines\r\n\
         --{boundary}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22; name=%22b.png\"\r\n\
         Content-Type: image/png\r\n\r\n"
    );
    let end = format!("\r\n--{boundary}--\r\n");
    assert_eq!(parts.bytes, [start.as_bytes(), &IMAGE, end.as_bytes()].concat());
}

#[test]
fn no_body_hides_a_part_a_method_or_a_protected_name() {
    const PROTECTED: &str = "403 denied protected-target";
    let rig = Rig::start(scripted);
    let part = |name: &str, data: &str| json!({ "parts": [{ "name": name, "data": data }] });
    let file = |name: &str, kind: &str, data: &[u8]| json!({ "parts": [{ "name": "f", "file": name, "type": kind, "data": data }] });
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let own_boundary = json!({ "type": "multipart/form-data; boundary=mine" });
    for (body, verdict, why) in [
        (part("_method", "DELETE"), INVALID_PLAN, "override the method"),
        (json!({ "bytes": b"\xff=1&_method=DELETE" }), INVALID_PLAN, "override the method"),
        (
            json!({ "type": "application/json", "bytes": utf16("\u{feff}{\"_method\":\"PUT\"}") }),
            INVALID_PLAN,
            "override the method",
        ),
        (part("a\r\n\r\nb", ""), INVALID_PLAN, "control characters"),
        (file("a", "text/plain\r\nContent-ID: b", b""), INVALID_PLAN, "control characters"),
        (with(part("a", "--mine\r\n"), own_boundary), INVALID_PLAN, "adds the boundary"),
        (
            with(part("a", "&b=c"), json!({ "type": "text/plain" })),
            INVALID_PLAN,
            "adds the boundary",
        ),
        (json!({ "parts": [] }), INVALID_PLAN, "1 to 100 parts"),
        (json!({ "bytes": 900_000 }), INVALID_PLAN, "above the limit"),
        (json!({ "bytes": 1_100_000 }), "403 denied handler-size-limit", "its bodies"),
        (json!({ "body": "shown", "bytes": "sent" }), MISBEHAVED, "which has one"),
        (json!({ "bytes": b"\xff\0vault\xff" }), PROTECTED, "`vault`"),
        (json!({ "bytes": utf16("open the Vault") }), PROTECTED, "`vault`"),
        (part("door", "vault"), PROTECTED, "`vault`"),
        (file("vault.png", "image/png", b""), PROTECTED, "`vault`"),
        (file("a.png", "image/png", b"\xffvault"), PROTECTED, "`vault`"),
    ] {
        rig.run_writes(&[upload(body)]).is(verdict).says(why);
    }
    assert_eq!(rig.target.requests(), []);
}

#[test]
fn only_plan_may_give_a_body_or_a_placeholder_and_only_to_its_own_requests() {
    let rig = Rig::start(scripted);
    for (step, why) in [("inspect", "during"), ("plan", "write 9"), ("apply", "during")] {
        for function in ["set-bytes", "set-parts", "set"] {
            let misplaced = format!("{step} {function}");
            let script = json!({ "writes": [upload(json!({}))], "misplaced": misplaced });
            rig.run_script(script).is(MISBEHAVED).says(why);
        }
    }
    assert_eq!(rig.target.requests(), []);
}
