"""Building blocks for recipes: each function returns a maker, or options for the ffmpeg command."""

import re
import shlex
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tests.media.barcodes import SIZE, draw

Maker = Callable[[Path], None]  # writes the given path; its folder is private scratch
Edit = Callable[[bytes], bytes]

FPS, COUNT = 25, 75
# For setts in MP4: FFmpeg 5.1 tells the filter the time base before the muxer has had its chance to change it.
FIXED_CLOCK = "-time_base 1:90000 -video_track_timescale 90000"


class UnsupportedError(RuntimeError):
    """This build of ffmpeg lacks an encoder or a muxer that the recipe needs."""


def ffmpeg(*args: str, data: bytes = b"", cwd: Path | None = None, log: str = "error") -> tuple[bytes, str]:
    """Run the CLI; return its output and its log."""
    command = ["ffmpeg", "-hide_banner", "-nostdin", "-nostats", "-y", "-v", log, *args]
    done = subprocess.run(command, input=data, cwd=cwd, capture_output=True, timeout=120)
    text = done.stderr.decode(errors="replace")
    if done.returncode:
        if missing := re.search(r"Unknown encoder '.*'|Requested output format '.*' is not.*", text):
            raise UnsupportedError(missing[0])
        raise RuntimeError(f"{shlex.join(command)}\n{text[-1500:]}")
    return done.stdout, text


def _write(out: Path, args: str, data: bytes = b"", piped: bool = False) -> None:
    """A piped muxer cannot go back to fill in lengths or an index, like a live recorder."""
    stdout, _ = ffmpeg(
        *shlex.split(args), "-threads", "1", "pipe:1" if piped else f"file:{out}", data=data, cwd=out.parent
    )
    if piped:
        out.write_bytes(stdout)


@cache
def _pictures(first: int, count: int, size: tuple[int, int]) -> bytes:
    return b"".join(draw(n, size).tobytes() for n in range(first, first + count))


def video(args: str, *, first: int = 0, count: int = COUNT, size: tuple[int, int] = SIZE, piped: bool = False) -> Maker:
    """Encode barcode pictures with the given output options."""
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {FPS} -i pipe:0"
    return lambda out: _write(out, f"{source} {args}", _pictures(first, count, size), piped)


def remux(args: str, **inputs: Maker) -> Maker:
    """Make each input (keyword a_mp4 becomes the file a.mp4), then run args over them."""

    def make(out: Path) -> None:
        for name, maker in inputs.items():
            maker(out.with_name(name.replace("_", ".")))
        _write(out, args)

    return make


def joined(*parts: Maker) -> Maker:
    """Concatenate whole files byte for byte."""

    def make(out: Path) -> None:
        chunks = []
        for part in parts:
            part(out)
            chunks.append(out.read_bytes())
        out.write_bytes(b"".join(chunks))

    return make


def edited(maker: Maker, edit: Edit) -> Maker:
    """Change the bytes afterwards, for layouts that the CLI cannot write."""

    def make(out: Path) -> None:
        maker(out)
        out.write_bytes(edit(out.read_bytes()))

    return make


def two_pass(args: str) -> Maker:
    """libvpx makes hidden reference frames only in a second pass."""

    def make(out: Path) -> None:
        for n in (1, 2):
            video(f"{args} -pass {n}")(out)

    return make


def late_b_frames(args: str, first: int) -> Maker:
    """Encode with x264, which is to make no B-frame before a picture."""

    def make(out: Path) -> None:
        out.with_name("types.txt").write_text("".join(f"{n} {'P' if n % 18 else 'I'}\n" for n in range(first)))
        video(args.replace("-x264-params ", "-x264-params qpfile=types.txt:"))(out)

    return make


def cover(out: Path) -> None:
    """A PPM picture with barcode 999."""
    out.write_bytes(b"P6 160 160 255\n" + draw(999, (160, 160)).tobytes())


def x264(params: str = "bframes=3", pix: str = "yuv420p") -> str:
    """A fixed GOP: left alone, the encoder would take each barcode for a scene cut."""
    return f"-c:v libx264 -preset veryfast -pix_fmt {pix} -x264-params keyint=18:scenecut=0:b-adapt=0:{params}"


def x265(params: str = "open-gop=1", pix: str = "yuv420p") -> str:
    """Like `x264`."""
    params = f"keyint=18:min-keyint=1:scenecut=0:b-adapt=0:bframes=3:repeat-headers=1:{params}"
    return f"-c:v libx265 -preset ultrafast -pix_fmt {pix} -x265-params {params}:pools=none:log-level=error"


def colour(matrix: str, span: str, tags: str) -> str:
    """Convert with this matrix and range, and label the stream to match."""
    space, primaries, transfer = tags.split()
    return (
        f"-vf scale=out_color_matrix={matrix}:out_range={span},"
        # FFmpeg goes by the frames' tags from 7.1 on, and before that by the options.
        f"setparams=color_primaries={primaries}:color_trc={transfer} -color_range {span} "
        f"-colorspace {space} -color_primaries {primaries} -color_trc {transfer}"
    )


def retime(expr: str, filters: str = "") -> str:
    """Give picture N the time `expr`, in milliseconds, then apply any further filters."""
    return f"-vf \"settb=1/1000,setpts='{expr}'{filters}\" -fps_mode passthrough -enc_time_base 1:1000"


def copied(source: Maker, extension: str, before: str = "", after: str = "") -> Maker:
    """Make a file with this extension, then copy its stream with these input and output options."""
    return remux(f"{before} -i a.{extension} -c copy {after}", **{f"a_{extension}": source})


def halves(first: str, second: str, size: tuple[int, int] = SIZE) -> tuple[Maker, Maker]:
    """Pictures 0-35 and 36-74, encoded with different options; the second half has the given size."""
    return video(first, count=36), video(second, first=36, count=COUNT - 36, size=size)


def spliced(extension: str, first: Maker, second: Maker) -> Maker:
    """Join two files with the concat demuxer, which continues the clock and leaves the streams as they are."""

    def playlist(out: Path) -> None:
        out.write_text(f"file a.{extension}\nfile b.{extension}\n")

    parts = {f"a_{extension}": first, f"b_{extension}": second}
    return remux("-f concat -i list.txt -c copy", list_txt=playlist, **parts)
