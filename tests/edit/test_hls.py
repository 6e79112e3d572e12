import contextlib
import itertools
import os
import re
import resource
import sys
from unittest import mock

import numpy as np
import pytest

import mediaio
from mediaio import Overlay
from tests.edit.support import FAST, barcoded, codes, ffmpeg, heavy, lag, sound, stream_of
from tests.helpers import barcodes

SIZES = {"sizes": [80, 160], "segment_seconds": 1, **FAST}


def variants(master):
    """Each one's playlist, with its attributes."""
    found = re.findall(r"#EXT-X-STREAM-INF:(.*)\n(.*)", master.read_text())
    return {master.parent / name: dict(re.findall(r'([A-Z-]+)="?((?<=")[^"]*|[^,]*)', text)) for text, name in found}


def segments(playlist):
    found = re.findall(r"#EXTINF:(.*),\n(.*)", playlist.read_text())
    return {playlist.parent / name: float(seconds) for seconds, name in found}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_ladder_is_complete_aligned_and_plays(clip, tmp_path, device):
    master, seen = tmp_path / "new" / "100%v" / "my #1.m3u8", []

    def count(frames):
        seen.extend(frames.indices.tolist())
        return frames.data

    results = mediaio.write_hls(clip, master, fn=count, keyframe_interval=0.5, device=device, **SIZES)
    assert ([result.frames for result in results], seen) == ([75, 75], list(range(75)))
    assert [one["RESOLUTION"] for one in variants(master).values()] == ["96x80", "192x160"]
    for playlist, attributes in variants(master).items():
        parts = segments(playlist)
        assert list(parts.values()) == [1, 1, 1] and playlist.read_text().endswith("#EXT-X-ENDLIST\n")
        assert int(attributes["BANDWIDTH"]) == max(8 * path.stat().st_size for path in parts)
        assert codes(list(parts)[1]) == list(range(25, 50))
        video = stream_of(list(parts)[1])
        assert attributes["CODECS"] == f"avc1.42c0{video['level']:02x},mp4a.40.2"
        assert attributes["RESOLUTION"] == f"{video['width']}x{video['height']}"
        assert barcodes(mediaio.read_video(playlist)) == list(range(75))
    plain = master.rename(master.with_name("master.m3u8"))
    assert codes(plain) == barcodes(mediaio.read_video(plain)) == list(range(75))
    assert lag(sound(clip)[:48000], sound(plain)) == 1024  # the encoder's delay, which MPEG-TS plays


def test_segments_are_cut_at_the_same_frames_at_an_uneven_rate_from_a_pipe(tmp_path):
    late = "-vf settb=1/1000,setpts=(N*0.047+0.3)/TB -fps_mode passthrough -enc_time_base 1:1000 -c:v ffv1"
    source = barcoded(tmp_path / "in.mkv", "-f lavfi -i sine=d=3", late, "-c:a flac", count=55)
    with open(source, "rb") as file:
        mediaio.write_hls(type("Pipe", (), {"read": file.read})(), tmp_path / "a.m3u8", **SIZES)
    for playlist in variants(tmp_path / "a.m3u8"):
        firsts = [barcodes(mediaio.read_video(path))[0] for path in segments(playlist)]
        assert firsts == [0, 15, 37]


def test_a_ladder_is_replaced_whole_or_not_at_all(clip, tmp_path, monkeypatch):
    master = tmp_path / "master.m3u8"
    (tmp_path / "master_notes.ts").write_text("mine")
    mediaio.write_hls(clip, master, **SIZES)
    before, rename, calls = contents(tmp_path), os.rename, itertools.count()

    def cancel(progress):
        raise KeyboardInterrupt

    def fail_once(source, target):
        if next(calls) == 5:
            raise OSError(28, "No space left on device")
        rename(source, target)

    short = SIZES | {"sizes": [80], "stop": 2, "crf": 30}
    with pytest.raises(KeyboardInterrupt) as caught:
        mediaio.write_hls(clip, master, progress=cancel, **short)
    assert not getattr(caught.value, "__notes__", None)
    with pytest.raises(mediaio.DestinationExistsError):
        mediaio.write_hls(clip, master, overwrite=False, **short)
    with pytest.raises(mediaio.ArgumentError, match="source itself"):
        mediaio.write_hls(tmp_path / "master_80p.m3u8", master, **short)
    monkeypatch.setattr(os, "rename", fail_once)
    with pytest.raises(mediaio.DestinationError, match="No space"):
        mediaio.write_hls(clip, master, **short)
    assert contents(tmp_path) == before
    mediaio.write_hls(clip, master, **short)
    ends = ".m3u8", "_80p.m3u8", "_80p_00000.ts", "_80p_00001.ts", "_notes.ts"
    assert sorted(contents(tmp_path)) == [f"master{end}" for end in ends]


def test_an_overlay_is_scaled_with_the_picture_and_the_bit_rate_too(clip, tmp_path):
    orange = Overlay(np.full((40, 40, 3), (230, 140, 20), np.uint8), anchor="bottom-right")
    mediaio.write_hls(clip, tmp_path / "a.m3u8", overlay=orange, bit_rate="400k", stop=0.2, audio=False, **SIZES)
    for playlist, side, rate in zip(variants(tmp_path / "a.m3u8"), (20, 40), (141, 400), strict=True):
        picture = mediaio.read_video(playlist).data[0].astype(int)
        assert (abs(picture[-5] - (230, 140, 20)).max(1) < 60).sum() == pytest.approx(side, abs=2)
        assert f"bitrate={rate} ".encode() in ffmpeg("-i", playlist, "-c copy -f h264 -")


def test_subtitles_get_a_playlist_and_a_second_audio_track_a_warning(film, tmp_path):
    with pytest.warns(mediaio.MediaWarning, match="audio_stream= chooses"):
        mediaio.write_hls(film, master := tmp_path / "a.m3u8", **SIZES)
    (name,) = re.findall(r'TYPE=SUBTITLES,.*LANGUAGE="deu".*URI="(.*)"', master.read_text())
    assert "00:01.7" in "".join(path.read_text() for path in segments(tmp_path / name))
    assert all(one["SUBTITLES"] and one["CODECS"].endswith("mp4a.40.2") for one in variants(master).values())
    listed = [master, *itertools.chain(*([one, *segments(one)] for one in (*variants(master), tmp_path / name)))]
    assert sorted(listed) == sorted(tmp_path.iterdir())
    assert barcodes(mediaio.read_video(master)) == list(range(75))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"sizes": None, "codec": "copy"}, r"avc1\.6400..,mp4a\.40\.2"),
        ({"sizes": [80], "codec": "hevc", **FAST}, r"hvc1\.1\.6\.L30\.90,mp4a\.40\.2"),
        heavy({"sizes": [80], "codec": "av1", "audio": False}, r"av01\.0\.00M\.08"),
    ],
)
def test_other_codecs(clip, tmp_path, arguments, expected):
    mediaio.write_hls(clip, tmp_path / "a.m3u8", segment_seconds=1, **arguments)
    ((playlist, attributes),) = variants(tmp_path / "a.m3u8").items()
    assert re.fullmatch(expected, attributes["CODECS"])
    assert (len(segments(playlist)), codes(tmp_path / "a.m3u8")) == (3, list(range(75)))


def test_sound_alone(clip, tmp_path):
    mediaio.write_hls(ffmpeg("-i", clip, "-f wav -"), tmp_path / "a.m3u8", segment_seconds=2)
    ((playlist, attributes),) = variants(tmp_path / "a.m3u8").items()
    assert (attributes["CODECS"], len(segments(playlist))) == ("mp4a.40.2", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sizes": []}, "sizes"),
        ({"sizes": [81]}, "even"),
        ({"sizes": 360}, "a list"),
        ({"segment_seconds": 0}, "segment_seconds"),
        ({"keyframe_interval": 3}, "does not divide"),
        ({"codec": "copy"}, "sizes=None"),
        ({"codec": "mpeg4"}, "HLS holds"),
        ({"container_options": {"hls_time": 1}}, "hls_time"),
        ({"size": 360}, "unexpected keyword"),
        ({"start": 9}, "nothing from 9 s"),
    ],
)
def test_what_cannot_work_leaves_nothing(clip, tmp_path, arguments, message):
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.write_hls(clip, tmp_path / "out" / "master.m3u8", **arguments)
    assert not os.listdir(tmp_path)


def test_the_source_may_be_a_segment(clip, tmp_path):
    mediaio.write_hls(mediaio.Segment(clip, 1, 1.4), tmp_path / "a.m3u8", [80], audio=False, **FAST)
    assert codes(tmp_path / "a_80p.m3u8") == list(range(25, 35))


@contextlib.contextmanager
def files_of_at_most(size):
    """As on a disk that fills up. Python ignores the signal that comes with the error."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("seconds", "kind"), [(1, "mpegts"), (10, "mpegts"), (1, "fmp4")])
def test_a_segment_that_is_cut_short_leaves_the_earlier_ladder(clip, tmp_path, seconds, kind):
    how = {"codec": "copy", "container_options": {"hls_segment_type": kind}}
    mediaio.write_hls(clip, master := tmp_path / "a.m3u8", None, seconds, **how)
    before = contents(tmp_path)
    with pytest.raises(mediaio.DestinationError, match="too large"), files_of_at_most(5000):
        mediaio.write_hls(clip, master, None, seconds, **how)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [("a.m3u8", None, "copy"), ("a.mpd", None, "copy"), ("%d.ts", "segment", "copy"), ("%d.bmp", "image2", None)],
)
def test_any_muxer_that_opens_its_own_files_reports_a_full_disk(clip, tmp_path, name, container, codec):
    with pytest.raises(mediaio.DestinationError, match="too large"), files_of_at_most(2000):
        mediaio.transcode(clip, tmp_path / name, container=container, codec=codec, audio=False)
