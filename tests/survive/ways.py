"""The ways to read a file that may be damaged. Each may raise MediaError, and asserts what holds even then."""

import contextlib
import io
import pickle

import numpy as np

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests.helpers import Pipe


def _options(rng, device):
    options = {"device": device, "on_error": rng.choice(("raise", "repeat", "repeat")), "threads": rng.choice((1, 3))}
    if device != "cpu":
        options["decoder"] = rng.choice(("auto", "nvdec"))
    return options | {"transforms": [T.Resize((37, 45))] if rng.random() < 0.3 else []}


def _count(chunks):
    """How many frames there are. They must have one shape, and times that rise."""
    times, shapes = [], set()
    for chunk in chunks:
        times += chunk.pts.tolist()
        shapes.add(chunk.data.shape[1:])
    assert len(shapes) <= 1, shapes
    assert np.isfinite(times).all() and (np.diff(times) > 0).all(), "the times do not rise"
    return len(times)


def probe(path, rng, device):
    mediaio.probe(path).to_dict()


def by_index(path, rng, device):
    with mediaio.VideoReader(rng.choice((path, path.read_bytes())), **_options(rng, device)) as video:
        assert video.info.frame_count == len(video) > 0
        # One failed request must not spoil the reader for the next.
        for request in (
            lambda: video[[rng.randrange(len(video)) for _ in range(3)]],
            lambda: video.frames_at(video.timestamps[-1:]),
            lambda: video[video.keyframes[:3]],
            lambda: pickle.loads(pickle.dumps(video))[0],
        ):
            with contextlib.suppress(mediaio.DecodeError):
                request()
        assert _count(video.chunks(16)) == len(video)


def through_a_pipe(path, rng, device):
    with mediaio.VideoReader(Pipe(path.read_bytes()), **_options(rng, device)) as video:
        _count(video.chunks(16))


def as_a_clip(path, rng, device):
    # Damaged times can make a clip last for days, and its audio is then rightly as long.
    clip = mediaio.read_clip(path, samplers.Uniform(3), stop=10, sample_rate=8000, **_options(rng, device))
    assert len(clip.video) in (0, 3)


def as_a_stream(path, rng, device):
    with mediaio.StreamReader(path) as reader:
        if reader.default_video_stream is not None:
            reader.add_basic_video_stream(8, width=32, height=24, hw_accel=None if device == "cpu" else device)
        if reader.default_audio_stream is not None:
            reader.add_basic_audio_stream(8000, sample_rate=rng.choice((None, 16000)))
        if rng.random() < 0.5:
            reader.seek(rng.uniform(0, 3), rng.choice(("precise", "key")))
        for _ in reader.stream():
            pass


def transcoded(path, rng, device):
    cheap = {"codec": "mpeg4", "transforms": [T.Resize((32, 48))], "audio_codec": "flac", "device": device}
    how = rng.choice((cheap, {"codec": "copy"})) | {"start": rng.choice((None, 1)), "stop": 10}
    # Not every codec can be copied to Matroska, and the encoder does not take every depth or rate.
    with contextlib.suppress(mediaio.ArgumentError):
        mediaio.transcode(path, io.BytesIO(), container="matroska", **how)


def _audio_options(rng):
    resampled = {"sample_rate": 16000, "channels": 1} if rng.random() < 0.3 else {}
    return {"on_error": rng.choice(("raise", "silence", "silence")), **resampled}


def audio_by_index(path, rng, device):
    with mediaio.AudioReader(rng.choice((path, path.read_bytes())), **_audio_options(rng)) as audio:
        assert audio.info.sample_rate > 0
        start = rng.uniform(0, 3)
        for request in (lambda: audio.samples_between(start, start + 0.2), lambda: audio[-1000:]):
            with contextlib.suppress(mediaio.DecodeError):
                request()
        assert audio[:].shape[1] == audio.channels


def audio_through_a_pipe(path, rng, device):
    mediaio.read_audio(Pipe(path.read_bytes()), **_audio_options(rng))


VIDEO = (by_index, through_a_pipe, as_a_clip, as_a_stream, transcoded)
AUDIO = (audio_by_index, audio_through_a_pipe, as_a_stream)
