//! Uses all of the SDK for HTTP, and tries the sandbox's walls where the flag's name says so.

use writgate_sdk::prelude::*;

handler!(apply);

mod outside {
    writgate_sdk::glue::generate!({
        path: "wit/deps/wasi.wit",
        inline: "package local:outside; world outside {
            import wasi:cli/environment@0.2.0;
            import wasi:filesystem/preopens@0.2.0;
            import wasi:sockets/tcp-create-socket@0.2.0;
        }",
        runtime_path: "writgate_sdk::glue::rt",
        generate_all,
    });
}

fn inspect(params: Params) -> Result<Facts> {
    use outside::wasi::{cli, filesystem, sockets};
    match params.flag.as_str() {
        "outside" => fail!(
            "saw",
            "folders={} variables={} tcp={}",
            filesystem::preopens::get_directories().len(),
            cli::environment::get_environment().len(),
            sockets::tcp_create_socket::create_tcp_socket(sockets::network::IpAddressFamily::Ipv4)
                .is_ok()
        ),
        "loop" => loop {
            std::hint::black_box(());
        },
        "allocate" => loop {
            std::hint::black_box(Vec::<u8>::with_capacity(16 << 20).leak());
        },
        "credential" => {
            let reply = request(&params).read()?;
            let seen = format!("{:?} {}", reply.headers, String::from_utf8_lossy(&reply.body));
            fail!("saw", "{}", seen.chars().rev().collect::<String>())
        }
        "crash" => panic!("on purpose"),
        "elsewhere" => Request::get(&["admin"]).read()?.check()?,
        _ => log("reading"),
    }
    let flag: Json = request(&params).read()?.json()?;
    let percent = flag["percent"].as_u64().and_then(|percent| percent.try_into().ok());
    Ok(Facts { percent: percent.expect("a percentage") })
}

fn plan(params: Params, _: Facts) -> Result<Plan> {
    let environments: Vec<String> = setting("environments")?;
    let form = [("note", "a&b=ü +"), ("by", &proposal_id())];
    Ok(Plan::new(environments.join(" and "))
        .target(&params.flag)
        .write(
            Request::put(&["environments", &params.environment, "flags", &params.flag]).form(&form),
        )
        .expect("percent", between(params.percent, 100))
        .expect("owner", contains("Zoë"))
        .expect("on", one_of([true]))
        .expect("tags", equals(vec!["a".to_owned(), "b".to_owned()]))
        .expect("lock", absent()))
}

fn apply(_: Params) -> Result<Receipt> {
    Ok(Receipt { id: send_all()?.and_then(|reply| reply.header("X-Change").map(Into::into)) })
}

fn observe(params: Params, receipt: Option<Receipt>) -> Result<Observation> {
    let flag: Json = request(&params).read()?.json()?;
    Ok(match flag["state"].as_str() {
        Some("queued") => Observation::NotYet("it is queued".into()),
        Some("vetoed") => Observation::Rejected("it was vetoed".into()),
        Some("hidden") => Observation::CannotCheck("it is hidden".into()),
        _ => observed([
            ("percent", flag["percent"].as_i64().into()),
            ("owner", flag["owner"].as_str().into()),
            ("on", flag["on"].as_bool().into()),
            ("tags", vec!["b".to_owned(), "a".to_owned()].into()),
            ("lock", flag["lock"].as_str().into()),
            ("change", receipt.and_then(|receipt| receipt.id).into()),
        ]),
    })
}

fn request(params: &Params) -> Request {
    Request::get(&["environments", &params.environment, "flags", &params.flag])
        .query("page", 1)
        .header("Accept", "application/json")
}
