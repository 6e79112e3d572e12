"""The ways to read a file that may be damaged. Each may raise MediaError, and asserts what holds even then."""

import contextlib
import io
import pickle
import tempfile
from pathlib import Path

import numpy as np

import mediaio
from mediaio import Group, Segment, samplers
from mediaio import transforms as T
from mediaio.integrations import decord
from tests import media
from tests.helpers import Pipe, barcodes, host
from tests.survive import corpus

_CHEAP = {"codec": "mpeg4", "audio_codec": "flac"}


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
    cheap = _CHEAP | {"transforms": [T.Resize((32, 48))], "device": device}
    how = rng.choice((cheap, {"codec": "copy"})) | {"start": rng.choice((None, 1)), "stop": 10}
    # Not every codec can be copied to Matroska, and the encoder does not take every depth or rate.
    with contextlib.suppress(mediaio.ArgumentError):
        mediaio.transcode(path, io.BytesIO(), container="matroska", **how)


def adjusted(path, rng, device):
    switches = {name: rng.random() < 0.6 for name in ("tone_map", "deinterlace", "square_pixels")}
    colours = {"transforms": [T.ColorJitter(0.4, 0.4, 0.4, 0.2), T.Resize((37, 45)), T.RandomGrayscale()], "seed": 0}
    frames = mediaio.read_video(path, samplers.Uniform(3, snap=0.5), **_options(rng, device) | switches | colours)
    assert frames.data.shape == (3, 37, 45, 3) and (np.diff(frames.indices) >= 0).all()


def looked_into(path, rng, device):
    with mediaio.VideoReader(path, **_options(rng, device)) as video:
        with contextlib.suppress(mediaio.DecodeError, mediaio.FormatError):
            assert len(video.packets) == len(video) and set(video.packets["type"]) <= set("IPB")
        with contextlib.suppress(mediaio.DecodeError, mediaio.FormatError):
            assert all(len(plane) == 1 for plane in video.planes([rng.randrange(len(video))]))
        assert len(video.motion_vectors([0, rng.randrange(len(video))])) == 2


def in_shots(path, rng, device):
    source = rng.choice((path, path, Pipe(path.read_bytes())))
    shots = mediaio.find_shots(source, device=device, on_error=_options(rng, device)["on_error"])
    assert shots and [shot.stop for shot in shots[:-1]] == [shot.start for shot in shots[1:]]


def without_a_scan(path, rng, device):
    with mediaio.VideoReader(path, scan=False, **_options(rng, device)) as video:
        with contextlib.suppress(mediaio.DecodeError, mediaio.OutOfRangeError):
            video.frames_at(rng.uniform(0, 3))
        assert len(video.sample(samplers.Uniform(3))) == 3


def with_a_cache(path, rng, device):
    with tempfile.TemporaryDirectory() as folder:
        options, times = _options(rng, device) | {"index_cache": folder}, []
        for _ in range(2):
            with mediaio.VideoReader(path, **options) as video:
                video[-1]
                times.append(video.timestamps)
    np.testing.assert_array_equal(*times)


def as_segments(path, rng, device):
    start = rng.uniform(0, 1)
    items = [Segment(path, start, start + 1), Group({"whole": path, "part": Segment(path, None, 1)})]
    _, group = mediaio.read_many(items, samplers.Uniform(2), **_options(rng, device))
    assert len(group["whole"]) == 2


def _batches(loader):
    """A loader hides errors, so the rule for them is held here."""
    batches = list(loader)
    for failure in loader.failures:
        if not isinstance(failure.error, mediaio.MediaError):
            raise failure.error
    return batches


def in_a_loader(path, rng, device):
    """Its neighbour in the batch must be unharmed."""
    good = media.get("plain")
    # Damaged times can make any number of windows.
    spans = mediaio.windows([Segment(path, 0, 3)], 2)
    options = rng.choice(({}, {"streaming": True}, {"fn": lambda frames, _: frames.data}))
    size = [T.Resize(mediaio.read_image(good.path).shape[:2])]
    loader = mediaio.ClipLoader([good.path, path, *spans], samplers.Uniform(2), batch_size=4, transforms=size,
                                device=device, **options)  # fmt: skip
    assert barcodes(_batches(loader)[0].video.data[0]) == [0, 74]


def as_decord(path, rng, device):
    video = decord.VideoReader(str(path), width=32, height=24)
    assert video.get_batch([0, len(video) - 1]).shape == (2, 24, 32, 3)


@contextlib.contextmanager
def _editing():
    """A folder, in which an edit must leave no unfinished file. Some refusals are those of `transcoded`."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with contextlib.suppress(mediaio.ArgumentError):
                yield Path(folder)
        finally:
            assert all(path.name.startswith("out") for path in Path(folder).iterdir())


def cut_smartly(path, rng, device):
    with _editing() as folder:
        out, start = folder / rng.choice(("out.mp4", "out.mkv")), rng.uniform(0, 1.5)
        mediaio.transcode(path, out, start=start, stop=start + rng.uniform(0.2, 2), codec="smart", device=device)


def joined(path, rng, device):
    pieces = [Segment(path, 0, 1), Segment(rng.choice((path, media.get("audio_first").path)), 1, 1.5)]
    with _editing() as folder:
        how = rng.choice(({"codec": "smart"}, _CHEAP | {"size": (32, 48)}))
        mediaio.concat(pieces, folder / "out.mkv", device=device, **how)


def in_parts(path, rng, device):
    with _editing() as folder:
        how = rng.choice(({"codec": "copy"}, _CHEAP | {"transforms": [T.Resize((32, 48))]}))
        mediaio.split(path, [(1, 2), (0, 1.2)], folder / "out%d.mkv", device=device, **how)


def as_hls(path, rng, device):
    with _editing() as folder:
        how = rng.choice(({"sizes": None, "codec": "copy"}, {"sizes": [(32, 48), (16, 24)]}))
        mediaio.write_hls(path, folder / "out.m3u8", segment_seconds=1, stop=1.5, device=device, **how)


def _added(device, **arguments):
    with _editing() as folder:
        mediaio.transcode(media.get("plain").path, folder / "out.mkv", stop=0.4, device=device, **arguments)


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


def audio_in_a_loader(path, rng, device):
    (good,) = corpus.sounds(("flac",))
    items = [good, path, Segment(path, 0.5, 1)]
    (batch,) = _batches(mediaio.AudioLoader(items, sample_rate=8000, seconds=0.25, batch_size=3))
    assert batch.audio.data.shape == (3, 2000, 1) and batch.audio_lengths[0] == 2000 and not batch.padded[0]


def audio_with_a_cache(path, rng, device):
    with tempfile.TemporaryDirectory() as folder:
        options = _audio_options(rng) | {"start": 1, "stop": 1.2, "index_cache": folder}
        np.testing.assert_array_equal(*(mediaio.read_audio(path, **options).data for _ in range(2)))


def audio_copied(path, rng, device):
    with _editing() as folder:
        mediaio.transcode(path, folder / "out.mka", start=rng.choice((None, 1)), stop=10, audio_codec="copy")


def as_a_dub(path, rng, device):
    _added(device, codec="copy", audio=path)


def as_a_picture(path, rng, device):
    format, channels = rng.choice((("rgb", 3), ("rgba", 4), ("gray", 1)))
    source = rng.choice((path, path.read_bytes(), Pipe(path.read_bytes())))
    assert mediaio.read_image(source, format=format, **_options(rng, device)).shape[2] == channels


def among_pictures(path, rng, device):
    """Decoders go from one file to the next, whose picture must be unharmed."""
    good, options = corpus.pictures()[0], {"device": device, "transforms": [T.Resize((9, 11))]}
    wanted = host(mediaio.read_image(good, **options))
    for batch in _batches(
        mediaio.ClipLoader([good, path] * 4, samplers.Uniform(1), batch_size=4, prefetch=1, **options)
    ):
        for picture in host(batch.video.data)[batch.source_indices % 2 == 0]:
            np.testing.assert_array_equal(picture[0], wanted)
    np.testing.assert_array_equal(host(mediaio.read_images([path, good], on_error="repeat", **options))[1], wanted)


def as_an_overlay(path, rng, device):
    _added(device, overlay=mediaio.Overlay(path, 3, 5, opacity=0.5), **_CHEAP)


def as_a_shard(path, rng, device):
    try:
        samples = mediaio.TarShards(path)
    except mediaio.ArgumentError as error:
        assert "No sample" in str(error)
    else:
        assert len(mediaio.read_many(pickle.loads(pickle.dumps(samples)))) == len(samples)


def as_cues(path, rng, device):
    starts = [cue.start for cue in mediaio.read_subtitles(rng.choice((path, Pipe(path.read_bytes()))))]
    assert starts == sorted(starts) and min(starts, default=0) >= 0


def as_a_subtitle_track(path, rng, device):
    _added(device, **rng.choice(({"codec": "copy", "subtitles": path}, _CHEAP | {"burn_subtitles": path})))


# Each kind of file is always read in its first way.
VIDEO = (
    by_index, through_a_pipe, as_a_clip, as_a_stream, transcoded, adjusted, looked_into, in_shots, without_a_scan,
    with_a_cache, as_segments, in_a_loader, as_decord, cut_smartly, joined, in_parts, as_hls,
)  # fmt: skip
AUDIO = (
    audio_by_index,
    audio_through_a_pipe,
    as_a_stream,
    audio_in_a_loader,
    audio_with_a_cache,
    audio_copied,
    as_a_dub,
)
PICTURE = (as_a_picture, among_pictures, as_an_overlay, by_index)
SHARD = (as_a_shard,)
SUBTITLES = (as_cues, as_a_subtitle_track)
NAMES = sorted({way.__name__ for way in (*VIDEO, *AUDIO, *PICTURE, *SHARD, *SUBTITLES)})
