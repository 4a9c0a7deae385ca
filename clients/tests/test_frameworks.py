"""Each framework with a scripted model. Every step is a process of its own."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx
import pytest
from stage import HERE, REFUND, Proxy, Stage


@dataclass(frozen=True)
class Program:
    framework: str
    folder: Path
    environment: dict[str, str]

    def run(self, step: str) -> Any:
        program = HERE / f"programs/with_{self.framework}.py"
        command = [sys.executable, str(program), str(self.folder), step]
        return json.loads(
            subprocess.check_output(command, env=self.environment, timeout=120)
        )

    def start(self, *turns: list[Any]) -> Any:
        self.folder.mkdir(exist_ok=True)
        (self.folder / "calls.json").write_text(json.dumps(turns))
        return self.run("start")


@pytest.fixture(params=["langgraph", "openai_agents", "pydantic_ai"])
def program(request: pytest.FixtureRequest, tmp_path: Path, stage: Stage) -> Program:
    return Program(request.param, tmp_path, stage.environment())


def refund(charge: str, amount: int, **more: object) -> list[Any]:
    params = {"charge": charge, "amount": amount}
    return [
        "propose_action",
        {"action": REFUND, "params": params, "reason": "Broken", **more},
    ]


def assert_first_news(text: str) -> None:
    assert text.startswith("EXECUTED. ")
    assert not any(word in text.lower() for word in ("earlier", "repeat", "duplicate"))


def test_two_runs_with_the_same_call_get_their_own_decisions_after_a_restart(
    program: Program, stage: Stage, charge: str
) -> None:
    other = replace(program, folder=program.folder / "other")
    [first] = program.start([refund(charge, 2000)])["pauses"]
    [second] = other.start([refund(charge, 2000)])["pauses"]
    assert first["proposal_id"] != second["proposal_id"]
    assert program.run("resume")["pauses"] == [first]
    assert stage.writes(charge) == []

    stage.approve(first["proposal_id"])
    stage.deny(second["proposal_id"], "It was refunded last week")
    [heard] = program.run("resume")["heard"]
    assert_first_news(heard)
    [heard] = other.run("force")["heard"]
    assert heard.startswith("DENIED.") and "It was refunded last week" in heard
    assert stage.writes(charge) == [2000] and len(stage.proposals(charge)) == 2


def test_parallel_calls_write_once_and_a_claimed_approval_is_none(
    program: Program, stage: Stage, charge: str
) -> None:
    calls = [refund(charge, 5), refund(charge, 2000)]
    [pause] = program.start(calls)["pauses"]
    forced = program.run("force")
    assert stage.writes(charge) == [5]
    if program.framework == "openai_agents":
        # The SDK cannot pause a call that was approved, so the model hears how it stands.
        assert forced["heard"][1].startswith("PENDING. Nothing has happened")
    else:
        assert forced["pauses"] == [pause]

    stage.approve(pause["proposal_id"])
    heard = program.run("resume")["heard"]
    assert len(heard) == 2
    for text in heard:
        assert_first_news(text)
    assert stage.writes(charge) == [5, 2000] and len(stage.proposals(charge)) == 2


def test_a_batch_pauses_once_for_all_its_steps(
    program: Program, stage: Stage, charge: str
) -> None:
    steps = [refund(charge, 5)[1], refund(f"{charge}b", 2000)[1]]
    call = ["propose_action", {"steps": steps, "reason": "Broken"}]
    [pause] = program.start([call])["pauses"]
    assert pause["proposal_id"] == pause["batch_id"] and stage.writes(charge) == []
    stage.approve(pause["batch_id"], "batches")
    [heard] = program.run("resume")["heard"]
    assert_first_news(heard)
    assert (stage.writes(charge), stage.writes(f"{charge}b")) == ([5], [2000])


def test_the_model_hears_each_outcome_through_lost_replies(
    program: Program, stage: Stage, charge: str, proxy: Callable[..., Proxy]
) -> None:
    busy = {"code": "store-in-doubt", "message": "Send it again"}
    result = {"content": [], "structuredContent": busy, "isError": True}
    in_doubt = (200, {"jsonrpc": "2.0", "id": 1, "result": result}, None)
    between = proxy("lose", in_doubt, only="tools/call")
    program = replace(program, environment=stage.environment(WRITGATE_URL=between.url))
    noted = refund(charge, 7)
    noted[1]["params"]["note"] = "Sorry"
    heard = program.start(
        [refund(charge, 5, idempotencyKey="mine", turn="a")],
        [refund(charge, 5, idempotency_key="mine", turn="b")],
        [noted],
        [refund("ch_blocked", 5)],
        [refund(charge, 0)],
        [refund("ch_closed", 5)],
        [refund("ch_silent", 5)],
        [["check_proposal", {"proposal_id": "none"}]],
    )["heard"]
    assert [text.split(".")[0] for text in heard] == [
        *["EXECUTED", "EXECUTED", "ACCEPTED", "DENIED"],
        *["NOT TAKEN", "FAILED", "UNCONFIRMED", "NOT CHECKED"],
    ]
    assert_first_news(heard[0])
    assert "77777" in heard[4]
    assert stage.writes(charge) == [5, 5, 7]
    turns = {each["turn"] for each in stage.proposals(charge)}
    assert len(turns) == 1 and not turns & {"a", "b", None}


def test_the_model_sees_the_gates_two_tools_at_any_size(
    program: Program, stage: Stage, tight: Stage
) -> None:
    for gate in stage, tight:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        headers = {"Authorization": f"Bearer {gate.key}"}
        listed = httpx.post(f"{gate.url}/mcp", json=request, headers=headers).json()
        expected = {
            t["name"]: [t["description"], t["inputSchema"]]
            for t in listed["result"]["tools"]
        }
        del expected["propose_action"][1]["properties"]["idempotency_key"]
        folder = program.folder / gate.folder.name
        find = ["check_proposal", {"find": "billing refund"}]
        result = Program(program.framework, folder, gate.environment()).start([find])
        assert result["tools"] == expected and len(expected) == 2
        # A few actions are in the list itself. One of 500 is found by words.
        for text in result["heard"] + ([json.dumps(expected)] if gate is stage else []):
            assert REFUND in text and "in cents" in text and "77777" in text
        assert len(result["heard"]) == 1
