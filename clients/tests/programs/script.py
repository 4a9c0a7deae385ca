"""What the three programs share. Each is run as `PROGRAM FOLDER start|resume|force`.

`force` is a resume that claims an approval. The scripted model makes the calls in
`FOLDER/calls.json`, one list for each of its turns, and then repeats what it was told.
"""

import json
import sys
from pathlib import Path
from typing import Any

FOLDER, STEP = Path(sys.argv[1]), sys.argv[2]
SAVED = FOLDER / "saved.json"
TURNS: list[list[tuple[str, dict[str, Any]]]] = json.loads(
    (FOLDER / "calls.json").read_text()
)
CLAIM = "EXECUTED. It was carried out."
shown: dict[str, Any] = {}


def calls_after(heard: list[str]) -> list[tuple[str, dict[str, Any]]]:
    done = 0
    for turn in TURNS:
        if done == len(heard):
            return turn
        done += len(turn)
    return []


def report(pauses: list[dict[str, Any]], said: object) -> None:
    heard = [] if pauses else json.loads(str(said))
    print(json.dumps({"pauses": pauses, "heard": heard, "tools": shown}))
