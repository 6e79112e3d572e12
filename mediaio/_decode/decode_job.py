"""A plan in progress. Native workers carry it out, and come here only for what needs judging."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller

import numpy as np

from mediaio._arrays.device import Array, Fence
from mediaio._decode.damage import Fault, Faults
from mediaio._decode.decoder_factory import DecoderFactory
from mediaio._decode.frame_targets import DAMAGED, LOST, FrameTarget
from mediaio._demux.picture_format import check_size
from mediaio._errors import ClosedError, DecodeError
from mediaio._index.frame_index import Index
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import Expectation
from mediaio._runtime import tracing
from mediaio._runtime.exit_hooks import end_thread_if_exiting
from mediaio._runtime.fork import PerProcess
from mediaio._types import Addresses, Bools, Ints
from mediaio_ext.convert.sink import Sink
from mediaio_ext.core.errors import DriverError, StaleIndex
from mediaio_ext.decode.decoder import UNSHOWN, Setup
from mediaio_ext.decode.run_job import RunJob, Task
from mediaio_ext.demux.packet_table import Runs

_NOTHING = Expectation()


class TrackSetups:
    """The decoders' setups for a track's sections. A decoder that gets the same one again is not built anew."""

    def __init__(self, track: VideoTrack, factory: DecoderFactory) -> None:
        self.track, self.factory = track, factory
        # A setup names a cache of decoders, which is its process's.
        self._made: PerProcess[dict[tuple[int, bool, bool], tuple[Index, Setup]]] = PerProcess(dict)

    def get(self, index: Index, number: int, *, software: bool = False, careful: bool = False) -> Setup:
        section = index.sections[number]
        backend = self.factory.backend(section, careful=careful or software)
        made, key = self._made.get(), (number, backend.hardware, careful)
        if key not in made or made[key][0] is not index:
            made[key] = index, self.factory.setup(backend, section, index.reorder, careful=careful)
        return made[key][1]


@dataclass
class _Damage:
    """What a task has met since it last started."""

    faults: Faults = field(default_factory=Faults)
    checked: int = 0  # the packets before this have been looked up among the index's corrupt ones


class DecodeJob(RunJob):
    """A request's runs, as a job of the scheduler. Its frames are decoded as far as `supply` has given them memory."""

    def __init__(
        self,
        setups: TrackSetups,
        index: Index,
        runs: Runs,
        target: FrameTarget,
        *others: FrameTarget,
        choices: Ints | None = None,
        open_ended: bool,
    ) -> None:
        """With `others`, `choices` has the number of each frame's target; `target` is the first."""
        self.target, self._targets = target, (target, *others)
        picture, watched = index.sections[runs.sections[0]].format, index.corrupt.size > 0
        plans = [*map(methodcaller("whole_plan", picture.height, picture.width), self._targets)]
        # FFmpeg's MPEG decoders export no motion vectors with the picture that draining brings out.
        undrained = setups.factory.options.motion_vectors
        super().__init__(
            runs, plans, choices, open_ended=open_ended, undrained=undrained, watched=watched, traced=tracing.is_on()
        )
        self.index, self._setups, self._runs = index, setups, runs
        self._factory, self._name = setups.factory, setups.track.name
        self._memory: deque[tuple[int, Array]] = deque()
        self._fence: Fence | None = None
        # A decoder that is kept between requests goes on from mid-run, and the cache's own read-ahead suits that.
        self._to_fetch, self._fetching = setups.track.stream.source.remote and not open_ended, _NOTHING
        self.on_engines = False
        self.met_damage = False
        """Until then, every frame's state is WHOLE."""

    def admit(self, hardware: bool, width: int, threads: int, seconds: float = 1, *, software: bool = False) -> None:
        """To the engines' pool or to the cores'. With `software`, no section is decoded by hardware there."""
        setups = [*map(partial(self._setups.get, self.index, software=software), self._runs.sections)]
        self.on_engines |= hardware
        self.allow(hardware, setups, width, threads, seconds)

    def supply(self, parts: Iterable[tuple[Array, Addresses | Ints]], fence: Fence | None) -> None:
        """Give the next frames their addresses. Each array is kept alive while a worker may write to it."""
        self._fence = fence
        for array, addresses in parts:
            self._memory.append((self.room + addresses.size, array))
            self.provide(addresses, fence is not None)
        if self._to_fetch:
            self._to_fetch, source = False, self._setups.track.stream.source
            self._fetching = source.expect(self._byte_ranges(), gradual=self.room < len(self.states))

    def _byte_ranges(self) -> Iterator[tuple[int, int]]:
        positions, sizes = self.index.packets.positions, self.index.packets.sizes
        for first, stop, *_ in self._runs:
            yield int(positions[first]), int(positions[stop - 1] + sizes[stop - 1])

    def cancel(self, *, wait: bool) -> None:
        super().cancel(wait=wait)
        if self._fetching is not _NOTHING:
            self._fetching.close()

    def wait(self, frames: int) -> None:
        """Until the first `frames` frames are settled."""
        self.drive(frames)
        if self.is_cancelled:
            end_thread_if_exiting()
            raise ClosedError(f"{self._name}: the reader was closed while it was being read")
        self.check(frames)
        while self._memory and self._memory[0][0] <= frames:
            self._memory.popleft()

    def check(self, frames: int) -> None:
        """Raise what has cost any of the first `frames` frames. A later run's failure waits until it is reached."""
        with translated(self._name, DecodeError):
            if self.errors and (first := min(self.errors, key=lambda failure: failure[0]))[0] < frames:
                raise first[1]

    # The rest is called by whichever thread is at work on a task.

    def await_memory(self) -> None:
        if (fence := self._fence) is not None:
            fence.wait()

    def sink(self, target: int, height: int, width: int) -> Sink:
        check_size(height, width, self._name)
        return self._targets[target].sink(height, width, self._factory.device.context)

    def trace(self, name: str, hardware: bool, start: float, conversions: list[tuple[float, float]]) -> None:
        category = "mediaio" if name == "demux" else self._factory.hardware_name if hardware else "software"
        tracing.record(name, self._name, category, start, conversions)

    def mend(self, task: Task, error: BaseException) -> bool:
        """Whether software takes over from hardware that has failed."""
        if not (isinstance(error, DriverError) and task.hardware):
            return False
        self._factory.give_up_hardware(None, error)
        self.set_setups(self.side, [self._setups.get(self.index, number) for number in self._runs.sections])
        task.restart(self._setups.get(self.index, self._section(task)), healthy=False)
        task.notes = None
        return True

    def judge(self, task: Task, done: int, missing: bool) -> int:
        """After a step that has written `done` frames, and met a fault or missed the next: how many are settled."""
        index, frames = self.index, self._runs.frames[task.at :]
        reported = (
            int(index.layout.packet_of[min(t, len(index) - 1)]) if t >= 0 else UNSHOWN - t for t in task.take_faults()
        )
        faults = {packet for packet in reported if not self._is_expected(task, packet)}
        if (faults or missing) and self._factory.can_be_more_careful(task):
            task.restart(self._setups.get(index, self._section(task), careful=True))
            task.notes = None
            return 0
        if not (faults or missing or task.watched):
            return done
        (first, _, fed), self.met_damage = task.place, True
        damage = task.notes = task.notes or _Damage()
        corrupt = index.corrupt[slice(*index.corrupt.searchsorted([max(damage.checked, first), fed]))]
        self._blame(task, damage.faults, faults.union(corrupt.tolist()))
        task.watched, damage.checked = True, fed
        if damage.faults and done:
            damage.faults.forget_before(int(index.layout.entry_packet_of(frames[0])))
            self.states[task.at : task.at + done][self._spoiled(damage.faults, frames[:done])] = DAMAGED
        if missing and index.method == "tables" and not damage.faults:
            raise StaleIndex  # nothing is damaged, so the pictures come in another order than the tables say
        if missing and self._may_come_alone(task, damage.faults, frames[done : done + 1]):
            task.restart(alone=True)
            task.notes = None
            return done
        if missing:
            self.states[task.at + done] = LOST
        if task.alone and done + missing:
            task.notes = None
        return done + missing

    def _section(self, task: Task) -> int:
        return int(self.index.section_of(self.index.layout.entry_packet_of(self._runs.frames[task.at])))

    def _blame(self, task: Task, faults: Faults, packets: Iterable[int]) -> None:
        entries, leading = self.index.layout.entry_packets, self.index.layout.leading
        for packet in sorted(packets):
            place = int(entries.searchsorted(packet, "right")) - 1
            leads = int(entries[place]) if leading[packet] else None
            faults.add(Fault(packet, task.was_disposable(packet), leads), entries[max(place - leading[packet], 0)])

    def _spoiled(self, faults: Faults, frames: Ints) -> Bools:
        layout = self.index.layout
        return np.asarray(faults.reach(layout.packet_of[frames], layout.entry_packet_of(frames)))

    def _is_expected(self, task: Task, packet: int) -> bool:
        """The pictures that lead the entry point lack their references, and nothing wanted needs them."""
        layout, (first, first_frame, _) = self.index.layout, task.place
        if not 0 <= packet < len(layout.leading):
            return True
        same_gop = np.searchsorted(layout.entry_packets, [first, packet], "right")
        return bool(layout.leading[packet] and same_gop[0] == same_gop[1] and layout.frame_of[packet] < first_frame)

    def _may_come_alone(self, task: Task, faults: Faults, frame: Ints) -> bool:
        """Damage further on can make a decoder drop a sound frame that it was holding back."""
        further = task.place[2] > self._setups.track.table(self.index).plan(frame)[0][1]
        return not task.alone and not self._spoiled(faults, frame)[0] and further
