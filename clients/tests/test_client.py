"""Both Python clients against the real binary."""

import asyncio
import inspect
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any, cast

import pytest
from stage import REFUND, RESERVE, Proxy, Stage
from writgate import (
    AsyncWritgate,
    NoAnswer,
    NotExecuted,
    Outcome,
    Refused,
    Step,
    Writgate,
)
from writgate._changes import Follower

Connect = Callable[..., Writgate]
Proxies = Callable[..., Proxy]


class Blocking:
    """The asynchronous client behind the blocking one's methods, so that each test runs both."""

    def __init__(self, gate: AsyncWritgate, loop: asyncio.AbstractEventLoop):
        self._gate, self._loop = gate, loop

    def __getattr__(self, name: str) -> Any:
        def finish(step: Any) -> Any:
            async def run() -> Any:
                return await step

            return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

        def each(stream: Any) -> Iterator[Any]:
            try:
                while True:
                    yield finish(anext(stream))
            finally:
                finish(stream.aclose())

        def call(*arguments: Any, **options: Any) -> Any:
            result = getattr(self._gate, name)(*arguments, **options)
            return each(result) if inspect.isasyncgen(result) else finish(result)

        return call


@pytest.fixture(scope="session")
def loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@pytest.fixture(params=["sync", "async"])
def connect(
    request: pytest.FixtureRequest, stage: Stage, loop: asyncio.AbstractEventLoop
) -> Iterator[Connect]:
    made: list[Writgate] = []

    def connect(url: str = stage.url, key: Any = stage.key, **options: Any) -> Writgate:
        if request.param == "sync":
            made.append(Writgate(url, key, **options))
        else:
            made.append(
                cast(Writgate, Blocking(AsyncWritgate(url, key, **options), loop))
            )
        return made[-1]

    yield connect
    for gate in made:
        gate.close()


def refund(gate: Writgate, charge: str, amount: object = 5, **options: Any) -> Outcome:
    return gate.propose(
        REFUND, {"charge": charge, "amount": amount}, reason="Broken", **options
    )


@pytest.mark.parametrize(
    ("params", "state"),
    [
        ({"note": "Sorry"}, "accepted"),
        ({"charge": "ch_blocked"}, "denied"),
        ({"charge": "ch_closed"}, "failed"),
        ({"charge": "ch_silent"}, "unconfirmed"),
    ],
)
def test_no_other_state_passes_for_executed(
    connect: Connect, charge: str, params: dict[str, str], state: str
) -> None:
    with pytest.raises(NotExecuted, match=f"^{state}: ") as raised:
        connect().execute(
            REFUND, {"charge": charge, "amount": 5, **params}, reason="Broken"
        )
    outcome = pickle.loads(pickle.dumps(raised.value)).outcome
    assert (outcome.state, outcome.executed, outcome.waiting) == (state, False, False)


def test_an_outcome_is_neither_true_nor_false(
    connect: Connect, stage: Stage, charge: str
) -> None:
    params = {"charge": charge, "amount": Decimal(5)}
    outcome = connect(f" {stage.url}/ ", f"{stage.key}\n").execute(
        REFUND, params, reason="Broken"
    )
    assert outcome.executed and outcome.observed == {"amount": 5}
    assert stage.writes(charge) == [5]
    with pytest.raises(TypeError, match="neither"):
        bool(outcome)


def test_a_state_of_the_future_is_no_success(connect: Connect, proxy: Proxies) -> None:
    answer = {
        "proposal_id": "p",
        "state": "done",
        "final": True,
        "code": "ok",
        "message": "Done",
    }
    outcome = refund(
        connect(proxy((200, answer | {"executed": True}, None)).url), "ch_1"
    )
    assert (outcome.state, outcome.executed, outcome.raw["state"]) == (
        "unknown",
        False,
        "done",
    )


def test_a_page_that_is_not_the_gates_is_no_answer(
    connect: Connect, proxy: Proxies
) -> None:
    between = proxy((200, b"<h1>Log in</h1>", None))
    with pytest.raises(NoAnswer, match="check the URL"):
        refund(connect(between.url), "ch_1")
    assert len(between.seen) == 1


def test_it_waits_for_a_person(connect: Connect, stage: Stage, charge: str) -> None:
    gate = connect()
    pending = refund(gate, charge, 2000)
    assert gate.wait(pending, timeout=0.2).state == "pending"
    assert stage.writes(charge) == []
    threading.Timer(0.3, stage.approve, [pending.proposal_id]).start()
    assert gate.wait(pending).executed
    assert stage.writes(charge) == [2000]
    with pytest.raises(Refused, match="not-pending"):
        gate.withdraw(pending)


def test_a_withdrawal_outlasts_a_lost_reply(
    connect: Connect, proxy: Proxies, charge: str
) -> None:
    gate = connect(proxy("lose", only="DELETE").url)
    assert gate.withdraw(refund(gate, charge, 2000)).code == "withdrawn"


def test_lost_replies_write_once_and_read_as_first_news(
    connect: Connect, proxy: Proxies, stage: Stage, charge: str
) -> None:
    between = proxy("lose", (502, b"Bad Gateway", None), "lose")
    outcome = refund(connect(between.url), charge)
    assert outcome.executed and not outcome.duplicate
    assert len(between.seen) == 4 and len({body for _, body in between.seen}) == 1
    assert stage.writes(charge) == [5]
    # The gate would take a call with no key for a repeat.
    assert refund(connect(), charge).executed
    assert stage.writes(charge) == [5, 5]


def test_a_refusal_after_a_lost_reply_is_no_answer(
    connect: Connect, proxy: Proxies, stage: Stage, charge: str
) -> None:
    between = proxy(
        "lose", (401, {"code": "unauthenticated", "message": "Expired"}, None)
    )
    with pytest.raises(NoAnswer, match="may have happened") as raised:
        refund(connect(between.url), charge)
    again = refund(connect(), charge, idempotency_key=raised.value.idempotency_key)
    assert again.executed and again.duplicate
    assert stage.writes(charge) == [5]


@pytest.mark.parametrize(
    ("status", "code"), [(429, "too-many-runs"), (503, "overloaded")]
)
def test_retry_after_is_obeyed(
    connect: Connect, proxy: Proxies, charge: str, status: int, code: str
) -> None:
    body = {"code": code, "message": "Later"}
    between = proxy((status, body, "1"))
    assert refund(connect(between.url), charge).executed
    assert between.seen[1][0] - between.seen[0][0] >= 1

    between = proxy((status, body, "Fri, 01 Jan 2100 00:00:00 GMT"))
    with pytest.raises(Refused if status == 429 else NoAnswer, match=code):
        refund(connect(between.url), charge)
    assert len(between.seen) == 1


def test_retries_end(connect: Connect, proxy: Proxies) -> None:
    between, started = proxy(*[(503, b"", None)] * 50), time.monotonic()
    with pytest.raises(NoAnswer, match="503"):
        refund(connect(between.url, retry_for=0.5), "ch_1")
    assert 0.5 <= time.monotonic() - started < 10 and len(between.seen) <= 5


def test_mistakes_are_named(connect: Connect, stage: Stage) -> None:
    gate = connect()
    with pytest.raises(Refused) as raised:
        refund(gate, "ch_1", 0)
    assert (raised.value.code, raised.value.fields[0]["field"]) == (
        "invalid-params",
        "amount",
    )
    unknown = gate.wait(gate.propose("billing.refnd", {}, reason="Broken"))
    assert (unknown.state, unknown.code, unknown.proposal_id) == (
        "denied",
        "unknown-action",
        None,
    )
    with pytest.raises(Refused, match="not-found"):
        gate.get("../actions")
    with pytest.raises(Refused, match="unauthenticated"):
        connect(key=stage.owner_key).actions()
    with pytest.raises(ValueError, match="empty"):
        refund(gate, "ch_1", idempotency_key="")
    with pytest.raises(ValueError, match="one line") as bad_key:
        connect(key="wga_one\nwga_two")
    assert "wga_" not in str(bad_key.value)


def step(charge: str, amount: int = 5, action: str = REFUND) -> Step:
    return {"action": action, "params": {"charge": charge, "amount": amount}}


def test_a_batch_runs_once_through_lost_replies(
    connect: Connect, proxy: Proxies, stage: Stage, charge: str
) -> None:
    gate, other = connect(proxy("lose", "lose").url), f"{charge}b"
    done = gate.execute_batch([step(charge), step(other, 6)], reason="Broken")
    assert (done.id, done.proposal_id, done.duplicate) == (done.batch_id, None, False)
    assert [each.observed for each in done.steps] == [{"amount": 5}, {"amount": 6}]
    assert (stage.writes(charge), stage.writes(other)) == ([5], [6])
    # A step has its batch's id too, and must not be taken for the batch.
    assert gate.get(done.steps[1]).proposal_id == done.steps[1].id != done.id


def test_a_batch_is_awaited_and_withdrawn_by_its_id(
    connect: Connect, proxy: Proxies, stage: Stage, charge: str
) -> None:
    gate, steps = connect(proxy("lose", only="DELETE").url), [step(charge, 2000)]
    assert gate.withdraw(gate.propose_batch(steps, reason="Broken")).code == "withdrawn"
    pending = gate.propose_batch([*steps, step(f"{charge}b")], reason="Broken")
    assert pending.id and gate.get(pending.id).state == "pending"
    threading.Timer(0.3, stage.approve, [pending.id, "batches"]).start()
    assert gate.wait(pending.id, timeout=30).executed
    assert stage.writes(charge) == [2000]


def test_a_batch_that_ends_part_way_is_no_success(
    connect: Connect, stage: Stage, charge: str
) -> None:
    gate, steps = connect(), [step(charge), step("ch_closed"), step(f"{charge}b")]
    with pytest.raises(NotExecuted, match="^unconfirmed: ") as raised:
        gate.execute_batch(steps, reason="Broken")
    outcome = pickle.loads(pickle.dumps(raised.value)).outcome
    assert (outcome.code, outcome.final) == ("partly-done", True)
    assert [each.state for each in outcome.steps] == ["executed", "failed", "denied"]
    assert stage.writes(f"{charge}b") == []
    with pytest.raises(Refused, match="cannot-undo"):
        gate.undo(outcome)
    with pytest.raises(Refused) as refused:
        gate.propose_batch([step(charge), step(charge, 0)], reason="Broken")
    assert refused.value.fields[0]["field"] == "steps[1].amount"


@pytest.mark.parametrize("among", ["proposals", "batches"])
def test_an_undo_waits_for_a_person_and_is_asked_once(
    connect: Connect, proxy: Proxies, stage: Stage, charge: str, among: str
) -> None:
    gate = connect(proxy("lose", only="/undo").url)
    steps = [step(charge, 5, RESERVE), step(f"{charge}b", 6, RESERVE)]
    if among == "batches":
        done = gate.execute_batch(steps, reason="Disputed")
    else:
        done = gate.execute(RESERVE, steps[0]["params"], reason="Disputed")
    undo = gate.undo(done, reason="Settled")
    assert (undo.state, undo.duplicate, stage.writes(charge)) == ("pending", False, [5])
    undone = [each.undoes for each in undo.steps or [undo]]
    assert undone == [each.id for each in reversed(done.steps or [done])]
    stage.approve(undo.id, among)
    assert gate.wait(undo, timeout=30).executed
    since = gate.get(done)
    assert (since.steps or [since])[0].undone_by == (undo.steps or [undo])[-1].id
    assert stage.writes(charge) == [5, 0] and len(stage.proposals(charge)) == 2


def test_a_token_is_fetched_for_each_request(connect: Connect, stage: Stage) -> None:
    gate = connect(key=iter([stage.key, "wga_revoked"]).__next__)
    assert [action["name"] for action in gate.actions()] == [REFUND, RESERVE]
    with pytest.raises(Refused, match="unauthenticated"):
        gate.actions()


def test_it_fits_into_low_caps(connect: Connect, tight: Stage, charge: str) -> None:
    gate = connect(tight.url, tight.key)
    pending = refund(gate, charge, 2000)
    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(gate.wait, pending, timeout=30) for _ in range(3)]
        time.sleep(0.5)
        tight.approve(pending.proposal_id)
        assert all(wait.result().executed for wait in waits)
        params = {"charge": charge, "amount": 5}
        runs = [
            threads.submit(gate.execute, REFUND, params, reason="Broken")
            for _ in range(3)
        ]
        assert all(run.result().executed for run in runs)
    assert tight.writes(charge) == [2000, 5, 5, 5]


def test_it_lists_and_follows_across_a_crash_of_the_gate(
    connect: Connect, stage: Stage, charge: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("writgate._changes.PAGE", 2)
    gate = connect()
    made = [
        refund(gate, charge, 2000 + n, idempotency_key=f"{charge}/{n}")
        for n in range(3)
    ]
    listing = gate.proposals("pending", limit=3)
    assert [each.params["amount"] for each in listing.proposals] == [2002, 2001, 2000]
    assert listing.proposals[0].idempotency_key == f"{charge}/2"

    def next_end(changes: Iterator[Any]) -> Any:
        return next(
            c
            for c in changes
            if c.proposal.final and c.proposal.params["charge"] == charge
        )

    stage.approve(made[0].proposal_id)
    changes = gate.follow(listing.cursor)
    first = next_end(changes)
    assert (first.proposal.proposal_id, first.proposal.executed) == (
        made[0].proposal_id,
        True,
    )
    stage.kill()
    stage.start()
    stage.deny(made[1].proposal_id, "Too late")
    second = next_end(changes)
    assert (second.proposal.proposal_id, second.proposal.state) == (
        made[1].proposal_id,
        "denied",
    )
    changes.close()
    assert next_end(connect().follow(first.cursor)) == second
    with pytest.raises(Refused, match="invalid-cursor"):
        next(gate.follow("yesterday"))


def test_an_event_is_whole_wherever_the_stream_is_cut() -> None:
    data = '{"state":"denied","code":"denied","message":"é\u2028:"}'
    stream = f":\n\nevent: proposal\r\ndata: {data}\nid: 7\n\n".encode()
    for cut in range(len(stream)):
        follower = Follower("6", 1)
        assert [*follower.feed(stream[:cut])] == []
        [change] = follower.feed(stream[cut:])
        assert (change.proposal.message, change.cursor) == ("é\u2028:", "7")

        follower = Follower("6", 1)
        assert [*follower.feed(stream[:cut])] == []
        assert follower.connect().query == {"after": "6"}
        assert [*follower.feed(stream)] == [change]


def test_the_core_is_installed_and_loads_no_framework() -> None:
    script = "import sys, writgate; print(writgate.__file__, *sys.modules)"
    file, *modules = subprocess.check_output(
        [sys.executable, "-c", script], text=True
    ).split()
    assert "/src/" not in file
    assert not {"agents", "langgraph", "pydantic", "pydantic_ai"} & {*modules}


def test_a_users_token_is_passed_on(connect: Connect, charge: str) -> None:
    with pytest.raises(Refused, match="not set up to pass one on"):
        refund(connect(actor_token=lambda: "a.b.c"), charge)
