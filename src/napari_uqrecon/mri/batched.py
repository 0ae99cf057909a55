"""Records of tensors that are moved, cut and stacked as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Batched:
    """Tensors have items on their first axis and rows on their last but one. A scalar holds for every item."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return combined(change, self)

    def item(self, index: int) -> Self:
        """As a batch of one."""
        return self.map(lambda tensor: tensor[index : index + 1])

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        return batches[0] if len(batches) == 1 else combined(lambda *parts: torch.cat(parts), *batches)


def combined(change: Callable[..., Any], *records: Any) -> Any:
    """A record like the first, in which each tensor is `change` of that tensor in all of them."""
    first = records[0]
    if isinstance(first, Batched):
        parts = {f.name: combined(change, *(getattr(record, f.name) for record in records)) for f in fields(first)}
        return replace(first, **parts)
    if isinstance(first, dict):
        return {name: combined(change, *(record[name] for record in records)) for name in first}
    if isinstance(first, tuple | list):
        return tuple(combined(change, *parts) for parts in zip(*records, strict=True))
    return change(*records) if isinstance(first, Tensor) and first.ndim else first


def tensors_in(record: object) -> list[Tensor]:
    found: list[Tensor] = []
    combined(found.append, record)
    return found
