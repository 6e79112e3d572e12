"""Makes sources with the ffmpeg command, and looks into what was written with it."""

import functools
import subprocess

import numpy as np

from tests import media
from tests.write.support import decoded, ffprobe, stream_of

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


def codes(path):
    stream = stream_of(path)
    return [media.read_barcode(frame) for frame in decoded(path, (stream["height"], stream["width"], 3))]


def sound(path, track=0):
    return _sound(path, track, path.read_bytes())


@functools.lru_cache(8)
def _sound(path, track, content):
    return np.frombuffer(ffmpeg("-i", path, f"-map 0:a:{track} -ac 2 -f f32le -"), np.float32).reshape(-1, 2)


def lag(part, whole):
    """Where in `whole` a stretch of sound comes from."""
    size = 2 * len(whole)
    spectra = np.fft.rfft(whole[:, 0], size) * np.fft.rfft(part[:, 0], size).conj()
    return int(np.fft.irfft(spectra).argmax())


def packet_hashes(path, streams):
    packets = ffprobe(path, "-select_streams", streams, "-show_packets", "-show_data_hash", "crc32")["packets"]
    return [packet["data_hash"] for packet in packets]


def kinds(path):
    return [(stream["codec_type"], stream.get("codec_name")) for stream in ffprobe(path)["streams"]]


def cues(path):
    """Each subtitle as its times and its text."""
    blocks = ffmpeg("-copyts -i", path, "-map 0:s:0 -f srt -").decode().replace("\r", "").strip().split("\n\n")
    return [tuple(block.split("\n")[1:]) for block in blocks]
