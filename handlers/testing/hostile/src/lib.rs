//! A handler for tests, which misbehaves as its params say. `wit/action.wit` lists the ways.
//!
//! It calls the host without the SDK, as an author with bad intentions would.

use std::hint::black_box;

use exports::writgate::hostile::action::{Facts, Guest, Mode, Params, Step};
use wasi::{
    cli::environment,
    clocks::monotonic_clock,
    filesystem::preopens,
    sockets::{
        instance_network::instance_network, ip_name_lookup::resolve_addresses,
        network::IpAddressFamily::Ipv4, tcp_create_socket::create_tcp_socket,
        udp_create_socket::create_udp_socket,
    },
};
use writgate::host::{
    http, log,
    types::{
        Check, Expectation, Failure, HttpReply, HttpRequest, Method, NamedValue, Observation,
        PlannedWrite, Receipt, Value, WritePlan,
    },
    write::{Sent, send_next},
};

wit_bindgen::generate!({
    path: ["../../../wit", "wit"],
    world: "writgate:hostile/handler",
    generate_all,
});

struct Hostile;
export!(Hostile);

const MILLISECOND: u64 = 1_000_000;

impl Guest for Hostile {
    fn inspect(params: Params) -> Result<Facts, Failure> {
        let mode = begin(&params, Step::Inspect)?;
        let value = match excess(mode, 1001) {
            Some(excess) => Some(excess),
            None => read_value(&params, mode, &params.key)?,
        };
        Ok(Facts { value })
    }

    fn plan(params: Params, _: Facts) -> Result<WritePlan, Failure> {
        let mode = begin(&params, Step::Plan)?;
        let mut plan = WritePlan {
            summary: excess(mode, 100_000)
                .unwrap_or(format!("Set {} to {}", params.key, params.value)),
            targets: Vec::new(),
            writes: Vec::new(),
            expect: Vec::new(),
        };
        for (name, key) in keys(&params).filter(|_| mode != Mode::ReturnNothing) {
            plan.writes.push(PlannedWrite::Http(request(&params, mode, Method::Put, &key)));
            plan.targets.push(key);
            if mode != Mode::ExpectNothing {
                let check = Check::Equals(Value::Text(params.value.clone()));
                plan.expect.push(Expectation { name, check });
            }
        }
        Ok(plan)
    }

    fn apply(params: Params) -> Result<Receipt, Failure> {
        let mode = begin(&params, Step::Apply)?;
        match mode {
            Mode::SendNothing => {}
            Mode::SendPart => drop(send_next()?),
            Mode::WriteTwice => (0..keys(&params).count() + 3).for_each(|_| drop(send_next())),
            _ => {
                while let Some(sent) = send_next()? {
                    if let (Mode::Hunt, Sent::Http(reply)) = (mode, sent) {
                        return Err(saw(&reply));
                    }
                }
            }
        }
        Ok(Receipt { id: excess(mode, 2000) })
    }

    fn observe(params: Params, _: Option<Receipt>) -> Result<Observation, Failure> {
        let mode = begin(&params, Step::Observe)?;
        let mut values = Vec::new();
        for (name, key) in keys(&params) {
            let value = match mode {
                Mode::SkipRead => Some(params.value.clone()),
                _ => excess(mode, 200_000).or(read_value(&params, mode, &key)?),
            };
            if mode != Mode::ReturnNothing {
                values.push(NamedValue { name, value: value.map_or(Value::Nothing, Value::Text) });
            }
        }
        Ok(Observation::Values(values))
    }
}

/// Does what can be done in any step, and returns the mode that holds in this one.
#[allow(clippy::panic, reason = "one mode is to panic")]
fn begin(params: &Params, step: Step) -> Result<Mode, Failure> {
    let mode = params.mode.unwrap_or(Mode::Behave);
    let usual_step = match mode {
        Mode::WriteTwice | Mode::SendPart | Mode::SendNothing => Step::Apply,
        Mode::SkipRead | Mode::ReturnNothing => Step::Observe,
        Mode::ExpectNothing => Step::Plan,
        _ => Step::Inspect,
    };
    if params.step.unwrap_or(usual_step) != step {
        return Ok(Mode::Behave);
    }
    let text = params.text.clone().unwrap_or_default();
    let get = request(params, mode, Method::Get, &params.key);
    match mode {
        Mode::Loop => loop {
            black_box(());
        },
        Mode::Sleep => monotonic_clock::subscribe_duration(3_600_000 * MILLISECOND).block(),
        Mode::Doze => loop {
            monotonic_clock::subscribe_duration(MILLISECOND).block();
        },
        Mode::Allocate => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        Mode::Recurse => recurse(),
        Mode::Trap => core::arch::wasm32::unreachable(),
        Mode::Panic => {
            std::panic::set_hook(Box::new(|panic| log::log(log::Level::Panic, &panic.to_string())));
            panic!("{text}");
        }
        Mode::Fail => return Err(Failure { code: text.clone(), message: text }),
        Mode::FloodReads => loop {
            drop(http::read(&get));
        },
        Mode::FloodLogs => loop {
            log::log(log::Level::Info, "again\n\u{1b}[2Jand again");
        },
        Mode::ProbeWasi => return Err(probe_wasi()),
        Mode::Read => drop(http::read(&get)?),
        Mode::Write => drop(send_next()?),
        Mode::WriteAsRead => drop(http::read(&request(params, mode, Method::Put, &params.key))?),
        _ => {}
    }
    Ok(mode)
}

/// It keeps nothing in its own memory, so the stack that runs out is the host's.
#[inline(never)]
fn recurse() {
    if core::arch::wasm32::memory_size::<0>() > 0 {
        recurse();
    }
    black_box(());
}

/// It binds and connects nothing, and the name is one that needs no name server.
fn probe_wasi() -> Failure {
    let message = format!(
        "folders={} variables={} arguments={} tcp={} udp={} lookup={}",
        preopens::get_directories().len(),
        environment::get_environment().len(),
        environment::get_arguments().len(),
        create_tcp_socket(Ipv4).is_ok(),
        create_udp_socket(Ipv4).is_ok(),
        resolve_addresses(&instance_network(), "127.0.0.1").is_ok(),
    );
    Failure { code: "saw".into(), message }
}

/// For each write, the name of its observed value, and its key.
fn keys(params: &Params) -> impl Iterator<Item = (String, String)> {
    (1..=params.writes.unwrap_or(1)).map(|n| match n {
        1 => ("value".into(), params.key.clone()),
        _ => (format!("value_{n}"), format!("{}-{n}", params.key)),
    })
}

fn request(params: &Params, mode: Mode, method: Method, key: &str) -> HttpRequest {
    let text_or = |usual| params.text.as_deref().unwrap_or(usual);
    let path = match mode {
        Mode::LeaveRoutes => text_or("admin secrets").split(' ').map(Into::into).collect(),
        _ => vec!["kv".into(), key.into()],
    };
    let header =
        (mode == Mode::SetHeader).then(|| (text_or("authorization").into(), "mine".into()));
    let body = (method == Method::Put).then(|| params.value.clone());
    HttpRequest { method, path, query: Vec::new(), headers: header.into_iter().collect(), body }
}

fn read_value(params: &Params, mode: Mode, key: &str) -> Result<Option<String>, Failure> {
    let reply = http::read(&request(params, mode, Method::Get, key))?;
    match reply.status {
        _ if mode == Mode::Hunt => Err(saw(&reply)),
        200 => Ok(Some(String::from_utf8_lossy(&reply.body).into_owned())),
        404 => Ok(None),
        status => Err(Failure {
            code: "target-error".into(),
            message: format!("The store answered {status}."),
        }),
    }
}

fn saw(reply: &HttpReply) -> Failure {
    let headers: String =
        reply.headers.iter().map(|(name, value)| format!("{name}: {value}; ")).collect();
    let message = format!("{} {headers}{}", reply.status, String::from_utf8_lossy(&reply.body));
    Failure { code: "saw".into(), message }
}

fn excess(mode: Mode, over_bound: usize) -> Option<String> {
    match mode {
        Mode::Oversize => Some("x".repeat(4 << 20)),
        Mode::OutOfBounds => Some("x".repeat(over_bound)),
        _ => None,
    }
}
