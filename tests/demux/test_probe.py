import dataclasses
import json
import logging
import os
import pickle
import struct
import subprocess
import sys

import pytest

import mediaio
from mediaio._demux.stream_choice import choose_stream
from tests.io.support import ffmpeg, opened, packets

PICTURE = "-f lavfi -i testsrc2=s=64x48:d=0.2"


def ffprobe(path):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", str(path)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@pytest.mark.parametrize("name", ["late.mp4", "fragmented.mp4", "a.mkv", "a.ts"])
def test_agrees_with_ffprobe(clips, name):
    info, expected = mediaio.probe(clips / name), ffprobe(clips / name)
    assert info.format == expected["format"]["format_name"]
    assert info.duration == pytest.approx(float(expected["format"]["duration"]))
    assert info.metadata == expected["format"].get("tags", {})
    video, audio = info.video, info.audio
    assert info.streams == (video, audio)
    assert (video.height, video.width, video.codec, video.pixel_format) == (120, 160, "h264", "yuv420p")
    assert video.fps == pytest.approx(25, abs=0.3)
    assert (video.bit_depth, video.rotation, video.color_space) == (8, 0, None)
    assert (audio.sample_rate, audio.channels, audio.codec) == (16000, 1, "aac")


def test_is_frozen_plain_data(clips):
    info = mediaio.probe(clips / "a.mp4")
    assert json.loads(json.dumps(info.to_dict())) == info.to_dict()
    assert info.to_dict()["streams"][0] == info.to_dict()["video"] == info.video.to_dict()
    assert hash(pickle.loads(pickle.dumps(info))) == hash(info)
    with pytest.raises(dataclasses.FrozenInstanceError):
        info.video.width = 1


def test_colour_depth_and_aspect(tmp_path):
    tags = "setparams=colorspace=bt2020nc:range=pc:color_primaries=bt2020:color_trc=smpte2084"
    video = mediaio.probe(
        ffmpeg(f"{PICTURE} -vf setsar=2,format=yuv422p10le,{tags} -color_range pc -c:v ffv1", tmp_path / "a.mkv")
    ).video
    assert (video.pixel_format, video.bit_depth, video.pixel_aspect_ratio) == ("yuv422p10le", 10, 2)
    assert (video.color_space, video.color_range) == ("bt2020nc", "pc")
    assert (video.color_primaries, video.color_transfer) == ("bt2020", "smpte2084")


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("cosine", "sine"), [(1, 0), (0, 1), (-1, 0), (0, -1)])
@pytest.mark.one_in(2)
def test_rotation_is_ffprobes(files, tmp_path, cosine, sine, mirrored):
    data, flip = bytearray(files["a.mp4"]), -1 if mirrored else 1
    matrix = [value << 16 for value in (flip * cosine, sine, 0, flip * -sine, cosine)]
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *matrix)
    (tmp_path / "a.mp4").write_bytes(data)
    side_data = ffprobe(tmp_path / "a.mp4")["streams"][0].get("side_data_list", [{"rotation": 0}])
    video = mediaio.probe(data).video
    assert (video.rotation, video.mirrored) == (side_data[0]["rotation"] % 360, mirrored)
    assert (video.height, video.width) == ((160, 120) if sine else (120, 160))


def test_cover_art_is_not_video(tmp_path):
    cover = ffmpeg(f"{PICTURE} -frames:v 1", tmp_path / "cover.jpg")
    song = ffmpeg(
        f"-f lavfi -i sine=d=0.2 -i {cover} -map 0 -map 1 -c:v copy -disposition:v attached_pic", tmp_path / "a.m4a"
    )
    info = mediaio.probe(song)
    assert info.video is None and info.audio.index == 0 and info.streams[1].attached_picture
    with opened(song) as container:
        headers = container.streams()
    with pytest.raises(mediaio.NoSuchStreamError, match=r"0: audio \(aac\), 1: cover art \(mjpeg\).*stream=1"):
        choose_stream(headers, "video", None, "song")
    assert choose_stream(headers, "video", 1, "song") is headers[1]
    for stream in (0, 2, -1):
        with pytest.raises(mediaio.NoSuchStreamError, match="Its streams are"):
            choose_stream(headers, "video", stream, "song")
    with pytest.raises(mediaio.ArgumentTypeError):
        choose_stream(headers, "video", "1", "song")


def test_the_default_stream_is_preferred(tmp_path):
    path = ffmpeg(f"{PICTURE} -map 0 -map 0 -disposition:0 0 -disposition:1 default -c:v ffv1", tmp_path / "a.mkv")
    assert mediaio.probe(path).video.index == 1


def test_tags_in_any_encoding(files):
    assert mediaio.probe(files["a.mkv"]).metadata["title"] == "Café"
    assert mediaio.probe(files["a.mkv"].replace("Café".encode(), b"Caf\xe9s")).metadata["title"] == "Cafés"


@pytest.mark.parametrize(
    "name", ["pipe:0", "concat:a|b.jpg", "%d.jpg", "a*?{.jpg", "-i.txt", "видео #1.jpg", os.fsdecode(b"caf\xe9.jpg")]
)
@pytest.mark.one_in(2)
def test_a_file_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    picture = ffmpeg(f"{PICTURE} -frames:v 1", tmp_path / "1.jpg").read_bytes()
    (tmp_path / "1.jpg").rename(name)
    assert [packet[2] for packet in packets(name)] == [picture]
    assert mediaio.probe((tmp_path / name).as_uri()).video.width == 64


def test_picture_sequences(tmp_path, monkeypatch):
    ffmpeg(PICTURE, tmp_path / "%02d.png")
    folder = tmp_path / "100%d [a]"
    folder.mkdir()
    for picture in tmp_path.glob("*.png"):
        picture.rename(folder / picture.name)
    monkeypatch.chdir(folder)
    assert len(packets("%02d.png", container="image2")) == 5
    assert len(packets("*.png", container="image2", options={"pattern_type": "glob"})) == 5
    assert mediaio.probe("%02d.png", container="image2", options={"framerate": 10}).video.fps == 10
    with pytest.raises(FileNotFoundError):
        mediaio.probe("%02d.png")
    with pytest.raises(FileNotFoundError, match="pattern"):
        mediaio.probe("%03d.png", container="image2")


def test_generated_and_raw_sources():
    assert len(packets("testsrc=d=1:r=7", container="lavfi")) == 7
    with pytest.raises(mediaio.ArgumentError, match="nonsense"):
        mediaio.probe("nonsense", container="lavfi")
    options = {"video_size": "4x2", "pixel_format": "gray"}
    assert len(packets(bytes(24), container="rawvideo", options=options)) == 3


def test_missing_directory_and_empty(tmp_path):
    (tmp_path / "empty.mp4").touch()
    for source, kind, words in [
        (tmp_path / "none.mp4", FileNotFoundError, "none.mp4: no such file"),
        ("", FileNotFoundError, "no such file"),
        (tmp_path, IsADirectoryError, "is a directory"),
        (tmp_path / "empty.mp4", mediaio.FormatError, "empty.mp4 is empty"),
        (b"", mediaio.FormatError, "is empty"),
        ("a\0b", ValueError, "file name"),
        (7, TypeError, "not int"),
    ]:
        with pytest.raises(kind, match=words) as caught:
            mediaio.probe(source)
        assert isinstance(caught.value, mediaio.MediaError)


@pytest.mark.parametrize("extension", ["txt", "nfo", "mp4", "mp3", "jpg", "h264", "bin", "yuv", "gsm"])
def test_text_is_not_media(tmp_path, extension):
    path = tmp_path / f"notes.{extension}"
    path.write_text("Some notes about a video.\n" * 400)
    with pytest.raises(mediaio.FormatError, match="is text"):
        mediaio.probe(path)


@pytest.mark.parametrize("extension", ["mp4", "mkv", "mp3", "jpg", "png", "h264", "bin", "dat"])
def test_noise_is_not_media(tmp_path, extension):
    path = tmp_path / f"noise.{extension}"
    path.write_bytes(bytes(range(256)) * 125)
    with pytest.raises(mediaio.FormatError, match="noise"):
        mediaio.probe(path)


def test_an_unfinished_mp4_is_explained_quietly(files, capfd, caplog):
    with caplog.at_level(logging.ERROR, "mediaio.ffmpeg"), pytest.raises(mediaio.FormatError, match="unfinished"):
        mediaio.probe(files["late.mp4"][:100_000])
    assert "moov atom not found" in caplog.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"options": {"probsize": 1}}, "unknown options: 'probsize'"),
        ({"options": {"probesize": "many"}}, "probesize"),
        ({"options": {"ignore_editlist": "perhaps"}}, "ignore_editlist"),
        ({"options": "probesize=1"}, "must be a dict"),
        ({"container": "mp5"}, "no demuxer named 'mp5'"),
        ({"container": "lavfi"}, "takes a str"),
        ({"timeout": 0}, "more than 0"),
        ({"timeout": "3"}, "number of seconds"),
    ],
)
def test_bad_arguments(files, arguments, words):
    with pytest.raises(mediaio.ArgumentError, match=words):
        mediaio.probe(files["a.mp4"], **arguments)


def test_a_huge_picture_is_not_allocated_and_slow_libraries_are_not_loaded():
    program = """
import re, sys, mediaio
try:
    mediaio.probe(b"P5\\n17000 17000\\n255\\n" + bytes(4096))
except mediaio.LimitError as error:
    assert "limit" in str(error)
else:
    sys.exit("it was accepted")
assert int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) < 200_000
assert not {"ssl", "http.client", "fsspec", "mediaio_ext.core.libraries"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
