"""TarShards."""

from __future__ import annotations

import bisect
import contextlib
import copy
import itertools
import operator
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, overload

from mediaio._errors import ArgumentError, ArgumentTypeError, FormatError, OutOfRangeError, warn
from mediaio._io.source import RemoteStamp, SourceOptions
from mediaio._io.source_opening import checked_timeout, open_shard, open_source, scheme_of
from mediaio._io.tar_index import SampleTable, TarEntry, read_samples
from mediaio._io.tar_members import TarMember, read_members
from mediaio._loader.shard_names import shard_names
from mediaio._public import public
from mediaio._read.segments import Segment

_PICKLE_VERSION = 1
_REMOTE_AT_ONCE = 32
_VIDEO, _SOUND, _PICTURE = range(3)
_KINDS = {
    extension: kind
    for kind, extensions in {
        _VIDEO: "mp4 m4v mov mkv webm avi ts mts m2ts mpg mpeg flv wmv ogv 3gp mxf nut y4m ivf h264 h265 hevc",
        _SOUND: "wav flac mp3 ogg oga opus m4a aac wma aif aiff mka sph au amr ac3 caf",
        _PICTURE: "gif jpg jpeg png webp avif heic bmp tif tiff ppm pgm exr jxl",
    }.items()
    for extension in extensions.split()
}


class _Shard(NamedTuple):
    address: str
    stamp: RemoteStamp | None
    table: SampleTable
    """Each sample's first member is its source."""


class _Findings(NamedTuple):
    shard: _Shard
    name: str
    truncated: bool
    left_out: list[str]
    """A member's name for each sample that has no source."""
    dangling: list[str]


@public
class TarShards(Sequence[Segment]):
    """The samples of uncompressed WebDataset shards, as a sequence of Segments that are read in place.

    Making it reads every shard's tar headers. It can be sliced, and pickled to save that work.

    A Segment's `extra` is a dict, which is read from the shard when the Segment is asked for. It has the sample's name
    as "__key__", and each other member by its suffix in lower case: as bytes or, for video and sound, as a source.

    Args:
        shards: A path or a URL, a pattern such as "train-{000..127}.tar" or "train/*.tar", or a list of those.
        member: The suffix of the member to decode, such as "flac" or "left.mp4". By default it is a sample's first
            video, or else its first sound, or else its first picture.
        options: `headers`, `ca_file` and `storage_options` for remote shards. Their members keep them.
        timeout: How long a shard may send nothing, in seconds.
    """

    def __init__(
        self,
        shards: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        member: str | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
    ) -> None:
        if not isinstance(member, str | None):
            raise ArgumentTypeError(f'member must be a suffix, such as "mp4", not {member!r}')
        if not isinstance(options, Mapping | None):
            raise ArgumentTypeError(f"options must be a dict, not {type(options).__name__}")
        self._options, self._timeout = dict(options or {}), checked_timeout(timeout)
        found = _index_all(shard_names(shards), member, SourceOptions(None, self._options, self._timeout))
        self._keep([each.shard for each in found])
        _report(found, member, len(self))

    def _keep(self, shards: list[_Shard], numbers: range | None = None) -> None:
        self._shards = shards
        self._starts = [0, *itertools.accumulate(len(shard.table.key_bounds) - 1 for shard in shards)]
        self._numbers = range(self._starts[-1]) if numbers is None else numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Segment: ...
    @overload
    def __getitem__(self, index: slice) -> TarShards: ...
    def __getitem__(self, index: int | slice) -> Segment | TarShards:
        if isinstance(index, slice):
            part = copy.copy(self)
            part._numbers = self._numbers[index]
            return part
        if not -len(self) <= operator.index(index) < len(self):
            raise OutOfRangeError(f"There is no sample {index}, as the shards have {len(self)}")
        number = self._numbers[index]
        place = bisect.bisect(self._starts, number) - 1
        address, stamp, table = self._shards[place]
        key, entries = table.sample(number - self._starts[place])
        source, *others = (
            TarMember(address, f"{key}.{suffix}", offset, size, checksum, stamp, self._options)
            for suffix, offset, size, checksum in entries
        )
        extra: dict[str, Any] = {entry.suffix.lower(): other for entry, other in zip(entries[1:], others, strict=True)}
        if small := [other for suffix, other in extra.items() if _kind(suffix) not in (_VIDEO, _SOUND)]:
            with contextlib.closing(open_shard(source, self._timeout, {})) as shard:
                contents = read_members(shard, small)
            extra = {suffix: contents.get(other, other) for suffix, other in extra.items()}
        return Segment(source, extra={"__key__": key, **extra})

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "shards": [(address, stamp, table._asdict()) for address, stamp, table in self._shards],
            "numbers": self._numbers,
            "options": self._options,
            "timeout": self._timeout,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise FormatError(f"This TarShards has version {state['version']!r}, which needs another mediaio")
        self._options, self._timeout = state["options"], state["timeout"]
        shards = [_Shard(address, stamp, SampleTable(**table)) for address, stamp, table in state["shards"]]
        self._keep(shards, state["numbers"])

    def __repr__(self) -> str:
        return f"<TarShards of {len(self)} samples in {len(self._shards)} shards>"


def _kind(suffix: str) -> int | None:
    return _KINDS.get(suffix.rpartition(".")[2].lower())


def _source_of(entries: list[TarEntry], member: str | None) -> TarEntry | None:
    if member is not None:
        return next((entry for entry in entries if entry.suffix.lower() == member.lower().removeprefix(".")), None)
    media = [entry for entry in entries if _kind(entry.suffix) is not None]
    return min(media, key=lambda entry: _kind(entry.suffix) or 0, default=None)


def _index_all(addresses: list[str], member: str | None, opening: SourceOptions) -> list[_Findings]:
    over = threading.Event()

    def index(address: str) -> _Findings:
        with contextlib.closing(open_source(address, opening)) as shard:
            samples, truncated, dangling = read_samples(shard, lambda: not over.is_set())
        stamp: Any = (shard.stamp() or (shard.size, None)) if shard.remote else None
        kept, left_out = [], []
        for key, entries in samples:
            if (source := _source_of(entries, member)) is None:
                left_out.append(f"{key}.{entries[0].suffix}")
            else:
                kept.append((key, [source, *(entry for entry in entries if entry is not source)]))
        return _Findings(_Shard(address, stamp, SampleTable.of(kept)), shard.name, truncated, left_out, dangling)

    if len(addresses) == 1 or not any(map(scheme_of, addresses)):
        return [*map(index, addresses)]
    # Each header says where the next one is, so only different shards can be read side by side.
    pool = ThreadPoolExecutor(_REMOTE_AT_ONCE, "mediaio-shards")
    try:
        return [*pool.map(index, addresses)]
    finally:
        over.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _report(found: list[_Findings], member: str | None, count: int) -> None:
    for each in found:
        if each.truncated:
            warn(
                f"{each.name} is truncated; the {len(each.shard.table.key_bounds) - 1} samples before the cut are kept"
            )
    if (link := next((f"{each.dangling[0]!r} in {each.name}" for each in found if each.dangling), None)) is not None:
        warn(
            f"Links to files outside their shard are left out: {sum(len(each.dangling) for each in found)}, such as "
            f"{link}. `tar --dereference` stores the files themselves"
        )
    example = next((f"{each.left_out[0]!r} in {each.name}" for each in found if each.left_out), None)
    lacking = "video, sound or picture" if member is None else f"member {member!r}"
    if not count:
        raise ArgumentError(
            f"No sample in the shards has a {lacking}"
            + (f"; there is only such as {example}. Name the suffix to decode with member=" if example else "")
        )
    if example is not None:
        warn(
            f"Samples without a {lacking} are left out: {sum(len(each.left_out) for each in found)}, such as {example}"
        )
