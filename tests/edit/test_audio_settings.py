"""Audio arguments either take effect or are warned of."""

import io
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mediaio
from tests.audio.cases import decode, ffmpeg


def test_audio_arguments_without_audio_warn(tmp_path):
    ffmpeg("-f lavfi -i color=s=32x32:d=0.2 -pix_fmt yuv420p", mute := tmp_path / "mute.mp4")
    given = {"audio_filter": "amovie=m.wav", "audio_codec": "aac", "audio_bit_rate": 64000, "sample_rate": 8000}
    for name, value in (given | {"channels": 1, "audio_options": {"cutoff": 4000}}).items():
        with pytest.warns(mediaio.MediaWarning, match=f"mute.mp4 has no audio, so {name} can have no effect"):
            mediaio.transcode(mute, tmp_path / "out.mp4", codec="copy", **{name: value})
    with pytest.warns(mediaio.MediaWarning, match="audio_stream can have no effect"):
        mediaio.transcode(mute, tmp_path / "out.mp4", codec="copy", audio=False, audio_stream=1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"codec": "pcm_mulaw", "bit_rate": 32000},
        {"codec": "wavpack", "bit_rate": 32000},
        {"codec": "aac", "bit_rate": 32000, "options": {"b": 16000}},
        {"codec": "aac", "bit_rate": 32000, "options": {"flags": "+qscale", "global_quality": 118}},
        {"codec": "aac", "options": {"global_quality": 118}},
    ],
)
def test_a_setting_that_the_encoder_ignores_warns(arguments):
    with pytest.warns(mediaio.MediaWarning, match="has no effect"):
        mediaio.write_audio(io.BytesIO(), np.zeros(800), 8000, container="matroska", **arguments)


@pytest.mark.parametrize(
    ("count", "rate", "graph"), [(1, 16000, None), (10, 16000, "anull"), (70, 16000, None), (22, 96000, None)]
)
def test_a_few_samples_are_resampled_like_many(count, rate, graph, tmp_path):
    mediaio.write_audio(source := tmp_path / "a.wav", np.full(count, 0.5), 48000)
    mediaio.transcode(source, path := tmp_path / "b.wav", sample_rate=rate, audio_filter=graph)
    assert_allclose(decode(path), np.full((math.ceil(count * rate / 48000), 1), 0.5), atol=1e-3)


def test_a_few_samples_reach_an_encoder_that_lacks_their_rate(tmp_path):
    mediaio.write_audio(path := tmp_path / "a.ac3", [np.full(5, 0.5)] * 2, 22050)
    assert np.abs(decode(path)).max() > 0.2


@pytest.mark.parametrize("way", ["transcode", "write_audio", "read_audio", "FilterGraph"])
def test_a_filter_that_goes_frame_by_frame_acts_on_time(tmp_path, way):
    samples, mute = np.full((4 * 48000, 1), 0.5, np.float32), "volume=0:enable='between(t,2.2,2.8)'"
    mediaio.write_audio(source := tmp_path / "in.wav", samples, 48000)
    if way == "FilterGraph":
        found = mediaio.FilterGraph(mute, sample_rate=48000)(samples)
    elif way == "read_audio":
        found = mediaio.read_audio(source, filter=mute).data
    elif way == "transcode":
        mediaio.transcode(source, found := tmp_path / "out.wav", audio_filter=mute)
    else:
        mediaio.write_audio(found := tmp_path / "out.wav", samples, 48000, filter=mute)
    muted = np.flatnonzero((found if isinstance(found, np.ndarray) else decode(found)) == 0) / 48000
    assert_allclose(muted[[0, -1]], [2.2, 2.8], atol=0.025)
