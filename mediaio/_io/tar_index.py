"""Finds the samples of a WebDataset shard from its tar headers."""

from __future__ import annotations

import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import FormatError, NotSeekableError
from mediaio._io.fetch_ahead import BLOCK_SIZE
from mediaio._io.source import Source, SourceFile
from mediaio._io.tar_members import HEADER_SIZE

# WebDataset's rule: the key is the name up to the first dot after the last slash, and "__name__" is no sample.
_KEY_AND_SUFFIX = re.compile(r"(?!__[^/]*__(?:$|/))((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4",
}  # fmt: skip
_LONGEST_HEADERS = 4 * HEADER_SIZE  # a member's own, after an extended one


class TarEntry(NamedTuple):
    suffix: str
    offset: int
    size: int
    checksum: int


class SampleTable(NamedTuple):
    """A shard's samples in a few arrays, each of the narrowest type that will do."""

    keys: bytes
    key_bounds: NDArray[Any]
    member_bounds: NDArray[Any]
    """Where each sample's rows begin and end in the columns below."""
    suffixes: list[str]
    suffix_numbers: NDArray[Any]
    offsets: NDArray[Any]
    sizes: NDArray[Any]
    checksums: NDArray[Any]

    @classmethod
    def of(cls, samples: list[tuple[str, list[TarEntry]]]) -> SampleTable:
        keys = [key.encode("utf-8", "surrogatepass") for key, _ in samples]
        entries = [entry for _, members in samples for entry in members]
        numbers = {suffix: number for number, suffix in enumerate(dict.fromkeys(entry.suffix for entry in entries))}
        return cls(
            b"".join(keys),
            _narrow(np.cumsum([0, *map(len, keys)])),
            _narrow(np.cumsum([0, *(len(members) for _, members in samples)])),
            [*numbers],
            _narrow([numbers[entry.suffix] for entry in entries]),
            *(_narrow([entry[column] for entry in entries]) for column in (1, 2, 3)),
        )

    def sample(self, number: int) -> tuple[str, list[TarEntry]]:
        key = self.keys[slice(*self.key_bounds[number : number + 2].tolist())].decode("utf-8", "surrogatepass")
        rows = slice(*self.member_bounds[number : number + 2].tolist())
        columns = (column[rows].tolist() for column in (self.suffix_numbers, self.offsets, self.sizes, self.checksums))
        return key, [TarEntry(self.suffixes[suffix], *place) for suffix, *place in zip(*columns, strict=True)]


def _narrow(values: Any) -> NDArray[Any]:
    array = np.asarray(values, np.int64)
    return array.astype(np.min_scalar_type(int(array.max(initial=0))))


def read_samples(shard: Source, wanted: Callable[[], bool]) -> tuple[list[tuple[str, list[TarEntry]]], bool]:
    """Each sample's key and members, and whether the shard is cut short. It ends early once it is not `wanted`."""
    _refuse_others(shard)
    samples: list[tuple[str, list[TarEntry]]] = []
    latest: dict[str, list[TarEntry]] = {}
    places: dict[str, tuple[int, int, int]] = {}
    try:
        for info in _headers(shard):
            if not wanted():
                break
            if info.issparse():
                raise FormatError(f"{shard.name} stores {info.name} as a sparse file. Make the shard without --sparse.")
            if info.isreg():
                header = shard.content.read(info.offset_data - HEADER_SIZE, HEADER_SIZE)
                places[info.name] = info.offset_data, info.size, zlib.crc32(header)
            elif info.islnk() and info.linkname in places:  # tar stores a file with several names once
                places[info.name] = places[info.linkname]
            else:
                continue
            if match := _KEY_AND_SUFFIX.fullmatch(info.name):
                key, suffix = match.groups()
                # Unless it is told to sort, tar puts a sample's members wherever the directory lists them.
                if key not in latest or any(other.suffix.lower() == suffix.lower() for other in latest[key]):
                    latest[key] = []
                    samples.append((key, latest[key]))
                latest[key].append(TarEntry(suffix, *places[info.name]))
    except EOFError as cut:
        # The sample that the cut is in may lack members.
        match = _KEY_AND_SUFFIX.fullmatch(str(cut))
        broken = latest.get(match[1]) if match else samples[-1][1] if samples else None
        return [sample for sample in samples if sample[1] is not broken], True
    return samples, False


def _refuse_others(shard: Source) -> None:
    head = shard.content.read(0, HEADER_SIZE)
    try:
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        for magic, program in _COMPRESSIONS.items():
            if head.startswith(magic):
                raise FormatError(
                    f"{shard.name} is compressed with {program}, so its samples can't be read in place. Decompress it "
                    f"once, with `{program} -d`, and pass the .tar file. Media is compressed already, so it will "
                    "hardly grow."
                ) from None
        if not head or any(head):
            raise FormatError(
                f"{shard.name} is {'not a tar file' if head else 'empty'}. A shard is an uncompressed tar file, as "
                "`tar cf shard.tar FILES` makes it."
            ) from None
    if not shard.seekable:
        raise NotSeekableError(
            f"{shard.name} can't seek, so its samples can't be read in place. Download it, or serve it with Range."
        )


def _headers(shard: Source) -> Iterator[tarfile.TarInfo]:
    """Raises EOFError at a cut, with the name of the member that it is in. `tarfile` takes damage for the end."""
    file, size, at = SourceFile(shard), shard.size or 0, 0
    while at < size:
        file.seek(at)
        try:
            archive = tarfile.TarFile(fileobj=file, encoding="utf-8")  # type: ignore[arg-type]
            while (info := archive.next()) is not None and info.size >= 0:
                if info.isreg() and not info.issparse() and info.offset_data + info.size > size:
                    raise EOFError(info.name)
                yield info
                at = archive.offset
        except tarfile.TarError:
            pass
        # Zeros end an archive, and another may follow if shards were joined with `cat`.
        rest = shard.content.read(at, BLOCK_SIZE - at % BLOCK_SIZE)
        if not (text := rest.lstrip(b"\0")):
            at += len(rest)
        elif blank := (len(rest) - len(text)) // HEADER_SIZE:
            at += blank * HEADER_SIZE
        elif size - at < _LONGEST_HEADERS:
            raise EOFError("")
        else:
            raise FormatError(f"{shard.name} is damaged: there is no tar header at byte {at:,}. Get another copy.")
