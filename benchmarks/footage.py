"""The files that are read: the user's, or clips generated to resemble the reference footage."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import FPS, Size

_GENERATED = Path(__file__).resolve().parents[1] / "build" / "footage"


def _h264(size: str, frames: int, rate: str) -> str:
    # Without grain the test pattern would take far fewer bits, and far less decoding, than camera footage.
    source = f"-f lavfi -i testsrc2=s={size}:r=30,noise=c0s=6:c0f=t -frames:v {frames}"
    return f"{source} -c:v libx264 -preset fast -pix_fmt yuv420p -b:v {rate} -x264-params scenecut=0:b-adapt=0"


_RECIPES = {
    "h264_256p": _h264("340x256", 300, "350k"),
    "h264_540p": _h264("960x540", 300, "1160k"),
    "h264_720p": _h264("1280x720", 300, "2030k"),
    "h264_1080p": _h264("1920x1080", 300, "3580k"),
    "h264_2160p": _h264("3840x2160", 50, "10260k"),
    "hevc10_480p": "-f lavfi -i mandelbrot=s=640x480:r=25 -frames:v 75 -c:v libx265 -pix_fmt yuv420p10le",
}
# Clips that are encoded from the start of another. Robot data sets use a GOP of 2, to make random frames cheap.
_CONTAINERS = {"mkv": [".mkv"], "ts": [".ts"], "fragmented": [".mp4", "-movflags", "frag_keyframe+empty_moov"]}
_DERIVED = {
    "tiny": ("h264_256p", "-vf scale=64:48 -c:v libx264 -crf 35 -g 60"),
    "camera_480p": ("h264_720p", "-frames:v 300 -vf scale=640:480 -c:v libx264 -pix_fmt yuv420p -g 2 -crf 30"),
    "camera_av1": (
        "h264_720p",
        "-frames:v 300 -vf scale=640:480 -c:v libsvtav1 -preset 12 -pix_fmt yuv420p -g 2 -crf 30",
    ),
    "photo": ("h264_720p", "-frames:v 1 -vf scale=500:376 -pix_fmt yuvj420p -q:v 2 -update 1"),
    "hlg_2160p": (
        "h264_2160p",
        "-frames:v 25 -c:v libx265 -preset ultrafast -pix_fmt yuv420p10le -b:v 20M -x265-params log-level=error "
        "-colorspace bt2020nc -color_primaries bt2020 -color_trc arib-std-b67 "
        # From FFmpeg 7.1 on, the command takes these from the frames.
        "-vf setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=arib-std-b67",
    ),
}
# The extension and the encoder's arguments.
_SOUNDS = {
    "aac": ("m4a", "-c:a aac -b:a 128k"),
    "mp3": ("mp3", "-c:a libmp3lame -b:a 128k"),
    "opus": ("opus", "-c:a libopus -b:a 96k"),
    "flac": ("flac", "-sample_fmt s16"),
    "wav": ("wav", "-c:a pcm_s16le"),
    "mono_mp3": ("mp3", "-ar 16000 -ac 1 -c:a libmp3lame -b:a 48k"),
    "mono_flac": ("flac", "-ar 16000 -ac 1 -sample_fmt s16"),
    "mono_wav": ("wav", "-ar 16000 -ac 1 -c:a pcm_s16le"),
}
_SOUND_SECONDS = 60
_PIECE_FRAMES = 300
_MUSIC = (
    f"anoisesrc=d={_SOUND_SECONDS}:r=44100:c=pink:a=0.1:seed=1[a];"
    f"aevalsrc=0.2*sin(1400*t)*sin(3*t)|0.2*sin(2100*t+40*sin(9*t)):d={_SOUND_SECONDS}[b];[b][a]amix"
)


class FootageError(Exception):
    """A file is missing or can't be prepared."""


@dataclass(frozen=True)
class Clip:
    """A file, and what ffprobe says of it: results are checked against this."""

    path: str
    frames: int
    size: Size
    pixel_format: str


@dataclass(frozen=True)
class Sound:
    """An audio file, and what is to be read of it."""

    path: str
    sample_rate: int
    channels: int
    start: float = 0


def _run(program: str, *arguments: str) -> str:
    try:
        done = subprocess.run([program, "-v", "error", *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise FootageError(f"The benchmarks need the {program} command: sudo apt-get install ffmpeg") from None
    if done.returncode:
        raise FootageError(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


def probe(path: Path) -> Clip:
    """Ask ffprobe about the file's video."""
    entries = "stream=width,height,pix_fmt:stream_side_data=rotation:packet=flags"
    found = json.loads(
        _run("ffprobe", "-select_streams", "V:0", "-show_entries", entries, "-of", "json", f"file:{path}")
    )
    if not found.get("streams") or not found.get("packets"):
        raise FootageError(f"{path} has no video.")
    stream = found["streams"][0]
    size = stream["height"], stream["width"]
    if any(side.get("rotation", 0) % 180 for side in stream.get("side_data_list", [])):
        size = size[::-1]
    shown = sum("D" not in packet["flags"] for packet in found["packets"])
    return Clip(str(path), shown, size, stream["pix_fmt"])


def _generate(path: Path, *arguments: str) -> None:
    print(f"Generating {path}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_stem(f"{path.stem}.part")
    _run("ffmpeg", "-y", *arguments, f"file:{unfinished}")
    unfinished.replace(path)


def sound(name: str, seconds: int) -> Sound:
    """Generated audio. Beyond a minute it is looped. A lossless hour is 16 kHz mono, to spare the disk."""
    extension, encoder = _SOUNDS[name]
    path = _GENERATED / f"{name}_{seconds}s.{extension}"
    if not path.exists() and seconds <= _SOUND_SECONDS:
        _generate(path, "-filter_complex", _MUSIC, "-t", str(seconds), *encoder.split())
    elif not path.exists():
        # A FLAC frame holds its own number, so it can't be copied to another place.
        again = encoder + " -ar 16000 -ac 1" * (seconds >= 3600) if name in ("flac", "wav") else "-c copy"
        minute = sound(name, _SOUND_SECONDS).path
        _generate(path, "-stream_loop", "-1", "-i", f"file:{minute}", "-t", str(seconds), *again.split())
    found = json.loads(_run("ffprobe", "-show_entries", "stream=sample_rate,channels", "-of", "json", f"file:{path}"))
    return Sound(str(path), int(found["streams"][0]["sample_rate"]), found["streams"][0]["channels"])


class Footage:
    """Hands out clips by name and length. Looped and cut copies go in `scratch`."""

    def __init__(self, scratch: Path, folder: Path | None = None, video: Path | None = None) -> None:
        self._scratch, self._folder, self._video = scratch, folder, video
        self._clips: dict[tuple[Path, int, str], Clip] = {}

    def clip(self, name: str, length: int, container: str = "") -> Clip:
        """The named clip, or the user's video in its place, looped or cut to this many frames."""
        source = self._source(name).absolute()
        if (source, length, container) not in self._clips:
            clip = probe(source)
            if clip.frames != length or container:
                suffix, *muxing = _CONTAINERS.get(container, [source.suffix or ".mkv"])
                fitted = self._scratch / f"{len(self._clips)}{suffix}"
                loop = ["-stream_loop", str((length - 1) // clip.frames), "-i", f"file:{source}"]
                copy = ["-map", "0:V:0", "-c", "copy", "-frames:v", str(length), *muxing]
                _run("ffmpeg", *loop, *copy, f"file:{fitted}")
                clip = probe(fitted)
            self._clips[source, length, container] = clip
        return self._clips[source, length, container]

    def with_sound(self, clip: Clip) -> Clip:
        """The clip with a stereo AAC track."""
        path = self._scratch / f"sound-{clip.frames}-{Path(clip.path).stem}.mp4"
        if not path.exists():
            inputs = "-i", f"file:{clip.path}", "-stream_loop", "-1", "-i", f"file:{sound('aac', _SOUND_SECONDS).path}"
            _run("ffmpeg", *inputs, "-map", "0:V:0", "-map", "1:a", "-c", "copy", "-shortest", f"file:{path}")
        return probe(path)

    def joined(self, name: str, length: int) -> Clip:
        """Copies of the named clip in VP9 and Opus, joined in WebM. The sound has padding at every join."""
        piece, script, path = (self._scratch / f"joined-{name}{end}" for end in ("-piece.webm", ".txt", ".webm"))
        if not path.exists():
            inputs = "-i", f"file:{self.with_sound(self.clip(name, _PIECE_FRAMES)).path}"
            coded = f"-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 120 -b:v 400k -r {FPS} -c:a libopus"
            _run("ffmpeg", *inputs, *coded.split(), "-af", "atrim=end=9.99", f"file:{piece}")
            script.write_text(f"file {piece.name}\nduration {_PIECE_FRAMES / FPS}\n" * (length // _PIECE_FRAMES))
            _run("ffmpeg", "-f", "concat", "-i", f"file:{script}", "-c", "copy", f"file:{path}")
        return probe(path)

    def copy(self, path: str, number: int) -> str:
        """A real copy of the file, so that nothing that a library remembers of another path or inode applies."""
        copy = self._scratch / f"copy-{number}-{Path(path).name}"
        if not copy.exists():
            shutil.copyfile(path, copy)
        return str(copy)

    def _source(self, name: str) -> Path:
        if name in _DERIVED:
            original, encoder = _DERIVED[name]
            path = self._scratch / f"{name}.{'jpg' if name == 'photo' else 'mp4'}"
            if not path.exists():
                _generate(path, "-i", f"file:{self._source(original)}", "-map", "0:V:0", *encoder.split())
            return path
        if self._video:
            return self._video
        path = (self._folder or _GENERATED) / f"{name}.mp4"
        if not path.exists():
            if self._folder:
                raise FootageError(f"{path} is missing. The folder should hold these MP4 files: {', '.join(_RECIPES)}.")
            _generate(path, *_RECIPES[name].split())
        return path
