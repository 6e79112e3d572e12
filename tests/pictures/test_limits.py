"""Small files whose parts share their bytes or their headers, so that reading them would take quadratic time."""

import struct

import numpy as np
import pytest

import mediaio
from tests.pictures.support import assert_like, by_pillow, encoded, tiff_of

TILE = encoded("JPEG", size=(16, 16), subsampling=0)


def box(kind, *contents):
    return struct.pack(">I4s", 8 + sum(map(len, contents)), kind) + b"".join(contents)


def heif(side, tile=TILE, extents=1, properties=(), kind=b"jpeg"):
    """A grid of `side` by `side` places, which all name one tile."""
    head = box(b"ftyp", b"mif1\0\0\0\0mif1heic")
    grid, at = struct.pack(">4B2H", 0, 0, side - 1, side - 1, 16 * side, 16 * side), len(head) + 8
    cuts = np.linspace(0, len(tile), extents + 1).astype(int) + at + len(grid)
    places = np.stack([cuts[:-1], np.diff(cuts)], 1).astype(">u4").tobytes()
    kinds = [box(b"infe", struct.pack(">B3xH2x4sx", 2, *item)) for item in ((1, b"grid"), (2, kind))]
    sizes = [box(b"ispe", struct.pack(">4xII", size, size)) for size in (16 * side, 16)]
    owners = struct.pack(">4xIHBBHB", 2, 1, 1, 1, 2, 1 + len(properties)) + bytes(range(2, 3 + len(properties)))
    return head + box(b"mdat", grid, tile) + box(
        b"meta", bytes(4), box(b"pitm", struct.pack(">4xH", 1)), box(b"iinf", struct.pack(">4xH", 2), *kinds),
        box(b"iloc", struct.pack(">4xBxH H2xHII H2xH", 0x44, 2, 1, 1, at, len(grid), 2, extents), places),
        box(b"iprp", box(b"ipco", *sizes, *properties), box(b"ipma", owners)),
        box(b"iref", bytes(4), box(b"dimg", struct.pack(">HH", 1, side * side), b"\0\2" * side * side)),
    )  # fmt: skip


def tiff(side, tile=TILE, compression=7, extra=()):
    """All its tiles are at one offset. `extra` has more tags, each with its type and values."""
    tags = [
        (256, 4, [16 * side]), (257, 4, [16 * side]), (258, 3, [8] * 3), (259, 3, [compression]),
        (262, 3, [6 if compression == 7 else 2]), (277, 3, [3]), (322, 4, [16]), (323, 4, [16]),
        (324, 4, [8] * side * side), (325, 4, [len(tile)] * side * side), *extra,
    ]  # fmt: skip
    return tiff_of(tags, tile)


@pytest.mark.parametrize(
    "make", [lambda: tiff(3), lambda: heif(3, extents=5, properties=[box(b"colr", b"prof", bytes(1 << 20))])]
)
def test_parts_may_share_their_bytes(make):
    assert_like(mediaio.read_image(make()), np.tile(by_pillow(TILE), (3, 3, 1)), True)


LONG = np.zeros(100_000, np.uint8)
PAST_A_LIMIT = {
    "HEIF extents": (lambda: heif(200, TILE + bytes(1000), extents=1000), "262144 entries"),
    "HEIF properties": (lambda: heif(200, properties=[box(b"free")] * 120), "262144 entries"),
    "HEIF tile": (lambda: heif(100, TILE + LONG.tobytes()), "128 MB"),
    "HEIF configuration": (lambda: heif(100, properties=[box(b"hvcC", LONG.tobytes())], kind=b"hvc1"), "128 MB"),
    "TIFF tile": (lambda: tiff(100, TILE + LONG.tobytes()), "128 MB"),
    "TIFF JPEG tables": (lambda: tiff(100, extra=[(347, 7, LONG)]), "128 MB"),
    "TIFF palette": (lambda: tiff(100, bytes(768), 1, [(320, 3, LONG)]), "128 MB"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_on_opening(case):
    make, limit = PAST_A_LIMIT[case]
    with pytest.raises(mediaio.LimitError, match=limit):
        mediaio.VideoReader(make())
