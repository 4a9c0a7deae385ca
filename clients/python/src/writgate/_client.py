"""The two clients, which carry flows out over httpx."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from typing import Any, Self, TypeVar, Unpack, cast

import httpx

from ._changes import Change, Follower, Listing, listing
from ._exchange import Flow, Pause, Request
from ._outcome import Outcome, State
from ._proposals import BatchDetails, Details, Proposals, Step

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8787"
NO_KEY = "Give the agent's key as `key`, or in WRITGATE_KEY, on one line."
NO_TOKEN = "Give the user's token as `actor_token`, on one line."


def bearer(given: str | Callable[[], str], remedy: str) -> str:
    secret = (given if isinstance(given, str) else given()).strip()
    # Checked here, since httpx would quote a secret that no header can hold.
    if not (secret and secret.isascii() and secret.isprintable()):
        raise ValueError(remedy)
    return f"Bearer {secret}"


class Settings:
    """What both clients are made with."""

    def __init__(
        self,
        url: str | None = None,
        key: str | Callable[[], str] | None = None,
        *,
        actor_token: str | Callable[[], str] | None = None,
        retry_for: float = 30,
        request_timeout: float = 15,
        verify: ssl.SSLContext | None = None,
    ):
        """
        Args:
            url: The agents' listener. By default `WRITGATE_URL`, or the local one.
            key: The agent's key, or a function that gives its present token. By default
                `WRITGATE_KEY`.
            actor_token: The token of the person for whom the agent acts, or a function that
                gives it.
            retry_for: For how many seconds after a failure a request is sent again.
            request_timeout: How many seconds a reply may take, beyond what it waits for.
            verify: Whom to trust for TLS, if not the public authorities.
        """
        self.url = (
            (url or os.environ.get("WRITGATE_URL") or DEFAULT_URL).strip().rstrip("/")
        )
        if not self.url.lower().startswith(("http://", "https://")):
            raise ValueError(f"Writgate's URL must be like {DEFAULT_URL}.")
        self._key = os.environ.get("WRITGATE_KEY", "") if key is None else key
        if isinstance(self._key, str):
            bearer(self._key, NO_KEY)
        self._actor_token = actor_token
        self._request_timeout = request_timeout
        self._verify: ssl.SSLContext | bool = verify or httpx.create_ssl_context()
        self._proposals = Proposals(retry_for)
        self._open()

    def _open(self) -> None:
        raise NotImplementedError

    def _credentials(self) -> dict[str, str]:
        headers = {"Authorization": bearer(self._key, NO_KEY)}
        if self._actor_token is not None:
            headers["Writgate-Actor"] = bearer(self._actor_token, NO_TOKEN)
        return headers

    def _arguments(self, request: Request) -> dict[str, Any]:
        return {
            "method": request.method,
            "url": self.url + request.path,
            "params": request.query,
            "content": request.body,
            "headers": {
                **self._credentials(),
                "Content-Type": "application/json",
            },
            "timeout": self._request_timeout + request.held,
        }


# Each wait holds a connection, and the gate caps those itself.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class Writgate(Settings):
    """A blocking client for one agent. Threads can share it.

    Every method raises `Refused` if the request was not taken, and `NoAnswer` if that is not
    known after `retry_for`.
    """

    def _open(self) -> None:
        self._http = httpx.Client(verify=self._verify, limits=LIMITS)

    def _run(self, flow: Flow[T]) -> T:
        reply: httpx.Response | httpx.RequestError | None = None
        while True:
            try:
                step, reply = flow.send(reply), None
            except StopIteration as end:
                return cast(T, end.value)
            if isinstance(step, Pause):
                time.sleep(step.seconds)
                continue
            try:
                reply = self._http.request(**self._arguments(step))
            except httpx.RequestError as error:
                reply = error

    def propose(
        self,
        action: str,
        params: Mapping[str, Any],
        *,
        reason: str,
        wait: float = 10,
        **details: Unpack[Details],
    ) -> Outcome:
        """Returns at the outcome, as soon as a person is needed, or after `wait` seconds (25 at most)."""
        return self._run(self._proposals.propose(action, params, reason, wait, details))

    def execute(
        self,
        action: str,
        params: Mapping[str, Any],
        *,
        reason: str,
        timeout: float | None = None,
        **details: Unpack[Details],
    ) -> Outcome:
        """Proposes and waits, also for a person. Raises `NotExecuted` unless it is `executed`."""
        return self._run(
            self._proposals.execute(action, params, reason, timeout, details)
        )

    def propose_batch(
        self,
        steps: Iterable[Step],
        *,
        reason: str,
        wait: float = 10,
        **details: Unpack[BatchDetails],
    ) -> Outcome:
        """`propose` for writes that are decided together and run in order. It is no transaction."""
        return self._run(self._proposals.propose_batch(steps, reason, wait, details))

    def execute_batch(
        self,
        steps: Iterable[Step],
        *,
        reason: str,
        timeout: float | None = None,
        **details: Unpack[BatchDetails],
    ) -> Outcome:
        """`execute` for a batch. After `NotExecuted`, its `outcome.steps` say which happened."""
        return self._run(self._proposals.execute_batch(steps, reason, timeout, details))

    def undo(
        self,
        done: Outcome | str,
        *,
        reason: str | None = None,
        idempotency_key: str | None = None,
        wait: float = 10,
    ) -> Outcome:
        """Asks a person to reverse a proposal or a batch. The outcome is the undo's own."""
        return self._run(self._proposals.undo(done, reason, idempotency_key, wait))

    def get(self, proposal: Outcome | str) -> Outcome:
        """Where it stands now."""
        return self._run(self._proposals.get(proposal))

    def wait(self, proposal: Outcome | str, *, timeout: float | None = None) -> Outcome:
        """Waits for an outcome, `unconfirmed` included. After `timeout`, says where it stands."""
        return self._run(self._proposals.wait(proposal, timeout))

    def withdraw(self, proposal: Outcome | str) -> Outcome:
        """Takes back what is pending. Raises `Refused` with `not-pending` if it is too late."""
        return self._run(self._proposals.withdraw(proposal))

    def actions(self) -> list[dict[str, Any]]:
        """The actions that this agent may propose, with their schemas."""
        return self._run(self._proposals.actions())

    def proposals(
        self, state: State | None = None, *, limit: int | None = None
    ) -> Listing:
        """This agent's proposals: all of them, or the newest `limit`."""
        return self._run(listing(state, limit, self._proposals.retry_for))

    def follow(self, after: str | None = None) -> Generator[Change, None, None]:
        """Each change to this agent's proposals after a cursor, or from the first step on.

        It never ends by itself, and connects again where it stopped.
        """
        follower = Follower(after, self._proposals.retry_for)
        while True:
            how: httpx.Response | httpx.RequestError | None = None
            try:
                with self._http.stream(
                    **self._arguments(follower.connect())
                ) as response:
                    if follower.is_stream(response):
                        for chunk in response.iter_bytes():
                            yield from follower.feed(chunk)
                    else:
                        response.read()
                        how = response
            except httpx.RequestError as error:
                how = error
            time.sleep(follower.ended(how).seconds)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncWritgate(Settings):
    """`Writgate` for asyncio. Cancelling a call does not stop its proposal."""

    def _open(self) -> None:
        self._http = httpx.AsyncClient(verify=self._verify, limits=LIMITS)

    async def _run(self, flow: Flow[T]) -> T:
        return await run_async(self, self._http, flow)

    async def propose(
        self,
        action: str,
        params: Mapping[str, Any],
        *,
        reason: str,
        wait: float = 10,
        **details: Unpack[Details],
    ) -> Outcome:
        """Returns at the outcome, as soon as a person is needed, or after `wait` seconds (25 at most)."""
        return await self._run(
            self._proposals.propose(action, params, reason, wait, details)
        )

    async def execute(
        self,
        action: str,
        params: Mapping[str, Any],
        *,
        reason: str,
        timeout: float | None = None,
        **details: Unpack[Details],
    ) -> Outcome:
        """Proposes and waits, also for a person. Raises `NotExecuted` unless it is `executed`."""
        return await self._run(
            self._proposals.execute(action, params, reason, timeout, details)
        )

    async def propose_batch(
        self,
        steps: Iterable[Step],
        *,
        reason: str,
        wait: float = 10,
        **details: Unpack[BatchDetails],
    ) -> Outcome:
        """`propose` for writes that are decided together and run in order. It is no transaction."""
        return await self._run(
            self._proposals.propose_batch(steps, reason, wait, details)
        )

    async def execute_batch(
        self,
        steps: Iterable[Step],
        *,
        reason: str,
        timeout: float | None = None,
        **details: Unpack[BatchDetails],
    ) -> Outcome:
        """`execute` for a batch. After `NotExecuted`, its `outcome.steps` say which happened."""
        return await self._run(
            self._proposals.execute_batch(steps, reason, timeout, details)
        )

    async def undo(
        self,
        done: Outcome | str,
        *,
        reason: str | None = None,
        idempotency_key: str | None = None,
        wait: float = 10,
    ) -> Outcome:
        """Asks a person to reverse a proposal or a batch. The outcome is the undo's own."""
        return await self._run(
            self._proposals.undo(done, reason, idempotency_key, wait)
        )

    async def get(self, proposal: Outcome | str) -> Outcome:
        """Where it stands now."""
        return await self._run(self._proposals.get(proposal))

    async def wait(
        self, proposal: Outcome | str, *, timeout: float | None = None
    ) -> Outcome:
        """Waits for an outcome, `unconfirmed` included. After `timeout`, says where it stands."""
        return await self._run(self._proposals.wait(proposal, timeout))

    async def withdraw(self, proposal: Outcome | str) -> Outcome:
        """Takes back what is pending. Raises `Refused` with `not-pending` if it is too late."""
        return await self._run(self._proposals.withdraw(proposal))

    async def actions(self) -> list[dict[str, Any]]:
        """The actions that this agent may propose, with their schemas."""
        return await self._run(self._proposals.actions())

    async def proposals(
        self, state: State | None = None, *, limit: int | None = None
    ) -> Listing:
        """This agent's proposals: all of them, or the newest `limit`."""
        return await self._run(listing(state, limit, self._proposals.retry_for))

    async def follow(self, after: str | None = None) -> AsyncGenerator[Change, None]:
        """Each change to this agent's proposals after a cursor, or from the first step on.

        It never ends by itself, and connects again where it stopped.
        """
        follower = Follower(after, self._proposals.retry_for)
        while True:
            how: httpx.Response | httpx.RequestError | None = None
            try:
                async with self._http.stream(
                    **self._arguments(follower.connect())
                ) as response:
                    if follower.is_stream(response):
                        async for chunk in response.aiter_bytes():
                            for change in follower.feed(chunk):
                                yield change
                    else:
                        await response.aread()
                        how = response
            except httpx.RequestError as error:
                how = error
            await asyncio.sleep(follower.ended(how).seconds)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def run_async(settings: Settings, http: httpx.AsyncClient, flow: Flow[T]) -> T:
    reply: httpx.Response | httpx.RequestError | None = None
    while True:
        try:
            step, reply = flow.send(reply), None
        except StopIteration as end:
            return cast(T, end.value)
        if isinstance(step, Pause):
            await asyncio.sleep(step.seconds)
            continue
        try:
            reply = await http.request(**settings._arguments(step))
        except httpx.RequestError as error:
            reply = error


async def run_in_any_loop(gate: Settings, flow: Flow[T]) -> T:
    """With connections of its own: a framework can run each step in another event loop."""
    async with httpx.AsyncClient(verify=gate._verify) as http:
        return await run_async(gate, http, flow)
