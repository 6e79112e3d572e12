"""VideoReader's filter=."""

import pickle
import subprocess

import numpy as np
import pytest

import mediaio
from mediaio import Filter
from mediaio import transforms as T
from tests import media
from tests.helpers import Pipe, host, in_order, open_case


def by_ffmpeg(name, graph, like):
    command = ["ffmpeg", "-v", "error", "-i", media.get(name).path, "-vf", graph, "-fps_mode", "passthrough"]
    raw = subprocess.run([*command, "-f", "rawvideo", "-"], capture_output=True, check=True).stdout
    return np.frombuffer(raw, np.uint8).reshape(like.shape)


@pytest.mark.parametrize(
    ("name", "graph"),
    [
        ("plain", "crop=100:50:t*10:8,negate"),
        ("vfr", "drawbox=4:4:40:40:red:fill:enable='between(t,0.4,1)'"),
        ("rotate_90", "crop=32:64:0:0"),
        ("antitransposed", "crop=32:64:0:0"),
        ("plain", "fade=t=out:st=1:d=1"),
        ("plain", "split[a][b];[b]scale=32:32[c];[a][c]overlay=x=t*20"),
        ("plain", "color=red:s=16x16[box];[in][box]overlay=8:8:shortest=1"),
    ],
)
@pytest.mark.one_in(2)
def test_any_way_of_asking_gives_what_the_ffmpeg_command_gives(name, graph, device, many_cores):
    graph += ",format=rgb24"
    with open_case(name, filter=graph, device=device) as video:
        frames = in_order(video)
        np.testing.assert_array_equal(frames, by_ffmpeg(name, graph, frames))
        order = np.random.default_rng(0).permutation(len(video))[:12]
        np.testing.assert_array_equal([host(video[i]) for i in order], frames[order])
        with pickle.loads(pickle.dumps(video)) as copy:
            np.testing.assert_array_equal(host(copy[order]), frames[order])


@pytest.mark.parametrize(
    "name", ["bt709", "bt601_full", "bt2020_10bit", "gray", "pal8", "alpha", "rotate_270", "matrix_change", "odd_size"]
)
def test_a_filter_that_does_nothing_changes_nothing(name):
    with open_case(name, format="rgba") as plain, open_case(name, format="rgba", filter="null") as filtered:
        np.testing.assert_array_equal(filtered[:], plain[:])


@pytest.mark.parametrize("name", ["size_change", "depth_change", "format_change"])
def test_the_filter_sees_one_format(name):
    with open_case(name, filter="hflip") as video:
        assert [media.read_barcode(frame[:, ::-1]) for frame in video] == media.get(name).barcodes


def test_a_pipe_is_filtered_alike():
    path, graph = media.get("vfr_mkv").path, Filter("crop", 64, 64, "t*20", 0)
    piped = mediaio.read_video(Pipe(path.read_bytes()), filter=graph)
    np.testing.assert_array_equal(piped.data, mediaio.read_video(path, filter=graph).data)


def test_transforms_come_after_the_filter_and_the_matrix_before():
    options = {"color_matrix": "bt709", "layout": "NCHW"}
    with open_case("plain", **options) as plain:
        expected = plain[3][:, :, ::-1][:, 2:12, 4:24]
    with open_case("plain", filter="hflip", transforms=T.Crop(2, 4, 10, 20), **options) as video:
        np.testing.assert_array_equal(video[3], expected)


@pytest.mark.parametrize(
    "graph",
    [
        "fps=5", "select='lt(t,100)'", "hflip,trim=0:100", "tmix", "yadif", "hqdn3d", "crop=8:8:n:0", "fade=out:60:9",
        "noise=alls=9:allf=t", "negate=enable='gt(n,50)'", "normalize=smoothing=5", "color[a];[a][in]overlay",
    ],
)  # fmt: skip
def test_filters_that_need_other_frames_are_refused(graph):
    with pytest.raises(mediaio.FilterError, match=r"StreamReader and mediaio\.FilterGraph"):
        open_case("plain", filter=graph)


@pytest.mark.parametrize(
    ("graph", "message"), [("hflp", "'hflip'"), ("volume=2", "one video input"), ("split", "one video output")]
)
def test_mistakes_name_the_source(graph, message):
    with pytest.raises(mediaio.FilterError, match=f"plain.*{message}"):
        open_case("plain", filter=graph)


def test_a_state_from_before_filters_opens():
    with open_case("plain", filter="negate") as video, open_case("plain") as plain:
        state = video.__getstate__()
        del state["settings"]["filter"]
        old = mediaio.VideoReader.__new__(mediaio.VideoReader)
        old.__setstate__(state | {"version": 1})
        np.testing.assert_array_equal(old[5], plain[5])


@pytest.mark.cuda
def test_the_cost_on_a_gpu_is_explained():
    with open_case("plain", filter="hflip", device="cuda") as video:
        assert not video.decoder.hardware and "filter=" in video.decoder.reason
