"""What a transcode keeps of its source."""

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from tests import media
from tests.edit.support import (
    FAST,
    FRAMES,
    X264,
    audio_hashes,
    barcoded,
    codes,
    cues,
    ffmpeg,
    ffprobe,
    frame_times,
    heavy,
    kinds,
    packets,
    sound,
    stream_of,
    sweep,
)
from tests.write import support
from tests.write.support import decoded, need

COLOUR = ("pix_fmt", "color_range", "color_space", "color_primaries", "color_transfer")
WAYS = {
    "plain": {},
    "filter": {"filter": "null"},
    "transforms": {"transforms": [T.HorizontalFlip(), T.HorizontalFlip()]},
    "fn": {"fn": lambda frames: frames.data},
    "all": {"filter": "hflip", "transforms": [T.HorizontalFlip()], "fn": lambda frames: frames},
}
every_way = pytest.mark.parametrize(
    "way",
    [
        pytest.param(way, id=name, marks=[pytest.mark.heavy] * (name in ("filter", "transforms")))
        for name, way in WAYS.items()
    ],
)


@pytest.fixture(scope="module")
def hdr(tmp_path_factory):
    path = tmp_path_factory.mktemp("hdr") / "hdr.mp4"
    ramp = "color=s=512x160:d=0.2,format=yuv420p10,geq=200+X:500+Y/4:520,setsar=4/3"
    ramp += ",setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=smpte2084:range=tv"
    tags = "-colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084 -color_range tv"  # for FFmpeg before 7
    ffmpeg("-f lavfi -i", ramp, tags, "-c:v libx265 -x265-params lossless=1:log-level=none -preset ultrafast", path)
    return path


def test_the_video_is_encoded_and_the_audio_copied(clip, tmp_path, device):
    out = tmp_path / "out.mp4"
    result = mediaio.transcode(clip, out, device=device)
    assert codes(out) == list(range(FRAMES))
    assert audio_hashes(out) == audio_hashes(clip)
    np.testing.assert_array_equal(sound(out), sound(clip))
    assert (result.start, result.stop, result.frames) == (0, pytest.approx(3), FRAMES)
    assert result.streams == {0: "encode", 1: "copy"}
    assert result.decoder.hardware == (device == "cuda")
    assert float(ffprobe(out)["format"]["duration"]) == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("way", [heavy("plain"), heavy("filter"), "transforms"])
def test_lossless_settings_keep_every_sample(hdr, clip, tmp_path, device, way):
    for source, format in ((clip, "yuv420p"), (hdr, "yuv420p10le")):
        mediaio.transcode(source, tmp_path / "out.mkv", codec="ffv1", device=device, **WAYS[way])
        assert stream_of(tmp_path / "out.mkv")["pix_fmt"] == format
        planes = [
            ffmpeg("-i", path, "-an -fps_mode passthrough -f rawvideo -") for path in (source, tmp_path / "out.mkv")
        ]
        assert planes[0] == planes[1]


@every_way
def test_depth_colour_tags_and_aspect_ratio(hdr, tmp_path, device, way):
    out = tmp_path / "out.mp4"
    mediaio.transcode(hdr, out, codec="h264", crf=0, device=device, **way)
    before, after = stream_of(hdr), stream_of(out)
    assert {key: after[key] for key in COLOUR} == {key: before[key] for key in COLOUR}
    assert after["sample_aspect_ratio"] == "4:3"
    planes = [decoded(path, (240, 512), "yuv420p10le", np.uint16).astype(int) for path in (hdr, out)]
    assert abs(planes[0] - planes[1]).max() <= 1


@pytest.mark.parametrize(("name", "codec"), [("out.mkv", "copy"), heavy("out.ts", "copy"), heavy("out.mp4", "hevc")])
def test_hlg_stays_hlg(tmp_path, name, codec):
    mediaio.transcode(media.get("bt2020_10bit").path, tmp_path / name, stop=0.04, codec=codec)
    found = stream_of(tmp_path / name)
    assert [found[key] for key in COLOUR] == ["yuv420p10le", "tv", "bt2020nc", "bt2020", "arib-std-b67"]


@pytest.mark.parametrize("format", ["gbrp10", heavy("yuv420p10")])
def test_a_filter_that_maps_tones_changes_the_tags(hdr, tmp_path, format):
    mapped = f"format={format},setparams=color_primaries=bt709:color_trc=bt709"
    mapped += ":colorspace=bt709" * format.startswith("yuv")
    mediaio.transcode(hdr, tmp_path / "out.mp4", filter=mapped, **FAST)
    assert [stream_of(tmp_path / "out.mp4")[key] for key in COLOUR] == ["yuv420p10le", "tv", *["bt709"] * 3]


@pytest.mark.parametrize("way", ["plain", "fn", heavy("transforms")])
@pytest.mark.parametrize("tags", ["", "-colorspace bt709 -color_range pc"])
@pytest.mark.heavy
def test_colours_and_tags_stay_as_they_were(tmp_path, device, way, tags):
    convert = "-vf scale=out_color_matrix=bt709:out_range=pc" if tags else ""
    source, out = barcoded(tmp_path / "in.mp4", convert, X264, tags, count=2), tmp_path / "out.mp4"
    mediaio.transcode(source, out, codec="h264", crf=1, device=device, **WAYS[way])
    assert [stream_of(out).get(key) for key in COLOUR] == [stream_of(source).get(key) for key in COLOUR]
    np.testing.assert_allclose(media.read_colours(decoded(out, (160, 192, 3))[0]), media.barcodes.PATCHES, atol=3)


@every_way
def test_variable_rate(tmp_path, device, way):
    source, out = media.get("vfr").path, tmp_path / "out.mp4"
    mediaio.transcode(source, out, device=device, codec="h264", **FAST, **way)
    np.testing.assert_allclose(frame_times(out), frame_times(source), atol=1e-6)


@pytest.mark.parametrize("way", [*WAYS.values(), {"codec": "copy"}], ids=[*WAYS, "copy"])
def test_orientation(tmp_path, device, way):
    sample, out = media.get("rotate_90"), tmp_path / "out.mp4"
    mediaio.transcode(sample.path, out, stop=0.2, device=device, **way)
    shown = decoded(out, (sample.height, sample.width, 3))
    assert [media.read_barcode(frame) for frame in shown] == sample.barcodes[:5]


@pytest.mark.heavy
def test_wide_pixels_keep_their_shape_through_a_resize(hdr, clip, tmp_path):
    out = tmp_path / "out.mp4"
    for way in ({"transforms": [T.Resize((80, 128))]}, {"transforms": [T.Resize(80)]}, {"filter": "scale=64:64"}):
        mediaio.transcode(hdr, out, **FAST, **way)
        assert stream_of(out)["display_aspect_ratio"] == stream_of(hdr)["display_aspect_ratio"]
    mediaio.transcode(clip, out, transforms=[T.Resize((64, 64))], stop=0.1, **FAST)
    assert stream_of(out)["sample_aspect_ratio"] == "1:1"


@pytest.mark.parametrize("name", ["mp4", heavy("ts")])
@pytest.mark.parametrize("how", [{}, {"audio_codec": "flac"}, {"codec": "copy"}])
def test_video_that_starts_late_stays_as_late(clip, tmp_path, name, how):
    def delay(path):
        """From the loudest sample to the first frame. A first sample would not do, as Matroska shows the priming."""
        frames = support.ffprobe(path, "-show_entries", "frame=media_type,pts_time")["frames"]
        first = {frame["media_type"]: float(frame["pts_time"]) for frame in reversed(frames)}
        return first["video"] - first["audio"] - abs(sound(path)[:, 0]).argmax() / 48000

    source, out = tmp_path / f"in.{name}", tmp_path / "out.mkv"
    click = "-f lavfi -i aevalsrc=between(n\\,48000\\,48004)*0.9:s=48000:d=2"
    ffmpeg("-itsoffset 0.5 -i", clip, click, "-map 1:a -map 0:v -c:v copy -c:a aac", source)
    mediaio.transcode(source, out, **how)
    assert delay(out) == pytest.approx(-0.5, abs=0.002)


@pytest.mark.heavy
def test_a_gap_in_the_audio_becomes_silence(tmp_path):
    source, out = tmp_path / "in.mkv", tmp_path / "out.wav"
    ffmpeg(sweep(), "-af asetpts=PTS+gte(T\\,1)*0.5/TB -c:a pcm_s16le", source)
    for start in (None, 0.5):
        mediaio.transcode(source, out, start=start, audio_codec="pcm_s16le")
        samples = sound(out)
        assert len(samples) / 48000 == pytest.approx(3.5 - (start or 0), abs=0.002)
        np.testing.assert_array_equal(samples[-48000:], sound(source)[-48000:])


def test_every_track_tag_and_chapter_of_a_film(film, tmp_path):
    out = tmp_path / "out.mkv"
    mediaio.transcode(film, out, **FAST, metadata={"comment": "new", "PROJECT": None})
    found = ffprobe(out)
    assert kinds(out) == kinds(film)
    assert [stream.get("tags", {}).get("language") for stream in found["streams"][1:4]] == ["eng", "fra", "deu"]
    assert audio_hashes(out, 1) == audio_hashes(film, 1)
    assert cues(out) == cues(film)
    tags = {key.lower(): value for key, value in found["format"]["tags"].items()}
    assert (tags["title"], tags["comment"], tags.get("project")) == ("A film", "new", None)
    assert [(c["tags"]["title"], float(c["end_time"])) for c in found["chapters"]] == [("One", 1.5), ("Two", 3)]


def test_text_subtitles_are_converted_to_what_the_container_holds(film, tmp_path):
    need("libvpx-vp9")
    result = mediaio.transcode(film, tmp_path / "out.mp4", codec="copy")
    assert result.streams[3] == "convert"
    assert kinds(tmp_path / "out.mp4")[3] == ("subtitle", "mov_text")
    assert ffprobe(tmp_path / "out.mp4")["format"]["tags"]["PROJECT"] == "mediaio"
    mediaio.transcode(tmp_path / "out.mp4", tmp_path / "back.mkv", codec="copy", audio=False)
    mediaio.transcode(film, tmp_path / "out.webm", options={"deadline": "realtime", "cpu-used": 8}, audio_stream=2)
    mediaio.transcode(film, tmp_path / "out.vtt", audio=False)
    assert kinds(tmp_path / "out.webm") == [("video", "vp9"), ("audio", "opus"), ("subtitle", "webvtt")]
    for name in ("out.mp4", "back.mkv", "out.webm", "out.vtt"):
        found = cues(tmp_path / name)
        assert [text for _, text in found] == ["First", "<i>Zweiter</i> é", "Last"]
        assert found[1][0].startswith("00:00:01,70")


def test_a_track_that_does_not_fit_is_warned_of(film, tmp_path):
    with pytest.warns(mediaio.MediaWarning) as caught:
        mediaio.transcode(film, tmp_path / "out.wav")
    messages = [str(warning.message) for warning in caught]
    assert len(messages) == 2
    assert "stream 2 (audio, flac, fra)" in messages[0]
    assert "stream 3 (subtitle, subrip, deu)" in messages[1]
    np.testing.assert_array_equal(sound(tmp_path / "out.wav"), sound(film))


@pytest.mark.parametrize(
    ("extension", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("mp3", "mp3"),
        heavy("flac", "flac"),
        ("m4a", "aac"),
        heavy("opus", "opus"),
        ("mka", "aac"),
    ],
)
def test_the_sound_alone(clip, tmp_path, extension, codec):
    mediaio.transcode(clip, out := tmp_path / f"out.{extension}")
    assert kinds(out) == [("audio", codec)]
    assert len(sound(out)) == pytest.approx(3 * 48000, abs=1600)


@pytest.mark.heavy
def test_audio_settings_apply_to_every_track(film, tmp_path):
    mediaio.transcode(film, out := tmp_path / "out.mka", sample_rate=16000, channels=1, audio_filter="atempo=2")
    tracks = [stream for stream in ffprobe(out)["streams"] if stream["codec_type"] == "audio"]
    assert [(track["sample_rate"], track["channels"]) for track in tracks] == [("16000", 1)] * 2
    assert len(sound(out, 1)) == pytest.approx(24000, rel=0.03)


def test_matroskas_rounded_times_leave_no_gaps_in_an_mp4(tmp_path):
    ffmpeg(sweep(44100), "-c:a aac", tmp_path / "in.mka")
    mediaio.transcode(tmp_path / "in.mka", tmp_path / "out.m4a")
    assert set(np.diff([packet["pts"] for packet in packets(tmp_path / "out.m4a", "audio")])) == {1024}


@pytest.mark.heavy
def test_cover_art(tmp_path):
    sample, out = media.get("cover_first"), tmp_path / "out.mp4"
    for start in (None, 1.5):
        mediaio.transcode(sample.path, out, start=start, **FAST)
        assert [stream["disposition"]["attached_pic"] for stream in ffprobe(out)["streams"]] == [0, 1]
        assert media.read_barcode(mediaio.read_video(out, stream=1).data[0]) == 999


@pytest.mark.heavy
def test_a_container_with_a_constant_rate(tmp_path):
    source = media.get("vfr")
    with pytest.warns(mediaio.MediaWarning, match="spaced evenly"):
        mediaio.transcode(source.path, tmp_path / "out.avi")
    assert codes(tmp_path / "out.avi") == source.barcodes

    ffmpeg("-i", source.path, sweep(), "-c:v copy -c:a aac", tmp_path / "in.mp4")
    with pytest.warns(mediaio.MediaWarning, match="repeated or dropped"):
        mediaio.transcode(tmp_path / "in.mp4", tmp_path / "out.avi")
    shown, step = np.array(codes(tmp_path / "out.avi")), 1 / mediaio.probe(tmp_path / "out.avi").video.fps
    slots, edges = np.arange(len(shown)) * step, np.array([*source.times, np.inf])
    assert ((edges[shown] <= slots + 0.51 * step) & (slots - 0.51 * step <= edges[shown + 1])).all()


@pytest.mark.heavy
def test_transparency_is_kept_or_warned_of(tmp_path):
    ffmpeg(
        "-f lavfi -i color=s=64x64:d=0.08,format=yuva420p,geq=X:a=100 -c:v libvpx-vp9", source := tmp_path / "in.webm"
    )
    for how, side in (({}, 64), ({"transforms": [T.Resize(32)]}, 32)):
        mediaio.transcode(source, tmp_path / "out.mkv", codec="ffv1", **how)
        assert abs(decoded(tmp_path / "out.mkv", (side, side, 4), "rgba")[..., 3] - 100.0).max() <= 2
    with pytest.warns(mediaio.MediaWarning, match="transparency"):
        mediaio.transcode(source, tmp_path / "out.mp4")


@pytest.mark.heavy
def test_an_animation_becomes_video_that_plays_everywhere(tmp_path):
    sample, out = media.get("gif"), tmp_path / "out.mp4"
    mediaio.transcode(sample.path, out, **FAST)
    assert stream_of(out)["pix_fmt"] == "yuv420p"
    assert codes(out) == sample.barcodes
    np.testing.assert_allclose(frame_times(out), sample.times, atol=1e-6)


@pytest.mark.parametrize("name", ["range_change", "matrix_change"])
@pytest.mark.parametrize("how", [{}, {"transforms": [T.Resize(80)]}, {"fn": lambda frames: frames, "format": "yuv"}])
def test_colours_are_kept_where_the_stream_changes_its_coding(name, how, device, tmp_path):
    source = media.get(name)
    mediaio.transcode(source.path, out := tmp_path / "out.mkv", codec="ffv1", device=device, **how)
    for frame in mediaio.read_video(out).data[[0, -1]]:
        assert np.abs(np.subtract(media.read_colours(frame), source.colours)).max() <= 4
