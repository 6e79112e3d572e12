"""filter, transforms and fn."""

import threading
import time

import numpy as np
import pytest

import mediaio
import mediaio._write.video_encoder
from mediaio import transforms as T
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.decoder_factory import OpenDecoder
from tests import media
from tests.edit.support import (
    FAST,
    FRAMES,
    audio_hashes,
    codes,
    ffmpeg,
    ffprobe,
    frame_times,
    heavy,
    stream_of,
)
from tests.helpers import Pipe, barcodes, host
from tests.media.mp4 import index_first
from tests.write.support import decoded


@pytest.mark.parametrize("piped", [False, True])
def test_fn_gets_the_frames_that_a_reader_gives(tmp_path, device, piped):
    source, seen = media.get("vfr_mkv").path, []
    how = {"transforms": [T.Resize(80)], "device": device, "start": 1.0, "stop": 2.0}

    def keep(frames):
        seen.append((frames, threading.current_thread()))
        return frames.data

    mediaio.transcode(
        Pipe(source.read_bytes()) if piped else source, tmp_path / "out.mp4", fn=keep, chunk_size=5, **how
    )
    expected = mediaio.read_video(source, **how)
    assert {len(frames) for frames, _ in seen[:-1]} == {5}
    assert {thread for _, thread in seen} == {threading.current_thread()}
    assert type(seen[0][0].data) is type(expected.data)
    for field in ("data", "indices", "pts", "damaged"):
        found = np.concatenate([host(getattr(frames, field)) for frames, _ in seen])
        np.testing.assert_allclose(found, host(getattr(expected, field)), atol=1e-9)
    np.testing.assert_allclose(seen[0][0].duration, expected.duration[:5])


def test_what_fn_draws_is_written_with_the_audio(clip, tmp_path, device):
    def draw(frames):
        frames.data[:, :16, :16] = 0
        frames.data[:, :16, :16, 2] = 200
        return frames.data

    mediaio.transcode(clip, out := tmp_path / "out.mp4", fn=draw, device=device)
    assert abs(decoded(out, (160, 192, 3))[:, 4:12, 4:12].mean((0, 1, 2)) - (0, 0, 200)).max() < 4
    assert audio_hashes(out) == audio_hashes(clip)


def test_fn_may_return_the_same_array_each_time(clip, tmp_path):
    buffer = np.empty((5, 160, 192, 3), np.uint8)

    def reuse(frames):
        buffer[...] = frames.data
        return buffer

    mediaio.transcode(clip, tmp_path / "out.mp4", fn=reuse, chunk_size=5, **FAST)
    assert codes(tmp_path / "out.mp4") == list(range(FRAMES))


@pytest.mark.parametrize(
    ("how", "fn"),
    [
        heavy({"format": "bgr"}, lambda data: data),
        ({"format": "yuv", "layout": "NCHW"}, lambda data: data),
        ({"dtype": "float32", "layout": "NCHW"}, lambda data: data.repeat(2, 2).repeat(2, 3)),
        ({"format": "rgba", "dtype": "uint16"}, lambda data: data[..., :3]),
        heavy({"transforms": [T.Normalize([0.5], [0.25])], "dtype": "float32"}, lambda data: data / 4 + 0.5),
        ({}, host),
    ],
)
@pytest.mark.one_in(2)
def test_other_kinds_of_array(clip, tmp_path, device, how, fn):
    mediaio.transcode(
        clip, out := tmp_path / "out.mp4", fn=lambda frames: fn(frames.data), stop=0.2, device=device, **how
    )
    stream = stream_of(out)
    pictures = decoded(out, (stream["height"], stream["width"], 3))
    assert (barcodes(pictures), stream["pix_fmt"]) == ([0, 1, 2, 3, 4], "yuv420p")
    np.testing.assert_allclose(media.read_colours(pictures[0]), media.barcodes.PATCHES, atol=6)


@pytest.mark.cuda
def test_fn_may_use_torch_on_a_stream_of_its_own(clip, tmp_path):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        mediaio.transcode(clip, tmp_path / "out.mp4", fn=lambda f: torch.from_dlpack(f).float() / 255, device="cuda")
    assert codes(tmp_path / "out.mp4") == list(range(FRAMES))


@pytest.mark.cuda
def test_nvenc_is_used_where_it_exists(clip, tmp_path):
    has_nvenc = any(limits.codec == "h264" for limits in mediaio.cuda.capabilities().encoders)
    for how in ({}, {"filter": "null"}):
        result = mediaio.transcode(clip, tmp_path / "out.mp4", device="cuda", **how)
        assert result.encoder.hardware == has_nvenc
        assert has_nvenc or "NVENC" in result.encoder.reason
        assert codes(tmp_path / "out.mp4") == list(range(FRAMES))


@pytest.mark.heavy
def test_a_mask_is_written_as_grey(clip, tmp_path):
    mediaio.transcode(clip, out := tmp_path / "out.mp4", fn=lambda frames: frames.data[..., 1], stop=0.1, **FAST)
    assert media.read_colours(decoded(out, (160, 192, 3))[0])[1] == pytest.approx([200] * 3, abs=4)


def test_resizing_agrees_with_ffmpeg(clip, tmp_path, device):
    mediaio.transcode(clip, out := tmp_path / "out.mkv", transforms=[T.Resize(80)], codec="ffv1", device=device)
    scaled = ffmpeg("-i", clip, "-vf scale=96:80:flags=bilinear+accurate_rnd -f rawvideo -")
    expected = np.frombuffer(scaled, np.uint8).reshape(-1, 120, 96).astype(int)
    assert abs(decoded(out, (120, 96), "yuv420p") - expected)[:, :80].max() <= 2


@pytest.mark.parametrize(("name", "width"), [("out.mp4", 116), ("out.webm", 115)])
@pytest.mark.heavy
def test_a_side_that_a_resize_leaves_open_is_made_even_where_it_must_be(clip, tmp_path, name, width):
    mediaio.transcode(clip, tmp_path / name, transforms=[T.Resize(96)], stop=0.04, audio=False)
    assert stream_of(tmp_path / name)["width"] == width


@pytest.mark.parametrize(
    ("chain", "sizes"),
    [
        ([T.Resize(max_pixels=75 * 91), T.Grayscale()], {(74, 90)}),
        ([T.Resize(96), T.ColorJitter(0.1)], {(96, 116)}),
        ([T.RandomResize(51, 54)], {(52, 62), (54, 64)}),
    ],
)
def test_sizes_from_a_budget_or_by_chance_are_even_too(clip, tmp_path, chain, sizes):
    mediaio.transcode(clip, out := tmp_path / "out.mp4", transforms=chain, stop=0.04, audio=False)
    assert mediaio.read_video(out).data.shape[1:3] in sizes


@pytest.mark.parametrize("step", [T.ColorJitter(0.4, 0.4, 0.4, 0.3), T.Grayscale(), T.Grayscale(3)], ids=repr)
def test_colours_are_adjusted_as_a_reader_does(clip, tmp_path, device, step):
    how = {"transforms": step, "seed": 1, "stop": 0.2, "device": device}
    mediaio.transcode(clip, out := tmp_path / "out.mkv", codec="ffv1", pixel_format="yuv444p", audio=False, **how)
    assert abs(mediaio.read_video(out).data.astype(int) - host(mediaio.read_video(clip, **how).data)).max() <= 3


def test_a_letterbox_is_filled_with_its_colour(clip, tmp_path, device):
    box = T.Letterbox((96, 192), fill=(200, 0, 0))
    mediaio.transcode(clip, out := tmp_path / "out.mp4", transforms=[box], stop=0.1, device=device)
    assert decoded(out, (96, 192, 3))[0, 48, 8] == pytest.approx([200, 0, 0], abs=4)


@pytest.mark.parametrize("how", [{}, {"fn": lambda frames: frames.data}])
def test_a_filter_may_change_the_rate_and_the_size(clip, tmp_path, device, how):
    graph = [mediaio.Filter("fps", fps=5), "scale=96:80"]
    mediaio.transcode(clip, out := tmp_path / "out.mp4", filter=graph, start=1, audio=False, device=device, **how)
    assert codes(out) == list(range(27, 75, 5))
    np.testing.assert_allclose(frame_times(out), np.arange(10) / 5, atol=1e-6)
    assert float(ffprobe(out)["format"]["duration"]) == pytest.approx(2)


@pytest.mark.heavy
def test_a_filter_that_works_in_rgb_does_not_change_the_files_format(clip, tmp_path):
    mediaio.transcode(clip, out := tmp_path / "out.mp4", filter="lutrgb", stop=0.1)
    assert stream_of(out)["pix_fmt"] == "yuv420p"
    np.testing.assert_allclose(media.read_colours(decoded(out, (160, 192, 3))[0]), media.barcodes.PATCHES, atol=6)


@pytest.mark.parametrize("piped", [False, True])
def test_decoding_and_encoding_go_on_while_fn_works_but_only_so_far(clip, tmp_path, monkeypatch, piped):
    monkeypatch.setenv("MEDIAIO_READ_AHEAD_MB", "0")
    counts = {"decoded": 0, "encoded": 0}

    def counted(target, name, key):
        real = getattr(target, name)

        def call(*arguments):
            result = real(*arguments)
            counts[key] += len(arguments[4]) if name == "trace" else 1
            return result

        monkeypatch.setattr(target, name, call)

    monkeypatch.setattr("mediaio._runtime.tracing.is_on", lambda: True)
    counted(*(OpenDecoder, "show") if piped else (DecodeJob, "trace"), "decoded")
    counted(mediaio._write.video_encoder.VideoEncoder, "write", "encoded")

    def wait_for_the_others(frames):
        first, deadline = int(frames.indices[0]), time.monotonic() + 60
        while counts["decoded"] < min(first + 10, FRAMES) or counts["encoded"] < first - 1:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        time.sleep(0.005)
        assert counts["decoded"] <= first + 15 + piped  # A pipe's chunk waits for the frame that ends it.
        return frames

    source = Pipe(index_first(clip.read_bytes())) if piped else clip
    assert mediaio.transcode(source, tmp_path / "out.mp4", fn=wait_for_the_others, chunk_size=5).frames == FRAMES
