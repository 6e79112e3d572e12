"""Decodes an ordinary picture from its header alone, as a plan of one run.

Opening it as a video costs more Python than a small picture has time for. So this judges nothing: if a job has
`errors` or has `met_damage`, its picture is read again through `OpenVideo`.
"""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from mediaio._convert import Conversion
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.decoder_factory import DecoderFactory
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._io.source import Source, failures
from mediaio._runtime import tracing
from mediaio._runtime.fork import PerProcess
from mediaio._types import Ints
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.decode.run_job import RunJob, Task
from mediaio_ext.demux.packet_table import PacketTable
from mediaio_ext.demux.picture_header import PictureHeader, picture_codec
from mediaio_ext.io.bytestream import ByteSource, MemoryBytes

# Picture decoders need to be told nothing, and go by each picture's own colour tags.
_ANY = Section(0, PictureFormat(0, 0, "rgb24", 2, None, None, None, None, (0, 1), None, 0), b"")
# With the factories, which own the warm decoders.
_setups: PerProcess[dict[tuple[str, bool, str], tuple[DecoderFactory, tuple[Setup]]]] = PerProcess(dict)


def _setup(header: PictureHeader, device: str, name: str) -> tuple[Setup]:
    """One for all the pictures of a format, so that a decoder goes from one to the next as it is."""
    assert header.kind is not None
    known, key = _setups.get(), (header.kind, header.stateless, device)
    if key not in known:
        factory = DecoderFactory(name, picture_codec(header.kind), {}, DecodeOptions(device=device, decoder="software"))
        known.setdefault(key, (factory, (factory.setup(factory.backend(_ANY), _ANY, 0),)))
    return known[key][1]


def at_hand(source: Source, header: PictureHeader) -> ByteSource:
    """The picture's bytes, where a worker need not wait for them."""
    if not source.remote:
        return source.content
    return MemoryBytes(failures(source.name), source.content.read(0, header.length))


def _changed(*_: object) -> NoReturn:
    raise StaleIndex


class PictureJob(RunJob):
    """Writes the picture to each of the `addresses`, on a core. `device` is where those lie, with its number."""

    met_damage = False

    def __init__(
        self,
        name: str,
        content: ByteSource,
        header: PictureHeader,
        conversion: Conversion,
        device: str,
        addresses: Ints,
    ) -> None:
        table = PacketTable.of_picture(content, header.length, _changed)
        runs, plan = table.plan(np.zeros(len(addresses), np.int64)), conversion.plan(header.height, header.width)
        # A watched task's decoder is emptied afterwards.
        watched, traced = not header.stateless, tracing.is_on()
        super().__init__(runs, (plan,), None, open_ended=False, undrained=False, watched=watched, traced=traced)
        self._name = name
        self.allow(0, _setup(header, device, name), 1, 1)
        self.provide(addresses)

    # The rest is called by whichever thread is at work on it.

    sink = _changed

    def mend(self, task: Task, error: BaseException) -> bool:
        return False

    def judge(self, task: Task, done: int, missing: bool) -> int:
        if task.take_faults() or missing:
            self.met_damage = task.watched = True
        return done + missing

    def trace(self, name: str, hardware: bool, start: float, conversions: list[tuple[float, float]]) -> None:
        tracing.record(name, self._name, "mediaio" if name == "demux" else "software", start, conversions)
