from wit_world.exports.action import Facts, Item, Params
from writgate import Request


def inspect(params: Params) -> Facts:
    items = Request.get(["shelves", params.shelf]).read().json()
    return Facts(
        [Item(item["name"], item.get("count")) for item in items],
        4_000_000_000,
        str(params.bytes),
    )
