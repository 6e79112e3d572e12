"""A short file costs little more than decoding it, and the steps that are spared change no result."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from mediaio._audio import audio_track
from tests.audio.cases import decode, ffmpeg, path_of, scratch
from tests.audio.test_reader import wav


@pytest.mark.parametrize("extension", ["wav", "flac", "mp3"])
def test_a_whole_read_makes_few_python_calls(extension):
    ffmpeg("-f lavfi -i sine=d=5:r=16000", path := scratch(f"speech.{extension}"))
    read_audio(path)  # imports
    events, previous = [], sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        read_audio(path)
    finally:
        sys.setprofile(previous)
    assert events.count("call") < 400


@pytest.mark.parametrize("name", ["wav_plain", "flac", "mp3_gapless", "aac_m4a", "vorbis_ogg"])
def test_the_first_read_goes_on_with_the_decoder_that_opening_used(name, monkeypatch):
    opened, open_decoder = [], audio_track.open_decoder
    monkeypatch.setattr(audio_track, "open_decoder", lambda *arguments: opened.append(1) or open_decoder(*arguments))
    expected = decode(path_of(name))[:30000]
    with AudioReader(path_of(name)) as audio:
        for decoders in (1, 2):
            assert_array_equal(audio[:30000], expected)
            assert len(opened) == decoders


@pytest.mark.parametrize(
    ("codec", "arguments", "silence"),
    [
        ("mp3", "-c:a libmp3lame -b:a 320k -id3v2_version 0 -f mp3", 0),
        ("mp3", "-c:a libmp3lame -b:a 320k -f mp3", 0),
        ("mp2", "-b:a 384k -f mp2", 5000),
        ("ac3", "-b:a 192k -f ac3", 0),
        ("aac", "-b:a 400k -f adts", 0),
        ("aac_latm", "-c:a aac -b:a 400k -f latm", 0),
    ],
)
@pytest.mark.one_in(2)
def test_a_stream_that_poses_as_samples_is_recognised(codec, arguments, silence):
    data = bytes(silence) + ffmpeg("-f lavfi -i anoisesrc=d=1:r=44100:seed=1 -ac 2", arguments, "pipe:1")
    path = wav("posing", np.frombuffer(data + bytes(-len(data) % 4), np.int16).reshape(-1, 2), 44100)
    assert mediaio.probe(path).audio.codec == codec
    assert len(read_audio(path, stop=0.5, on_error="silence")) == 22050


@pytest.mark.parametrize("start", [b"\xff\xfb\x90\x00", b"\x0b\x77\0\0", b"\xf8\x72\x6f\xba", bytes(1 << 17)], ids=len)
def test_samples_that_begin_as_a_stream_does_are_samples(start):
    words = np.frombuffer(start + np.random.default_rng(0).bytes(40000), np.int16)
    path = wav("alike", words.reshape(-1, 2))
    assert_array_equal(read_audio(path).data, decode(path))


@pytest.mark.parametrize(("name", "demuxer"), [("wav_plain", "wav"), ("flac", "flac"), ("opus_ogg", "ogg")])
def test_a_header_counts_for_more_than_an_extension(name, demuxer):
    (path := scratch("misnamed.mp3")).write_bytes(path_of(name).read_bytes())
    assert mediaio.probe(path).format == demuxer


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize(
    "codec", ["pcm_s16le", "pcm_s32le", "pcm_s64le", "pcm_f32le", "pcm_f64le", "pcm_s16le_planar", "pcm_s32le_planar"]
)
@pytest.mark.one_in(8)
def test_every_sample_format_is_scaled_as_ffmpeg_scales_it(codec, channels):
    ffmpeg("-i", path_of("ac3_5_1"), f"-t 0.2 -ac {channels} -c:a {codec}", path := scratch("format.nut"))
    for dtype, raw in (("float32", "f32le"), ("float64", "f64le")):
        assert read_audio(path, dtype=dtype).data.tobytes() == ffmpeg("-i", path, f"-f {raw} pipe:1")


def test_floats_keep_their_bits():
    signalling_nan = np.full(100, 0x7F800001, "<u4").tobytes()
    assert read_audio(signalling_nan, container="f32le").data.tobytes() == signalling_nan
