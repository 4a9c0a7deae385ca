//! Two gates and three executors, with executors killed and the database crashed under load.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
};

use parking_lot::Mutex;

use super::{database, project_over_tls};
use crate::harness::*;

const CLIENTS: usize = 8;
const ROUNDS: usize = 6;
const PROPOSALS_A_ROUND: usize = 50;
/// Refunds of this many charges share the limit, and contend for their locks.
const CHARGES: u64 = 40;
const MAX_PER_CHARGE: usize = 5;

/// Ends the load however the test ends.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn no_write_leaves_twice_no_limit_is_passed_and_every_proposal_ends() {
    let (mut postgres, target) = (database(), Target::start());
    let (project, bot) = project_over_tls(&postgres, &target);
    project.config(&format!(
        "[timing]\nlease = \"3s\"\nplanning = \"30s\"\nreread = \"3s\"\n\n[[limits]]\nname = \"few\"\n\
         actions = [\"*\"]\nper = \"params.charge\"\nmax = {MAX_PER_CHARGE}\nwindow = \"1h\""
    ));
    let start = |role| project.serve_with(&["--role", role]);
    // At once, so that they race to create the tables.
    let mut nodes = thread::scope(|scope| {
        let starting = ["gate", "gate", "executor", "executor", "executor"]
            .map(|role| scope.spawn(move || start(role)));
        starting.map(|node| node.join().unwrap())
    });
    let (gates, executors) = nodes.split_at_mut(2);
    let agents = [gates[0].agent(&bot), gates[1].agent(&bot)];

    // Each request has an amount of its own, which is also its idempotency key.
    let (next, is_over) = (AtomicU64::new(1), AtomicBool::new(false));
    let acknowledged = Mutex::new(BTreeMap::new());
    let load = || {
        while !is_over.load(Ordering::Relaxed) {
            let amount = next.fetch_add(1, Ordering::Relaxed);
            // Every third charge is a new one, so that writes go on when the others are used up.
            let charge = if amount.is_multiple_of(3) { CHARGES + amount } else { amount % CHARGES };
            let body = json!({
                "action": REFUND, "params": { "charge": format!("ch_{charge}"), "amount": amount },
                "reason": "Load", "idempotency_key": amount.to_string(),
            });
            // As a careful client does, it asks the other gate after a 503.
            let mut gates = agents.iter().cycle().skip(amount as usize % 2);
            let reply = eventually_some("a gate takes it", || {
                Some(gates.next()?.post("/v1/proposals?wait=1", &body))
                    .filter(|reply| reply.status != 503)
            });
            acknowledged.lock().insert(amount, reply.id());
        }
    };
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        (0..CLIENTS).for_each(|_| drop(scope.spawn(load)));
        for round in 0..ROUNDS {
            let goal = acknowledged.lock().len() + PROPOSALS_A_ROUND;
            eventually("the round's proposals are in", || acknowledged.lock().len() >= goal);
            // So that a write is on its way when the fault comes.
            target.on_next_write(if round % 2 == 0 { Fault::HoldAfter } else { Fault::HoldBefore });
            target.await_held();
            match round % 3 {
                0 => executors.iter_mut().for_each(Server::kill),
                1 => postgres.crash_and_restart(),
                _ => executors[round / 3].kill(),
            }
            target.release();
            for (index, executor) in executors.iter_mut().enumerate() {
                if round % 3 == 0 || (round % 3 == 2 && index == round / 3) {
                    *executor = start("executor");
                }
            }
        }
    });

    let (mut sent, mut per_charge) = (HashMap::new(), HashMap::new());
    let ended = acknowledged.into_inner().into_iter().map(|(amount, id)| {
        let show = || Some(agents[0].show(&id)).filter(|reply| reply["final"] == true);
        (amount, eventually_some("it has an outcome", show))
    });
    let ended: Vec<_> = ended.collect();
    for write in target.writes() {
        *sent.entry(write.field("amount").unwrap().parse::<u64>().unwrap()).or_insert(0) += 1;
        *per_charge.entry(write.field("charge").unwrap()).or_insert(0) += 1;
    }
    let mut outcomes = BTreeMap::new();
    for (amount, reply) in &ended {
        let (state, times) = (reply["state"].as_str().unwrap(), sent.remove(amount).unwrap_or(0));
        let is_true =
            matches!((state, times), ("executed", 1) | ("denied", 0) | ("unconfirmed", 0 | 1));
        assert!(is_true, "{amount} was sent {times} times: {}", reply.text);
        *outcomes.entry(format!("{state}/{}", reply["code"].as_str().unwrap())).or_insert(0) += 1;
    }
    println!("{outcomes:#?}");
    assert_eq!(sent, HashMap::new(), "these were sent and never acknowledged");
    assert_eq!(per_charge.into_values().max(), Some(MAX_PER_CHARGE));
    assert!(outcomes.contains_key("denied/limit-exceeded") && outcomes["executed/executed"] > 100);
    assert_eq!(postgres.sql("SELECT count(*) FROM writgate.proposals"), ended.len().to_string());
    assert_eq!(postgres.sql("SELECT count(*) FROM writgate.holds"), "0");
    project.run(&["audit", "verify"]).ok();
}
