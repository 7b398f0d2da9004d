"""How DTensor may split the product over the ranks of one mesh dimension."""

from typing import Any

from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding


def _rules(a: Any, b: Any, bias: Any, *settings: Any) -> list[tuple[list[Any], list[Any]]]:
    rank = max(a.ndim, b.ndim)
    whole = Replicate()
    # The result, a, b and the bias.
    rules = [
        (whole, whole, whole, whole),
        (Shard(rank - 2), Shard(a.ndim - 2), whole, whole),
        (Shard(rank - 1), whole, Shard(b.ndim - 1), Shard(0)),
        (Partial(), Shard(a.ndim - 1), Shard(b.ndim - 2), Partial()),
    ]
    if b.ndim == 2:
        rules += [(Shard(axis), Shard(axis), whole, whole) for axis in range(rank - 2)]
    return [
        ([result], [left, right, None if bias is None else added, *(None for _ in settings)])
        for result, left, right, added in rules
    ]


def register_rules(*operators: Any) -> None:
    for operator in operators:
        register_sharding(operator)(_rules)
