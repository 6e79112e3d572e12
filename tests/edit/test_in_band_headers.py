"""A copy decodes from any keyframe in containers that have no place for its codec's headers."""

import pytest

import mediaio
from tests import media
from tests.edit.support import ffmpeg, hashes, heavy
from tests.helpers import Pipe, barcodes

pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
OPEN = "-c:v libx264 -preset veryfast -x264-params open-gop=1:keyint=25:scenecut=0:b-adapt=0:bframes=2"


def made(path, more=""):
    ffmpeg(f"-f lavfi -i testsrc2=s=64x48:d=6 {OPEN} {more}", path)
    return path


@pytest.mark.parametrize(
    ("source", "name", "codec"),
    [
        ("in.mp4", "out.ts", "copy"),
        ("in.mp4", "out.ts", "smart"),
        ("pipe.mkv", "out.ts", "copy"),
        ("in.mp4", "out.mpg", "copy"),
        heavy("in.mp4", "out.mpg", "smart"),
        heavy("in.mkv", "out.avi", "copy"),
        heavy("in.mkv", "out.h264", "copy"),
        heavy("in.mkv", "out.m3u8", "copy"),
    ],
)
def test_a_copy_that_starts_at_an_open_gop(tmp_path, source, name, codec):
    path = made(tmp_path / source)
    given = Pipe(path.read_bytes()) if path.stem == "pipe" else path
    mediaio.transcode(given, tmp_path / name, codec=codec, start=2)
    assert hashes(tmp_path / name)[0] == hashes(path)[0][50:]


@pytest.mark.parametrize(
    ("encoder", "name"),
    [("mpeg4", "out.ts"), heavy("mpeg4", "out.mpg"), heavy("libx265 -x265-params open-gop=0", "out.vob")],
)
def test_other_codecs(tmp_path, encoder, name):
    ffmpeg(f"-f lavfi -i testsrc2=s=64x48:d=3 -c:v {encoder} -g 25", path := tmp_path / "in.mp4")
    for start in (0, 1):
        mediaio.transcode(path, tmp_path / name, codec="copy", start=start)
        assert hashes(tmp_path / name)[0] == hashes(path)[0][25 * start :]


@pytest.mark.parametrize(
    ("name", "extension"),
    [("mpeg2_mid_gop", "ts"), ("start_codes_for_lengths", "mpg"), heavy("start_codes_in_sample_hevc", "mpg")],
)
def test_awkward_files(tmp_path, name, extension):
    mediaio.transcode(media.get(name).path, out := tmp_path / f"out.{extension}", codec="copy")
    assert barcodes(mediaio.read_video(out)) == media.get(name).barcodes


@pytest.mark.parametrize(
    ("case", "name", "codec"),
    [("vfr_webm", "a.mpg", "vp9"), ("vfr_webm", "a.m3u8", "vp9"), ("audio_first", "a.wav", "aac")],
)
def test_what_nothing_could_read_again_is_refused(tmp_path, case, name, codec):
    with pytest.raises(mediaio.ArgumentError, match=codec):
        mediaio.transcode(
            media.get(case).path, tmp_path / name, **{"audio_codec" if codec == "aac" else "codec": "copy"}
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("start", [0, 2])
def test_each_segment_of_a_ladder_has_them(tmp_path, start):
    path = made(tmp_path / "in.mp4")
    mediaio.write_hls(path, tmp_path / "out.m3u8", None, segment_seconds=1, codec="copy", start=start)
    assert 'CODECS="avc1.64' in (tmp_path / "out.m3u8").read_text()
    segments = sorted(tmp_path.glob("*.ts"))
    assert len(segments) == 6 - start
    assert hashes(segments[-1])[0] == hashes(path)[0][125:]


def test_sets_that_change_are_not_followed_by_the_old_ones(tmp_path):
    parts = [made(tmp_path / f"{coder}.ts", f"-coder {coder}") for coder in ("cabac", "cavlc")]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    ffmpeg("-i", joined, "-c copy", source := tmp_path / "in.mp4")
    mediaio.transcode(source, out := tmp_path / "out.ts", codec="copy")
    assert hashes(out)[0] == hashes(parts[0])[0] + hashes(parts[1])[0]


def test_a_ladder_is_not_written_of_video_that_has_none(tmp_path):
    ffmpeg("-i", made(tmp_path / "in.mp4"), "-c copy", source := tmp_path / "in.mkv")
    data = bytearray(source.read_bytes())
    data[data.index(b"\xff\xe1") + 4] = 0x66  # The type of the record's first unit.
    source.write_bytes(data)
    (folder := tmp_path / "ladder").mkdir()
    with pytest.raises(mediaio.MediaError, match="damaged"):
        mediaio.write_hls(source, folder / "out.m3u8", None, codec="copy")
    assert not list(folder.iterdir())
