"""A filter graph's inputs and outputs, in the order in which a caller gives and gets them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from mediaio._errors import FilterError
from mediaio._filters.graph_description import parse


class End(NamedTuple):
    label: str | None
    media_type: str


@dataclass(frozen=True)
class Wiring:
    description: str
    inputs: tuple[End, ...]
    outputs: tuple[End, ...]
    input_of_pad: tuple[int, ...]
    """Which of `inputs` feeds each loose end. A label that is used twice is one input."""

    @classmethod
    def of(cls, description: str) -> Wiring:
        parsed = parse(description)
        if not parsed.outputs:
            raise FilterError(f"the filter graph {description!r} has no output")
        keys = [pad.label or position for position, pad in enumerate(parsed.inputs)]
        ends = {key: End(pad.label, pad.media_type) for key, pad in zip(keys, parsed.inputs, strict=True)}
        order = list(ends)
        # Labels such as "1:v" number the inputs, as on ffmpeg's command line.
        if all(isinstance(key, str) and key.partition(":")[0].isdecimal() for key in order):
            order.sort(key=lambda key: int(str(key).partition(":")[0]))
        outputs = tuple(End(pad.label, pad.media_type) for pad in parsed.outputs)
        return cls(description, tuple(ends[key] for key in order), outputs, tuple(map(order.index, keys)))
