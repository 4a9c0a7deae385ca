//! Each of the four stops, alone, refuses writes to Home Assistant and leaves reading alive (P9).

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};

use crate::{harness::*, home::House, start::free_port};

#[track_caller]
fn assert_only_reads_work(house: &House, server: &Server, code: Option<&str>) {
    let before = house.light();
    let refused = house.switch_light(server, before == "off").assert_state("denied");
    if let Some(code) = code {
        refused.assert_code(code);
    }
    assert_eq!((house.light_as_read(server), house.light()), (before.clone(), before));
}

#[test]
fn the_flag() {
    let house = House::new();
    let mut server = house.project.serve();
    house.project.run(&["pause"]).ok();
    assert_only_reads_work(&house, &server, Some("paused"));
    server.stop();
    let mut server = house.project.serve();
    assert_only_reads_work(&house, &server, Some("paused"));

    house.project.run(&["resume"]).ok();
    assert_eq!(house.light_as_read(&server), "off", "a refused write fired on resume");
    house.switch_light(&server, true).assert_state("executed");

    server.stop();
    let config = house.project.read("writgate.toml");
    house.project.write("writgate.toml", format!("enabled = false\n{config}"));
    assert_only_reads_work(&house, &house.project.serve(), Some("disabled"));
}

#[test]
fn no_writing_process() {
    let house = House::new();
    let mut server = house.project.serve_with(&["--reads-only"]);
    assert_only_reads_work(&house, &server, Some("reads-only"));
    server.stop();

    let server = house.project.serve();
    assert_eq!(house.light_as_read(&server), "off", "a refused write fired after the restart");
    house.switch_light(&server, true).assert_state("executed");
}

#[test]
fn the_write_path_cut() {
    let house = House::new();
    let (direct, port) = (&house.home.url, free_port());
    let urls = format!("url = \"http://127.0.0.1:{port}\"\nread_url = \"{direct}\"");
    house.project.edit_config(&format!("url = \"{direct}\""), &urls);
    let (relay, server) = (relay(port, direct), house.project.serve());
    house.switch_light(&server, true).assert_state("executed");

    drop(relay);
    assert_only_reads_work(&house, &server, Some("target-unreachable"));
}

#[test]
fn the_write_credential_revoked() {
    let house = House::new();
    let (home, project) = (&house.home, &house.project);
    let token = home.new_token(&home.gateway.token);
    project.credential("home_token", &token).credential("home_read_token", &home.gateway.token);
    let read_auth = "read_auth = { kind = \"bearer\", credential = \"home_read_token\" }";
    let server = project.edit_config("guards = [", &format!("{read_auth}\nguards = [")).serve();
    house.switch_light(&server, true).assert_state("executed");

    home.revoke(&token);
    assert_only_reads_work(&house, &server, None);
    std::fs::remove_file(project.path("credentials/home_token")).unwrap();
    assert_only_reads_work(&house, &server, Some("credential-missing"));

    project.credential("home_token", &home.new_token(&home.gateway.token));
    house.switch_light(&server, false).assert_state("executed");
}

/// Stands for a reverse proxy. Dropping it closes its port and its connections.
fn relay(port: u16, url: &str) -> Runtime {
    let (runtime, target) = (Runtime::new().unwrap(), url.replace("http://", ""));
    let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
    runtime.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    runtime
}
