"""One use each of mediaio's parts, from opening to closing: some succeed, some fail, and some are abandoned."""

import contextlib
import io
import itertools
import random
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mediaio
from mediaio import Group, Segment, samplers
from mediaio import transforms as T
from mediaio.integrations import decord
from tests.helpers import Pipe, barcodes, host
from tests.survive import corpus
from tests.survive.damage import damaged

_FAST = {"codec": "libx264", "options": {"preset": "ultrafast"}}


class Failing(io.BytesIO):
    """Takes or gives so many bytes, and then fails."""

    def __init__(self, data, most):
        super().__init__(data)
        self._left = most

    def _spend(self, size):
        self._left -= size
        if self._left < 0:
            raise OSError("the disk is gone")

    def read(self, size=-1):
        self._spend(len(data := super().read(size)))
        return data

    def readinto(self, buffer):
        self._spend(size := super().readinto(buffer))
        return size

    def write(self, data):
        self._spend(len(data))
        return super().write(data)


class Rounds:
    """Calling it with a seed does one round. Any number of threads may."""

    def __init__(self, device, server):
        self.device, self.server = device, server
        # Each has 75 frames, whose barcodes are their numbers.
        self.videos = corpus.videos(("plain", "ts_plain", "hevc_open_gop_mkv", "ivf"))
        (self.with_audio,) = corpus.videos(("audio_first",))
        self.sounds = corpus.sounds(("aac_m4a", "mp3_low_rate", "flac_piped"))
        self.awkward = corpus.videos(("bt2020_10bit", "interlaced"))
        self.spliced = corpus.videos(("h264_open_gop", "plain"))
        self.pictures, self.shards, self.subtitles = corpus.pictures(), corpus.shards(), corpus.subtitles()
        self.cache = tempfile.TemporaryDirectory()
        server.files.update({path.name: path.read_bytes() for path in (*self.videos, *self.shards)})
        with self.open(self.videos[0], transforms=[T.Resize((32, 48))]) as video:
            self.frames = video[:4]
        self.weights = {
            self.read: 8, self.read_remote: 2, self.abandon_loop: 2, self.read_pipe: 2, self.read_damaged: 4,
            self.fail_to_open: 2, self.lose_source: 1, self.read_audio: 2, self.read_clip: 1, self.stream: 1,
            self.filter: 1, self.write: 1, self.fail_to_write: 1, self.load: 1, self.transcode: 1,
            self.leave_to_the_collector: 1, self.read_items: 1, self.load_stream: 1, self.load_audio: 1,
            self.load_shard: 1, self.read_pictures: 2, self.read_damaged_picture: 2, self.write_picture: 1,
            self.look_into: 1, self.find_shots: 1, self.read_subtitles: 1, self.open_cheaply: 1, self.adjust: 1,
            self.drop_in: 1, self.cut_smartly: 0.5, self.join: 0.5, self.split: 0.5, self.write_hls: 0.5,
            self.draw: 0.5,
        }  # fmt: skip

    def __call__(self, seed):
        rng = random.Random(seed)
        rng.choices(list(self.weights), list(self.weights.values()))[0](rng)

    def open(self, source, **options):
        # The server is in this process, and a busy machine may hold both up for long.
        return mediaio.VideoReader(source, device=self.device, timeout=600, **options)

    def read(self, rng, source=None):
        numbers = [rng.randrange(75) for _ in range(2)]
        with self.open(source or rng.choice(self.videos), threads=rng.choice((None, 1, 3))) as video:
            assert barcodes(video[numbers]) == numbers

    def read_remote(self, rng):
        self.read(rng, self.server.url(rng.choice(self.videos).name))
        self.server.requests.clear()

    def abandon_loop(self, rng):
        video = self.open(rng.choice(self.videos), transforms=[T.RandomResizedCrop(32)])
        next(iter(video)), video[1], video[3]

    def leave_to_the_collector(self, rng):
        cycle = [video := self.open(rng.choice(self.videos)), video.chunks(2), mediaio.StreamReader(self.with_audio)]
        cycle[2].add_basic_video_stream(2, hw_accel=None if self.device == "cpu" else self.device)
        cycle += [next(cycle[1]), next(cycle[2].stream()), cycle]

    def read_pipe(self, rng):
        with self.open(Pipe(rng.choice(self.videos[1:]).read_bytes())) as video:
            assert barcodes(next(video.chunks(3))) == [0, 1, 2]

    def read_damaged(self, rng):
        # Few enough that the warm-up meets most, since each new size or error fills a bounded cache a little.
        data = damaged(rng.choice(self.videos).read_bytes(), random.Random(rng.randrange(50)))
        with contextlib.suppress(mediaio.MediaError), self.open(data, transforms=[T.Resize((16, 16))]) as video:
            video.sample(samplers.Uniform(2))

    def fail_to_open(self, rng):
        source, options = rng.choice((
            (self.videos[0].with_name("missing.mp4"), {}),
            (self.server.url("missing.mp4"), {}),
            (Path(__file__), {}),
            (self.sounds[0], {}),
            (self.videos[0], {"transforms": [T.Crop(0, 0, 999, 999)]}),
            (self.videos[1], {"filter": "no_such_filter"}),
        ))  # fmt: skip
        with pytest.raises(mediaio.MediaError):
            self.open(source, **options)

    def lose_source(self, rng):
        data = rng.choice(self.videos).read_bytes()
        with pytest.raises(OSError, match="gone"), self.open(Failing(data, rng.randrange(len(data) // 2))) as video:
            video[:]

    def read_audio(self, rng):
        start = rng.uniform(0, 2)
        samples = mediaio.read_audio(rng.choice(self.sounds), start=start, stop=start + 0.1, sample_rate=8000)
        assert 799 <= len(samples) <= 801

    def read_clip(self, rng):
        clip = mediaio.read_clip(self.with_audio, samplers.RandomClips(2), device=self.device)
        assert len(clip.audio) == 2 * 16000 // 25

    def stream(self, rng):
        with mediaio.StreamReader(self.with_audio) as reader:
            reader.add_basic_video_stream(2, hw_accel=None if self.device == "cpu" else self.device)
            reader.add_basic_audio_stream(800)
            reader.seek(rng.uniform(1, 2))
            assert len(next(reader.stream())[0]) == 2

    def filter(self, rng):
        assert mediaio.FilterGraph("hstack")(self.frames, self.frames).shape == (4, 32, 96, 3)

    def load(self, rng):
        sources = [*self.videos[:2], self.videos[0].with_name("missing.mp4")]
        options = {"device": self.device, "shuffle": True, "seed": rng.randrange(100), "prefetch": 1}
        loader = mediaio.ClipLoader(sources, samplers.Uniform(2), **options)
        assert barcodes(next(iter(loader)).video.data[0]) == [0, 74]

    def transcode(self, rng):
        most = rng.choice((300, 1 << 20))
        with pytest.raises(OSError, match="gone") if most == 300 else contextlib.nullcontext():
            mediaio.transcode(self.with_audio, Failing(b"", most), container="matroska", stop=0.8, device=self.device,
                              transforms=[T.Resize((32, 48))], **_FAST)  # fmt: skip

    def write(self, rng):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, rng.choice(("out.mp4", "out.mkv")))
            mediaio.write_video(path, self.frames, 25, audio=np.zeros(1280, np.float32), sample_rate=8000, **_FAST)

    def fail_to_write(self, rng):
        with pytest.raises(OSError, match="gone"):
            mediaio.write_video(Failing(b"", rng.randrange(500)), self.frames, 25, container="matroska", **_FAST)

    def read_items(self, rng):
        path = rng.choice(self.videos)
        items = [mediaio.windows([path], 1)[0], Group({"whole": path, "part": Segment(path, None, 0.5)})]
        items += [path.with_name("missing.mp4")] * (fails := rng.random() < 0.3)
        with pytest.raises(mediaio.SourceError) if fails else contextlib.nullcontext():
            assert barcodes(mediaio.read_many(items, samplers.Uniform(2), device=self.device)[1]["whole"]) == [0, 74]

    def load_stream(self, rng):
        def fn(frames, draws):
            if draws.random() < 0.2:
                raise ValueError("this clip is no good")
            return frames.data

        items = itertools.cycle([Segment(path, 0, 1) for path in self.videos[:2]])
        options = {"device": self.device, "seed": rng.randrange(100), "prefetch": 1, "shuffle_buffer": 3, "fn": fn}
        loader = mediaio.ClipLoader(items, samplers.RandomClips(1, snap=0.5), streaming=True, **options)
        assert len(next(iter(loader)).video.data) == 1

    def load_audio(self, rng):
        sources = [*self.sounds, Path(__file__)]
        options = {"seconds": 0.1, "shuffle": True, "seed": rng.randrange(100), "prefetch": 1}
        assert next(iter(mediaio.AudioLoader(sources, sample_rate=8000, **options))).audio_lengths.tolist() == [800]

    def load_shard(self, rng):
        shard = rng.choice(self.shards)
        samples = mediaio.TarShards(rng.choice((shard, self.server.url(shard.name))), timeout=600)
        (batch,) = mediaio.ClipLoader(samples, samplers.All(), batch_size=4, device=self.device, timeout=600)
        assert batch.extras[0]["cls"] == b"7"
        self.server.requests.clear()

    def read_pictures(self, rng):
        options = {"device": self.device, "transforms": [T.Resize((9, 11))], "format": rng.choice(("rgb", "rgba"))}
        assert mediaio.read_images(rng.sample(self.pictures, 3), **options).shape[:3] == (3, 9, 11)

    def read_damaged_picture(self, rng):
        rng = random.Random(rng.randrange(100))  # as in read_damaged
        with contextlib.suppress(mediaio.MediaError):
            mediaio.read_image(damaged(rng.choice(self.pictures).read_bytes(), rng), device=self.device)

    def write_picture(self, rng):
        webp = ["webp"] if "libwebp" in mediaio.ffmpeg_utils.get_video_encoders() else []
        most, container = rng.choice((10, 1 << 20)), rng.choice(("png", "jpg", *webp, "tiff", "bmp", "gif"))
        with pytest.raises(OSError, match="gone") if most == 10 else contextlib.nullcontext():
            mediaio.write_image(Failing(b"", most), self.frames[0], container=container)

    def look_into(self, rng):
        with self.open(rng.choice(self.videos[:2])) as video:
            assert len(video.packets) == 75 and len(video.planes([3])) == 3 and len(video.motion_vectors([3])[0])

    def find_shots(self, rng):
        assert len(mediaio.find_shots(Segment(rng.choice(self.videos), 0, 0.4), device=self.device)) == 1

    def read_subtitles(self, rng):
        assert len(mediaio.read_subtitles(rng.choice(self.subtitles))) == 2

    def open_cheaply(self, rng):
        with self.open(self.videos[2], **rng.choice(({"scan": False}, {"index_cache": self.cache.name}))) as video:
            assert barcodes(video.frames_at([1.01])) == [25]

    def adjust(self, rng):
        chain = [T.Resize((32, 48)), T.ColorJitter(0.4, 0.4, 0.4, 0.2)]
        with self.open(rng.choice(self.awkward), tone_map=True, deinterlace=True, transforms=chain) as video:
            assert video[[1, 2]].shape == (2, 32, 48, 3)

    def drop_in(self, rng):
        assert barcodes(decord.VideoReader(str(rng.choice(self.videos))).get_batch([2, 5]).asnumpy()) == [2, 5]

    @contextlib.contextmanager
    def editing(self, rng):
        """A folder, and the options of an edit whose `fn` may fail."""

        def fn(frames):
            if fails:
                raise OSError("the model is gone")
            return frames

        fails = rng.random() < 0.3
        outcome = pytest.raises(OSError, match="gone") if fails else contextlib.nullcontext()
        with tempfile.TemporaryDirectory() as folder, outcome:
            yield Path(folder), {"fn": fn, "device": self.device, **_FAST}

    def cut_smartly(self, rng):
        most = rng.choice((300, 1 << 20))
        with pytest.raises(OSError, match="gone") if most == 300 else contextlib.nullcontext():
            done = mediaio.transcode(rng.choice(self.spliced), Failing(b"", most), container="matroska", start=0.9,
                                     codec="smart", device=self.device)  # fmt: skip
            assert done.streams == {0: "smart"}

    def join(self, rng):
        with self.editing(rng) as (folder, options):
            pieces = [Segment(self.with_audio, 1, 1.2), Segment(rng.choice(self.videos), 0, 0.2)]
            mediaio.concat(pieces, folder / "out.mkv", size=(32, 48), **options)

    def split(self, rng):
        with self.editing(rng) as (folder, options):
            mediaio.split(self.with_audio, [(0.5, 0.8), (0.6, 0.9)], folder / "%d.mkv", **options)

    def write_hls(self, rng):
        with self.editing(rng) as (folder, options):
            mediaio.write_hls(self.with_audio, folder / "out.m3u8", [16, 32], stop=0.8, **options)

    def draw(self, rng):
        added = {"overlay": host(self.frames[0]), "audio": rng.choice(self.sounds), "subtitles": self.subtitles[0]}
        with self.editing(rng) as (folder, options):
            mediaio.transcode(self.videos[0], folder / "out.mkv", stop=0.3, **added, **options)
