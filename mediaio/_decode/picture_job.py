"""Decodes ordinary pictures from their headers alone, as the frames of one plan.

Opening one as a video costs more Python than a small picture has time for. So this judges nothing: if a job has
`errors` or has `met_damage`, its pictures are read again, in the end through `OpenVideo`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.decoder_factory import DecoderFactory
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._io.source import Source, failures
from mediaio._runtime import tracing
from mediaio._runtime.fork import PerProcess
from mediaio_ext.convert.sink import Plan
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.decode.run_job import RunJob, Task
from mediaio_ext.demux.packet_table import PacketTable
from mediaio_ext.demux.picture_header import PictureHeader, picture_codec
from mediaio_ext.io.bytestream import ByteSource, MemoryBytes

# Picture decoders need to be told nothing, and go by each picture's own colour tags.
_ANY = Section(0, PictureFormat(0, 0, "rgb24", 2, None, None, None, None, (0, 1), None, 0), b"")
# With the factories, which own the warm decoders.
_setups: PerProcess[dict[tuple[str, bool, str], tuple[DecoderFactory, Setup]]] = PerProcess(dict)
# A run's pictures share an upload and a launch. Longer runs would end unevenly.
_MOST_IN_A_RUN, _MOST_RUN_BYTES = 8, 1 << 20
# A run is one batch for the JPEG engines.
_IN_A_BATCH = 32


def software_setup(header: PictureHeader, device: str) -> Setup:
    """One for all the pictures of a format, so that a decoder goes from one to the next as it is."""
    assert header.kind is not None
    known, key = _setups.get(), (header.kind, header.stateless, device)
    if key not in known:
        options = DecodeOptions(device=device, decoder="software")
        factory = DecoderFactory("a picture", picture_codec(header.kind), {}, options)
        known.setdefault(key, (factory, factory.setup(factory.backend(_ANY), _ANY, 0)))
    return known[key][1]


def at_hand(source: Source, header: PictureHeader) -> ByteSource:
    """The picture's bytes, where a worker need not wait for them."""
    if not source.remote:
        return source.content
    return MemoryBytes(failures(source.name), source.content.read(0, header.length))


def _changed(*_: object) -> NoReturn:
    raise StaleIndex


class WantedPicture:
    """A picture, and how it is converted."""

    addresses: Sequence[int]
    """It is written to each."""

    def __init__(self, content: ByteSource, header: PictureHeader, plan: Plan) -> None:
        self.content, self.header, self.plan = content, header, plan


class PictureJob(RunJob):
    """For pictures that one setup serves, on up to so many `decoders`. They are `among` so many in progress."""

    met_damage = False

    def __init__(
        self, name: str, pictures: Sequence[WantedPicture], setup: Setup, decoders: int = 1, among: int = 1
    ) -> None:
        contents, lengths, frames, addresses, targets = [], [], [], list[int](), []
        plans: dict[Plan, int] = {}
        for number, picture in enumerate(pictures):
            contents += [picture.content]
            lengths += [picture.header.length]
            frames += [number] * (count := len(picture.addresses))
            targets += [plans.setdefault(picture.plan, len(plans))] * count
            addresses += picture.addresses
        runs = PacketTable.of_pictures(contents, lengths, _changed).plan(np.array(frames))
        # A watched task's decoder is emptied afterwards.
        watched, traced = not pictures[0].header.stateless, tracing.is_on()
        if len(pictures) > 1:
            each = 1 if watched else min(among // (2 * decoders), _MOST_IN_A_RUN, _MOST_RUN_BYTES // max(lengths)) or 1
            each = _IN_A_BATCH if setup.hardware else each
            runs.cut(runs.frames.searchsorted(np.arange(each, len(pictures), each)).tolist())
        chosen = np.array(targets) if len(plans) > 1 else None
        super().__init__(runs, [*plans], chosen, open_ended=False, undrained=False, watched=watched, traced=traced)
        self._name = name
        # The JPEG engines are not NVDEC's, and each batch for them has a thread that parses it and waits.
        self.allow(False, (setup,), decoders, 1)
        self.provide(np.array(addresses))

    # The rest is called by whichever thread is at work on it.

    sink = _changed

    def mend(self, task: Task, error: BaseException) -> bool:
        return False

    def judge(self, task: Task, done: int, missing: bool) -> int:
        if task.take_faults() or missing:
            self.met_damage = task.watched = True
        return done + missing

    def trace(self, name: str, hardware: bool, start: float, conversions: list[tuple[float, float]]) -> None:
        decoder = "nvjpeg" if hardware else "software"
        tracing.record(name, self._name, "mediaio" if name == "demux" else decoder, start, conversions)
