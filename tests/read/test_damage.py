"""What can't be delivered is an error or a marked frame, never another frame."""

import ctypes
import subprocess
import warnings

import numpy as np
import pytest

import mediaio
from mediaio_ext.decode import software
from tests import media
from tests.helpers import Pipe, barcodes, host, in_child, open_case
from tests.media.damage import packets, spoiled
from tests.media.makers import ffmpeg


@pytest.mark.parametrize("frame", [0, 18, 20, 21, 22, 74])
@pytest.mark.one_in(2)
def test_a_lost_frame_is_named_or_filled_in(frame, device, many_cores):
    data = spoiled("plain", frame, 0)
    with open_case("plain", device=device) as video:
        good = host(video[:])
    if frame == 0:
        # Without its first keyframe this is a capture that begins between keyframes, as it is to the ffmpeg command.
        assert barcodes(mediaio.read_video(data, device=device)) == list(range(18, 75))
        return
    with mediaio.VideoReader(data, device=device) as video:
        assert len(video) == 75
        for read in (lambda: video[frame], lambda: video[:], lambda: list(video)):
            with pytest.raises(mediaio.DecodeError, match=f"frame {frame} ") as caught:
                read()
            assert caught.value.index == frame
        np.testing.assert_array_equal(host(video[[60, 3]]), good[[60, 3]])
    with mediaio.VideoReader(data, device=device, on_error="repeat") as video:
        frames, alone = video.frames(slice(None)), video.frames([frame])
        chunks = list(video.chunks(frame))
    pixels, gop = host(frames.data), slice(frame // 18 * 18, frame // 18 * 18 + 18)
    assert frames.damaged[frame] and alone.damaged[0] and chunks[1].damaged[0]
    assert frames.damaged.sum() == frames.damaged[gop].sum()
    np.testing.assert_array_equal(pixels[frame], pixels[frame - 1])
    assert barcodes(alone) == barcodes(chunks[1])[:1] == barcodes(pixels[[frame - 1]])
    np.testing.assert_array_equal(pixels[~frames.damaged], good[~frames.damaged])


@pytest.mark.parametrize("name", ["plain", "h264_open_gop", "mpeg4_bframes"])
@pytest.mark.parametrize("frame", [18, 22, 23])
@pytest.mark.one_in(2)
def test_concealed_frames_and_their_dependents_are_marked(name, frame, many_cores):
    good = mediaio.read_video(media.get(name).path).data
    with mediaio.VideoReader(spoiled(name, frame, 0.5), on_error="repeat") as video:
        frames = video.frames(slice(None))
        singly = [video.frames([i]) for i in range(74, -1, -1)][::-1]
    assert frames.damaged[frame]
    assert not frames.damaged[:14].any() and not frames.damaged[38:].any()
    np.testing.assert_array_equal(frames.data[~frames.damaged], good[~frames.damaged])
    assert [bool(one.damaged[0]) for one in singly] == frames.damaged.tolist()


@pytest.mark.cuda
@pytest.mark.parametrize("frame", [18, 22, 23])
def test_nvdec_reports_damage_too(frame):
    good = host(mediaio.read_video(media.get("plain").path, device="cuda").data)
    frames = mediaio.read_video(spoiled("plain", frame, 0.5), device="cuda", on_error="repeat")
    assert frames.damaged[frame]
    np.testing.assert_array_equal(host(frames.data)[~frames.damaged], good[~frames.damaged])


def test_a_lost_frame_in_a_pipe():
    data = spoiled("fragmented", 22, 0)
    with pytest.raises(mediaio.DecodeError, match="frame 22 "):
        mediaio.read_video(Pipe(data))
    frames = mediaio.read_video(Pipe(data), on_error="repeat")
    assert len(frames) == 75
    assert frames.damaged[22] and not frames.damaged[36:].any()
    np.testing.assert_array_equal(frames.data[22], frames.data[21])
    assert barcodes(frames.data[~frames.damaged]) == np.flatnonzero(~frames.damaged).tolist()


@pytest.mark.parametrize("name", ["fragmented", "vfr_mkv", "vfr_webm", "avi_dropped", "ts_plain", "flv"])
@pytest.mark.parametrize("keep", [0.41, 0.66, 0.83])
@pytest.mark.one_in(2)
def test_a_truncated_file_has_its_whole_frames_and_warns_once(name, keep):
    path = media.get(name).path
    good = mediaio.read_video(path)
    data, (position, size, _) = path.read_bytes(), packets(path)[int(len(good) * keep)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frames = mediaio.read_video(data[: position + size // 2 + 4])
    assert [(w.category, w.filename) for w in caught] == [(mediaio.MediaWarning, __file__)]
    assert len(frames) == int(len(good) * keep)
    assert not frames.damaged.any()
    places = np.searchsorted(good.pts, frames.pts - 1e-6)
    np.testing.assert_array_equal(frames.data, good.data[places])


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize(
    "name", ["fragmented", "hevc_open_gop_mkv", "ts_plain", "vp9_altref", "av1_webm", "dvd_ps", "xvid_packed", "gif"]
)
@pytest.mark.one_in(4)
def test_random_damage_costs_no_more_frames_than_it_costs_the_ffmpeg_command(name):
    rng, original = np.random.default_rng(1), np.frombuffer(media.get(name).path.read_bytes(), np.uint8)
    command = "ffmpeg -v quiet -threads 1 -i - -map 0:v:0 -fps_mode passthrough -s 1x1 -pix_fmt gray -f rawvideo -"
    readable = 0
    for _ in range(12):
        data = original.copy()
        for at in rng.integers(0, len(data), 4):
            data[at : at + rng.integers(1, 40)] = rng.integers(0, 256)
        expected = len(subprocess.run(command.split(), input=data.tobytes(), capture_output=True).stdout)
        readable += expected > 0
        for source in (data, Pipe(data.tobytes())):
            try:
                frames = mediaio.read_video(source, on_error="repeat")
            except mediaio.NotSeekableError:
                assert isinstance(source, Pipe) and "webm" in media.get(name).path.suffix  # it goes back to resync
            except mediaio.MediaError:
                assert not expected
            else:
                # A packet that damage has split in two, or joined to the next, may be counted either way.
                assert len(frames) >= expected - 1
                assert (np.diff(frames.pts) > 0).all()
    assert readable >= 6


def test_damage_is_marked_after_another_library_has_taken_ffmpegs_log():
    """FFmpeg's JPEG decoder tells of some damage only in the log."""
    data = ffmpeg(*["-f", "lavfi", "-i", "testsrc2=s=160x120:d=1", "-c:v", "mjpeg", "-f", "matroska", "pipe:1"])[0]
    middle, rng = len(data) // 2, np.random.default_rng(0)
    tries = (data[:middle] + bytes(rng.integers(0, 255, 40, np.uint8)) + data[middle + 40 :] for _ in range(100))
    bad = next(each for each in tries if "error" in ffmpeg("-i", "pipe:0", "-f", "null", "-", data=each)[1])
    changed = (mediaio.read_video(bad, on_error="repeat").data != mediaio.read_video(data).data).any((1, 2, 3))
    assert changed.sum() == 1

    def marks():
        avutil, found = ctypes.CDLL(software.__file__), []  # Its dependencies are searched too.
        with mediaio.VideoReader(bad, on_error="repeat") as video:
            for read in (lambda: video.frames(slice(None)), lambda: mediaio.read_video(Pipe(bad), on_error="repeat")):
                avutil.av_log_set_callback(avutil.av_log_default_callback)
                found.append(read().damaged.tolist())
        return found

    assert in_child(marks) == [changed.tolist()] * 2
