import pickle

import pytest

import mediaio
from mediaio import Cue, read_subtitles
from tests import media
from tests.helpers import Pipe
from tests.media.makers import ffmpeg

CUES = [Cue(0.5, 1.25, "Déjà vu, they said\nin two lines"), Cue(2.0, 2.75, "1 < 2 & 3 > 2")]
SUBRIP = """1
00:00:00,500 --> 00:00:01,250
{\\an8}<i>Déjà vu</i>, <font color="red">they</font> said
in two lines

2
00:00:02,000 --> 00:00:02,750
1 < 2 & 3 > 2
"""
WEBVTT = """WEBVTT

STYLE
::cue { color: red }

NOTE This is no cue.

first
00:00.500 --> 00:01.250 align:start
<v Ann><i>D&#233;j&agrave; vu</i>, <00:00.900><c.loud>they</c> said
in two lines

00:02.000 --> 00:02.750
1 &lt; 2 &amp; 3 &gt; 2
"""
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:02.00,0:00:02.75,Default,,0,0,0,,{\p1}m 0 0 l 9 9{\p0}1 < 2 & 3 > 2
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,This is no cue.
Dialogue: 0,0:00:00.50,0:00:01.25,Default,Ann,0,0,0,,{\pos(1,2)\i1}Déjà vu{\i0}, they{a note} said\Nin two\nlines
Dialogue: 0,0:00:01.50,0:00:01.75,Default,,0,0,0,,{\p1}m 0 0 l 9 9
"""
FILES = {"a.srt": SUBRIP, "a.vtt": WEBVTT, "a.ass": ASS}


def muxed(folder, name, arguments, *texts):
    inputs = []
    for number, text in enumerate(texts or [SUBRIP]):
        (folder / f"{number}.srt").write_text(text, "utf-8")
        inputs += ["-i", f"{number}.srt"]
    maps = [word for number in range(len(inputs) // 2 + 1) for word in ("-map", str(number))]
    picture = ["-f", "lavfi", "-i", "testsrc=s=32x32:r=4:d=3"]
    ffmpeg(*picture, *inputs, *maps, "-pix_fmt", "yuv420p", *arguments.split(), name, cwd=folder)
    return folder / name


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_subtitle_file_gives_plain_cues(name, newline, encoding, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    data = (tmp_path / name).read_bytes()
    assert read_subtitles(tmp_path / name) == read_subtitles(data) == read_subtitles(Pipe(data)) == CUES


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32"])
def test_another_encoding_can_be_named(name, encoding):
    assert read_subtitles(FILES[name].encode(encoding), encoding=encoding) == CUES


def test_a_wrong_encoding_is_an_error():
    with pytest.raises(mediaio.FormatError, match=r"cue at 0\.500 s is not in UTF-8.*encoding="):
        read_subtitles(SUBRIP.encode("cp1252"))
    with pytest.raises(mediaio.FormatError, match="not a subtitle file in ascii"):
        read_subtitles(SUBRIP.encode(), encoding="ascii")
    with pytest.raises(mediaio.ArgumentError, match="not the name of a text encoding"):
        read_subtitles(SUBRIP.encode(), encoding="klingon")


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "srt"), ("a.mkv", "ass"), ("a.mp4", "mov_text"), ("a.webm", "webvtt")]
)
def test_a_containers_cues_are_on_its_frames_clock(name, codec, tmp_path):
    text = SUBRIP.replace("1 < 2 & 3 > 2", "Done")
    path = muxed(tmp_path, name, f"-c:s {codec} -output_ts_offset 10", text)
    assert read_subtitles(path) == [CUES[0], Cue(2.0, 2.75, "Done")]
    with mediaio.VideoReader(path) as video:
        assert video.frames_at(read_subtitles(path)[0].start).indices.tolist() == [2]


def test_text_that_looks_like_markup_stays():
    line = r"{a, b} is in C:\new\folder"
    assert read_subtitles(f"1\n00:00:01,000 --> 00:00:02,000\n{line}\n".encode()) == [Cue(1, 2, line)]
    assert read_subtitles(f"WEBVTT\n\n00:01.000 --> 00:02.000\n{line}\n".encode()) == [Cue(1, 2, line)]


def test_the_default_stream_or_a_chosen_one_is_read(tmp_path):
    path = muxed(tmp_path, "a.mkv", "-c:s srt -disposition:s:1 default", SUBRIP, SUBRIP.replace("two", "2"))
    assert read_subtitles(path, 1) == CUES
    assert read_subtitles(path)[0].text.endswith("in 2 lines")
    with pytest.raises(mediaio.NoSuchStreamError, match="is not subtitle"):
        read_subtitles(path, 0)


def test_what_has_no_text_is_refused(tmp_path):
    with pytest.raises(mediaio.NoSuchStreamError, match="no subtitle stream"):
        read_subtitles(media.get("plain").path)
    data = muxed(tmp_path, "a.mkv", "-c:s srt").read_bytes()
    with pytest.raises(mediaio.FormatError, match="dvd_subtitle, which are pictures"):
        read_subtitles(data.replace(b"S_TEXT/UTF8", b"S_VOBSUB\0\0\0"))


def test_a_cut_file_gives_the_cues_before_the_cut(tmp_path):
    data = muxed(tmp_path, "a.mkv", "-c:s srt").read_bytes()
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        assert read_subtitles(data[: data.index(b"1 < 2") + 3]) == CUES[:1]


def test_webvtt_is_not_cut_short_at_times_that_make_no_sense():
    with pytest.raises(mediaio.FormatError, match=r"'00:02,000 --> 00:02\.750' does not have the form"):
        read_subtitles(WEBVTT.replace("02.000", "02,000").encode())


def test_a_file_without_cues_and_a_pickle():
    assert read_subtitles(b"WEBVTT\n\n") == []
    assert pickle.loads(pickle.dumps(CUES)) == CUES
