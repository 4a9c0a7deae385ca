//! The limits on one guest, and the sharing of the pool.

use tokio::task::JoinSet;
use writgate_core::time::Period;

use super::*;
use crate::slots::RESERVE_PER_CONNECTION;

fn with_cpu(limit: Duration) -> Arc<Handler> {
    load(&Caps { guest_cpu: Period(limit), ..Caps::default() })
}

#[tokio::test]
async fn a_guest_that_crashes_or_passes_a_limit_is_ended_in_every_step() {
    for (mode, code, named) in [
        ("allocate", "handler-memory-limit", "`guest_memory_bytes`"),
        ("recurse", "handler-trapped", "stack overflowed"),
        ("trap", "handler-trapped", "unreachable"),
        ("flood-logs", "handler-call-limit", "100 host calls"),
        ("oversize", "handler-size-limit", "2097152 bytes"),
    ] {
        for step in STEPS {
            let failure = failure(&hostile(), step, json!({"mode": mode})).await;
            assert_eq!(failure.code.as_str(), code, "{mode} in {step}: {failure}");
            assert!(failure.message.contains(named), "{mode} in {step}: {failure}");
        }
    }
    assert_eq!(run(&hostile(), "plan", json!({}), &Arc::default()).await, Ok(()));
}

#[tokio::test]
async fn a_shared_module_brings_no_memories_beyond_the_limit() {
    use wasm_encoder::{
        ComponentSection, CustomSection, InstanceSection, MemorySection, MemoryType, Module,
        ModuleArg, ModuleSection,
    };
    let mut memories = MemorySection::new();
    let (minimum, maximum, page_size_log2) = (1, None, None);
    memories.memory(MemoryType {
        minimum,
        maximum,
        memory64: false,
        shared: false,
        page_size_log2,
    });
    let mut module = Module::new();
    module.section(&CustomSection { name: "writgate-shared".into(), data: [].as_slice().into() });
    module.section(&memories);
    let payloads = wasmparser::Parser::new(0).parse_all(HOSTILE).flatten();
    let index =
        payloads.filter(|it| matches!(it, wasmparser::Payload::ModuleSection { .. })).count();

    let sandbox = Sandbox::new(&Caps::default(), None).unwrap();
    for (copies, is_allowed) in [(1, true), (2, false)] {
        let (mut component, mut instances) = (HOSTILE.to_vec(), InstanceSection::new());
        for _ in 0..copies {
            instances.instantiate(index as u32, Vec::<(&str, ModuleArg)>::new());
        }
        ModuleSection(&module).append_to_component(&mut component);
        instances.append_to_component(&mut component);
        let package = Package::open(&*component, &Caps::default()).unwrap();
        assert!(matches!(package.code, crate::package::Code::Split(_)));
        assert!(package.bytes() == component);
        let action = pin(&sandbox.load(&package).unwrap(), "kv.set", false);
        assert_eq!(run(&action, "plan", json!({}), &Arc::default()).await.is_ok(), is_allowed);
    }
}

#[tokio::test]
async fn a_guest_that_loops_or_sleeps_is_ended_at_its_time_limit() {
    let action = pin(&with_cpu(Duration::from_millis(50)), "kv.set", false);
    for mode in ["loop", "sleep", "doze"] {
        for step in STEPS {
            let failure = failure(&action, step, json!({"mode": mode})).await;
            assert_eq!(failure.code, Code::HandlerCpuLimit, "{mode} in {step}: {failure}");
        }
    }
}

#[tokio::test]
async fn no_read_past_the_limit_reaches_the_target() {
    let target = Arc::default();
    let flooded = run(&hostile(), "inspect", json!({"mode": "flood-reads"}), &target).await;
    assert_eq!(flooded.unwrap_err().code, Code::HandlerCallLimit);
    assert_eq!(*target.calls.lock(), 100);
}

#[tokio::test]
async fn waiting_for_a_target_is_not_counted_and_is_never_cut_short() {
    let action = pin(&with_cpu(Duration::from_millis(500)), "kv.set", false);
    let target = Arc::new(Target { delay: Duration::from_millis(600), ..Target::default() });
    assert_eq!(run(&action, "apply", json!({"mode": "write"}), &target).await, Ok(()));
    assert_eq!(*target.calls.lock(), 2);
}

#[tokio::test(flavor = "current_thread")]
async fn looping_guests_leave_their_thread_to_other_calls() {
    let action = pin(&with_cpu(Duration::from_secs(3600)), "kv.set", false);
    let mut loops = JoinSet::new();
    for _ in 0..8 {
        let action = action.clone();
        loops.spawn(async move { failure(&action, "plan", json!({"mode": "loop"})).await });
    }
    // Each of these waits for the target, which lets the loops have the only thread.
    for _ in 0..10 {
        assert_eq!(run(&action, "inspect", json!({}), &Arc::default()).await, Ok(()));
    }
    assert!(loops.try_join_next().is_none());
}

#[tokio::test]
async fn stalled_actions_leave_room_for_other_connections_and_for_a_halt() {
    // All calls here are one holder's, who gets half of the pool, of an action's part and of a lane's.
    let (common, per_action, per_lane) = (24, 16, RESERVE_PER_CONNECTION / 2);
    let handler = load(&Caps { instances: 2 * common, ..Caps::default() });
    let stalled = Arc::new(Target::default());
    stalled.is_stalled.send_replace(true);
    let mut calls = JoinSet::new();
    let mut stall = |name: &str, count: usize| {
        for _ in 0..count {
            let (action, target) = (pin(&handler, name, false), stalled.clone());
            calls.spawn(async move { action.inspect(id(), &params(json!({})), target).await });
        }
    };
    let works_beside = async |held: usize, action: Arc<PinnedAction>| {
        stalled.begun.subscribe().wait_for(|begun| *begun >= held).await.unwrap();
        assert_eq!(run(&action, "inspect", json!({}), &Arc::default()).await, Ok(()));
        assert_eq!(*stalled.begun.borrow(), held);
    };

    stall("slow.a", common + 1);
    works_beside(per_action + per_lane, pin(&handler, "kv.set", false)).await;

    ["slow.b", "slow.c", "slow.d", "slow.e"].into_iter().for_each(|name| stall(name, per_action));
    let mut spec = pin(&handler, "other.set", false).spec.clone();
    spec.connection = "other".parse().unwrap();
    let elsewhere = Arc::new(PinnedAction { spec, handler: handler.clone() });
    works_beside(common + per_lane, elsewhere).await;
    works_beside(common + per_lane, pin(&handler, "kv.stop", true)).await;

    stalled.is_stalled.send_replace(false);
    assert!(calls.join_all().await.iter().all(Result::is_ok), "the calls that waited all ran");
}
