#!/usr/bin/env python3
"""Breaks each promise in turn, and shows that its tests then fail.

tests/sabotage.py [PROMISE]...    edits the source in place, and puts it back
tests/sabotage.py --check         only checks that every edit still applies
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

RUNTIME = Path(__file__).resolve().parent.parent / "runtime"


class Break(NamedTuple):
    what: str
    file: str
    old: str
    new: str
    # A part of the name of the test that must fail.
    test: str
    # Whether the simulator and the model check must fail too.
    is_simulated: bool = False
    # Those in `services` need what `tests/services/install` installs. Empty for a unit test.
    suite: str = "behaviour"


def without_lock(promise: str, lock: str, test: str) -> Break:
    """Gives each writer a key of its own for that kind of lock, so that it keeps nobody out."""
    own_key = 'format!("{:?}", std::thread::current().id()).bytes().fold(0, |a, b| a * 7 + Key::from(b))'
    return Break(
        f"{promise} take no lock on the {lock.lower()}",
        "store/src/locks.rs",
        "let id;",
        f"if matches!(self, Self::{lock}(_)) {{ return {own_key}; }} let id;",
        test,
        suite="services",
    )


BREAKS = [
    Break(
        "P1 hand a reply that holds the credential to the guest",
        "egress/src/http/mod.rs",
        "return Err(self.withheld(lane, status));",
        "",
        "a_credential_that_a_target_echoes",
    ),
    Break(
        "P2 take an approval of another intent",
        "core/src/lifecycle/gate/votes.rs",
        "shown.intent_hash != proposal.intent().hash()",
        "false",
        "an_approval_holds_only_for_the_intent",
    ),
    Break(
        "P2 take an approval of another batch",
        "core/src/lifecycle/gate/batch/deciding.rs",
        "batch.intent_hash() != Some(shown.intent_hash)",
        "false",
        "the_same_steps_in_another_order",
    ),
    Break(
        "P2 undo a write whose target has changed since",
        "core/src/undo.rs",
        "if differences.is_empty() {",
        "if true {",
        "it_is_refused_if_the_target_has_changed",
    ),
    Break(
        "P2 fill a placeholder with an id that its pattern refuses",
        "core/src/plan/placeholder.rs",
        "!self.regex()?.is_match(plain.as_bytes())",
        "false",
        "a_missing_or_unfit_id_sends_nothing_more",
    ),
    Break(
        "P3 skip the spend",
        "core/src/grant.rs",
        "now < expires && ledger.mark_spent(id, now)?",
        "now < expires",
        "a_spent_grant_that_is_replayed",
        is_simulated=True,
    ),
    Break(
        "P3 give a planned write out again",
        "core/src/lifecycle/run.rs",
        "let index = self.fates.len();",
        "let index = self.fates.len() / 2;",
        "a_handler_can_write_only_its_plan",
        is_simulated=True,
    ),
    without_lock("P3", "Proposal", "the_lock_of_a_proposal"),
    without_lock("P3", "Target", "the_lock_of_a_target"),
    without_lock("P3", "Agent", "the_lock_of_an_agent"),
    without_lock("P5", "Bucket", "the_lock_of_a_bucket"),
    Break(
        "P8 let commits take their places in the log at the same time",
        "store/src/schema/v2/shared_writing.sql",
        "PERFORM pg_advisory_xact_lock(1465010518);",
        "",
        "commits_of_many_nodes_at_once",
        suite="services",
    ),
    Break(
        "P8 believe the places that the database gave",
        "store/src/audit/verify.rs",
        "!past.admits(self, header).await?",
        "false",
        "a_block_that_is_removed_moved_or_repeated",
        suite="",
    ),
    Break(
        "P4 trust the 200",
        "core/src/outcome.rs",
        "= &seen.difference else",
        "= seen.difference.as_ref().filter(|_| !is_accepted) else",
        "what_became_of_a_write_and_what_a_read_shows",
        is_simulated=True,
    ),
    Break(
        "P4 take GraphQL errors in a 200 for a yes",
        "egress/src/connection.rs",
        "let fate = graphql::fate(fate, request, reply.as_ref());",
        "",
        "a_mutation_that_is_answered_200_with_errors",
    ),
    Break(
        "P4 take a 202 for a write that is done",
        "core/src/plan.rs",
        "202 => Self::Deferred",
        "202 => Self::Accepted",
        "a_write_that_the_target_is_still_working_on",
    ),
    Break(
        "P5 cache the guard for a plan",
        "core/src/lifecycle/run.rs",
        "if checks.guards(&self.permit).await? {",
        "if index == 0 && checks.guards(&self.permit).await? {",
        "a_guard_is_read_between_the_writes",
    ),
    Break(
        "P5 send past a stop or a guard",
        "core/src/lifecycle/run.rs",
        "= checked.await {",
        "= checked.await.or(Ok::<_, Failure>(())) {",
        "a_pause_holds_before_the_next_write",
        is_simulated=True,
    ),
    Break(
        "P5 skip a rule that fails, as Cedar would",
        "policy/src/decide.rs",
        "Err(_) => drop(failed.insert(position)),",
        "Err(_) => failed.clear(),",
        "a_rule_that_cannot_be_evaluated_blocks",
    ),
    Break(
        "P6 let a write name a guard",
        "egress/src/connection.rs",
        "permit.intent().plan.iter().try_for_each(|plan| self.protected.check_plan(plan))?;",
        "",
        "no_write_may_name_a_guard",
    ),
    Break(
        "P7 believe a stored row",
        "core/src/proposal/seal.rs",
        "keys.verify(role, purpose, parts, &signature.parse()?)",
        "Ok(())",
        "facts_and_outcomes_that_were_edited",
    ),
    Break(
        "P8 acknowledge what was not committed",
        "store/src/writer/mod.rs",
        "job.answer(commit.clone())",
        "job.answer(Ok(()))",
        "a_full_disk_refuses_with_503",
    ),
    Break(
        "P8 let a proposal wait for a person for ever",
        "core/src/lifecycle/gate/expiry.rs",
        "_) => return deny(proposal, Failure::nobody_decided(), cx)",
        "_) => return Ok(Vec::new())",
        "campaign::",
        is_simulated=True,
    ),
    Break(
        "P9 stop reads with the writes",
        "core/src/lifecycle/gate.rs",
        "proposal.record().kind != Kind::Read",
        "true",
        "enabled_false_stops_writes_after_a_reload",
    ),
    Break(
        "P9 cap halts",
        "gate/src/admission.rs",
        "if kind == Kind::Halt {\n            return Ok(shared_halts",
        "if false {\n            return Ok(shared_halts",
        "halts_run_past_a_used_up_limit",
    ),
    Break(
        "P9 count halts against limits",
        "core/src/lifecycle/gate/granting.rs",
        "Kind::Read | Kind::Halt",
        "Kind::Read",
        "campaign::",
    ),
    Break(
        "P9 let a halt wait for a read that hangs",
        "executor/src/pinned.rs",
        "if action.spec.halt {",
        "if false {",
        "a_halt_leaves_while_the_read_of_its_facts_hangs",
    ),
    Break(
        "P9 let one agent take every instance",
        "core/src/budget/pool.rs",
        "self.held + amount <= left.saturating_add(1)",
        "left < usize::MAX",
        "an_agent_whose_calls_hang_leaves_instances",
    ),
]


def fails(target: str, test: str) -> bool:
    suite = ["--test", target] if target else ["--lib"]
    cargo = ["cargo", "test", "--locked", "--workspace", *suite, test]
    ran = subprocess.run(
        cargo, check=False, cwd=RUNTIME, capture_output=True, text=True
    )
    if not re.search("running [1-9]", ran.stdout):
        sys.exit(f"{test}: no test ran\n{ran.stderr}")
    return "test result: FAILED" in ran.stdout


def count_misses(each: Break) -> int:
    tests = [(each.suite, each.test)]
    if each.is_simulated:
        tests += [("simulator", "for_every_seed"), ("simulator", "model::")]
    path = RUNTIME / each.file
    whole = path.read_text()
    missed = 0
    try:
        path.write_text(whole.replace(each.old, each.new))
        for target, test in tests:
            caught = fails(target, test)
            missed += not caught
            verdict = "caught" if caught else "MISSED"
            print(f"{verdict}  {each.what}  ({test})", flush=True)
    finally:
        path.write_text(whole)
    return missed


def main(arguments: list[str]) -> int:
    for each in BREAKS:
        if (RUNTIME / each.file).read_text().count(each.old) != 1:
            sys.exit(f"{each.what}: {each.file} must have `{each.old}` exactly once")
    if arguments == ["--check"]:
        print(f"All {len(BREAKS)} edits apply.")
        return 0
    chosen = [each for each in BREAKS if each.what.startswith(tuple(arguments) or "")]
    missed = sum(map(count_misses, chosen))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
