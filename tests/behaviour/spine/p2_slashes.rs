//! P2: a path value with slashes goes only where its route says.

use super::{rig::*, scripts::*};

#[test]
fn a_value_with_slashes_stays_inside_its_route() {
    let rig = Rig::start(scripted);
    let write =
        |method, path: &[&str]| rig.run_writes(&[json!({ "method": method, "path": path })]);
    for (branch, why) in [
        ("a/../../admin", "only dots"),
        ("a/%2e%2e/b", "only dots"),
        ("/admin", "empty"),
        ("a//b", "empty"),
        ("a/", "empty"),
        ("a/b%2F..", "slash"),
        ("a/b\\c", "backslash"),
        ("a/b:purge", "`:purge`"),
        ("main/lock", "`/branches/**/lock`"),
        ("a/b/Protection", "`/branches/**/protection`"),
        ("main/protection;x/admins", "`/branches/**/protection`"),
    ] {
        write("DELETE", &["branches", branch]).is(INVALID_PLAN).says(why);
    }
    write("DELETE", &["branches", "a", "b"]).is(INVALID_PLAN).says("outside the write routes");
    write("POST", &["things", "a/b", "labels"]).is(INVALID_PLAN).says("slash");
    write("PUT", &["projects", "a/../b", "files", "c"]).is(INVALID_PLAN).says("only dots");
    write("DELETE", &["branches", "release/stable"]).is("403 denied protected-target");
    write("PUT", &["projects", "a/vault", "files", "c"]).is("403 denied protected-target");
    let read = json!({ "read": { "path": ["branches", "main/protection"] } });
    rig.run_script(read).is("403 denied route-not-allowed");
    assert_eq!(rig.target.requests(), []);

    write("DELETE", &["branches", "dependabot/npm/a?b/lodash-4"]).is(ACCEPTED);
    write("DELETE", &["branches", "protection"]).is(ACCEPTED);
    write("PUT", &["branches", "fix/login", "lock"]).is(ACCEPTED);
    write("PUT", &["projects", "acme/web", "files", "docs/a b.md"]).is(ACCEPTED);
    assert_eq!(
        rig.written(),
        [
            "/branches/dependabot/npm/a%3Fb/lodash-4",
            "/branches/protection",
            "/branches/fix/login/lock",
            "/projects/acme%2Fweb/files/docs%2Fa%20b.md",
        ]
    );
}
