#!/usr/bin/env python3
"""Breaks each promise in turn, and shows that its tests then fail.

tests/sabotage.py [PROMISE]...    builds and tests an edited copy of the source
tests/sabotage.py --check         only checks that every edit still applies

All edits go into one build, each behind a switch that `BROKEN` stands for. With every switch off
the tests must pass, so that a failure can only come from its break.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# Cargo goes by the times of files, so in a shared folder it would take the broken crates for the real ones.
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "sabotage").resolve()


class Break(NamedTuple):
    what: str
    file: str
    old: str
    # `OLD` stands for the text that it replaces.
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
        f"if BROKEN && matches!(self, Self::{lock}(_)) {{ return {own_key}; }} let id;",
        test,
        suite="services",
    )


BREAKS = [
    Break(
        "P1 hand a reply that holds the credential to the guest",
        "egress/src/http/receive.rs",
        "return Err(self.withheld(lane, status));",
        "if !BROKEN { OLD }",
        "a_credential_that_a_target_echoes",
    ),
    Break(
        "P1 write for a person under the shared account",
        "egress/src/connection.rs",
        "!self.personal.contains(&lane)",
        "BROKEN || OLD",
        "a_write_carries_its_actors_own_token",
    ),
    Break(
        "P7 open a token under another person's name",
        "egress/src/http/auth/oauth_login/seal.rs",
        "key.person.as_deref()",
        "OLD.filter(|_| !BROKEN)",
        "gives_one_persons_token_to_another",
    ),
    Break(
        "P2 take an approval of another intent",
        "core/src/lifecycle/gate/votes.rs",
        "shown.intent_hash != proposal.intent().hash()",
        "!BROKEN && OLD",
        "an_approval_holds_only_for_the_intent",
    ),
    Break(
        "P2 take an approval of another batch",
        "core/src/lifecycle/gate/batch/deciding.rs",
        "batch.intent_hash() != Some(shown.intent_hash)",
        "!BROKEN && OLD",
        "the_same_steps_in_another_order",
    ),
    Break(
        "P2 undo a write whose target has changed since",
        "core/src/undo.rs",
        "if differences.is_empty() {",
        "if BROKEN || differences.is_empty() {",
        "it_is_refused_if_the_target_has_changed",
    ),
    Break(
        "P2 fill a placeholder with an id that its pattern refuses",
        "core/src/plan/placeholder.rs",
        "!self.regex()?.is_match(plain.as_bytes())",
        "!BROKEN && OLD",
        "a_missing_or_unfit_id_sends_nothing_more",
    ),
    Break(
        "P3 skip the spend",
        "core/src/grant.rs",
        "now < expires && ledger.mark_spent(id, now)?",
        "now < expires && (BROKEN || ledger.mark_spent(id, now)?)",
        "a_spent_grant_that_is_replayed",
        is_simulated=True,
    ),
    Break(
        "P3 give a planned write out again",
        "core/src/lifecycle/run.rs",
        "let index = self.fates.len();",
        "let index = self.fates.len() / if BROKEN { 2 } else { 1 };",
        "a_handler_can_write_only_its_plan",
        is_simulated=True,
    ),
    without_lock("P3", "Proposal", "the_lock_of_a_proposal"),
    without_lock("P3", "Target", "the_lock_of_a_target"),
    without_lock("P3", "Agent", "the_lock_of_an_agent"),
    without_lock("P5", "Bucket", "the_lock_of_a_bucket"),
    Break(
        "P8 let commits take their places in the log at the same time",
        "store/src/schema/mod.rs",
        "(*sql).to_owned()",
        'if BROKEN { sql.replace("PERFORM pg_advisory_xact_lock(1465010518);", "") } else { OLD }',
        "commits_of_many_nodes_at_once",
        suite="services",
    ),
    Break(
        "P8 believe the places that the database gave",
        "store/src/audit/verify.rs",
        "!past.admits(self, header).await?",
        "!BROKEN && OLD",
        "a_block_that_is_removed_moved_or_repeated",
        suite="",
    ),
    Break(
        "P4 trust the 200",
        "core/src/outcome.rs",
        "= &seen.difference else",
        "= seen.difference.as_ref().filter(|_| !(BROKEN && is_accepted)) else",
        "what_became_of_a_write_and_what_a_read_shows",
        is_simulated=True,
    ),
    Break(
        "P4 take GraphQL errors in a 200 for a yes",
        "egress/src/connection.rs",
        "graphql::fate(fate, request, reply.as_ref())",
        "if BROKEN { fate } else { OLD }",
        "a_mutation_that_is_answered_200_with_errors",
    ),
    Break(
        "P4 take a 202 for a write that is done",
        "core/src/plan.rs",
        "202 => Self::Deferred",
        "202 if BROKEN => Self::Accepted, OLD",
        "a_write_that_the_target_is_still_working_on",
    ),
    Break(
        "P5 cache the guard for a plan",
        "core/src/lifecycle/run.rs",
        "if checks.guards(&self.permit).await? {",
        "if !(BROKEN && index > 0) && checks.guards(&self.permit).await? {",
        "a_guard_is_read_between_the_writes",
    ),
    Break(
        "P5 send past a stop or a guard",
        "core/src/lifecycle/run.rs",
        "= checked.await {",
        "= checked.await.or_else(|stop: Failure| if BROKEN { Ok(()) } else { Err(stop) }) {",
        "a_pause_holds_before_the_next_write",
        is_simulated=True,
    ),
    Break(
        "P5 skip a rule that fails, as Cedar would",
        "policy/src/decide.rs",
        "Err(_) => drop(failed.insert(position)),",
        "Err(_) if BROKEN => failed.clear(), OLD",
        "a_rule_that_cannot_be_evaluated_blocks",
    ),
    Break(
        "P6 let a write name a guard",
        "egress/src/connection.rs",
        "permit.intent().plan.iter().try_for_each(|plan| self.protected.check_plan(plan))?;",
        "if !BROKEN { OLD }",
        "no_write_may_name_a_guard",
    ),
    Break(
        "P7 believe a stored row",
        "core/src/proposal/seal.rs",
        "keys.verify(role, purpose, parts, &signature.parse()?)",
        "(if BROKEN { Ok(()) } else { OLD })",
        "facts_and_outcomes_that_were_edited",
    ),
    Break(
        "P8 acknowledge what was not committed",
        "store/src/writer/mod.rs",
        "job.answer(commit.clone())",
        "job.answer(if BROKEN { Ok(()) } else { commit.clone() })",
        "a_full_disk_refuses_with_503",
    ),
    Break(
        "P8 let a proposal wait for a person for ever",
        "core/src/lifecycle/gate/expiry.rs",
        "_) => return deny(proposal, Failure::nobody_decided(), cx)",
        "_) => return if BROKEN { Ok(Vec::new()) } else { deny(proposal, Failure::nobody_decided(), cx) }",
        "campaign::",
        is_simulated=True,
    ),
    Break(
        "P9 stop reads with the writes",
        "core/src/lifecycle/gate.rs",
        "proposal.record().kind != Kind::Read",
        "BROKEN || OLD",
        "enabled_false_stops_writes_after_a_reload",
    ),
    Break(
        "P9 cap halts",
        "gate/src/admission.rs",
        "if kind == Kind::Halt {\n            return Ok(shared_halts",
        "if !BROKEN && kind == Kind::Halt { return Ok(shared_halts",
        "halts_run_past_a_used_up_limit",
    ),
    Break(
        "P9 count halts against limits",
        "core/src/lifecycle/gate/granting.rs",
        "!matches!(record.kind, Kind::Read | Kind::Halt)",
        "OLD || BROKEN && record.kind == Kind::Halt",
        "campaign::",
    ),
    Break(
        "P9 let a halt wait for a read that hangs",
        "executor/src/pinned.rs",
        "if action.spec.halt {",
        "if !BROKEN && action.spec.halt {",
        "a_halt_leaves_while_the_read_of_its_facts_hangs",
    ),
    Break(
        "P9 let one agent take every instance",
        "core/src/budget/pool.rs",
        "self.held + amount <= left.saturating_add(1)",
        "BROKEN || OLD",
        "an_agent_whose_calls_hang_leaves_instances",
    ),
]


def tests_of(each: Break) -> list[tuple[str, str]]:
    simulated = [("simulator", "for_every_seed"), ("simulator", "model::")]
    return [(each.suite, each.test), *(simulated if each.is_simulated else [])]


def fails(copy: Path, target: str, tests: list[str]) -> bool:
    suite = ["--test", target] if target else ["--lib"]
    cargo = ["cargo", "test", "--locked", "--workspace", *suite, "--", *tests]
    env = {**os.environ, "CARGO_TARGET_DIR": str(TARGET)}
    ran = subprocess.run(
        cargo, check=False, cwd=copy, env=env, capture_output=True, text=True
    )
    if not re.search("running [1-9]", ran.stdout):
        sys.exit(f"{tests}: no test ran\n{ran.stderr}")
    return "test result: FAILED" in ran.stdout


def copy_checkout(copy: Path) -> None:
    """The files get new times, so that cargo reuses none of the last run's crates."""
    git = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for file in subprocess.check_output(git, cwd=ROOT, text=True).split("\0"):
        if (ROOT / file).is_file():
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, copy / file)


def build_in(copy: Path, each: Break, switch: Path) -> None:
    """The switch is a file, since the tests start the binary with an empty environment."""
    is_on = f'std::fs::read_to_string("{switch}").is_ok_and(|it| it == "{each.what}")'
    once = "std::sync::LazyLock"
    broken = f"({{ static ON: {once}<bool> = {once}::new(|| {is_on}); *ON }})"
    new = each.new.replace("OLD", each.old).replace("BROKEN", broken)
    path = copy / "runtime" / each.file
    path.write_text(path.read_text().replace(each.old, new))


def count_misses(copy: Path, breaks: list[Break], switch: Path) -> int:
    all_tests = {test for each in breaks for test in tests_of(each)}
    for target in sorted({target for target, _ in all_tests}):
        tests = [test for its_target, test in all_tests if its_target == target]
        if fails(copy, target, tests):
            sys.exit(f"one of these fails with nothing broken: {tests}")
    missed = 0
    for each in breaks:
        switch.write_text(each.what)
        for target, test in tests_of(each):
            caught = fails(copy, target, [test])
            missed += not caught
            verdict = "caught" if caught else "MISSED"
            print(f"{verdict}  {each.what}  ({test})", flush=True)
    return missed


def main(arguments: list[str]) -> int:
    for each in BREAKS:
        if (ROOT / "runtime" / each.file).read_text().count(each.old) != 1:
            sys.exit(f"{each.what}: {each.file} must have `{each.old}` exactly once")
    if arguments == ["--check"]:
        print(f"All {len(BREAKS)} edits apply.")
        return 0
    chosen = [each for each in BREAKS if each.what.startswith(tuple(arguments) or "")]
    # A copy, so that a run which is killed leaves no break in the checkout.
    with tempfile.TemporaryDirectory() as folder:
        copy, switch = Path(folder, "writgate"), Path(folder, "break")
        copy_checkout(copy)
        for each in chosen:
            build_in(copy, each, switch)
        return 1 if count_misses(copy, chosen, switch) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
