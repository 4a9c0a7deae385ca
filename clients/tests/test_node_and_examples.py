"""Runs the TypeScript client's tests and both examples, in the folder that `run` has prepared."""

import os
import subprocess
import sys

import pytest
from stage import HERE, Stage

NODE_PROJECT = os.environ["NODE_PROJECT"]


def test_the_typescript_client(stage: Stage, tight: Stage) -> None:
    environment = stage.environment(
        PEOPLE_URL=stage.people_url,
        OWNER_KEY=stage.owner_key,
        TARGET_URL=stage.target.url,
        TIGHT_URL=tight.url,
        TIGHT_KEY=tight.key,
    )
    command = ["node", "--test", "client.test.ts"]
    subprocess.run(command, cwd=NODE_PROJECT, env=environment, check=True, timeout=120)


@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize(
    "example",
    [
        [sys.executable, f"{HERE}/../../examples/python/http_agent.py"],
        ["node", f"{NODE_PROJECT}/http-agent.ts"],
    ],
    ids=["python", "typescript"],
)
def test_an_example_follows_a_proposal(
    stage: Stage, charge: str, example: list[str], is_approved: bool
) -> None:
    command = [*example, charge, "9000"]
    process = subprocess.Popen(
        command, env=stage.environment(), stdout=subprocess.PIPE, text=True
    )
    try:
        assert process.stdout
        assert process.stdout.readline().startswith("pending: Nothing has been done")
        [proposal] = stage.proposals(charge)
        if is_approved:
            stage.approve(proposal["proposal_id"])
        else:
            stage.deny(proposal["proposal_id"], "No")
        said, _ = process.communicate(timeout=60)
    finally:
        process.kill()
    assert said.startswith("executed: Done" if is_approved else "denied: ")
    expected = (0, [9000]) if is_approved else (1, [])
    assert (process.returncode, stage.writes(charge)) == expected
