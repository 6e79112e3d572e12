"""split, and one decode that feeds several destinations."""

import os

import pytest

import mediaio
from mediaio import transforms as T
from mediaio._decode.decode_job import DecodeJob
from tests.edit.support import FAST, FRAMES, ffmpeg, ffprobe, heavy, kinds
from tests.helpers import Pipe

SPANS = [(2.1, None), (0.3, 1.3), (None, 0.5), (1.1, 1.5)]
SAME_BYTES = {"container_options": {"fflags": "+bitexact"}}


def invert(frames):
    frames.data[:] = 255 - frames.data
    return frames.data


def contents(path):
    """A transport stream starts later by however far its decoding is ahead."""
    found = ffprobe(path)["packets"]
    zero = min(one["pts"] for one in found) if path.suffix == ".ts" else 0
    return [(one["stream_index"], one["pts"] - zero, one.get("duration"), one["data_hash"]) for one in found]


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize(
    ("given", "piped", "extension", "how"),
    [
        ("mp4", False, "mp4", FAST),
        ("mkv", True, "mkv", {"fn": invert, "transforms": [T.Resize(64)], **FAST}),
        ("ts", False, "ts", {"codec": "copy"}),
        ("mkv", True, "mp4", {"codec": "copy"}),
        heavy("mkv", False, "mkv", {"codec": "copy"}),
        heavy("mkv", False, "mp4", {"codec": "smart"}),
        heavy("ts", True, "mkv", {"codec": "copy", "audio_codec": "flac"}),
        heavy("mkv", False, "mkv", {"filter": "fade=in:d=0.2", "fps": 10, **FAST}),
        heavy("mkv", False, "wav", {}),
        heavy("ts", True, "mkv", {"fps": 10, **FAST}),
    ],
)
@pytest.mark.one_in(2)
def test_each_file_is_what_transcode_writes(clip, film, tmp_path, given, piped, extension, how, device):
    path = film if given == "mkv" else tmp_path / f"in.{given}"
    if given != "mkv":
        ffmpeg("-i", clip, "-c copy", path)
    source, how = (
        (lambda: Pipe(path.read_bytes())) if piped else (lambda: path),
        {**how, "device": device, **SAME_BYTES},
    )
    results = mediaio.split(source(), SPANS, tmp_path / f"part%02d.{extension}", **how)
    for number, (start, stop) in enumerate(SPANS):
        alone = mediaio.transcode(source(), out := tmp_path / f"alone.{extension}", start=start, stop=stop, **how)
        assert results[number] == alone
        assert sorted(contents(tmp_path / f"part{number:02}.{extension}")) == sorted(contents(out))


def test_overlapping_spans_are_decoded_once_and_few_files_are_open(clip, tmp_path, monkeypatch):
    planned, counts, real = [], [], DecodeJob.__init__

    def note_plan(job, setups, index, runs, *more, **options):
        planned.append(runs.packets)
        real(job, setups, index, runs, *more, **options)

    def note_files(frames):
        counts.append(sum(name.startswith(".") or not name.endswith(".mp4") for name in os.listdir(tmp_path)))
        return frames.data

    monkeypatch.setattr(DecodeJob, "__init__", note_plan)
    spans = [(number / 10, number / 10 + 0.2) for number in range(28)]
    results = mediaio.split(clip, spans, tmp_path / "%d.mp4", fn=note_files, chunk_size=2, audio=False, **FAST)
    assert [result.frames for result in results] == [5] * 28
    assert sum(planned) <= FRAMES
    assert 0 < max(counts) < 12


def test_mistakes_are_reported_before_anything_is_written(clip, tmp_path):
    one, pattern = tmp_path / "a.mp4", tmp_path / "%d.mp4"
    for spans, destinations, error, text in (
        ([(0, 1), (4, 5)], pattern, mediaio.OutOfRangeError, "ends at 3 s"),
        ([(0, 1), (2, 2)], pattern, mediaio.ArgumentError, "not after"),
        ([(0, 1), 2], pattern, mediaio.ArgumentTypeError, r"\(start, stop\)"),
        ([(0, 1), (1, 2)], one, mediaio.ArgumentError, "%d"),
        ([(0, 1), (1, 2)], [one], mediaio.ArgumentError, "2 spans and 1"),
        ([(0, 1), (1, 2)], [one, one], mediaio.ArgumentError, "two spans"),
        ([(0, 1), (1, 2)], [one, clip], mediaio.ArgumentError, "the source itself"),
    ):
        with pytest.raises(error, match=text):
            mediaio.split(clip, spans, destinations)
    assert mediaio.split(clip, [], pattern) == []
    assert not os.listdir(tmp_path)


def test_a_failure_keeps_the_finished_files_and_spoils_no_other(clip, tmp_path):
    def fail_late(frames):
        if frames.pts[-1] > 2.3:
            raise ZeroDivisionError
        return frames.data

    (tmp_path / "1.mp4").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError):
        mediaio.split(clip, [(0, 0.2), (2, 2.6)], tmp_path / "%d.mp4", fn=fail_late, chunk_size=2, **FAST)
    assert len(mediaio.read_video(tmp_path / "0.mp4")) == 5
    assert (tmp_path / "1.mp4").read_bytes() == b"old"


@pytest.mark.parametrize("how", [{"codec": "copy"}, FAST])
def test_the_segment_muxer_gets_the_sound_too(clip, tmp_path, how):
    mediaio.transcode(clip, tmp_path / "%d.mp4", container="segment", container_options={"segment_time": 2}, **how)
    assert kinds(tmp_path / "0.mp4") == [("video", "h264"), ("audio", "aac")]


def test_a_span_beyond_the_sound_is_reported_before_anything_is_written(clip, tmp_path):
    with pytest.raises(mediaio.OutOfRangeError, match="nothing from 9 s on; it ends at 3 s"):
        mediaio.split(clip, [(0, 1), (9, 10)], tmp_path / "%d.wav")
    assert not os.listdir(tmp_path)
