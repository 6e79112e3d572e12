"""The files that the checks start from."""

import functools
import io
import os
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pillow_heif
import pytest
import tifffile
from PIL import Image

from tests import media
from tests.audio import cases as audio
from tests.pictures.support import FORMATS, encoded, scene

# One of each codec that NVDEC takes, in containers that frame it differently.
FOR_NVDEC = (
    "plain", "h264_open_gop_ts", "slices", "hevc_open_gop", "hevc_open_gop_ts", "bt2020_10bit", "ivf", "vp8_altref",
    "raw_mpeg2", "mpeg4_bframes", "bt601_full", "size_change",
)  # fmt: skip
_CUES = "1\n00:00:00,200 --> 00:00:01,000\n<i>One</i> &amp; é\n\n2\n00:00:00,900 --> 00:00:02,500\n{\\an8}Two\nlines\n"


def _made(make, names):
    def attempt(name):
        try:
            return make(name)
        except pytest.skip.Exception:  # this ffmpeg lacks the encoder
            return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [path for path in pool.map(attempt, names) if path is not None]


def videos(names=media.CASES):
    return _made(lambda name: media.get(name).path, names)


def sounds(names=audio.CASES):
    return _made(audio.path_of, names)


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="mediaio-corpus-")


def _written(name, data):
    (path := Path(_folder().name, name)).write_bytes(data)
    return path


def _tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, photometric="rgb", **options)
    return file.getvalue()


@functools.cache
def pictures():
    """Every format, and each kind that has code of its own. They are small, so that most damage meets a header."""
    small, pixels = functools.partial(encoded, size=(18, 22)), scene(18, 22)
    more = {"save_all": True, "append_images": [Image.fromarray(scene(18, 22, 3)).convert("RGB")]}
    files = {f"plain.{format}": small(format) for format in FORMATS}
    files |= {f"turned.{format}": small(format, orientation=6) for format in ("JPEG", "PNG", "WEBP", "AVIF")}
    files |= {f"alpha.{format}": small(format, "RGBA") for format in ("PNG", "WEBP", "AVIF", "HEIF")}
    files |= {f"animated.{format}": small(format, **more) for format in ("GIF", "PNG", "WEBP", "AVIF", "MPO")}
    files |= {f"palette.{format}": small(format, "P") for format in ("PNG", "BMP", "TIFF")}
    files |= {
        "progressive.jpeg": small("JPEG", progressive=True, subsampling=0),
        "cmyk.jpeg": small("JPEG", "CMYK"),
        "lossless.webp": small("WEBP", lossless=True),
        "cmyk.tiff": small("TIFF", "CMYK", compression="tiff_lzw"),
        "palette_alpha.tiff": small("TIFF", "PA"),
        "jpeg.tiff": small("TIFF", compression="jpeg", strip_size=600),
        "tiles.tiff": _tiff(pixels, tile=(16, 16), compression="zlib", extrasamples=["assocalpha"]),
        "big.tiff": _tiff(
            pixels.T[:3].astype("u2"), rowsperstrip=8, planarconfig="separate", bigtiff=True, byteorder=">"
        ),
    }
    with mock.patch.object(pillow_heif.options, "GRID_TILE_SIZE", 64):
        files["grid.heif"] = encoded("HEIF", size=(66, 70), orientation=6, quality=10)
    return [_written(name.lower(), data) for name, data in files.items()]


@functools.cache
def shards():
    """In each of tar's formats, with long names and links."""
    picture, paths = encoded("PNG", size=(4, 4)), []
    for format in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as shard:
            for name, data in {"a.png": picture, "a.cls": b"7", f"{'é' * 30}/{'b' * 60}.png": picture}.items():
                (info := tarfile.TarInfo(name)).size = len(data)
                shard.addfile(info, io.BytesIO(data))
            for name, kind in (("c.png", tarfile.LNKTYPE), ("d.png", tarfile.SYMTYPE)):
                info = tarfile.TarInfo(name)
                info.type, info.linkname = kind, "a.png"
                shard.addfile(info)
            end = file.tell() + 2 * tarfile.BLOCKSIZE
        paths.append(_written(f"shard{format}.tar", file.getvalue()[:end]))
    return paths


@functools.cache
def subtitles():
    first = _written("cues.srt", _CUES.encode())
    others = [first.with_suffix(suffix) for suffix in (".ass", ".vtt", ".mkv", ".mp4")]
    audio.ffmpeg("-i", first, *others[:3], "-c:s", "mov_text", others[3])
    return [first, *others]
