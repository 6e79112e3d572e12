"""Which decoders may take a clip, and what it would cost each. The scheduler shares the clips out by those costs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from mediaio._decode.backends.backend import Backend
from mediaio._decode.backends.nvdec_backend import kind_of
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.frame_targets import FrameTarget
from mediaio._decode.indexed_frames import IndexedFrames
from mediaio._decode.spreading import Spread, spread
from mediaio._runtime import scheduler
from mediaio._types import Ints
from mediaio_ext.core.scheduler import RunQueue

INTERCHANGEABLE = frozenset({
    ("h264", "4:2:0", 8), ("vp9", "4:2:0", 8), ("vp9", "4:2:0", 10),
    ("hevc", "4:2:0", 8), ("hevc", "4:2:0", 10), ("hevc", "4:2:0", 12), ("hevc", "4:4:4", 8),
})  # fmt: skip
"""What the GPU's tests show NVDEC and FFmpeg to decode to the same samples in every plane."""

# Seconds for a core and for an engine, until they have been measured. Only their proportions matter.
_CORE_PIXEL, _CORE_PACKET, _CORE_BYTE = 2.5e-9, 200e-6, 80e-9
_ENGINE_PIXEL, _ENGINE_PACKET = 0.32e-9, 120e-6
# How far one clip can move a pace. Creating a decoder, or a slow disk, makes outliers.
_LARGEST_CORRECTION = 1.2
# Small pictures keep a core busy with feeding so many engines.
_ENGINES_FED_BY_A_CORE = 3
_ALONE = Spread(1, 1)


class Work(NamedTuple):
    """What decoding a clip is guessed to take, in seconds of a core and of an engine."""

    family: Hashable  # clips that go at about the same pace: one codec, and pictures within a factor of two in area
    seconds: tuple[float, float]


class Pace:
    """How much longer than guessed one kind of decoder takes.

    Clips on NVDEC advance at the pace of the largest among them. So small ones measure as slow there, and rightly go
    to the cores first: they hold a slot for as long.
    """

    def __init__(self, hardware: bool) -> None:
        self._hardware = hardware
        self._factors: dict[Hashable, float] = {}
        self._usual = 1.0  # for the families not yet measured

    def seconds(self, work: Work) -> float:
        return work.seconds[self._hardware] * self._factors.get(work.family, self._usual)

    def record(self, work: Work, seconds: float) -> None:
        correction = min(max(seconds / self.seconds(work), 1 / _LARGEST_CORRECTION), _LARGEST_CORRECTION) ** 0.5
        self._factors[work.family] = self._factors.get(work.family, self._usual) * correction
        self._usual += (self._factors[work.family] - self._usual) / 8


class ClipRouter:
    """Makes the jobs for a loader's `queue`, which has up to so many `cores`, and a GPU's `engines` if any."""

    def __init__(self, cores: int, engines: Backend | None, options: DecodeOptions, paces: tuple[Pace, Pace]) -> None:
        pool = None if engines is None else engines.pool()
        feeding = 0 if pool is None else -(-pool.width // _ENGINES_FED_BY_A_CORE)
        self.queue = RunQueue(scheduler.cores(), pool, cores, feeding)
        self._mixing = pool is not None and options.decoder == "auto"
        self._slots = cores, 0 if pool is None else pool.capacity
        self._threads, self._paces = options.threads or max(self._slots), paces
        self.decoders = sum(self._slots) if self._mixing else self._slots[pool is not None]
        """How many clips can be decoded at once."""

    def job(
        self,
        video: IndexedFrames,
        frames: Ints,
        targets: Sequence[FrameTarget],
        choices: Ints | None,
        clips: int,
        among: int,
    ) -> tuple[DecodeJob, Work | None]:
        """A job that is yet to be queued, and what `measure` needs of it.

        Its `clips` are `among` so many that can be in progress together. Where those are few, each gets several
        decoders. `targets` and `choices` are as in `DecodeJob`.
        """
        index, factory = video.track.index, video.setups.factory
        shares = 1, 1
        if among < self.decoders or clips > 1:
            each = (
                max(min(self._slots[0] // among, self._threads), 1),
                max(min(self._slots[1] // among, self._threads), 1),
            )
            shares = max(min(each[0] * clips, self._slots[0]), 1), max(min(each[1] * clips, self._slots[1]), 1)
        runs = video.track.table(index).plan(frames, shares[shares[1] > shares[0]])
        job = DecodeJob(video.setups, index, runs, *targets, choices=choices, open_ended=False)
        on_engines, mixed, work = False, self._mixing, None
        for number in runs.sections:
            section = index.sections[number]
            on_engines = on_engines or (self._slots[1] > 0 and factory.backend(section).hardware)
            mixed = mixed and (kind := kind_of(factory.codec.name, section.format.pixel_format)) in INTERCHANGEABLE
        pixels = section.format.height * section.format.width
        if mixed and on_engines:
            on_core = runs.packets * (pixels * _CORE_PIXEL + _CORE_PACKET) + runs.size * _CORE_BYTE
            on_engine = runs.packets * (pixels * _ENGINE_PIXEL + _ENGINE_PACKET)
            work = Work((kind, pixels.bit_length()), (on_core, on_engine))
        for hardware in (False, True) if work else (on_engines,):
            shared = spread(runs, pixels, shares[hardware], hardware) if shares[hardware] > 1 else _ALONE
            seconds = self._paces[hardware].seconds(work) if work else 1
            job.admit(hardware, shared.width, shared.threads, seconds, software=not hardware)
        return job, work if among >= self.decoders else None

    def measure(self, job: DecodeJob, work: Work) -> None:
        self._paces[job.side].record(work, job.spent)
