"""Takes MP4 files apart and puts them together, and reads a video in every way."""

import json
import struct
import subprocess

import numpy as np

import mediaio
from tests.helpers import Pipe

STSD = "moov/trak/mdia/minf/stbl/stsd"


def ffprobe(path, *options):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", *options, str(path)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def samples(path):
    """The offset and size of each packet."""
    return [(int(each["pos"]), int(each["size"])) for each in ffprobe(path, "-show_packets")["packets"]]


def recorder(rate, seconds):
    """ffmpeg's arguments for frames that come a little unevenly, and are said to come 1000 times a second."""
    late = f"random(0)*{420 // rate}"
    following = f"st(1,round((selected_n+1)*1000/{rate})+{late})"
    chosen = f"select='if(eq(n,0),st(1,{late}));if(gte(n,floor(ld(1))),{following})'"
    return f"-f lavfi -i testsrc=s=64x48:r=1000:d={seconds} -vf {chosen} -fps_mode passthrough"


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind.encode()) + b"".join(parts)


def _span(data, kind):
    at = 0
    while data[at + 4 : at + 8] != kind.encode():
        at += int.from_bytes(data[at : at + 4]) or 1 << 62
        assert at < len(data), kind
    return at, at + int.from_bytes(data[at : at + 4])


def content(data, path):
    """Of the first box at a path such as moov/trak."""
    for kind in path.split("/"):
        start, end = _span(data, kind)
        data = data[start + 8 : end]
    return data


def with_content(data, path, new):
    kind, _, rest = path.partition("/")
    start, end = _span(data, kind)
    return data[:start] + box(kind, with_content(data[start + 8 : end], rest, new) if rest else new) + data[end:]


def streamed(source, **options):
    """StreamReader's frames, as NHWC."""
    with mediaio.StreamReader(source, **options) as reader:
        reader.add_basic_video_stream(1)
        return np.concatenate([np.asarray(chunk) for (chunk,) in reader.stream()]).transpose(0, 2, 3, 1)


def by_index_and_pipe(path, **options):
    return [mediaio.read_video(source, **options) for source in (path, Pipe(path.read_bytes()))]
