"""Bad arguments, failures, and progress."""

import io
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from mediaio._edit.stages import StagePipeline
from tests import media
from tests.edit.support import FAST, FRAMES, codes, ffmpeg
from tests.write.support import need


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not [thread for thread in threading.enumerate() if thread.name in ("mediaio-demux", "mediaio-encode")]


def test_it_never_writes_over_its_source(clip, tmp_path, monkeypatch):
    source = tmp_path / "in.mp4"
    shutil.copy(clip, source)
    (tmp_path / "soft.mp4").symlink_to(source)
    os.link(source, tmp_path / "hard.mp4")
    monkeypatch.chdir(tmp_path)
    buffer = io.BytesIO(clip.read_bytes())
    with open(source, "rb") as reading, open(source, "r+b") as writing:
        names = [source, "./in.mp4", "soft.mp4", "hard.mp4", source.as_uri(), writing]
        for pair in [*((source, name) for name in names), (reading, source), (buffer, buffer)]:
            with pytest.raises(mediaio.ArgumentError, match="the source itself"):
                mediaio.transcode(*pair, container="mp4")
    assert source.read_bytes() == buffer.getvalue() == clip.read_bytes()


def test_overwrite(clip, tmp_path):
    (out := tmp_path / "out.mp4").write_text("mine")
    with pytest.raises(FileExistsError):
        mediaio.transcode(clip, out, overwrite=False)
    assert out.read_text() == "mine"


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_in_fn_keeps_the_old_file_and_names_a_partial_one(clip, tmp_path, kind):
    def fail(frames):
        if frames.indices[0] == 20:
            raise kind
        return frames

    (out := tmp_path / "out.mp4").write_text("mine")
    with pytest.raises(kind) as caught:
        mediaio.transcode(clip, out, fn=fail, chunk_size=10, audio_codec="aac")
    assert out.read_text() == "mine"
    assert str(tmp_path / "out.partial.mp4") in caught.value.__notes__[0]
    assert codes(tmp_path / "out.partial.mp4") == list(range(20))


def test_ctrl_c_waits_for_an_encoder_that_is_behind(clip, tmp_path, request, monkeypatch):
    all_given, finish = threading.Event(), StagePipeline.finish
    monkeypatch.setattr(StagePipeline, "finish", lambda *arguments: (all_given.set(), finish(*arguments)))

    class Slow(io.FileIO):
        interrupted = False

        def write(self, data):
            if threading.current_thread().name == "mediaio-encode" and not self.interrupted:
                self.interrupted = True
                assert all_given.wait(60)
                time.sleep(0.01)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.03)
            return super().write(data)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with Slow(tmp_path / "out.nut", "a") as file, pytest.raises(KeyboardInterrupt):
        mediaio.transcode(clip, file, stop=0.2, codec="ffv1", audio=False)
    assert codes(tmp_path / "out.nut") == list(range(5))


def test_a_destination_that_fails_stops_everything(clip):
    class Full:
        def write(self, data):
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        mediaio.transcode(clip, Full(), container="matroska", fn=lambda frames: frames, **FAST)


@pytest.fixture(scope="module")
def long_clip(clip, tmp_path_factory):
    """Long enough to be copied in batches, on the muxing thread."""
    ffmpeg("-stream_loop 39 -i", clip, "-c copy", path := tmp_path_factory.mktemp("long") / "long.mp4")
    return path


def test_a_copy_is_whole_and_in_order_however_far_the_muxer_lags(long_clip, tmp_path):
    class Slow(io.FileIO):
        def write(self, data):
            time.sleep(0.01)
            return super().write(data)

    with Slow(tmp_path / "out.mp4", "w") as file:
        mediaio.transcode(long_clip, file, codec="copy")
    found, expected = (ffmpeg("-i", path, "-c copy -f streamhash -") for path in (Path(file.name), long_clip))
    assert found == expected


def test_a_failure_on_the_muxing_thread_is_the_one_that_is_raised(long_clip):
    class Filling(io.BytesIO):
        def write(self, data):
            if self.tell():
                time.sleep(0.02)  # The reader then waits for the muxer too.
                raise OSError(28, "No space left on device")
            return super().write(data)

    with pytest.raises(OSError, match="No space") as caught:
        mediaio.transcode(long_clip, Filling(), container="matroska", codec="copy")
    assert caught.value.errno == 28


def test_software_takes_over_when_nvenc_does_not_open(clip, tmp_path, monkeypatch):
    def busy(gpu, name):
        raise mediaio.HardwareError("no session is free")

    need("h264_nvenc")
    monkeypatch.setattr("mediaio._edit.transcode_request.TranscodeRequest.gpu", 0)
    monkeypatch.setattr("mediaio._write.nvenc.require", lambda *arguments: None)
    monkeypatch.setattr("mediaio._write.nvenc.shared_context", busy)
    encoder = mediaio.transcode(clip, tmp_path / "out.mp4", stop=0.12).encoder
    assert (encoder.hardware, encoder.reason) == (False, "NVENC failed: no session is free")
    assert codes(tmp_path / "out.mp4") == [0, 1, 2]
    with pytest.raises(mediaio.HardwareError, match="no session"):
        mediaio.transcode(clip, tmp_path / "out.mp4", codec="h264_nvenc")


def test_a_failure_ends_a_read_that_is_waiting(film, tmp_path):
    reading, writing = os.pipe()
    os.write(writing, film.read_bytes()[:60000])

    def cancel(now):
        if now.elapsed > 0.3:
            raise ZeroDivisionError

    with open(reading, "rb", buffering=0) as pipe, open(writing, "wb"), pytest.raises(ZeroDivisionError):
        options = {"probesize": 2000, "analyzeduration": 1}
        mediaio.transcode(pipe, tmp_path / "out.mkv", progress=cancel, timeout=None, source_options=options)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"start": 2, "stop": 1}, "not after start"),
        ({"start": "1"}, "start"),
        ({"codec": "copy", "filter": "hflip"}, "filter would change the video"),
        ({"codec": "copy", "crf": 20}, "crf would change the video"),
        ({"video": False, "fn": id}, "fn would change the video"),
        ({"audio_codec": "copy", "sample_rate": 8000}, "sample_rate would change the audio"),
        ({"codec": "copy", "container": "webm"}, "can't hold the h264"),
        ({"audio_codec": "copy", "container": "mp3"}, "can't hold the aac"),
        ({"codec": "opus", "container": "opus"}, "audio_"),
        ({"video": False, "audio": False}, "no stream"),
        ({"codec": "h999"}, "no video encoder"),
        ({"options": {"presett": "fast"}}, "'preset'"),
        ({"filter": "nonsense"}, "nonsense"),
        ({"stream": 1}, "is not video"),
        ({"audio_stream": [0]}, "is not audio"),
        ({"transforms": [T.CenterCrop(999)]}, "does not fit"),
        ({"transforms": [T.Resize((81, 81))]}, "even height and width"),
        ({"transforms": [T.Normalize([0], [1])]}, "Normalize"),
        ({"format": "mp4"}, "there is no fn"),
        ({"audio": np.zeros(3)}, "True or False"),
        ({"progress": "yes"}, "progress"),
        ({"fn": 3}, "fn must be"),
        ({"fn": lambda frames: None}, "returned None"),
        ({"fn": lambda frames: frames.data[::2]}, "was given 16 frames"),
        ({"fn": lambda frames: frames.data.astype(int)}, "int64"),
        ({"fn": lambda frames: frames.data * 1.0}, "floats must go from 0 to 1"),
    ],
)
def test_a_bad_argument_is_explained_and_leaves_nothing(clip, tmp_path, how, message):
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.transcode(clip, tmp_path / "out.mp4", **how)
    assert not list(tmp_path.iterdir())


def test_fn_must_keep_to_its_first_size(clip, tmp_path):
    with pytest.raises(mediaio.ArgumentError, match=r"160x192 .* at first, and 144x192 .* at 0\.640 s"):
        mediaio.transcode(clip, tmp_path / "out.mp4", fn=lambda frames: frames.data[:, frames.indices[0] :], **FAST)


@pytest.mark.parametrize("name", ["truncated", "truncated_mkv"])
@pytest.mark.parametrize("codec", [None, "copy"])
def test_a_truncated_source_is_warned_of_once(tmp_path, name, codec):
    with pytest.warns(mediaio.MediaWarning, match="truncated") as caught:
        mediaio.transcode(media.get(name).path, tmp_path / "out.mkv", codec=codec)
    assert len(caught) == 1


@pytest.mark.parametrize("codec", [None, "copy"])
def test_a_callable_is_told_the_progress(clip, tmp_path, monkeypatch, codec):
    monkeypatch.setattr("mediaio._edit.progress._INTERVAL", 0)
    seen, fn = [], None if codec else lambda frames: frames
    result = mediaio.transcode(clip, tmp_path / "out.mp4", start=1, codec=codec, fn=fn, progress=seen.append)
    *earlier, last = seen
    assert [now.seconds for now in seen] == sorted(now.seconds for now in seen)
    assert earlier and all(now.fraction < 1 and now.duration == pytest.approx(2) for now in earlier)
    assert (last.fraction, last.remaining, last.frames, last.seconds) == (1, 0, FRAMES - 25, pytest.approx(2))
    assert (last.fps, last.speed) == pytest.approx((result.frames / last.elapsed, 2 / last.elapsed))


@pytest.mark.heavy
@pytest.mark.parametrize("how", ["fn=lambda frames: frames, audio_codec='aac'", "codec='copy'"])
def test_memory_does_not_grow_with_the_length(clip, tmp_path, how):
    def peak(loops):
        ffmpeg(f"-stream_loop {loops} -i", clip, "-c copy", source := tmp_path / "long.mkv")
        call = f"mediaio.transcode({str(source)!r}, {str(tmp_path / 'out.ts')!r}, {how})"
        code = f"import mediaio; {call}; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        return int(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]))

    assert peak(99) < peak(9) + 10_000  # kilobytes; the frames between them are over 600 MB


def test_the_bar(clip, tmp_path, capsys):
    mediaio.transcode(clip, tmp_path / "out.mp4", progress=True, **FAST)
    output = capsys.readouterr()
    assert not output.out
    assert all(part in output.err for part in ("out.mp4: 100%", "00:03 of 00:03", "frames/s"))


@pytest.mark.parametrize("begun", [False, True])
def test_ctrl_c_as_the_threads_start(tmp_path, monkeypatch, begun):
    def interrupted(thread):
        if begun or thread.name != "mediaio-demux":
            start(thread)
            started.append(thread)
        if thread.name == "mediaio-demux":
            raise KeyboardInterrupt

    start, started, source = threading.Thread.start, [], media.get("plain").path
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mediaio.transcode(source, tmp_path / "a.mp4", codec="mpeg4")
    assert not any(thread.is_alive() for thread in started if thread.name in ("mediaio-demux", "mediaio-encode"))
    assert started and not (tmp_path / "a.mp4").exists()
