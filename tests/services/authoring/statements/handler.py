from wit_world.exports.action import Params, StockLevel
from writgate import Observation, Plan, Receipt, Statement, equals, observed, query


def plan(params: Params) -> Plan:
    sold_out = params.level == StockLevel.SOLD_OUT
    update = Statement("set", {"id": params.item_id, "sold_out": sold_out})
    return Plan(
        summary="no note" if params.note is None else params.note or "an empty note",
        targets=[str(params.item_id)],
        writes=[[update, Statement("clear", {}, rows=2)]],
        expect={"sold_out": equals(sold_out)},
    )


def observe(params: Params, receipt: Receipt | None) -> Observation:
    return observed(query("get", {"id": params.item_id})[0])
