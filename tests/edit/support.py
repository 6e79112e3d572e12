"""Makes sources with the ffmpeg command, and looks into what was written with it."""

import functools
import re
import subprocess

import numpy as np
import pytest

from tests import media
from tests.write import support

RATE, FPS, FRAMES = 48000, 25, 75
FAST = {"options": {"preset": "ultrafast"}}
X264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -x264-params keyint=25:scenecut=0:bframes=3:b-adapt=0"
SUBTITLES = (
    "1\n00:00:00,200 --> 00:00:01,500\nFirst\n\n"
    "2\n00:00:01,700 --> 00:00:02,000\n<i>Zweiter</i> é\n\n"
    "3\n00:00:02,600 --> 00:00:02,900\nLast\n"
)
CHAPTERS = (
    ";FFMETADATA1\ntitle=A film\nproject=mediaio\n"
    "[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=1500\ntitle=One\n"
    "[CHAPTER]\nTIMEBASE=1/1000\nSTART=1500\nEND=3000\ntitle=Two\n"
)


def ffmpeg(*parts, data=None):
    """Strings are split into words, and paths are not."""
    words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *words], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def barcoded(path, *arguments, count=FRAMES):
    """The video is input 0; `arguments` may add others."""
    frames = b"".join(media.draw(n).tobytes() for n in range(count))
    ffmpeg(f"-f rawvideo -pix_fmt rgb24 -s 192x160 -r {FPS} -i -", *arguments, path, data=frames)
    return path


def sweep(rate=RATE):
    """An input whose pitch rises, so that no stretch of it is like another."""
    return f"-f lavfi -i aevalsrc=0.5*sin(2*PI*t*(200+150*t))|0.4*sin(2*PI*t*(500+90*t)):s={rate}:d=3"


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


def _remembered(look):
    """Starting ffmpeg takes longer than these files do, so each content is looked at once."""
    cached = functools.lru_cache(32)(lambda content, *arguments: look(*arguments))
    return lambda path, *arguments: cached(path.read_bytes(), path, *arguments)


@_remembered
def ffprobe(path, *arguments):
    return support.ffprobe(path, "-show_chapters", "-show_packets", "-show_data_hash", "crc32", *arguments)


def stream_of(path, kind="video", number=0):
    return [stream for stream in ffprobe(path)["streams"] if stream["codec_type"] == kind][number]


def packets(path, kind, number=0):
    index = stream_of(path, kind, number)["index"]
    return [packet for packet in ffprobe(path)["packets"] if packet["stream_index"] == index]


def frame_times(path):
    return sorted(float(packet["pts_time"]) for packet in packets(path, "video"))


def audio_hashes(path, track=0):
    return [packet["data_hash"] for packet in packets(path, "audio", track)]


def codes(path):
    data = ffmpeg("-i", path, "-map 0:V:0 -s 96x80 -fps_mode passthrough -pix_fmt rgb24 -f rawvideo -")
    return [media.read_barcode(frame) for frame in np.frombuffer(data, np.uint8).reshape(-1, 80, 96, 3)]


@_remembered
def hashes(path):
    """Of each frame as it is stored, by the ffmpeg command; and what that had to say."""
    output = "-map 0:V:0 -noautoscale -fps_mode passthrough -enc_time_base 1:90000 -f framemd5 -"
    words = output.split()
    done = subprocess.run(["ffmpeg", "-v", "warning", "-noautorotate", "-i", path, *words], capture_output=True)
    assert done.returncode == 0, done.stderr
    # Frames of another size or format are converted, and the scaler may remark on that.
    # So may the probe, of a transport stream that has only a few packets.
    remarks = "swscaler|repeated|low score"
    said = [line for line in done.stderr.decode().splitlines() if not re.search(remarks, line)]
    return [line.split()[5] for line in done.stdout.decode().splitlines() if line[0] != "#"], said


def sound(path, track=0):
    return np.frombuffer(ffmpeg("-i", path, f"-map 0:a:{track} -ac 2 -f f32le -"), np.float32).reshape(-1, 2)


def lag(part, whole):
    """Where in `whole` a stretch of sound comes from."""
    size = 2 * len(whole)
    spectra = np.fft.rfft(whole[:, 0], size) * np.fft.rfft(part[:, 0], size).conj()
    return int(np.fft.irfft(spectra).argmax())


def kinds(path):
    return [(stream["codec_type"], stream.get("codec_name")) for stream in ffprobe(path)["streams"]]


def cues(path):
    """Each subtitle as its times and its text."""
    blocks = ffmpeg("-copyts -i", path, "-map 0:s:0 -f srt -").decode().replace("\r", "").strip().split("\n\n")
    return [tuple(block.split("\n")[1:]) for block in blocks]
