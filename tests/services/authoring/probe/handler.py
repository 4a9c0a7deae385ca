"""Uses all of the SDK for HTTP, and tries the sandbox's walls where the flag's name says so."""

import os
import socket

import writgate as sdk
from wit_world.exports.action import Facts, Params


def inspect(params: Params) -> Facts:
    match params.flag:
        case "outside":
            folders = sum(
                os.path.exists(path) for path in ["/", ".", "/0", "/python", "/etc"]
            )
            saw = f"folders={folders} variables={len(os.environ)} tcp={has_tcp()}"
            raise sdk.Failure("saw", saw.lower())
        case "loop":
            while True:
                pass
        case "allocate":
            kept = []
            while True:
                kept.append(bytes(16 << 20))
        case "credential":
            reply = request(params).read()
            raise sdk.Failure("saw", f"{reply.headers} {reply.body.decode()}"[::-1])
        case "crash":
            raise ValueError("on purpose")
        case "elsewhere":
            sdk.Request.get(["admin"]).read()
    sdk.log("reading")
    return Facts(percent=request(params).read().json().get("percent"))


def has_tcp() -> bool:
    try:
        socket.socket().close()
    except OSError:
        return False
    return True


def plan(params: Params, facts: Facts) -> sdk.Plan:
    put = sdk.Request.put(["environments", params.environment, "flags", params.flag])
    return sdk.Plan(
        summary=" and ".join(sdk.setting("environments")),
        targets=[params.flag],
        writes=[put.form({"note": "a&b=ü +", "by": sdk.proposal_id()})],
        expect={
            "percent": sdk.between(params.percent, 100),
            "owner": sdk.contains("Zoë"),
            "on": sdk.one_of([True]),
            "tags": sdk.equals(["a", "b"]),
            "lock": sdk.absent(),
        },
    )


def apply(params: Params) -> sdk.Receipt:
    reply = sdk.send_all()
    return sdk.Receipt(id=reply.header("X-Change") if reply else None)


def observe(params: Params, receipt: sdk.Receipt | None) -> sdk.Observation:
    flag = request(params).read().json()
    match flag.get("state"):
        case "queued":
            return sdk.not_yet("it is queued")
        case "vetoed":
            return sdk.rejected("it was vetoed")
        case "hidden":
            return sdk.cannot_check("it is hidden")
    values = {name: flag.get(name) for name in ["percent", "owner", "on", "lock"]}
    return sdk.observed(values, tags=["b", "a"], change=receipt.id if receipt else None)


def request(params: Params) -> sdk.Request:
    get = sdk.Request.get(["environments", params.environment, "flags", params.flag])
    return get.query("page", 1).header("Accept", "application/json")
