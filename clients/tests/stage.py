"""The real binary, a target that counts its writes, and a proxy that loses replies.

The charge `ch_closed` is refused by the target, `ch_silent` gets no answer that says anything,
and `ch_slow` takes 4 s. Policy forbids `ch_blocked`, and sends more than 1000 to a person.
A reserve can be undone, and a refund cannot.
"""

import http.client
import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

HERE = Path(__file__).parent
REFUND = "billing.refund.issue"
RESERVE = "billing.reserve.set"
POLICY = f"""
@id("all") permit (principal, action, resource);
@id("blocked") forbid (principal, action == Action::"{REFUND}", resource)
when {{ context.params.charge == "ch_blocked" }};
@id("large") @escalate("A large refund") forbid (principal, action == Action::"{REFUND}", resource)
when {{ context.params.amount > 1000 }};
"""


class Handler(BaseHTTPRequestHandler):
    def body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status: int, body: object, retry_after: str | None = None) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server:
    def __init__(self, answer: Callable[[Handler], None]):
        def method(request: Handler) -> None:
            answer(request)

        methods = {f"do_{name}": method for name in ("GET", "POST", "DELETE")}
        self._server = ThreadingHTTPServer(
            ("127.0.0.1", 0), type("H", (Handler,), methods)
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(
            target=self._server.serve_forever, args=[0.02], daemon=True
        ).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class Target(Server):
    """It takes every write anew, so a repeat shows in `writes`."""

    def __init__(self) -> None:
        self.writes: list[dict[str, Any]] = []
        super().__init__(self._answer)

    def _answer(self, request: Handler) -> None:
        if request.path == "/writes":
            return request.reply(200, self.writes)
        if request.command == "POST":
            write = json.loads(request.body())
            self.writes.append(write)
            time.sleep(4 if write["charge"] == "ch_slow" else 0)
            status = {"ch_closed": 400, "ch_silent": 500}.get(write["charge"], 200)
            return request.reply(status, {})
        if request.path.startswith("/reserves/"):
            charge = request.path.removeprefix("/reserves/")
            made = [each for each in self.writes if each["charge"] == charge]
            return request.reply(200, made[-1] if made else {"amount": 0})
        for write in self.writes:
            is_kept = write["charge"] not in ("ch_closed", "ch_silent")
            if is_kept and request.path == f"/refunds/{write.get('id')}":
                return request.reply(200, write)
        return request.reply(404, {})


# "pass", "lose" (pass it on, and hang up), or a reply of the proxy's own with its Retry-After.
Fault = str | tuple[int, object, str | None]


class Proxy(Server):
    """Plays one fault for each request whose line and body hold `only`, and then passes all on."""

    def __init__(self, url: str, *faults: Fault, only: str = ""):
        self._host, self._faults, self._only = (
            url.removeprefix("http://"),
            [*faults],
            only,
        )
        self.seen: list[tuple[float, bytes]] = []
        super().__init__(self._answer)

    def _answer(self, request: Handler) -> None:
        body, fault = request.body(), None
        if self._only in request.requestline + body.decode():
            self.seen.append((time.monotonic(), body))
            fault = self._faults.pop(0) if self._faults else None
        if isinstance(fault, tuple):
            return request.reply(*fault)
        gate = http.client.HTTPConnection(self._host)
        gate.request(request.command, request.path, body, dict(request.headers))
        reply = gate.getresponse()
        status, data = reply.status, reply.read()
        gate.close()
        if fault != "lose":
            request.reply(status, data, reply.getheader("Retry-After"))


class Stage:
    def __init__(self, folder: Path, config: str = "", more_actions: int = 0):
        self.folder, self.target = folder, Target()
        self._run("init")
        self._run("connection", "add", "shop", self.target.url)
        self.key = self._run("agent", "add", "bot")["key"]
        self.owner_key = self._run("person", "add", "owner")["key"]
        pin = self._add(REFUND, "refund")
        if not more_actions:
            self._add(RESERVE, "reserve")
        (folder / "policies/rules.cedar").write_text(POLICY)
        for number in range(more_actions):
            config += (
                f'\n[actions."shop{number}.refund"]\nconnection = "shop"\npin = "{pin}"'
            )
        self._config = f"{(folder / 'writgate.toml').read_text()}\n{config}\n"
        self.url = self.people_url = "http://127.0.0.1:0"
        self.start()

    def _add(self, action: str, handler: str) -> Any:
        shutil.copytree(HERE / handler, self.folder / handler)
        add = ("action", "add", action, "--handler", handler, "--connection", "shop")
        return self._run(*add)["digest"]

    def _run(self, *arguments: str) -> Any:
        command = [os.environ["WRITGATE"], "--json", *arguments]
        done = subprocess.run(
            command,
            cwd=self.folder,
            input=b"a-token-of-the-shop",
            stdout=subprocess.PIPE,
            check=True,
        )
        return json.loads(done.stdout)

    def start(self) -> None:
        """On the ports that it had before."""
        config = self._config
        for default, url in (
            ("127.0.0.1:8787", self.url),
            ("127.0.0.1:8788", self.people_url),
        ):
            config = config.replace(default, url.removeprefix("http://"))
        (self.folder / "writgate.toml").write_text(config)
        command = [os.environ["WRITGATE"], "--json", "serve"]
        self._process = subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE
        )
        assert self._process.stdout
        ready = json.loads(self._process.stdout.readline())
        self.url, self.people_url = ready["agents"], ready["people"]

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()

    def close(self) -> None:
        self.kill()
        self.target.close()

    def environment(self, **more: str) -> dict[str, str]:
        return {
            **os.environ,
            "WRITGATE_URL": self.url,
            "WRITGATE_KEY": self.key,
            **more,
        }

    def as_owner(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.owner_key}"}
        url = f"{self.people_url}/v1/{path}"
        reply = httpx.request(method, url, json=body, headers=headers, timeout=60)
        return reply.raise_for_status().json()

    def proposals(self, charge: str) -> list[dict[str, Any]]:
        found = self.as_owner("GET", "proposals?limit=200")["proposals"]
        return [each for each in found if each["params"]["charge"] == charge]

    def approve(self, id: str | None, among: str = "proposals") -> None:
        shown = {"intent_hash": self.as_owner("GET", f"{among}/{id}")["intent_hash"]}
        self.as_owner("POST", f"{among}/{id}/approve?wait=1", shown)

    def deny(self, proposal_id: str | None, note: str) -> None:
        self.as_owner("POST", f"proposals/{proposal_id}/deny", {"note": note})

    def writes(self, charge: str) -> list[int]:
        return [
            each["amount"] for each in self.target.writes if each["charge"] == charge
        ]
