"""What is measured. Every job ends with RGB uint8 on the device or with float32 samples."""

import random
from dataclasses import dataclass, replace
from typing import Any, Literal

from benchmarks import machine

Size = tuple[int, int]  # height, width
# What a target is: mediaio's rate over the best peer's, mediaio's own figure (at least, or at most), or the most
# milliseconds that it may spend on a file beyond the first of the workload's peers.
TargetKind = Literal["ratio", "absolute", "at most", "extra ms"]
CHUNK = 32
CLIP_FRAMES, CLIP_STRIDE = 16, 2
SPEECH_RATE = 16_000
FPS, CRF = 30, 23  # of what is written
LATENCY, CONNECTION_SPEED = 0.03, 12e6  # of the server for remote files, in seconds and in bytes a second


@dataclass(frozen=True)
class Workload:
    """A row of a table."""

    name: str
    description: str
    unit: Literal["frames/s", "files/s", "clips/s", "samples/s", "% of full speed", "round trips"]
    clips: tuple[str, ...]  # taken in turn
    length: int  # the frames in each file, or seconds of audio; a clip is looped or cut to fit
    # "chunks" streams every frame and "all" keeps them. "spread" is evenly spaced frames.
    # "first" and "seek" are one frame. "iterate" and "index" take every frame singly, and only mediaio runs them.
    # "speech" is all of the audio, as 16 kHz mono. "second" is one second of it, as it is, and "sound" all of it.
    # "clip" is CLIP_FRAMES frames at CLIP_STRIDE from a random start, with RandomResizedCrop.
    # "time" is the frame on screen half a second after the middle.
    # "random" is samples of one random frame from each file. It alone keeps its files open between timings.
    read: Literal[
        "chunks",
        "all",
        "spread",
        "first",
        "seek",
        "iterate",
        "index",
        "speech",
        "second",
        "sound",
        "clip",
        "random",
        "time",
    ]
    crop: Size | None = None
    size: Size | None = None
    files: int = 1  # in one timing; several where one is too quick to time well
    distinct: bool = False  # each of the files is a copy with a path of its own
    samples: int = 0  # in one timing of "random"
    spread: int = 16  # the frames that "spread" takes
    snap: float | None = None  # the seconds by which mediaio may move the frames of "spread" or "clip"
    tone_map: bool = False  # the clip is HDR, and the frames are wanted as SDR
    remote: bool = False  # mediaio reads the files from a web server, with LATENCY and CONNECTION_SPEED
    container: str = ""  # the clip is copied into "mkv", "ts" or "fragmented"; or is "joined" in WebM
    scan: bool = True  # mediaio's argument
    cached: bool = False  # mediaio has an index cache, which `mediaio index` fills during the warm-up
    stream_chunk: int | None = None  # mediaio reads with StreamReader, in chunks of so many frames
    callers: int = 1  # the threads that read files side by side
    threads: int | None = None  # the decoding threads of each reader; None is the library's best
    batch: int | None = None  # the files go through the library's loader, which gives batches of this many clips
    grouped: bool = False  # mediaio reads the samples as Groups, with ClipLoader, which opens the files in each timing
    hybrid: bool = False  # on a GPU, mediaio may decode on the cores too
    engines: str = "nvdec"  # mediaio's decoder on a GPU, unless the workload is a hybrid one
    cores_alone: bool = False  # the job's device is the CPU, whatever the table's is
    kernels: int = 0  # the batches feed a training loop, which launches this many torch kernels for each
    peers: tuple[str, ...] = ()  # the only ones to time, each at one known setting; by default, all that can do it
    peer_share: int | None = None  # the peers read only this many of the files or samples
    inexact_peers: bool = False  # the peers may seek approximately, as their users do in this job
    preset: str = ""  # the clip's frames are not read but written, by libx264 with this preset
    audio_codec: str = ""  # the file, with sound added, is transcoded; "copy" without a preset is a remux
    cut: tuple[int, int] | None = None  # only these frames are transcoded; without a preset, few are encoded
    target: float | None = None
    target_kind: TargetKind = "ratio"
    limit: float | None = None  # the rate of a C program that only decodes, on the table's reference hardware
    measures_limit: bool = False  # limit.c finds that rate in the same run
    optional: bool = False  # run only when asked for by name

    @property
    def is_audio(self) -> bool:
        """Whether it reads samples rather than frames."""
        return self.read in ("speech", "second", "sound")

    @property
    def group(self) -> str:
        """A name that chooses it together with others."""
        if self.is_audio:
            return "audio"
        if self.remote:
            return "remote"
        if self.read == "time":
            return "opening"
        if self.snap:
            return "snap"
        if self.tone_map:
            return "tone-map"
        return "transcoding" if self.audio_codec else "training" if self.peers else self.name

    def start(self, file: int) -> float:
        """Where "second" starts. It differs between the files of a timing, because the work depends on the place."""
        return self.length / 2 + 3.25 * file

    def indices(self, length: int) -> list[int] | None:
        """The frames to read from a video of this length, or None for all of them."""
        if self.read == "spread":
            return sorted({k * (length - 1) // (self.spread - 1) for k in range(self.spread)})
        if self.read == "clip":
            first = random.randrange(length - (CLIP_FRAMES - 1) * CLIP_STRIDE)
            return list(range(first, first + CLIP_FRAMES * CLIP_STRIDE, CLIP_STRIDE))
        if self.read == "seek":
            # In the reference footage, this is twenty frames after a keyframe.
            return [min(length // 2 + 20, length - 1)]
        return [0] if self.read in ("first", "time") else None


@dataclass(frozen=True)
class Table:
    """Workloads that share a device and a set of cores."""

    title: str
    device: Literal["cpu", "cuda"]
    one_core: bool
    reference: str  # where the limits were measured, unless that is done in the run
    workloads: tuple[Workload, ...]  # timed beside the peers
    costs: tuple[Workload, ...]  # further jobs whose start-up and memory are measured, for mediaio alone


def _long(length: int) -> Workload:
    return Workload(
        "long", f"{length:,} frames of 540p in chunks of {CHUNK}", "frames/s", ("h264_540p",), length, "chunks"
    )


def _long_resize(length: int) -> Workload:
    return replace(
        _long(length), name="long-resize", description=f"{length:,} frames of 540p, resized to 240x360", size=(240, 360)
    )


def _streaming(length: int, limit: float) -> tuple[Workload, ...]:
    """StreamReader uses one decoder. The second row is its yardstick: the native loop, on one decoder too."""
    job, about = replace(_long_resize(length), limit=limit, optional=True), _long_resize(length).description
    return (
        replace(job, name="stream", description=f"{about}, by StreamReader in chunks of 5", stream_chunk=5),
        replace(job, name="one-decoder", description=f"{about}, by VideoReader with threads=1", threads=1),
    )


def _tenfold(length: int) -> Workload:
    return replace(_long(10 * length), name="long-10x")


def _chunks_4k(length: int) -> Workload:
    about = f"{length:,} frames of 4K in chunks of {CHUNK}"
    return Workload("chunks-4k", about, "frames/s", ("h264_2160p",), length, "chunks")


def _loops(length: int) -> tuple[Workload, ...]:
    return (
        replace(_long(length), name="iterate", description="`for frame in video` over 540p", read="iterate"),
        replace(_long(length), name="index-loop", description="`video[i]` in a rising loop over 540p", read="index"),
    )


def _snapped(job: Workload, snap: float, target: float | None = None) -> Workload:
    name, about = f"{job.name}-snap{snap:g}", f"{job.name} with snap={snap:g}, beside the same without"
    job = replace(job, name=name, description=about, snap=snap, peers=("mediaio-unsnapped",))
    job = replace(job, peer_share=None) if job.batch else job
    return replace(job, inexact_peers=False, target=target, measures_limit=False, optional=True)


def _audio() -> tuple[Workload, ...]:
    speech = Workload("", "three minutes of stereo {}, as 16 kHz mono", "files/s", (), 180, "speech", target=1)
    second = Workload("", "a second from the middle of an hour of {}", "files/s", (), 3600, "second", files=5, target=1)
    formats = {"aac": "AAC in MP4", "mp3": "MP3", "opus": "Opus in Ogg", "flac": "FLAC", "wav": "WAV"}
    jobs = [
        replace(each, name=f"{each.read}-{name}", description=each.description.format(title), clips=(name,))
        for each in (speech, second)
        for name, title in formats.items()
    ]
    cached = [
        replace(each, name=f"{each.name}-cached", description=f"{each.description}, with a cached index", cached=True)
        for each in jobs
        if each.name in ("second-aac", "second-mp3", "second-opus")  # FLAC and WAV need no index
    ]
    return *jobs, *cached


def _opening_cost(container: str, title: str, hours: int) -> Workload:
    """What an index takes depends on the number of frames, so they are tiny."""
    name, about = f"open-{container or 'mp4'}-{hours}h", f"one frame from {hours} h of 64x48 in {title}"
    return Workload(name, about, "files/s", ("tiny",), 108_000 * hours, "time", container=container, optional=True)


def _small_audio(name: str) -> Workload:
    about = f"5 s of 16 kHz mono {name.upper()}, opened and read whole"
    job = Workload(f"small-{name}", about, "files/s", (f"mono_{name}",), 5, "sound", files=200, distinct=True)
    return replace(job, peers=("soundfile", "TorchCodec"), target=1, target_kind="extra ms")


def _write(name: str, height: int, length: int, preset: str) -> Workload:
    about = f"{length} RGB frames of {height}p to an MP4 file, with libx264's preset {preset}"
    return Workload(name, about, "frames/s", (f"h264_{height}p",), length, "all", preset=preset, target=1)


def _transcode(name: str, height: int, length: int, preset: str, about: str, **more: Any) -> Workload:
    about = f"{length:,} frames of {height}p with sound, {about}" + f", libx264's preset {preset}" * bool(preset)
    job = Workload(name, about, "frames/s", (f"h264_{height}p",), length, "all", preset=preset, audio_codec="copy")
    return replace(job, **{"target": 1, **more})


# fmt: off
_SHORT = Workload("short", "every frame of 3 s of 10-bit 480p HEVC", "files/s", ("hevc10_480p",), 75, "all")
_SPARSE = Workload("sparse", "16 frames of 720p, resized to 224x224", "clips/s", ("h264_720p",), 300, "spread",
                   size=(224, 224))
_CROP = Workload("crop-4k", "50 frames of 4K, cropped to 1280x1664, resized to 480x640", "frames/s", ("h264_2160p",),
                 50, "all", crop=(1280, 1664), size=(480, 640))
_SEEK = Workload("seek-hour", "one frame from the middle of an hour of 256p", "files/s", ("h264_256p",), 108_000,
                 "seek", files=3)
_MANY_WHOLE = Workload("many-whole", "28 whole 720p clips, resized to 224x224, from 14 threads", "clips/s",
                       ("h264_720p",), 300, "all", size=(224, 224), files=28, callers=14)
_MANY_SPARSE = Workload("many-sparse", "16 frames of each of 56 clips of 256p to 1080p, from 14 threads", "clips/s",
                        ("h264_256p", "h264_540p", "h264_720p", "h264_1080p"), 300, "spread",
                        size=(224, 224), files=56, callers=14)
_SHRINK_FILE = _transcode("shrink-file", 1080, 3600, "veryfast", "resized to 360x640", size=(360, 640), target=1.1)
_CUT = _transcode("smart-cut", 540, 18_000, "", "of which a minute is cut exactly", cut=(9125, 10_925))
_TONE_MAP = Workload("tone-map", "25 frames of 4K HLG, resized to 224x224, with tone mapping and without", "frames/s",
                     ("hlg_2160p",), 25, "all", size=(224, 224), tone_map=True, peers=("mediaio-untoned",),
                     target=0.8, optional=True)
_ZSCALE = replace(_TONE_MAP, name="tone-map-zscale", description="tone-map, beside a zscale filter",
                  peers=("mediaio-zscale",), target=3)
_LOADER = replace(_MANY_SPARSE, name="loader", description="many-sparse over 560 clips, in batches of 8", files=560,
                  batch=8, hybrid=True)
_LOADER_NVDEC = replace(_LOADER, name="loader-nvdec", description="many-sparse over 224 clips, in batches of 8, "
                        "on NVDEC alone", files=224, hybrid=False)
_LOADER_CPU = replace(_LOADER, description="many-sparse over 112 clips, in batches of 8", files=112)
_LOADER_GROWTH = tuple(
    Workload(f"loader-{files // 1000}k", f"a frame of each of {files:,} clips of 256p, in batches of 32", "clips/s",
             ("h264_256p",), 300, "first", size=(224, 224), files=files, batch=32, hybrid=True, optional=True)
    for files in (1000, 10_000)
)
_FIRST = Workload("first-frame", "the first frame of 720p", "files/s", ("h264_720p",), 300, "first")
_SEEK_TENTH = replace(_SEEK, name="seek-6min", description="one frame from six minutes of 256p", length=10_800)
_SHRINK = Workload("shrink-1080p", "200 frames of 1080p, resized to 135x240, with threads=1", "frames/s",
                   ("h264_1080p",), 200, "all", size=(135, 240), threads=1)

# The amounts give timings of a few seconds. For the jobs on the cores they shrink with the machine.
_CORES = min(machine.cores(), 16)
_WORKERS = "TorchCodec-workers"
_SMALL_CLIPS = Workload("small-clips", "16 frames at stride 2 of 256p files, RandomResizedCrop to 224, batches of 32",
                        "clips/s", ("h264_256p",), 300, "clip", size=(224, 224), files=1024, distinct=True,
                        callers=14, batch=32, hybrid=True, peers=("TorchCodec", _WORKERS, "PyNvVideoCodec"),
                        peer_share=320, inexact_peers=True, target=1.75, measures_limit=True)
_ROBOT = Workload("robot", "a random frame from each of three open 480p files with a GOP of 2, batches of 64",
                  "samples/s", ("camera_480p",), 18_000, "random", files=3, distinct=True, samples=4096, callers=12,
                  batch=64, peers=("TorchCodec", _WORKERS), peer_share=768, inexact_peers=True, target=6,
                  measures_limit=True)
_ON_CORES: tuple[Workload, ...] = (
    replace(_SMALL_CLIPS, name="small-clips-cores", description="small-clips on the cores alone", cores_alone=True,
            files=64 * _CORES, peers=(_WORKERS,), peer_share=20 * _CORES, target=1.35),
    replace(_ROBOT, name="robot-cores", description="robot on the cores alone", cores_alone=True,
            samples=96 * _CORES, peers=(_WORKERS,), peer_share=48 * _CORES, target=1.8),
)
_ROBOT_LOADER = replace(_ROBOT, name="robot-loader", description="robot as Groups of three cameras, by ClipLoader",
                        grouped=True)
_ROBOT_LOADER_CORES = replace(_ON_CORES[1], name="robot-loader-cores", description="robot-loader on the cores alone",
                              grouped=True, samples=max(96 * _CORES, 1024), peer_share=max(48 * _CORES, 384))
_ON_CORES += (
    _ROBOT_LOADER_CORES,
    replace(_ROBOT_LOADER_CORES, name="robot-loader-av1", description="robot-loader-cores with AV1",
            clips=("camera_av1",), target=1.3, measures_limit=False),
)
_PICTURES = Workload("pictures", "JPEG files of 500x376, resized to 224x224, in batches of 60", "files/s", ("photo",),
                     1, "first", size=(224, 224), files=6000, distinct=True, batch=60, engines="nvjpeg",
                     peers=("torchvision-nvJPEG",), target=1)
_PICTURES_AUTO = replace(_PICTURES, name="pictures-auto", description="pictures decoded on the cores, and resized on "
                         "the GPU", hybrid=True, target=None)
_ON_CORES += (
    replace(_PICTURES, name="pictures-cores", description="pictures on the cores alone", cores_alone=True,
            files=900 * _CORES, peers=("torchvision-workers",)),
)
_AUDIO_LOADER = replace(_small_audio("flac"), name="audio-loader", files=1024 * _CORES, batch=32,
                        description="5 s of 16 kHz mono FLAC, in padded batches of 32", peers=("soundfile-workers",),
                        target_kind="ratio")
_BUSY_STEP = replace(_SMALL_CLIPS, name="busy-step", unit="% of full speed", files=512, kernels=18_000,
                     description="small-clips feeding 18,000 tiny kernels a batch; no library's wait for its first "
                     "batch counts", peers=(_WORKERS,), target=90, target_kind="absolute", measures_limit=False)
_TEN_MINUTES = Workload("ten-minutes", "64 evenly spaced frames of ten minutes of 1080p, resized to 252x448",
                        "files/s", ("h264_1080p",), 18_000, "spread", size=(252, 448), files=2, spread=64,
                        peers=("TorchCodec",), peer_share=1, target=12)
_MKV_HOUR = Workload("mkv-hour", "the frame at 30:00.5 of an hour of 720p in Matroska", "files/s", ("h264_720p",),
                     108_000, "time", container="mkv", files=3, peers=("TorchCodec",), target=3, optional=True)
_OPENING = (
    _MKV_HOUR,
    replace(_MKV_HOUR, name="mkv-hour-unscanned", description="mkv-hour with scan=False, beside inexact seeking",
            scan=False, inexact_peers=True, target=1),
    replace(_MKV_HOUR, name="mkv-hour-cached", description="mkv-hour with a cached index, beside inexact seeking",
            cached=True, inexact_peers=True, target=1),
)
_CONTAINERS = {"": "MP4", "fragmented": "fragmented MP4", "mkv": "Matroska", "ts": "MPEG-TS"}
_OPENING_COSTS = tuple(_opening_cost(*container, hours) for container in _CONTAINERS.items() for hours in (1, 10))
_REMOTE = (
    Workload("remote-sparse", "16 evenly spaced frames of a 9 MB MP4 of 720p at a URL, resized to 224x224",
             "round trips", ("h264_720p",), 1060, "spread", size=(224, 224), remote=True, peers=("mediaio",),
             target=5, target_kind="at most"),
    Workload("remote-loader", "small-clips from URLs, beside the same from files", "clips/s", ("h264_256p",), 300,
             "clip", size=(224, 224), files=64 * _CORES, distinct=True, batch=32, remote=True,
             peers=("mediaio-local",), target=0.8),
)

TABLES = (
    Table("NVDEC", "cuda", False, "an NVIDIA H200", (
        replace(_long(6000), target=6, limit=14_900),
        replace(_long_resize(6000), target=6, limit=14_900),
        *_streaming(2700, limit=2_208),
        replace(_SHORT, files=10, target=1.4, limit=71),
        replace(_SPARSE, files=2, target=1.9, limit=8.4),
        replace(_MANY_WHOLE, target=1, limit=33.6),
        replace(_MANY_SPARSE, target=1.7, limit=57),
        _TONE_MAP,
        replace(_LOADER_NVDEC, target=1.6, limit=57),
        replace(_LOADER, target=2.2, limit=82),
    ), (_FIRST, _tenfold(6000), _chunks_4k(1000), *_loops(1500), *_LOADER_GROWTH)),
    Table("Training jobs on a GPU host", "cuda", False, "", (
        _SMALL_CLIPS,
        replace(_SMALL_CLIPS, name="small-clips-nvdec", description="small-clips on NVDEC alone", hybrid=False,
                target=1.35),
        _ROBOT,
        _ROBOT_LOADER,
        _BUSY_STEP,
        _PICTURES,
        _PICTURES_AUTO,
        *_ON_CORES,
        _TEN_MINUTES,
        _snapped(_TEN_MINUTES, 5, target=4),
        *(_snapped(_SMALL_CLIPS, snap) for snap in (1, 5)),
    ), ()),
    Table("One CPU core", "cpu", True, "one AMD EPYC core", (
        replace(_long(600), target=1.6, limit=666),
        replace(_long_resize(600), target=1.4, limit=666),
        *_streaming(600, limit=666),
        replace(_SHORT, files=2, target=2.4, limit=9.8),
        replace(_SPARSE, target=1.35, limit=1.81),
        replace(_CROP, target=1.2, limit=46),
        replace(_SEEK, target=10),
        _TONE_MAP,
        _ZSCALE,
    ), (_FIRST, _tenfold(600), _SEEK_TENTH, _SHRINK, *_loops(600))),
    Table("All CPU cores", "cpu", False, "16 AMD EPYC cores", (
        replace(_long(600), name="long-all-cores", target=1),
        replace(_MANY_WHOLE, optional=True),
        replace(_MANY_SPARSE, limit=17, optional=True),
        replace(_LOADER_CPU, target=1.3, limit=17, optional=True),
    ), (_chunks_4k(300), *_LOADER_GROWTH)),
    Table("Training jobs on all CPU cores", "cpu", False, "", (
        *_ON_CORES,
        _snapped(replace(_TEN_MINUTES, files=1), 5, target=4),
        *(_snapped(_ON_CORES[0], snap) for snap in (1, 5)),
    ), ()),
    Table("Opening long files on all CPU cores", "cpu", False, "", _OPENING, _OPENING_COSTS),
    Table("Remote files on all CPU cores", "cpu", False, "", _REMOTE, ()),
    Table("Audio on one CPU core", "cpu", True, "", (*_audio(), *map(_small_audio, ("wav", "flac", "mp3"))), ()),
    Table("Audio batches on all CPU cores", "cpu", False, "", (_AUDIO_LOADER,), ()),
    Table("Writing on all CPU cores", "cpu", False, "", (
        _write("write", 540, 60, "medium"),
        _write("write-small", 256, 300, "veryfast"),
        _write("write-fast", 1080, 60, "ultrafast"),
    ), ()),
    Table("Transcoding on all CPU cores", "cpu", False, "", (
        _transcode("transcode", 540, 300, "veryfast", "audio copied"),
        _transcode("transcode-fast", 1080, 300, "ultrafast", "audio copied"),
        _transcode("transcode-small", 256, 1200, "ultrafast", "audio encoded as AAC", audio_codec="aac"),
        _transcode("transcode-resize", 1080, 300, "veryfast", "resized to 360x640", size=(360, 640)),
        _transcode("remux", 540, 18_000, "", "copied from MP4 to Matroska"),
        _SHRINK_FILE,
        replace(_CUT, peers=("smartcut",)),
        replace(_CUT, name="smart-cut-encode", peers=("mediaio-encoded",), target=5),
        _transcode("late-cut", 256, 108_000, "veryfast", "joined in WebM, of which 10 s near the end are encoded",
                   cut=(99_045, 99_345), container="joined", audio_codec="aac"),
    ), ()),
    Table("Transcoding on a GPU host", "cuda", False, "", (replace(_SHRINK_FILE, target=2.4),), ()),
)
# fmt: on
