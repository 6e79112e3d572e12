"""What mypy makes of users' programs, and that the types say what the code takes."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import mediaio
import mediaio.typing as types
from mediaio._convert.array_format import CHANNELS, LAYOUTS, PEAKS
from mediaio._decode.decode_options import MATRICES
from mediaio._read import audio_settings
from mediaio._transform_checks import INTERPOLATIONS
from mediaio._write import write_functions, writer_keywords

RIGHT = """
from typing import Unpack, assert_type
import numpy as np
import mediaio
from mediaio import samplers, transforms as T
from mediaio.typing import Pixels, VideoReaderOptions

def first(path: str, **options: Unpack[VideoReaderOptions]) -> mediaio.Frames:
    return mediaio.read_video(path, **options)[0]

video = mediaio.VideoReader("a", format="bgr", layout="CNHW", dtype=np.float32, color_matrix="auto")
assert_type(video[0], Pixels)
assert_type(next(iter(video)), Pixels)
assert_type(mediaio.read_clip("a", dtype="float16", sample_rate=1).video.data, Pixels)
assert_type(mediaio.read_image("a", transforms=[T.Resize(8, "bicubic")]), Pixels)
assert_type(mediaio.read_images(["a"], stack=False), list[Pixels])
assert_type(mediaio.read_many(["a", mediaio.Segment("a")], seed=1), list[mediaio.Frames])
assert_type(mediaio.read_many([mediaio.Group({"b": "a"})]), list[dict[str, mediaio.Frames]])
assert_type(next(iter(mediaio.ClipLoader(["a"], samplers.All(), layout="NCHW"))), mediaio.Batch)
mediaio.read_images(["a"]).shape
mediaio.AudioLoader(["a"], sample_rate=1, dtype=np.dtype("int16"), on_error="silence")
mediaio.write_video("a", video, 30, format="bgr", overwrite=False)
mediaio.concat(["a"], "b", fps=30, stop=1, codec="smart", audio=mediaio.Segment("a"))
mediaio.split("a", [(0, None)], "%d", fps=30, crf=20)
mediaio.write_hls("a", "b", start=1, fps=30, progress=print)
"""
WRONG = """
mediaio.VideoReader("a", format="RBG")
mediaio.read_video("a", format="RBG")
mediaio.read_video("a", formt="rgb")
mediaio.read_clip("a", layout="THWC")
mediaio.read_image("a", dtype="float64")
mediaio.read_images(["a"], on_error="silence")
mediaio.read_many(["a"], color_matrix="709")
mediaio.read_audio("a", dtype="uint8")
mediaio.read_audio("a", sample_rate="16k")
mediaio.ClipLoader(["a"], format="RBG")
mediaio.ClipLoader(["a"], on_failure="ignore")
mediaio.AudioLoader(["a"], sample_rate=1, layout="NCHW")
mediaio.write_video("a", video, 30, layout="CNHW")
mediaio.transcode("a", "b", format="RBG")
mediaio.concat(["a"], "b", crf="20")
mediaio.split("a", [(0, 1)], "%d", start=1)
mediaio.write_hls("a", "b", bitrate="1M")
mediaio.Writer("a").add_video(30, format="RBG")
mediaio.FilterGraph("hflip", format="RBG")
T.Resize(8, "cubic")
video.transforms = []
video[0].shap
"""


def test_mypy_refuses_mistakes_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    (program := tmp_path / "program.py").write_text(RIGHT + WRONG)
    # From the root, where the linters have filled mypy's cache.
    run = subprocess.run(
        [sys.executable, "-m", "mypy", program], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    lines = ["", *(RIGHT + WRONG).splitlines()]
    refused = {lines[int(number)] for number in re.findall(r"program\.py:(\d+): error", run.stdout)}
    assert refused == set(WRONG.strip().splitlines()), run.stdout + run.stderr


def keywords(*kinds):
    found = (each for kind in kinds for each in inspect.signature(kind).parameters.values())
    return {each.name for each in found if each.kind is each.KEYWORD_ONLY} - {"items"}  # another name for `sources`


def test_the_typed_keywords_are_those_of_the_signatures():
    assert set(types.VideoReaderOptions.__annotations__) == keywords(mediaio.VideoReader)
    assert set(types.AudioReaderOptions.__annotations__) == keywords(mediaio.AudioReader)
    assert set(types.ClipLoaderOptions.__annotations__) == keywords(mediaio.VideoReader, mediaio.ClipLoader)
    assert set(types.AudioLoaderOptions.__annotations__) == keywords(mediaio.AudioReader, mediaio.AudioLoader)
    assert set(types.TranscodeOptions.__annotations__) == keywords(mediaio.transcode)
    written = {*write_functions.VIDEO_ARGUMENTS, *write_functions._WRITER_ARGUMENTS}
    assert set(writer_keywords.PictureKeywords.__annotations__) == written


def test_the_literals_are_the_choices_that_are_accepted():
    assert set(get_args(types.Format)) == set(CHANNELS)
    assert get_args(types.Layout) == LAYOUTS
    assert set(get_args(types.ColorMatrix)) == {"auto", *MATRICES}
    assert get_args(get_args(types.VideoDType)[0]) == tuple(PEAKS)
    assert get_args(get_args(types.AudioDType)[0]) == audio_settings._DTYPES
    assert get_args(get_args(types.Interpolation)[0]) == INTERPOLATIONS
