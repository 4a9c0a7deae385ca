//! A database that hangs, goes away, or leaves a commit unanswered.

use std::thread;

use super::{
    database, project_on,
    relay::{Loss, Network, Relay},
};
use crate::harness::*;

fn project_behind(relay: &Relay, target: &Target) -> (Project, String) {
    let address = format!("127.0.0.1:{}/postgres?sslmode=disable", relay.port);
    let (project, bot) = project_on(&address, "timeout = \"4s\"", target);
    project.config("[timing]\nlease = \"6s\"");
    (project, bot)
}

#[test]
fn a_database_that_hangs_or_is_gone_refuses_everyone_and_is_found_again() {
    let (postgres, target) = (database(), Target::start());
    let relay = Relay::to(postgres.port);
    let (project, bot) = project_behind(&relay, &target);
    let server = project.serve();
    let agent = server.agent(&bot);
    for (network, amount) in [(Network::Hung, 1000), (Network::Down, 2000)] {
        target.on_next_write(Fault::HoldAfter);
        let id = agent.submit(REFUND, refund(amount)).id();
        target.await_held();
        relay.set(network);
        target.release();
        // Were each to wait out a time-out of its own, the last would outlast the client's patience.
        thread::scope(|scope| {
            for refused in 1..=60 {
                let agent = &agent;
                scope.spawn(move || agent.propose(REFUND, refund(refused)).assert_status(503));
            }
        });
        agent.show(&id).assert_status(503);
        relay.set(Network::Good);
        agent.await_state(&id, "executed");
    }
    assert_eq!(target.refunds(), [1000, 2000]);
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_spend_whose_commit_goes_unanswered_leaves_at_most_once_and_is_never_called_denied() {
    let (postgres, target) = (database(), Target::start());
    let relay = Relay::to(postgres.port);
    let (project, bot) = project_behind(&relay, &target);
    let server = project.with_home(&target).serve();
    let agent = server.agent(&bot);
    // A halt needs no facts, so its admission and its spend are the next commit.
    let stop = || agent.propose(COVER_STOP, json!({ "room": "hall" }));
    let stored = || postgres.sql("SELECT count(*) FROM writgate.proposals");
    stop().assert_state("executed");

    relay.lose_next(Loss::Reply, Network::Good);
    stop().assert_state("executed");
    assert!(relay.has_lost_it());
    assert_eq!((stored(), target.writes().len()), ("2".into(), 2));

    relay.lose_next(Loss::Commit, Network::Good);
    stop().assert_status(503).assert_code("store-unavailable");
    assert_eq!((stored(), target.writes().len()), ("2".into(), 2));

    relay.lose_next(Loss::Reply, Network::Down);
    stop().assert_status(503).assert_code("store-in-doubt");
    relay.set(Network::Good);
    let id = postgres.sql("SELECT max(id) FROM writgate.proposals");
    let outcome = eventually_some("it is read back", || {
        Some(agent.show(&id)).filter(|reply| reply["state"] != "running")
    });
    assert!(
        outcome["state"] == "executed" || outcome["state"] == "unconfirmed",
        "{}",
        outcome.text
    );
    assert_eq!((stored(), target.writes().len()), ("3".into(), 2));
    project.run(&["audit", "verify"]).ok();
}
