"""Common Encryption in MP4, with and without a clear lead, and Matroska's, which FFmpeg can't decrypt."""

import struct

import numpy as np
import pytest

import mediaio
from mediaio._cli.main import main
from tests.demux.support import STSD, box, by_index_and_pipe, content, samples, streamed, with_content
from tests.helpers import Pipe, barcodes
from tests.io.support import ffmpeg
from tests.media import makers, mp4

KEY = "00112233445566778899aabbccddeeff"
ENCRYPT = f"-c copy -fflags +bitexact -encryption_scheme cenc-aes-ctr -encryption_key {KEY} -encryption_kid {KEY}"
WITH_KEY = {"decryption_key": KEY}
COUNT, FRAGMENT = 54, 18


def with_clear_lead(clear, locked, tick):
    """Fragments as a DASH packager writes them: the first two go by a second, ordinary sample entry."""
    files = clear.read_bytes(), locked.read_bytes()
    data = ffmpeg(f"-i {clear} -c copy -movflags empty_moov", clear.with_name("head.mp4")).read_bytes()
    entries = struct.pack(">II", 0, 2) + content(files[1], STSD)[8:] + content(files[0], STSD)[8:]
    out = box("ftyp", content(data, "ftyp")) + box("moov", content(with_content(data, STSD, entries), "moov"))
    table, at, vectors = content(files[1], "moov/trak/mdia/minf/stbl/senc"), 8, []
    while at < len(table):
        size = 10 + 6 * int.from_bytes(table[at + 8 : at + 10]) if table[3] & 2 else 8
        vectors.append(table[at : (at := at + size)])
    spans = samples(clear), samples(locked)
    for first in range(0, len(vectors), FRAGMENT):
        late, part = first >= 2 * FRAGMENT, slice(first, first + FRAGMENT)
        packets = [files[late][start : start + size] for start, size in spans[late][part]]
        count, offset = struct.pack(">I", len(packets)), 0
        for _ in range(2):  # The first round finds where the samples begin.
            track = [
                box("tfhd", struct.pack(">4I", 0x2000A, 1, 1 if late else 2, tick)),
                box("tfdt", struct.pack(">II", 0, first * tick)),
                box("trun", b"\0\0\2\1", count, offset.to_bytes(4), *(len(each).to_bytes(4) for each in packets)),
                box("senc", table[:4], count, *vectors[part]) if late else b"",
            ]
            fragment = box("moof", box("mfhd", struct.pack(">II", 0, 1 + first // FRAGMENT)), box("traf", *track))
            offset = len(fragment) + 8
        out += fragment + box("mdat", *packets)
    return out


def with_clear_subsamples(clear, locked):
    """One sample entry, and no protected byte in the first 36 samples."""
    plain, data = clear.read_bytes(), bytearray(locked.read_bytes())
    at = data.rindex(b"senc") + 12
    for (source, size), (start, _) in list(zip(samples(clear), samples(locked), strict=True))[: 2 * FRAGMENT]:
        data[start : start + size] = plain[source : source + size]
        count, at = int.from_bytes(data[at + 8 : at + 10]), at + 10
        for _ in range(count):
            struct.pack_into(">HI", data, at, sum(struct.unpack_from(">HI", data, at)), 0)
            at += 6
    return mp4.index_first(bytes(data))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encrypted")
    makers.video(makers.x264("bframes=0"), count=COUNT)(folder / "video.mp4")
    ffmpeg("-f lavfi -i sine=d=4:r=16000 -use_editlist 0", folder / "audio.mp4")
    for kind, tick in (("video", 512), ("audio", 1024)):
        clear = folder / f"{kind}.mp4"
        locked = ffmpeg(f"-i {clear} {ENCRYPT} -use_editlist 0", folder / "locked.mp4")
        (folder / f"{kind}-whole.mp4").write_bytes(mp4.index_first(locked.read_bytes()))
        (folder / f"{kind}-lead.mp4").write_bytes(with_clear_lead(clear, locked, tick))
        if kind == "video":
            (folder / "video-subsamples.mp4").write_bytes(with_clear_subsamples(clear, locked))
    return folder


@pytest.fixture(params=["whole", "lead", "subsamples"])
def video(folder, request):
    return folder / f"video-{request.param}.mp4"


@pytest.fixture(params=["whole", "lead"])
def audio(folder, request):
    return folder / f"audio-{request.param}.mp4"


def assert_refused(*calls):
    for call in calls:
        with pytest.raises(mediaio.FormatError, match=r"is encrypted.*decryption_key"):
            call()


def test_video_without_its_key(video, tmp_path):
    assert_refused(
        lambda: mediaio.read_video(video),
        lambda: mediaio.read_video(video, on_error="repeat"),
        lambda: mediaio.read_video(Pipe(video.read_bytes())),
        lambda: streamed(video),
        lambda: mediaio.transcode(video, tmp_path / "a.mp4"),
        lambda: mediaio.transcode(video, tmp_path / "a.mp4", codec="copy"),
    )
    assert not list(tmp_path.iterdir())


def test_audio_without_its_key(audio, tmp_path):
    assert_refused(
        lambda: mediaio.read_audio(audio),
        lambda: mediaio.read_audio(audio, start=3, on_error="silence"),
        lambda: mediaio.read_audio(Pipe(audio.read_bytes())),
        lambda: mediaio.transcode(audio, tmp_path / "a.wav"),
        lambda: mediaio.transcode(audio, tmp_path / "a.m4a"),
    )


def test_video_with_its_key(video, tmp_path):
    for frames in by_index_and_pipe(video, options=WITH_KEY):
        assert barcodes(frames) == list(range(COUNT))
    with mediaio.VideoReader(video, options=WITH_KEY) as reader:
        assert barcodes([reader[n] for n in (50, 3, 37, 20, 53)]) == [50, 3, 37, 20, 53]
    assert barcodes(streamed(video, option=WITH_KEY)) == list(range(COUNT))
    mediaio.transcode(video, tmp_path / "a.mp4", codec="copy", source_options=WITH_KEY)
    assert barcodes(mediaio.read_video(tmp_path / "a.mp4")) == list(range(COUNT))


def test_audio_with_its_key(audio, folder):
    pcm = makers.ffmpeg("-i", str(folder / "audio.mp4"), "-f", "f32le", "-")[0]
    expected = np.frombuffer(pcm, np.float32)[:64000, None]
    for source in (audio, Pipe(audio.read_bytes())):
        np.testing.assert_allclose(mediaio.read_audio(source, options=WITH_KEY).data[:64000], expected, atol=1e-4)
    with mediaio.AudioReader(audio, options=WITH_KEY) as reader:
        for start in (3, 0, 2):
            part = reader.samples_between(start, start + 1).data
            np.testing.assert_allclose(part, expected[start * 16000 :][:16000], atol=1e-2)


def test_a_wrong_key_is_suspected(folder):
    path = folder / "video-whole.mp4"
    for source in (path, Pipe(path.read_bytes())):
        with pytest.raises(mediaio.MediaError, match=r"encrypted; check the key"):
            mediaio.read_video(source, options={"decryption_key": KEY[::-1]})
    with pytest.raises(mediaio.ArgumentError, match="key"):
        mediaio.read_video(path, options={"decryption_key": "00"})


def test_probe_says_so(video, folder, capsys):
    info = mediaio.probe(video).video
    assert (info.encrypted, info.codec, info.width) == (True, "h264", 192)
    assert mediaio.probe(folder / "audio-lead.mp4").audio.encrypted
    assert not mediaio.probe(folder / "video.mp4").video.encrypted
    main(["probe", str(video)])
    assert "h264, encrypted" in capsys.readouterr().out


def test_fragments_keep_their_length_and_can_be_trimmed(folder, tmp_path):
    assert mediaio.probe(folder / "video-lead.mp4", options=WITH_KEY).duration == pytest.approx(COUNT / makers.FPS)
    mediaio.transcode(folder / "audio-lead.mp4", tmp_path / "a.m4a", start=3, stop=4, source_options=WITH_KEY)
    expected = mediaio.read_audio(folder / "audio.mp4", start=3, stop=4).data
    np.testing.assert_allclose(mediaio.read_audio(tmp_path / "a.m4a").data[:16000], expected, atol=1e-2)


def test_a_protected_entry_after_a_clear_one_is_refused(folder):
    data = (folder / "video-lead.mp4").read_bytes()
    table = content(data, STSD)
    second = 8 + int.from_bytes(table[8:12])
    with pytest.raises(mediaio.FormatError, match=r"is encrypted\. FFmpeg can't"):
        mediaio.read_video(with_content(data, STSD, table[:8] + table[second:] + table[8:second]), options=WITH_KEY)


def test_an_encrypted_matroska_track(folder, tmp_path):
    # ContentEncodings, ContentEncoding: its type, and ContentEncryption with AES and a key's id.
    encodings = bytes.fromhex("6d80 95 6240 92 5033 81 01 5035 8b 47e1 81 05 47e2 84 01020304")
    path = ffmpeg(f"-i {folder}/video.mp4 -c copy -metadata:s:v title={'t' * 21}", tmp_path / "a.mkv")
    data = path.read_bytes().replace(b"\x53\x6e\x95" + b"t" * 21, encodings)
    assert mediaio.probe(data).video.encrypted
    with pytest.raises(mediaio.FormatError, match="is encrypted"):
        mediaio.read_video(data)
