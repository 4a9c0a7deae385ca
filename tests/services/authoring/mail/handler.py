from wit_world.exports.action import Params
from writgate import Mail, Observation, Plan, Receipt, cannot_check, setting


def plan(params: Params) -> Plan:
    mail = Mail(setting("from"), [params.to], params.subject, params.body)
    return Plan(
        summary=f"Mail {params.to}", targets=[params.to], writes=[mail], expect={}
    )


def observe(params: Params, receipt: Receipt | None) -> Observation:
    return cannot_check("no read can show that a mail was delivered")
