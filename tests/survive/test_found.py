"""Faults that the long checks found, each with the damage spelt out."""

import struct
import tarfile

import numpy as np
import pytest
from PIL import Image

import mediaio
from tests import media
from tests.audio.cases import decode, ffmpeg
from tests.helpers import barcodes, open_case
from tests.pictures.support import encoded, tiff_of


def with_numbers(name, box, changes):
    """A case's bytes, with 32-bit numbers written at offsets in the content of its last such MP4 box."""
    data = bytearray(media.get(name).path.read_bytes())
    for offset, value in changes.items():
        struct.pack_into(">I", data, data.rindex(box) + 4 + offset, value)
    return bytes(data)


def restored(state):
    video = mediaio.VideoReader.__new__(mediaio.VideoReader)
    video.__setstate__(state)
    return video


def test_an_absurd_table_is_damage_and_no_lack_of_memory():
    data = with_numbers("plain", b"stco", {4: 0x1FFFFFF0})
    try:
        mediaio.probe(data)
    except mediaio.FormatError as error:
        assert "damaged" in str(error)
    else:  # Later releases of FFmpeg count the entries by the size of the box.
        assert barcodes(mediaio.read_video(data)) == media.get("plain").barcodes


def test_the_frames_before_a_packet_of_absurd_size_can_be_read():
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        video = mediaio.VideoReader(with_numbers("fragmented", b"trun", {16 + 8 * 2: 0x7FFFFFF0}))
    assert barcodes(video[:72]) == list(range(72))


@pytest.mark.parametrize(
    ("name", "box", "changes"),
    [
        ("fragmented", b"trun", {4: 80_000_000}),
        ("fragmented", b"trun", {0: 1, 4: 80_000_000}),  # with no field for each sample
        ("plain", b"stsz", {4: 50, 8: 80_000_000}),  # all of one size
    ],
)
def test_an_absurd_count_of_samples_never_reaches_the_demuxer(name, box, changes):
    with pytest.raises(mediaio.FormatError, match=r"list 79,99.,... more samples"):
        mediaio.probe(with_numbers(name, box, changes))


def test_an_unfinished_download_of_pcm_may_lack_many_samples(tmp_path):
    ffmpeg("-f lavfi -i sine=r=48000:d=30 -c:a pcm_u8 -movflags faststart", path := tmp_path / "long.mov")
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        assert len(mediaio.read_audio(path.read_bytes()[:50_000])) > 40_000


def test_a_pickle_with_a_changed_index_gives_the_right_frames():
    with open_case("plain") as video:
        state = video.__getstate__()
    state["index"]["layout"]["packet_of"][[5, 6]] = state["index"]["layout"]["packet_of"][[6, 5]]
    assert barcodes(restored(state)[[5, 6]]) == [5, 6]


@pytest.mark.parametrize("change", [{"settings": {}}, {"settings": None}, {"rng": {"state": 1}}])
def test_a_damaged_pickle_is_refused(change):
    with open_case("plain") as video, pytest.raises(mediaio.FormatError, match="pickle is damaged"):
        restored(video.__getstate__() | change)


def test_an_array_in_place_of_a_pickles_cache_folder():
    with open_case("plain") as video:
        state = video.__getstate__()
    state["settings"]["index_cache"] = np.arange(0)
    with pytest.raises(mediaio.ArgumentTypeError, match="index_cache"):
        restored(state)


def test_an_array_in_place_of_a_number():
    with pytest.raises(mediaio.ArgumentTypeError, match="stream"):
        open_case("plain", stream=np.arange(2))
    loader = mediaio.ClipLoader(["a.mp4"], mediaio.samplers.Uniform(1))
    with pytest.raises(mediaio.ArgumentError, match="seed"):
        loader.load_state_dict(loader.state_dict() | {"seed": np.arange(2)})


def test_copying_a_stream_without_headers_blames_the_source(tmp_path):
    remove = ["-c", "copy", "-bsf:v", "filter_units=remove_types=32-34"]
    ffmpeg("-i", str(media.get("hevc_open_gop_ts").path), *remove, str(tmp_path / "bare.ts"))
    with pytest.raises(mediaio.FormatError, match="headers of its hevc stream"):
        mediaio.transcode(tmp_path / "bare.ts", tmp_path / "out.mkv", codec="copy")


def test_an_audio_header_that_the_decoder_refuses_blames_the_source():
    data = bytearray(ffmpeg("-f lavfi -i sine=d=0.2 -c:a adpcm_ms -f wav pipe:1"))
    struct.pack_into("<H", data, data.index(b"fmt ") + 10, 40)  # channels
    with pytest.raises(mediaio.FormatError), mediaio.StreamReader(bytes(data)) as reader:
        reader.add_basic_audio_stream(100)


@pytest.mark.parametrize(
    ("channels", "block_size"), [(8, 12), (4, 6), (4, 3)], ids=["split samples", "seeks within a sample", "small"]
)
def test_ranges_of_a_wav_with_a_wrong_block_size(tmp_path, channels, block_size):
    ffmpeg(f"-f lavfi -i anoisesrc=r=8000:d=4:seed=1 -ac {channels} -c:a pcm_u8", path := tmp_path / "odd.wav")
    data = bytearray(path.read_bytes())
    start = data.index(b"data") + 8
    data[start:] = np.random.default_rng(0).bytes(len(data) - start)
    struct.pack_into("<HHIIH", data, data.index(b"fmt ") + 8, 1, channels, 8000, 8000 * block_size, block_size)
    path.write_bytes(data)
    truth = decode(path)
    with mediaio.AudioReader(path) as audio:
        assert len(audio) == len(truth)
        for first in (30001, 20002, 10003, 20100, 0):
            np.testing.assert_array_equal(audio[first : first + 9000], truth[first : first + 9000])


def test_two_loops_take_turns_over_flac_frames_that_are_numbered_twice():
    parts = [ffmpeg(f"-f lavfi -i sine=r=8000:d={seconds} -f flac pipe:1") for seconds in (2.1, 6)]
    with mediaio.AudioReader(b"".join(parts), on_error="silence") as audio:
        whole = audio[:]
        turns = list(zip(audio.chunks(8000), audio.chunks(8000), strict=True))
    for chunks in zip(*turns, strict=True):
        np.testing.assert_array_equal(np.concatenate([chunk.data for chunk in chunks]), whole)


def tar_header(kind, content=b"", size=None):
    info = tarfile.TarInfo("b.png")
    info.type, info.size = kind, len(content) if size is None else size
    return info.tobuf(tarfile.GNU_FORMAT) + content + bytes(-len(content) % 512)


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param(tar_header(b"x", b"20 GNU.sparse.map=x\n"), id="a map that is no numbers"),
        pytest.param(tar_header(b"L", size=-1024), id="a name of negative length"),
        pytest.param(tar_header(b"L", size=1 << 70), id="a name of absurd length"),
        pytest.param(tar_header(b"?", size=1 << 70), id="an unknown member of absurd length"),
        pytest.param(tar_header(b"L", b"name") * 1000, id="names without end"),
    ],
)
def test_tar_headers_that_tarfile_trips_over(tmp_path, headers):
    member = tar_header(tarfile.REGTYPE, encoded("PNG"))
    (path := tmp_path / "shard.tar").write_bytes(member + headers + member + bytes(1024))
    with pytest.raises(mediaio.FormatError, match="damaged"):
        mediaio.TarShards(path)


def test_a_tar_charset_that_is_no_text(tmp_path):
    """Older versions of tarfile trip over it, and newer ones take it for UTF-8."""
    member = tar_header(tarfile.REGTYPE, encoded("PNG"))
    (path := tmp_path / "shard.tar").write_bytes(member + tar_header(b"x", b"16 hdrcharset=\xff\n") + member)
    try:
        with tarfile.open(path) as archive:
            names = archive.getnames()
    except UnicodeDecodeError:
        with pytest.raises(mediaio.FormatError, match="damaged"):
            mediaio.TarShards(path)
    else:
        assert len(mediaio.TarShards(path)) == len(names) == 2


def test_tiles_that_are_all_one_large_picture_are_refused_at_the_first():
    jpeg, count = encoded("JPEG", "L", (800, 800), quality=1), 64 * 64
    values = {256: [1024], 257: [1024], 258: [8], 259: [7], 262: [1], 322: [16], 323: [16]}
    values |= {324: [8] * count, 325: [len(jpeg)] * count}
    with pytest.raises(mediaio.DecodeError, match="larger than its header"):
        mediaio.read_image(tiff_of([(tag, 4, numbers) for tag, numbers in values.items()], jpeg))


def test_an_animation_without_a_canvas_is_damaged():
    data = encoded("WEBP", save_all=True, append_images=[Image.new("RGB", (61, 45))])
    with pytest.raises(mediaio.FormatError, match="damaged"):
        mediaio.read_image(data.replace(b"VP8X", b"VP??"))
