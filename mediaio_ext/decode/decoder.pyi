from typing import Self

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.convert.sink import Sink
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.demux.packets import Packets

FILLED: int
HUNGRY: int
PAUSED: int
MISSING: int
SKIP: int
UNSHOWN: int

class Setup:
    hardware: bool
    most_threads: int
    def assign(
        self,
        cache: DecoderCache,
        owner: int,
        colour: tuple[int, ...],
        *,
        hardware: bool,
        flows: bool,
        deinterlaces: bool,
    ) -> Self: ...

class Decoder:
    height: int
    width: int
    threads: int
    hardware: bool
    def __init__(self, sink: Sink | None = None) -> None: ...
    def open(self, setup: Setup, threads: int = 1) -> Self: ...
    def start(self) -> None: ...
    def set_colour(self, *colour: int) -> None: ...
    def push(self, batch: Packets, tags: NDArray[np.int64]) -> None: ...
    def end(self) -> None: ...
    def take_faults(self) -> list[int]: ...
    def peek(self) -> tuple[int, int]: ...
    def drop(self) -> None: ...
    def show(self, sink: Sink, destination: int) -> None: ...
