import contextlib
import errno
import gc
import logging
import os
from fractions import Fraction

import pytest

import mediaio
from mediaio._demux.container_opening import open_container
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.redaction import redact
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio_ext.core import libraries
from mediaio_ext.core.errors import DriverError, FFmpegError
from tests.io.support import Seekable, Stream, drain, next_packet, opened, packets


def test_headers_need_no_stream_info(files):
    with opened(files["a.mp4"]) as container:
        video, audio = container.streams()
    assert (video.media_type, video.codec, video.frame_count, video.frame_rate) == ("video", "h264", 200, Fraction(25))
    assert video.duration * video.time_base == 8 and video.extradata in files["a.mp4"]
    assert (audio.index, audio.sample_rate, audio.channels) == (1, 16000, 1)


def test_select_and_seek(files):
    with opened(files["a.mkv"]) as container:
        container.select([0])
        everything = drain(container)
        assert [packet[0] for packet in everything] == [0] * 200
        assert container.seek_time(0, everything[60][1])
        assert drain(container) == everything[50:]
    with opened(files["a.ts"]) as container:
        everything = drain(container)
        assert container.seek_byte(0) and drain(container) == everything
    with opened(Stream(files["a.ts"])) as container:
        assert not container.seek_byte(0) and not container.seek_time(0, 0)
        assert drain(container) == everything


def test_raw_reads_do_not_disturb_the_demuxer(clips, files):
    data = files["a.mkv"]
    with opened(data) as container:
        expected = drain(container)
    with opened(clips / "a.mkv") as container:
        first = next_packet(container)
        assert container.read_bytes(500_000, 70_000) == data[500_000:570_000]
        assert container.read_bytes(len(data) - 3, 1 << 60) == data[-3:]
        assert container.read_bytes(len(data) + 3, 9) == b""
        assert [first, *drain(container)] == expected


class Flaky(Seekable):
    error = None

    def read(self, size):
        if self.error is not None and 600_000 < self.file.tell() + size < 1_500_000:
            raise self.error
        return super().read(size)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("error", [EOFError("mine"), OSError(errno.EIO, "mine"), KeyboardInterrupt()])
def test_a_failure_is_never_the_end_and_a_seek_recovers(files, name, error):
    with opened(files[name]) as container:
        expected = drain(container)
    file, seen = Flaky(files[name]), []
    with opened(file) as container:
        file.error = error
        with pytest.raises(type(error)) as caught:
            seen.extend(iter(lambda: next_packet(container), None))
        assert caught.value is error
        assert seen and seen == expected[: len(seen)]
        file.error = None
        with pytest.raises(mediaio.SourceError, match="earlier read failed"):
            next_packet(container)
        assert container.read_bytes(900_000, 9) == files[name][900_000:900_009]
        assert container.seek_byte(0) if name == "a.ts" else container.seek_time(0, 0)
        assert [packet for packet in drain(container) if packet[0] == 0] == [p for p in expected if p[0] == 0]


def test_use_after_close(clips):
    source = open_source(clips / "a.mp4", SourceOptions(timeout=1))
    first, second = (open_container(source) for _ in range(2))
    first.close()
    first.close()
    for use in (first.streams, lambda: next_packet(first), first.find_stream_info, lambda: first.read_bytes(0, 1)):
        with pytest.raises(mediaio.ClosedError):
            use()
    assert next_packet(second)
    source.close()
    source.close()
    with pytest.raises(mediaio.ClosedError):
        drain(second)


def test_nothing_stays_open_even_without_the_collector(clips):
    gc.collect()
    gc.disable()
    try:
        before = set(os.listdir("/dev/fd"))
        open_container(open_source(clips / "a.mp4", SourceOptions(timeout=1)))
        packets(clips / "a.ts")
        for bad in (__file__, clips, "/dev/null"):
            with contextlib.suppress(mediaio.MediaError):
                mediaio.probe(bad)
        assert set(os.listdir("/dev/fd")) <= before
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (FFmpegError(-5, "no rtsp://me:secret@host/a?secret"), mediaio.DecodeError),
        (FFmpegError(-errno.ENOMEM, "no"), mediaio.LimitError),
        (DriverError("no"), mediaio.HardwareError),
    ],
)
def test_native_errors_are_translated(error, kind):
    with pytest.raises(kind, match=r"^clip: no") as caught, translated("clip", mediaio.DecodeError):
        raise error
    assert "secret" not in f"{caught.value!r} {caught.value.__cause__!r} {caught.value.__cause__}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:pw@host/a.mp4?sig=1#b", "https://host/a.mp4"),
        ("open 'ftp://me:p@w@host:21/a' failed", "open 'ftp://host:21/a' failed"),
        ("http://me:p/w?@host/a", "http://host/a"),
        ("http://token@[::1]:80/a@2x.mp4", "http://[::1]:80/a@2x.mp4"),
        ("http://host:80/a@2x.mp4?mail=a@b", "http://host:80/a@2x.mp4"),
        ("zip://a.mp4::sftp://me:pw@host/a.zip", "zip://a.mp4::sftp://host/a.zip"),
        ("what? me@home", "what? me@home"),
    ],
)
def test_redaction(text, expected):
    assert redact(text) == expected


def test_the_log_holds_no_credentials(caplog):
    script = b"ffconcat version 1.0\nfile http://me:secret@127.0.0.1:1/a.ts\n"
    with caplog.at_level(logging.ERROR, "mediaio.ffmpeg"), pytest.raises(mediaio.MediaError) as caught:
        mediaio.probe(script)
    assert "127.0.0.1" in caplog.text and "secret" not in caplog.text + str(caught.value)


def test_library_versions():
    assert len(libraries.versions()) == 7 and libraries.versions()["libavformat"] >= (59, 27)
    assert libraries.release()
