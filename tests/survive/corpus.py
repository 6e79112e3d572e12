"""The files that the checks start from."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import media
from tests.audio import cases as audio

# One of each codec that NVDEC takes, in containers that frame it differently.
FOR_NVDEC = (
    "plain", "h264_open_gop_ts", "slices", "hevc_open_gop", "hevc_open_gop_ts", "bt2020_10bit", "ivf", "vp8_altref",
    "raw_mpeg2", "mpeg4_bframes", "bt601_full", "size_change",
)  # fmt: skip


def _made(make, names):
    def attempt(name):
        try:
            return make(name)
        except pytest.skip.Exception:  # this ffmpeg lacks the encoder
            return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [path for path in pool.map(attempt, names) if path is not None]


def videos(names=media.CASES):
    return _made(lambda name: media.get(name).path, names)


def sounds(names=audio.CASES):
    return _made(audio.path_of, names)
