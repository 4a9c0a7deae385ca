from functools import partial

from wit_world.exports.action import Params
from writgate import (
    Observation,
    Part,
    Plan,
    Receipt,
    Request,
    equals,
    observed,
    read_document,
    with_bytes,
    with_parts,
    with_placeholder,
)

ICON = bytes([0, 255, 128])


def plan(params: Params) -> Plan:
    with_id = partial(with_placeholder, from_write=0, pointer="/id", pattern="[0-9]+")
    parts = [
        Part("release", ""),
        Part("title", params.title),
        Part("file", ICON, file_name="icon.png", content_type="image/png"),
    ]
    news = Request.post(["news"]).query("about", "").json({"release": ""})
    return Plan(
        summary="Publish",
        targets=[params.branch],
        writes=[
            Request.post(["branches", params.branch, "releases"]),
            with_id(with_bytes(Request.put(["releases", "", "icon"]), ICON), segment=1),
            with_id(with_parts(Request.post(["files"]), parts), form="release"),
            with_id(with_id(news, query="about"), json="/release"),
        ],
        expect={"title": equals(params.title)},
    )


def observe(params: Params, receipt: Receipt | None) -> Observation:
    reply = read_document("latest", ["graphql"], {"branch": params.branch}).json()
    return observed(title=reply["data"]["latest"])
