"""Every codec in every container gives a reader the colour that was written."""

import numpy as np
import pytest

import mediaio
from tests.edit.support import ffmpeg
from tests.write.support import decoded, error, need

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")
GREEN, SIZE = np.uint8([20, 200, 30]), (144, 256)
COUNT = 12  # FFmpeg does not recognise a shorter transport stream.
PAIRS = {
    "h264": "mp4 mov mkv ts avi flv nut h264",
    "hevc": "mp4 mov mkv ts",
    "vp9": "webm mkv mp4 ivf",
    "av1": "webm mp4 ivf",
    "vp8": "webm ivf",
    "theora": "ogv mkv",
    "mpeg1video": "mpg mkv ts",
    "mpeg2video": "mpg ts mkv mov avi",
    "mpeg4": "avi mp4 mov mkv ts 3gp nut",
    "mjpeg": "avi mov mkv",
    "ljpeg": "avi",
    "prores": "mov mkv",
    "dnxhd": "mov mkv mxf",
    "ffv1": "mkv avi nut",
    "utvideo": "avi mkv",
    "huffyuv": "avi mkv",
    "speedhq": "avi mkv",
    "rawvideo": "avi nut mkv",
    "flv": "flv",
    "wmv2": "wmv",
    "png": "mov",
    None: "y4m gif",
}
QUICK = {("mpeg4", "avi"), ("mpeg4", "mp4"), ("dnxhd", "mov"), ("ffv1", "avi"), (None, "y4m")}
pairs = pytest.mark.parametrize(
    ("codec", "extension"),
    [
        pytest.param(codec, extension, marks=[pytest.mark.heavy] * ((codec, extension) not in QUICK))
        for codec, extensions in PAIRS.items()
        for extension in extensions.split()
    ],
)
TAGS = {
    "bt709": ("bt709", "tv", ":color_primaries=bt709:color_trc=bt709"),
    "only a matrix, and full": ("bt709", "pc", ""),
    "bt2020": ("bt2020nc", "tv", ""),
    "bt601": ("bt470bg", "tv", ""),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("green"), {}
    for name, (matrix, span, more) in TAGS.items():
        convert = f"scale=out_color_matrix={matrix[:6].replace('bt470b', 'bt470')}:out_range={span}:flags=accurate_rnd"
        tags = f"-colorspace {matrix} -color_range {span}" + " -color_primaries bt709 -color_trc bt709" * bool(more)
        paths[name] = folder / f"{len(paths)}.mkv"
        ffmpeg(
            f"-f rawvideo -pix_fmt rgb24 -s {SIZE[1]}x{SIZE[0]} -i -",
            f"-vf {convert},format=yuv420p,setparams=colorspace={matrix}{more} {tags} -c:v ffv1",
            paths[name],
            data=np.broadcast_to(GREEN, (COUNT, *SIZE, 3)).tobytes(),
        )
    return paths


def settings(codec):
    if codec in ("dnxhd", "speedhq", "utvideo"):
        need(codec)
    return {"codec": codec, "options": {"profile": "dnxhr_sq"} if codec == "dnxhd" else None}


def check(path):
    """The two matrices differ by 30 in this colour."""
    assert error(decoded(path, (*SIZE, 3))[0, 70, 70], GREEN) <= 6
    assert error(mediaio.VideoReader(path)[0][70, 70], GREEN) <= 6


@pairs
@pytest.mark.one_in(2)
def test_arrays(tmp_path, codec, extension):
    path = tmp_path / f"out.{extension}"
    mediaio.write_video(path, np.broadcast_to(GREEN, (COUNT, *SIZE, 3)), 25, **settings(codec))
    check(path)


@pairs
@pytest.mark.parametrize("tags", [*list(TAGS)[:2], *(pytest.param(n, marks=pytest.mark.heavy) for n in list(TAGS)[2:])])
@pytest.mark.one_in(2)
def test_transcodes(sources, tmp_path, codec, extension, tags):
    mediaio.transcode(sources[tags], path := tmp_path / f"out.{extension}", **settings(codec))
    check(path)


def test_the_matrix_is_converted_after_a_function_too(sources, tmp_path):
    for format in ("rgb", "yuv"):
        mediaio.transcode(sources["bt709"], tmp_path / "out.avi", fn=lambda frames: frames.data, format=format)
        check(tmp_path / "out.avi")


def test_a_matrix_that_is_insisted_on_and_cannot_be_noted_is_warned_of(sources, tmp_path):
    with pytest.warns(mediaio.MediaWarning, match="colour matrix"):
        mediaio.write_video(tmp_path / "out.avi", np.zeros((1, 16, 16, 3), np.uint8), 25, color_matrix="bt709")
    with pytest.warns(mediaio.MediaWarning, match="colour matrix"):
        mediaio.transcode(sources["bt709"], tmp_path / "out.avi", codec="copy")


@pytest.mark.parametrize(("codec", "matrix"), [("dnxhd", "bt601"), ("speedhq", "bt709"), ("amv", "bt709")])
def test_a_matrix_that_the_codec_cannot_have_gives_way_to_its_own(tmp_path, codec, matrix):
    frames = np.broadcast_to(GREEN, (COUNT, *SIZE, 3))
    with pytest.warns(mediaio.MediaWarning, match="color_matrix has no effect"):
        mediaio.write_video(tmp_path / "out.mkv", frames, 25, color_matrix=matrix, **settings(codec))
    check(tmp_path / "out.mkv")
