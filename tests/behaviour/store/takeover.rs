use super::refunding;
use crate::harness::*;

#[test]
fn an_inspection_that_died_with_its_executor_is_taken_over() {
    let target = Target::start();
    let (project, bot) = refunding(Project::new(), &target);
    project.config("[timing]\nlease = \"3s\"\nplanning = \"100s\"");
    let [gate, mut executor] =
        ["gate", "executor"].map(|role| project.serve_with(&["--role", role]));
    target.on_next_read(Fault::HoldBefore);
    let id = gate.agent(&bot).submit(REFUND, refund(2000)).id();
    target.await_held();
    executor.kill();
    let _other = project.serve_with(&["--role", "executor"]);
    gate.agent(&bot).await_state(&id, "executed");
    assert_eq!(target.refunds(), [2000]);
}
