"""One use each of mediaio's parts, from opening to closing: some succeed, some fail, and some are abandoned."""

import contextlib
import io
import random
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests.helpers import Pipe, barcodes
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
        server.files.update({path.name: path.read_bytes() for path in self.videos})
        with self.open(self.videos[0], transforms=[T.Resize((32, 48))]) as video:
            self.frames = video[:4]
        self.weights = {
            self.read: 8, self.read_remote: 2, self.abandon_loop: 2, self.read_pipe: 2, self.read_damaged: 4,
            self.fail_to_open: 2, self.lose_source: 1, self.read_audio: 2, self.read_clip: 1, self.stream: 1,
            self.filter: 1, self.write: 1, self.fail_to_write: 1, self.load: 1, self.transcode: 1,
            self.leave_to_the_collector: 1,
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
