"""Reading clips and transcoding files across a Ray cluster. Every node needs mediaio, and a way to the files."""

from __future__ import annotations

import inspect
import itertools
import logging
import math
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Unpack

import numpy as np

import mediaio
from mediaio._arrays.foreign_arrays import on_host
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.local_sources import absolute
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import scheme_of, unwrapped
from mediaio._loader.loader_keywords import ClipKeywords, SoundKeywords
from mediaio._loader.source_list import as_sequence, label
from mediaio._read.segments import Group, Segment, as_segment, check_item
from mediaio.samplers import Sampler
from mediaio_ext.core.sequences import mix

try:
    import ray
except ImportError as error:
    raise ImportError("mediaio.integrations.ray needs Ray: run `pip install 'ray[data]'` (the extra ray)") from error

__all__ = ["Outcome", "read_audio", "read_clips", "transcode"]

# Ray Data decides these.
_NOT_FOR_ROWS = {
    "batch_size", "batch_sampler", "shuffle", "streaming", "shuffle_buffer", "rank", "world_size", "prefetch",
    "drop_last",
}  # fmt: skip
_FRAME_COLUMNS = {"pts": np.float64, "indices": np.int64, "damaged": np.bool_}
_FEWEST_TASKS, _MOST_IN_A_TASK = 200, 256
_MOST_PENDING = 4096
_logger = logging.getLogger("mediaio.loader")


def _portable(name: Any) -> Any:
    """A worker has its own current directory."""
    name = unwrapped(name)
    if isinstance(name, os.PathLike) or (isinstance(name, str) and scheme_of(name) is None):
        return absolute(os.fsdecode(name))
    if hasattr(name, "read") or hasattr(name, "write"):
        raise ArgumentTypeError(f"a {type(name).__name__} can't be shared with another process; pass a path or a URL")
    return name


def _resources(given: Mapping[str, Any] | None, device: object) -> tuple[dict[str, Any], int]:
    """What a task reserves, and the threads that it may then use."""
    resources = {"num_cpus": 1} | ({"num_gpus": 1} if str(device).startswith("cuda") else {}) | dict(given or {})
    return resources, max(int(resources["num_cpus"]), 1)


def read_clips(
    sources: Any = None,
    sampler: Sampler | None = None,
    *,
    seed: int = 0,
    on_failure: Literal["skip", "keep", "raise"] = "skip",
    prefix: str | os.PathLike[str] | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    items: Any = None,
    **loader_options: Unpack[ClipKeywords],
) -> Any:
    """A lazy `ray.data.Dataset` with a row for each source.

    Its columns are `source_index`, `source` (the name), `video`, `pts`, `indices`, `damaged` and `error`, and with a
    `sample_rate` also `audio`. Arrays are on the host. Random draws depend only on `seed` and `source_index`.
    If any item has an `extra`, that is a column too. A Group has `wrist.video`, `wrist.pts` and so on for each name.

    Args:
        sources: As for `ClipLoader`, without file objects.
        sampler: Which frames of each source make its clip.
        seed: For the sampler and the transforms.
        on_failure: "skip" logs a source that can't be read and leaves it out. "keep" gives it a row with empty
            arrays and the reason in `error`, which is otherwise "". "raise" fails the dataset.
        prefix: As for `ClipLoader`.
        ray_remote_args: What each task reserves. By default one core, and on "cuda" one GPU.
        items: Another name for `sources`.
        loader_options: `ClipLoader`'s arguments that concern one clip, such as `transforms` and `sample_rate`.
    """
    resources, options = _row_options("read_clips", on_failure, ray_remote_args, loader_options)
    checked = mediaio.ClipLoader(sources, sampler, items=items, seed=seed, prefix=prefix, **options)
    options |= {"sampler": sampler, "transforms": checked._reading.video.transforms}  # they may have been an iterator
    items = _portable_items(checked.sources)
    mediaio.ClipLoader(items, sampler)  # A list's items are checked for their own samplers at once.
    return _rows(items, _ClipRows(int(seed), on_failure, options), resources)


def read_audio(
    sources: Any = None,
    *,
    sample_rate: int,
    seed: int = 0,
    on_failure: Literal["skip", "keep", "raise"] = "skip",
    prefix: str | os.PathLike[str] | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    items: Any = None,
    **loader_options: Unpack[SoundKeywords],
) -> Any:
    """As `read_clips`, with `AudioLoader`'s arguments. A row has `audio`, without padding, and its start in `pts`."""
    resources, options = _row_options("read_audio", on_failure, ray_remote_args, loader_options)
    options["sample_rate"] = sample_rate
    checked = mediaio.AudioLoader(sources, items=items, seed=seed, prefix=prefix, **options)
    return _rows(_portable_items(checked.sources), _AudioRows(int(seed), on_failure, options), resources)


def _row_options(
    caller: str, on_failure: str, ray_remote_args: Mapping[str, Any] | None, loader_options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A task's resources, and its loaders' arguments."""
    if on_failure not in ("skip", "keep", "raise"):
        raise ArgumentError(f"on_failure={on_failure!r} is not 'skip', 'keep' or 'raise'")
    if unfit := _NOT_FOR_ROWS & set(loader_options):
        raise ArgumentError(f"{caller} makes a row of each clip; leave {min(unfit)} to the dataset's own methods")
    resources, threads = _resources(ray_remote_args, loader_options.get("device"))
    return resources, {"workers": threads, **loader_options}


def _rows(items: list[Any], rows: _Rows, resources: dict[str, Any]) -> Any:
    numbered = list(enumerate(items))
    rows = replace(rows, has_extras=any(getattr(item, "extra", None) is not None for item in items))
    size = min(math.ceil(len(numbered) / _FEWEST_TASKS), _MOST_IN_A_TASK)
    # Pickled, since Arrow holds neither a mixture of names and bytes nor names that are not valid Unicode.
    tasks = [{"sources": pickle.dumps(numbered[start : start + size])} for start in range(0, len(numbered), size)]
    return ray.data.from_items(tasks, override_num_blocks=len(tasks)).flat_map(rows.clips, **resources)


def _portable_items(items: Sequence[Any]) -> list[Any]:
    return [_portable_item(items[index], index) for index in range(len(items))]


def _portable_item(item: Any, index: int) -> Any:
    check_item(item, f"sources[{index}]")
    if isinstance(item, Group):
        return Group({name: _portable_item(part, index) for name, part in item.parts.items()}, item.extra)
    return replace(item, source=_portable(item.source)) if isinstance(item, Segment) else _portable(item)


def _parts_of(item: Any) -> dict[str | None, Segment]:
    parts = item.parts.items() if isinstance(item, Group) else [(None, item)]
    return {name: as_segment(part) for name, part in parts}


@dataclass(frozen=True)
class _Rows:
    """Makes a task's rows. A part of a Group has its own columns, whose names begin with the part's and a dot."""

    seed: int
    on_failure: str
    options: dict[str, Any]
    has_extras: bool = False

    loader: ClassVar[Any]

    def clips(self, task: dict[str, bytes]) -> Iterator[dict[str, Any]]:
        for index, item in pickle.loads(task["sources"]):
            parts = _parts_of(item)
            row = {"source_index": index, "source": label(next(iter(parts.values())).source, index)}
            row |= {"extra": getattr(item, "extra", None)} if self.has_extras else {}
            loader = self.loader([item], seed=mix(self.seed, index), on_failure="raise", **self.options)
            batch, reason = None, ""
            try:
                (batch,) = loader
            except Exception as error:  # What `fn` raises is its item's failure too.
                if self.on_failure == "raise":
                    raise
                _logger.warning("Skipped source %d: %s", index, error)
                if self.on_failure == "skip":
                    continue
                reason = _describe(error)
            for name, segment in parts.items():
                columns = self._blank(loader, segment) if batch is None else self._columns(batch, name)
                row |= {column if name is None else f"{name}.{column}": value for column, value in columns.items()}
            yield row | self._shared(loader, batch, next(iter(parts.values()))) | {"error": reason}

    def _columns(self, batch: Any, part: str | None) -> dict[str, Any]:
        raise NotImplementedError

    def _blank(self, loader: Any, segment: Segment) -> dict[str, Any]:
        """Arrays without elements. Ray joins a column's arrays only if they have one dtype and one rank."""
        raise NotImplementedError

    def _shared(self, loader: Any, batch: Any, first: Segment) -> dict[str, Any]:
        """The columns that an item has once, whatever its parts."""
        return {}


class _ClipRows(_Rows):
    loader = mediaio.ClipLoader

    def _columns(self, batch: mediaio.Batch, part: str | None) -> dict[str, Any]:
        frames = batch.video if part is None else batch.parts[part]
        return {"video": on_host(frames.data[0])} | {name: getattr(frames, name)[0] for name in _FRAME_COLUMNS}

    def _axes(self, segment: Segment) -> tuple[int, ...]:
        return (0, 0) if getattr(segment.sampler or self.options["sampler"], "num_clips", None) else (0,)

    def _blank(self, loader: mediaio.ClipLoader, segment: Segment) -> dict[str, Any]:
        axes, video = self._axes(segment), loader._reading.video
        output = video.output if segment.transforms is None else video.output_for(segment.transforms)
        blank = {"video": np.zeros((*axes, 0, 0, 0), output.numpy_dtype)}
        return blank | {name: np.zeros(axes, dtype) for name, dtype in _FRAME_COLUMNS.items()}

    def _shared(self, loader: mediaio.ClipLoader, batch: Any, first: Segment) -> dict[str, Any]:
        if (audio := loader._reading.audio) is None:
            return {}
        return {"audio": np.zeros((*self._axes(first), 0), audio.dtype) if batch is None else batch.audio.data[0]}


class _AudioRows(_Rows):
    loader = mediaio.AudioLoader

    def _columns(self, batch: mediaio.AudioBatch, part: str | None) -> dict[str, Any]:
        samples, lengths = (
            (batch.audio, batch.audio_lengths) if part is None else (batch.parts[part], batch.part_lengths[part])
        )
        return {"audio": samples.data[0, : lengths[0]], "pts": float(samples.pts[0])}

    def _blank(self, loader: mediaio.AudioLoader, segment: Segment) -> dict[str, Any]:
        return {"audio": np.zeros((0, 0), loader._reading.audio.dtype), "pts": math.nan}


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Outcome:
    """What became of one file. Exactly one of `result` and `error` is None."""

    source: Any
    destination: Any
    result: mediaio.Transcoded | None
    error: Exception | None
    """What `mediaio.transcode` raised, or Ray's error if the worker was lost."""


def transcode(
    sources: Any,
    destinations: Any,
    *,
    prefix: str | os.PathLike[str] | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    **transcode_options: Any,
) -> list[Outcome]:
    """Run `mediaio.transcode` on each source in a task of its own, and return the outcomes in the sources' order.

    A file that fails stops no other. Folders are not created.

    Args:
        sources: As for `ClipLoader`, without file objects.
        destinations: A path or a URL for each source, or a function from a source to one.
        prefix: As for `ClipLoader`.
        ray_remote_args: What each task reserves. By default one core, and on "cuda" one GPU.
        transcode_options: `mediaio.transcode`'s other arguments.
    """
    try:
        inspect.signature(mediaio.transcode).bind(None, None, **transcode_options)
    except TypeError as error:
        raise ArgumentTypeError(f"transcode {error}") from None
    listed = as_sequence(
        sources,
        prefix,
        SourceOptions(None, transcode_options.get("source_options"), transcode_options.get("timeout", 30)),
    )
    given = _paired([listed[index] for index in range(len(listed))], destinations)
    resources, threads = _resources(ray_remote_args, transcode_options.get("device"))
    task = ray.remote(_transcode).options(**resources)
    options = ray.put({"threads": threads} | transcode_options)

    outcomes: dict[int, Outcome] = {}
    pending: dict[Any, int] = {}
    unsent = iter(enumerate(given))
    try:
        while len(outcomes) < len(given):
            for index, pair in itertools.islice(unsent, _MOST_PENDING - len(pending)):
                pending[task.remote(*map(_portable, pair), options)] = index
            for done in ray.wait(list(pending), num_returns=math.ceil(len(pending) / 8))[0]:
                index = pending.pop(done)
                outcomes[index] = Outcome(*given[index], *_collect(done))
    finally:
        for reference in pending:
            ray.cancel(reference)
    return [outcomes[index] for index in range(len(given))]


def _paired(sources: list[Any], destinations: Any) -> list[tuple[Any, Any]]:
    """Checked first, since tasks that write to each other's files would lose them."""
    if isinstance(destinations, str | bytes | os.PathLike):
        raise ArgumentTypeError("destinations must be a list with one for each source, or a function of the source")
    targets = list(map(destinations, sources) if callable(destinations) else destinations)
    if len(targets) != len(sources):
        raise ArgumentError(f"there are {len(sources)} sources and {len(targets)} destinations; give one for each")
    taken = {_identity(name) for name in map(_portable, sources) if isinstance(name, str)}
    for index, target in enumerate(targets):
        if not isinstance(name := _portable(target), str):
            raise ArgumentTypeError(f"a destination must be a path or a URL, not {type(target).__name__}")
        if (identity := _identity(name)) in taken:
            raise ArgumentError(f"{label(target, index)} is also a source or another destination; give each its own")
        taken.add(identity)
    return list(zip(sources, targets, strict=True))


def _identity(name: str) -> str:
    return name if scheme_of(name) is not None or "\0" in name else os.path.realpath(name)


def _transcode(source: Any, destination: str, options: dict[str, Any]) -> mediaio.Transcoded | mediaio.MediaError:
    try:
        return mediaio.transcode(source, destination, **options)
    except mediaio.MediaError as error:
        return error


def _collect(reference: Any) -> tuple[mediaio.Transcoded | None, Exception | None]:
    try:
        value = ray.get(reference)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)  # what the caller's `fn` raised
        return None, cause if isinstance(cause, Exception) else error
    return (None, value) if isinstance(value, Exception) else (value, None)
