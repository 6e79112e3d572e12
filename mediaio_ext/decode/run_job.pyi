from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.convert.sink import Plan
from mediaio_ext.core.scheduler import Job
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.demux.packet_table import Runs

class Task:
    at: int
    threads: int
    alone: bool
    hardware: bool
    watched: bool
    notes: Any
    @property
    def place(self) -> tuple[int, int, int]: ...
    def take_faults(self) -> list[int]: ...
    def was_disposable(self, packet: int) -> bool: ...
    def restart(self, setup: Setup | None = None, *, alone: bool = False, healthy: bool = True) -> None: ...

class RunJob(Job):
    room: int
    states: NDArray[np.uint8]
    errors: list[tuple[int, BaseException]]
    def __init__(
        self,
        runs: Runs,
        plans: Iterable[Plan | None],
        targets: NDArray[np.int64] | None,
        *,
        open_ended: bool,
        undrained: bool,
        watched: bool,
        traced: bool,
    ) -> None: ...
    def allow(self, side: int, setups: Iterable[Setup], width: int, threads: int, seconds: float = 1) -> None: ...
    def set_setups(self, side: int, setups: Iterable[Setup]) -> None: ...
    def provide(self, addresses: NDArray[Any], fenced: bool = False) -> None: ...
