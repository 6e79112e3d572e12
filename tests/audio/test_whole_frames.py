"""Only whole frames are decoded or copied. Junk, tags and cuts are told apart, on every path."""

import functools
import io
import subprocess
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import decode, ffmpeg, mostly_heavy, packet_places, scratch
from tests.helpers import Pipe

FILES = {
    "a.mp3": "-write_xing 0", "a.mp2": "", "a.aac": "", "a.ac3": "", "a.eac3": "", "a.dts": "-strict -2", "a.flac": "",
    "a.wav": "", "a.w64": "", "a.aiff": "", "a.au": "", "a.caf": "", "a.voc": "", "a.wv": "", "a.tta": "", "a.wma": "",
    "a.ogg": "-page_duration 100000", "a.opus": "-page_duration 100000", "a.mka": "-c:a aac", "a.ts": "-c:a ac3",
    "a.m4a": "-movflags faststart", "a.mpg": "", "a.nut": "-c:a mp2", "a.thd": "-strict -2",
    "aac.nut": "-c:a aac", "a.latm": "-c:a aac",
}  # fmt: skip
BARE = ["a.mp3", "a.mp2", "a.aac", "a.ac3", "a.eac3", "a.dts", "a.flac"]
ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
JUNK = np.random.default_rng(0).bytes(600)


@functools.cache
def made(name):
    ffmpeg("-f lavfi -i anoisesrc=d=1.6:r=48000:a=0.1:seed=1", FILES[name], path := scratch(f"whole-{name}"))
    return path


def streamed(source):
    reader = mediaio.StreamReader(source)
    reader.add_basic_audio_stream(4096)
    return np.concatenate([chunk for (chunk,) in reader.stream()])


def transcoded(source, container="wav", codec="pcm_f32le"):
    mediaio.transcode(source, out := io.BytesIO(), container=container, audio_codec=codec)
    return out.getvalue()


WAYS = {
    "read_audio": lambda data: read_audio(data).data,
    "pipe": lambda data: read_audio(Pipe(data)).data,
    "StreamReader": streamed,
    "transcode": lambda data: read_audio(transcoded(data)).data,
}


def with_warnings(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return call(*arguments), [str(one.message) for one in caught]


def bytes_of_packets(path):
    bare = "-bsf:a aac_adtstoasc" if path.suffix == ".aac" else ""  # as in any other container
    return ffmpeg("-i", path, f"-map 0:a -c copy {bare} -f data -")


@pytest.mark.parametrize("name", mostly_heavy(FILES, ["a.mp3", "a.ac3", "a.flac", "a.aiff", "a.ogg", "a.wma", "a.nut"]))
@pytest.mark.one_in(2)
def test_a_cut_file_warns_once_and_gives_the_start_of_the_whole(name):
    data, whole = made(name).read_bytes(), decode(made(name))
    for way, read in WAYS.items():
        assert not with_warnings(read, data)[1], way
        left, warned = with_warnings(read, data[: len(data) * 3 // 4 + 1])
        assert len(warned) == 1, way
        assert "truncated" in warned[0]
        assert 0.55 < len(left) / len(whole) < 0.8
        assert_allclose(left[:-2048], whole[: len(left) - 2048], atol=1e-6)
        if name != "a.wma":  # whose decoder ends with half of an overlap
            assert_allclose(left, whole[: len(left)], atol=1e-6)


@pytest.mark.parametrize("name", mostly_heavy([*BARE, "a.wma", "aac.nut"], ["a.ac3", "a.wma", "aac.nut"]))
@pytest.mark.parametrize("given", [bytes, Pipe])
@pytest.mark.one_in(2)
def test_a_partial_frame_is_not_copied(name, given, tmp_path):
    data, copy = made(name).read_bytes(), tmp_path / "copy.mka"
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        mediaio.transcode(given(data[: len(data) * 3 // 4 + 1]), copy, audio_codec="copy")
    sizes, whole = ([size for _, _, size in packet_places(path)] for path in (copy, made(name)))
    assert len(sizes) > len(whole) // 2
    assert sizes == [size - 7 * (name == "a.aac") for size in whole[: len(sizes)]]  # less ADTS's header


@pytest.mark.parametrize("ending", [ID3V1, JUNK], ids=["tag", "junk"])
@pytest.mark.parametrize("name", mostly_heavy(BARE, ["a.mp3", "a.flac"]))
@pytest.mark.one_in(2)
def test_what_follows_the_last_frame_is_neither_decoded_nor_copied(name, ending, tmp_path):
    data, whole, copy = made(name).read_bytes() + ending, decode(made(name)), tmp_path / "copy.mka"
    for way, read in WAYS.items():
        samples, warned = with_warnings(read, data)
        assert_allclose(samples, whole, atol=1e-6, err_msg=way)
        assert all(ending is JUNK and "not audio" in message for message in warned)
    _, warned = with_warnings(mediaio.transcode, data, copy)
    assert bytes_of_packets(copy) == bytes_of_packets(made(name))
    assert len(warned) == (ending is JUNK and name != "a.aac")  # ADTS's demuxer passes over junk by itself


@pytest.mark.parametrize("name", ["a.mp3", "a.aac"])
def test_junk_that_holds_sync_words_is_still_junk(name, tmp_path):
    layer_2, adts = b"\xff\xe4\x22\x79", b"\xff\xf1\x6c\x80\x10\x1f\xfc"  # both at other rates
    data = made(name).read_bytes() + 3 * ((layer_2 if name == "a.mp3" else adts) + JUNK)
    for way, read in WAYS.items():
        samples, warned = with_warnings(read, data)
        assert_allclose(samples, decode(made(name)), atol=1e-6, err_msg=way)
        assert ["not audio" in message for message in warned] == [True]
    with pytest.warns(mediaio.MediaWarning, match="not audio"):
        mediaio.transcode(data, copy := tmp_path / "copy.mka")
    assert bytes_of_packets(copy) == bytes_of_packets(made(name))


@pytest.mark.parametrize(
    ("name", "seed"), [("a.ac3", 8), ("a.eac3", 29), ("a.mp2", 1), ("a.mp3", 35), ("a.latm", 2), ("a.thd", 0)]
)
@pytest.mark.one_in(2)
def test_false_frames_in_trailing_junk_are_neither_sound_nor_damage_nor_a_cut(name, seed):
    sound = made(name).read_bytes() * (2 if name.endswith("ac3") else 1)  # or probing would reach the junk
    data, whole = sound + np.random.default_rng(seed).bytes(20_000), read_audio(sound).data
    for way, read in WAYS.items():
        samples, warned = with_warnings(read, data)
        assert_allclose(samples, whole, atol=1e-6, err_msg=way)
        assert all("not audio" in message for message in warned), way
    if name != "a.thd":
        container = {"a.latm": "mpegts"}.get(name, "matroska")
        copy, _ = with_warnings(transcoded, data, container, "copy")
        assert len(copy) == len(transcoded(sound, container, "copy"))


def test_a_tag_and_junk_between_joined_mp3_files_leave_no_trace_in_a_copy(tmp_path):
    data, copy = made("a.mp3").read_bytes(), tmp_path / "copy.mp4"
    frames = bytes_of_packets(made("a.mp3"))
    with pytest.warns(mediaio.MediaWarning, match="not audio"):
        mediaio.transcode(data + ID3V1 + data + bytes(range(1, 200)) + frames, copy)
    assert bytes_of_packets(copy) == 3 * frames
    assert not subprocess.run(["ffmpeg", "-v", "error", "-i", copy, "-f", "null", "-"], capture_output=True).stderr


@pytest.mark.parametrize(
    ("magic", "speech", "pause", "frame"),
    [
        (b"#!AMR\n", b"\x3c" + bytes(31), b"\x44" + bytes(5) + b"\x7c" * 4, 160),
        (b"#!AMR-WB\n", b"\x04" + bytes(17), b"\x4c" + bytes(5) + b"\x7c" * 3 + b"\x74", 320),
    ],
    ids=["narrow", "wide"],
)
def test_amr_frames_that_stand_for_a_pause_are_silence(magic, speech, pause, frame):
    data = magic + 10 * speech + pause + 10 * speech
    for way, read in WAYS.items():
        samples, warned = with_warnings(read, data)
        assert (len(samples), warned) == (25 * frame, []), way
        assert not samples[10 * frame : 15 * frame].any()
    assert_array_equal(read_audio(transcoded(data, "3gp", "copy")).data, read_audio(data).data)


@pytest.mark.parametrize("name", mostly_heavy(["a.flac", "a.m4a", "a.mka", "a.wv"], ["a.flac", "a.m4a"]))
def test_a_stream_of_which_nothing_decodes_is_an_error(name):
    data = bytearray(made(name).read_bytes())
    for _, position, size in packet_places(made(name)):
        header = {"a.mka": 4, "a.wv": 32}.get(name, 0)
        data[position + header : position + size] = b"\xff" * (size - header)
    for read in (*WAYS.values(), lambda data: len(AudioReader(data, on_error="silence"))):
        with pytest.raises(mediaio.MediaError):
            with_warnings(read, bytes(data))


def test_a_file_of_no_samples_is_no_error(tmp_path):
    ffmpeg("-f lavfi -i anullsrc=cl=mono -t 0", path := tmp_path / "empty.wav")
    assert read_audio(path).data.shape == (0, 1)
