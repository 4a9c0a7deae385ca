"""Proposes a refund with the client package, and follows it to its end.

pip install ../../clients/python
WRITGATE_KEY=wga_... python http_agent.py ch_123 9000
"""

import sys

from writgate import Writgate, WritgateError


def refund(charge: str, amount: int) -> bool:
    with Writgate() as gate:
        outcome = gate.propose(
            "billing.refund.issue",
            {"charge": charge, "amount": amount},
            reason="The parcel arrived broken",
        )
        if outcome.waiting:
            print(f"{outcome.state}: {outcome.message}", flush=True)
            outcome = gate.wait(outcome)
    print(f"{outcome.state}: {outcome.message}")
    return outcome.executed


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: http_agent.py CHARGE CENTS")
    try:
        sys.exit(0 if refund(sys.argv[1], int(sys.argv[2])) else 1)
    except WritgateError as error:
        sys.exit(str(error))
