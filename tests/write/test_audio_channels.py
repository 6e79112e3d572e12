"""Each channel has a tone of its own, which the ffmpeg command must find in the same channel."""

import warnings

import numpy as np
import pytest

import mediaio
from tests.audio.cases import decode, ffmpeg

RATE = 48000
CHANNELS = {
    "2.1": 3, "3.0": 3, "4.0": 4, "quad": 4, "5.0": 5, "5.0(side)": 5, "5.1(side)": 6, "6.0": 6, "6.1": 7, "7.1": 8,
}  # fmt: skip
EXTENSIONS = {"opus": "opus", "vorbis": "ogg", "aac": "m4a", "ac3": "ac3", "alac": "m4a", "wavpack": "wv"}


def pitches(channels, lfe):
    return [60 if channel == lfe else 400 + 200 * channel for channel in range(channels)]


def tones(wanted):
    return (0.1 * np.sin(2 * np.pi * np.arange(RATE // 5)[:, None] / RATE * wanted)).astype(np.float32)


def heard(path):
    spectrum = np.abs(np.fft.rfft(decode(path)[2400:7200], axis=0)) / 2400
    assert spectrum.max(0).min() > 0.07
    return (10 * spectrum.argmax(0)).tolist()


def source_of(layout, folder):
    wanted = pitches(CHANNELS[layout], {"2.1": 2}.get(layout, 3 if ".1" in layout else None))
    path = folder / "source.wav"
    ffmpeg(f"-f f32le -ar {RATE} -channel_layout {layout} -i -", path, data=tones(wanted).tobytes())
    return path, wanted


@pytest.mark.parametrize(
    ("codec", "layout", "warning"),
    [
        *(("opus", layout, None) for layout in ("5.0", "5.1(side)", "6.1")),
        *(pytest.param("opus", layout, None, marks=pytest.mark.heavy) for layout in ("3.0", "quad", "7.1")),
        ("opus", "2.1", "played as 3.0"),
        ("opus", "6.0", "have no speakers"),
        ("vorbis", "4.0", "played as quad"),
        ("aac", "5.0(side)", None),
        ("ac3", "quad", None),
        ("alac", "quad", "played as 4.0"),
        ("alac", "7.1", "played as 7.1"),
    ],
)
@pytest.mark.one_in(2)
def test_a_transcode_keeps_each_channel_and_warns_if_its_speaker_changes(codec, layout, warning, tmp_path):
    (source, wanted), path = source_of(layout, tmp_path), tmp_path / f"out.{EXTENSIONS[codec]}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mediaio.transcode(source, path, audio_codec=codec)
    assert heard(path) == wanted
    assert [warning in str(one.message) for one in caught] == ([True] if warning else [])


def test_a_full_channel_is_mixed_by_speaker_rather_than_cut_to_its_bass(tmp_path):
    (source, wanted), path = source_of("6.0", tmp_path), tmp_path / "out.ac3"
    with pytest.warns(mediaio.MediaWarning, match="mixed to 5.1"):
        mediaio.transcode(source, path)
    spectrum = np.abs(np.fft.rfft(decode(path)[2400:7200], axis=0)) / 2400
    assert [np.flatnonzero(spectrum[pitch // 10] > 0.02).tolist() for pitch in wanted] == [
        [0], [1], [2], [4, 5], [4], [5],
    ]  # fmt: skip


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("codec", "channels"),
    [
        *(("opus", channels) for channels in (3, 4, 5, 7, 10)),
        *(("alac", channels) for channels in (3, 7, 8)),
        ("aac", 3),
        ("ac3", 3),
        ("wavpack", 10),
    ],
)
@pytest.mark.one_in(2)
def test_an_arrays_channels_come_back_in_order(codec, channels, tmp_path):
    wanted, path = pitches(channels, 3 if channels in (6, 7, 8) else None), tmp_path / f"out.{EXTENSIONS[codec]}"
    mediaio.write_audio(path, tones(wanted), RATE, codec=codec)
    assert heard(path) == wanted


def test_tta_gets_no_more_channels_than_its_decoder_takes(tmp_path):
    samples = np.random.default_rng(0).integers(-9999, 9999, (500, 17), np.int16)
    mediaio.write_audio(path := tmp_path / "out.tta", samples[:, :16], RATE)
    np.testing.assert_array_equal(mediaio.read_audio(path, dtype="int16").data, samples[:, :16])
    with pytest.raises(mediaio.ArgumentError, match="16 channels"):
        mediaio.write_audio(path, samples, RATE)


def test_mixing_gives_a_layout_that_the_encoder_has(tmp_path):
    source, wanted = source_of("5.0", tmp_path)
    mediaio.transcode(source, path := tmp_path / "out.opus", channels=3, audio_filter="volume=2")
    assert heard(path) == wanted[:3]
