"""Sound that is counted by our own walk of a Matroska file has the packets that libavformat gives."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio._audio import numbered_packets
from mediaio._audio.audio_track import AudioTrack
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.stream_packets import StreamPackets
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests.audio.cases import ffmpeg

pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
CODECS = {
    "opus": "libopus -compression_level 0", "aac": "aac -aac_coder fast", "vorbis": "vorbis -strict -2", "ac3": "ac3",
    "flac": "flac -frame_size 1000", "pcm": "pcm_s16le", "alac": "alac",
}  # fmt: skip


def joined(folder, codec):
    """Beside video, and with whatever padding the codec has at each join."""
    seconds, count = {"vorbis": (80, 1), "alac": (2, 100)}.get(codec, (2, 40))  # Vorbis is not counted past a join.
    inputs = f"-f lavfi -i color=s=16x16:r=5:d={seconds} -f lavfi -i anoisesrc=d={seconds - 0.01}:r=48000:seed=1"
    ffmpeg(inputs, "-ac 2 -c:v ffv1 -c:a", CODECS[codec], folder / "a.mkv")
    (folder / "list.txt").write_text("file a.mkv\n" * count)
    ffmpeg("-f concat -i", folder / "list.txt", "-c copy", path := folder / "joined.mkv")
    return path


def survey(data):
    """Each packet's size, time, samples and trims, where the regular ones start, and which were walked."""
    track = AudioTrack(StreamPackets.open(open_source(data, SourceOptions()), "audio", None), DecodeOptions())
    (packets := track.packets).learn_all()
    columns = packets._table[1:6, : packets._known], packets._checksums[: packets._known], packets.starts
    return [*map(np.ndarray.tolist, columns), packets.truncated], packets._direct


def walked(data, monkeypatch):
    """The packets that the walk gave, once they have been compared with the demuxer's."""
    (found, direct), late = survey(data), mediaio.read_audio(data, start=77, stop=78, on_error="silence")
    with monkeypatch.context() as patch:
        patch.setattr(numbered_packets, "blocks_after", lambda *_: None)
        assert found == survey(data)[0]
        expected = mediaio.read_audio(data, start=77, stop=78, on_error="silence")
    assert late.pts == expected.pts
    assert_array_equal(late.data, expected.data)
    return direct, len(found[1])


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.one_in(len(CODECS))
def test_the_walk_finds_the_demuxers_packets(tmp_path, monkeypatch, codec):
    direct, count = walked(joined(tmp_path, codec).read_bytes(), monkeypatch)
    assert direct.stop == count or codec == "ac3"  # Its parser holds frames back before FFmpeg 6.


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("mkvmerge"), reason="only mkvmerge writes laces")
@pytest.mark.parametrize("lacing", ["", "--engage lacing_xiph", "--engage lacing_ebml"])
@pytest.mark.parametrize("codec", ["aac", "opus", "vorbis", "pcm"])
def test_laces(tmp_path, monkeypatch, codec, lacing):
    command = ["mkvmerge", "-q", *lacing.split(), "-o", path := tmp_path / "laced.mkv", joined(tmp_path, codec)]
    subprocess.run(command, check=True)
    direct, count = walked(path.read_bytes(), monkeypatch)
    assert direct.stop == count or codec != "aac"


@pytest.mark.heavy
@pytest.mark.parametrize("codec", ["opus", "aac", "flac"])
def test_damage_is_left_to_the_demuxer(tmp_path, monkeypatch, codec):
    data, rng = joined(tmp_path, codec).read_bytes(), np.random.default_rng(0)
    for at in rng.integers(len(data) // 2, len(data) * 9 // 10, 4).tolist():
        walked(data[:at] + rng.bytes(600) + data[at + 600 :], monkeypatch)
    walked(data[: len(data) * 99 // 100], monkeypatch)
