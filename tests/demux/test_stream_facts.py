"""What `probe` tells beyond a container's plain header: the real frame rate, field order, HDR metadata and layout."""

import json

import pytest

import mediaio
from mediaio._cli.main import main
from tests.demux.support import STSD, box, content, ffprobe, recorder, with_content
from tests.helpers import Pipe
from tests.io.support import ffmpeg
from tests.media import makers, mp4

PICTURE = "-f lavfi -i testsrc2=s=64x64:d=0.2"
HDR10 = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=900,300"


def video_infos(path):
    with mediaio.VideoReader(path) as video:
        return mediaio.probe(path).video, mediaio.probe(Pipe(mp4_for_pipe(path))).video, video.info


def mp4_for_pipe(path):
    return mp4.index_first(path.read_bytes()) if path.suffix in (".mp4", ".mov") else path.read_bytes()


def printed(capsys, *arguments):
    assert not main(["probe", *map(str, arguments)])
    return capsys.readouterr().out


@pytest.mark.parametrize(("rate", "codec"), [(30, "libvpx -deadline realtime"), (15, "libx264"), (60, "libx264 -bf 0")])
def test_a_recorders_clock_is_not_its_frame_rate(tmp_path, rate, codec, capsys):
    path = tmp_path / "a.mkv"
    makers.ffmpeg(*f"{recorder(rate, 0.3)} -c:v {codec} -live 1".split(), str(path))
    assert ffprobe(path)["streams"][0]["r_frame_rate"] == "1000/1"
    assert [info.fps for info in video_infos(path)] == pytest.approx([rate] * 3, rel=0.02)
    assert f" {rate} fps" in printed(capsys, path)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.avi"])
@pytest.mark.parametrize("rate", [240, 1000])
def test_a_high_speed_cameras_rate_is_kept(tmp_path, name, rate):
    path = ffmpeg(f"-f lavfi -i testsrc=s=32x32:r={rate}:d=0.1 -c:v mjpeg", tmp_path / name)
    assert mediaio.probe(path).video.fps == pytest.approx(rate, rel=0.01)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.mkv", "libx264"), ("a.mpg", "mpeg2video")]
)
@pytest.mark.parametrize("first", ["t", "b", None])
@pytest.mark.one_in(2)
def test_field_order(tmp_path, name, codec, first, capsys):
    fields = f"-vf setfield={first}ff -flags +ilme+ildct" if first else ""
    fields += f" -x264-params {first}ff=1" if first and codec == "libx264" else ""
    path = ffmpeg(f"{PICTURE} {fields} -c:v {codec}", tmp_path / name)
    expected = ffprobe(path)["streams"][0]["field_order"]
    assert expected.startswith(first or "progressive")
    assert [info.field_order for info in video_infos(path)] == [expected] * 3
    assert ("interlaced" in printed(capsys, path)) == bool(first)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_hdr10_metadata(tmp_path, name, capsys):
    path = ffmpeg(f"{PICTURE} -pix_fmt yuv420p10le -c:v libx265 -x265-params 'log-level=0:{HDR10}'", tmp_path / name)
    for info in video_infos(path):
        assert info.mastering_display == mediaio.MasteringDisplay(
            **{"red_x": 0.68, "red_y": 0.32, "green_x": 0.265, "green_y": 0.69, "blue_x": 0.15, "blue_y": 0.06},
            **{"white_point_x": 0.3127, "white_point_y": 0.329, "max_luminance": 1000, "min_luminance": 0.005},
        )
        assert info.content_light_level == mediaio.ContentLightLevel(max_content=900, max_average=300)
    assert "mastered at 0.005 to 1000 nits, MaxCLL 900, MaxFALL 300" in printed(capsys, path)
    assert json.loads(printed(capsys, "--json", path))["video"]["content_light_level"]["max_content"] == 900


def test_dolby_vision(tmp_path, capsys):
    path = ffmpeg(f"{PICTURE} -c:v libx265 -x265-params log-level=0", tmp_path / "a.mp4")
    info = mediaio.probe(path).video
    assert info.dolby_vision is info.mastering_display is info.content_light_level is None
    table = content(data := path.read_bytes(), STSD)
    record = box("dvvC", b"\1\0", (8 << 9 | 4 << 3 | 0b101).to_bytes(2), b"\x40", bytes(19))
    path.write_bytes(with_content(data, STSD, table[:8] + box(table[12:16].decode(), table[16:], record)))
    for info in video_infos(path):
        dolby = info.dolby_vision
        assert (dolby.profile, dolby.level, dolby.bl_signal_compatibility_id) == (8, 4, 4)
    assert "Dolby Vision profile 8.4" in printed(capsys, path)


@pytest.mark.parametrize(
    ("name", "layout"),
    [("a.wav", "quad"), ("a.flac", "5.1(side)"), ("a.m4a", "5.1"), ("a.ac3", "2.1"), ("a.ogg", "mono")],
)
def test_channel_layout(tmp_path, name, layout, capsys):
    path = ffmpeg(f"-f lavfi -i 'sine=d=0.1:r=48000,aformat=channel_layouts={layout}'", tmp_path / name)
    with mediaio.AudioReader(path) as audio:
        assert mediaio.probe(path).audio.channel_layout == audio.info.channel_layout == layout
    assert f"48000 Hz, {layout}" in printed(capsys, path)


@pytest.mark.parametrize(("name", "known", "tag"), [("a.avi", b"MJPG", "Qx7z"), ("a.mkv", b"V_MJPEG", "V_QX7ZZ")])
def test_an_unknown_codec_is_named_by_its_tag(tmp_path, capsys, name, known, tag):
    path = ffmpeg(f"{PICTURE} -f lavfi -i sine=d=0.2 -c:v mjpeg -c:a pcm_s16le", tmp_path / name)
    path.write_bytes(path.read_bytes().replace(known, tag.encode()))
    assert mediaio.probe(path).streams[0].codec_tag == tag
    assert tag in printed(capsys, path)
    for source in (path, Pipe(path.read_bytes())):
        with pytest.raises(mediaio.FormatError, match=tag):
            mediaio.read_video(source)
    with pytest.raises(mediaio.FormatError, match=tag):
        mediaio.transcode(path, tmp_path / "b.mp4")
    assert len(mediaio.read_audio(path).data) == 8820
