"""Finds the samples of a WebDataset shard from its tar headers."""

from __future__ import annotations

import posixpath
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import FormatError, MediaError, NotSeekableError
from mediaio._io.fetch_ahead import BLOCK_SIZE
from mediaio._io.source import Source, SourceFile
from mediaio._io.tar_members import HEADER_SIZE

# WebDataset's rule: the key is the name up to the first dot after the last slash, and "__name__" is no sample.
_KEY_AND_SUFFIX = re.compile(r"(?!__[^/]*__(?:$|/))((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4",
}  # fmt: skip
_LONGEST_HEADERS = 4 * HEADER_SIZE  # a member's own, after an extended one
_MOST_LINKS = 8
# A file's offset, size and header's checksum; or the name that a link leads to.
_Content = tuple[int, int, int] | str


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


class ShardContents(NamedTuple):
    samples: list[tuple[str, list[TarEntry]]]
    """Each one's key and members."""
    truncated: bool
    dangling: list[str]
    """The members that are links to files which the shard does not hold."""


def read_samples(shard: Source, wanted: Callable[[], bool]) -> ShardContents:
    """It ends early once it is not `wanted`."""
    _refuse_others(shard)
    members: list[tuple[str, _Content]] = []
    contents: dict[str, _Content] = {}
    cut_in = None
    try:
        for info in takewhile(lambda _: wanted(), _headers(shard)):
            if (content := _content(shard, info, contents)) is not None:
                members.append((info.name, content))
                contents[posixpath.normpath(info.name)] = content
    except EOFError as cut:
        cut_in = str(cut)
    samples: list[tuple[str, list[TarEntry]]] = []
    latest: dict[str, list[TarEntry]] = {}
    dangling = []
    for name, content in members:
        if not (match := _KEY_AND_SUFFIX.fullmatch(name)):
            continue
        for _ in range(_MOST_LINKS):
            if not isinstance(content, str):
                break
            content = contents.get(content, "")
        if isinstance(content, str):
            dangling.append(name)
            continue
        key, suffix = match.groups()
        # Unless it is told to sort, tar puts a sample's members wherever the directory lists them.
        if key not in latest or any(other.suffix.lower() == suffix.lower() for other in latest[key]):
            latest[key] = []
            samples.append((key, latest[key]))
        latest[key].append(TarEntry(suffix, *content))
    if cut_in is not None:  # The sample that the cut is in may lack members.
        match = _KEY_AND_SUFFIX.fullmatch(cut_in)
        broken = latest.get(match[1]) if match else samples[-1][1] if samples else None
        samples = [sample for sample in samples if sample[1] is not broken]
    return ShardContents(samples, cut_in is not None, dangling)


def _content(shard: Source, info: tarfile.TarInfo, earlier: dict[str, _Content]) -> _Content | None:
    """None for what is neither a file nor a link."""
    if info.issparse():
        raise FormatError(f"{shard.name} stores {info.name} as a sparse file. Make the shard without --sparse.")
    if info.isreg():
        return info.offset_data, info.size, zlib.crc32(shard.content.read(info.offset_data - HEADER_SIZE, HEADER_SIZE))
    if info.islnk():  # tar stores a file with several names once
        return earlier.get(posixpath.normpath(info.linkname), "")
    return posixpath.normpath(posixpath.join(posixpath.dirname(info.name), info.linkname)) if info.issym() else None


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
        except MediaError:
            raise
        except tarfile.TarError:
            pass
        except (ValueError, IndexError, OverflowError, RecursionError):  # tarfile trusts a header with a right checksum
            raise FormatError(f"{shard.name} is damaged: a tar header near byte {at:,} makes no sense.") from None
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
