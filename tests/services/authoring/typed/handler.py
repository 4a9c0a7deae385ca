from wit_world.exports.action import Clearable, Facts, Params


def inspect(params: Params) -> Facts:
    return Facts(
        price=params.price,
        state=params.state,
        due_date=params.due_date,
        labels=list(dict(params.labels).items()),
        sizes=params.sizes,
        seen=" ".join(f"{key}={size}" for key, size in params.sizes or []),
        clears_due_date=Clearable.DUE_DATE in (params.clear or []),
    )
