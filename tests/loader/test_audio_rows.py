"""Short FLAC files in AudioLoader's rows. With `stream=0` a loader reads each with a demuxer, as it does any file."""

import json
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import AudioLoader, Segment
from mediaio._loader.audio_reading import AudioVisit
from mediaio._loader.audio_row import AudioRow
from mediaio_ext.decode.short_flac import FlacDecoding, ShortFlac
from mediaio_ext.io.bytestream import MemoryBytes
from tests.media import makers

RATE, LENGTHS = 8000, {"a": 3000, "b": 4000, "c": 100, "long": 9000}
SIGNAL = np.random.default_rng(0).integers(-32768, 32768, 9000, np.int16)
KINDS = {
    "stereo": "-af pan=stereo|c0=c0|c1=-0.5*c0",
    "deep": "-af volume=0.3:precision=double -sample_fmt s32",
    "fast": "-ar 16000",
    "placed": "-af pan=FL+LFE|FL=c0|LFE=0.5*c0",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    (folder / "raw").write_bytes(SIGNAL.tobytes())
    outputs = [f"-af atrim=end_sample={count} -frame_size 576 {name}.flac" for name, count in LENGTHS.items()]
    outputs += [f"-t 0.3 {options} {name}.flac" for name, options in KINDS.items()]
    makers.ffmpeg(*f"-f s16le -ar {RATE} -i raw {' '.join(outputs)} -t 0.2 wav.wav".split(), cwd=folder)
    good = (folder / "long.flac").read_bytes()
    (folder / "damaged.flac").write_bytes(good[:-999] + bytes([good[-999] ^ 1]) + good[-998:])
    (folder / "tagged.flac").write_bytes(good + b"TAG" + bytes(125))
    (folder / "boastful.flac").write_bytes(good[:22] + (20_000).to_bytes(4) + good[26:])
    return {path.stem: path for path in folder.iterdir()} | {"absent": folder / "absent", "folder": folder}


def outcome(sources, **options):
    loader = AudioLoader(sources, **{"sample_rate": RATE, "batch_size": 8} | options)
    try:
        batches = [
            (b.audio.data.shape, b.audio.data.dtype, b.audio.data.tobytes(), b.audio.pts.round(9).tolist(),
             b.audio_lengths.tolist(), b.source_indices.tolist(), b.padded.tolist(), b.extras)
            for b in loader
        ]  # fmt: skip
    except mediaio.MediaError as error:
        return type(error), str(error)
    return batches, [(failure.index, failure.source, str(failure.error)) for failure in loader.failures]


@pytest.mark.parametrize("seconds", [None, 0.25])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_a_row_decodes_into_its_batch(files, seconds, dtype, monkeypatch):
    monkeypatch.setattr(AudioVisit, "open", None)
    monkeypatch.setattr(mediaio._loader.batch, "HOST", None)
    sources = [files["a"], str(files["b"]), files["c"].read_bytes(), Segment(files["long"], extra="label")] * 4
    options = {"seconds": seconds, "dtype": dtype, "batch_size": 8, "on_failure": "raise"}
    for batch in AudioLoader(sources, sample_rate=RATE, **options):
        assert batch.audio.data.shape == (8, 2000 if seconds else 9000, 1) and batch.extras[2:4] == [None, "label"]
        assert batch.audio_lengths.tolist() == [min(n, batch.audio.data.shape[1]) for n in LENGTHS.values()] * 2
        for data, start, count in zip(batch.audio.data[..., 0], batch.audio.pts, batch.audio_lengths, strict=True):
            expected = SIGNAL[round(start * RATE) :][:count] / (1 if dtype == "int16" else 32768)
            assert_array_equal(data, np.pad(expected, (0, len(data) - count)))


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize(
    ("names", "options"),
    [
        ("a b c deep a b c wav", {"seconds": 0.25, "shuffle": True}),
        ("a b c a fast stereo a b", {"workers": 1}),
        ("a c absent damaged folder a a boastful long long long long b tagged long long", {}),
        ("a c absent damaged a a a a", {"on_failure": "raise"}),
        ("stereo stereo stereo stereo stereo stereo stereo placed", {"channels": 2, "seconds": 0.1}),
        ("deep deep deep deep deep deep a a", {"dtype": "int32"}),
        ("a a a a a a a stereo", {"channels": None}),
    ],
)
def test_a_row_gives_what_readers_do(files, names, options):
    sources = [files[name] for name in names.split()]
    assert outcome(sources, **options) == outcome(sources, stream=0, **options)


def test_rows_pause_for_other_kinds_of_file(files, monkeypatch):
    steps, choose = [], AudioRow.choose
    monkeypatch.setattr(AudioRow, "choose", lambda row: (steps.append(row.step), choose(row)))
    list(AudioLoader([files["wav"]] * 16 + [files["c"]] * 16, sample_rate=RATE, batch_size=8, prefetch=1))
    assert steps == [0, 3]


def test_a_row_keeps_no_file_open(files, tmp_path, monkeypatch):
    (large := tmp_path / "large").touch()
    os.truncate(large, 5 << 20)
    counts, choose = [], AudioRow.choose

    def counting(row):
        before = len(os.listdir("/proc/self/fd"))
        choose(row)
        counts.append((len(row.clips), len(os.listdir("/proc/self/fd")) > before))

    monkeypatch.setattr(AudioRow, "choose", counting)
    with pytest.raises(mediaio.FormatError):
        list(AudioLoader([large] + [files["c"]] * 299, sample_rate=RATE, batch_size=300, on_failure="raise"))
    assert counts == [(299, False)]


def test_a_row_traces_each_file(files, tmp_path):
    with mediaio.trace(tmp_path / "trace.json"):
        list(AudioLoader([files["c"]] * 8, sample_rate=RATE, batch_size=8))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["source"] for event in events if event["name"] == "audio"] == [str(files["c"])] * 8


def test_a_mask_of_speakers_is_found_anywhere_in_the_tags(files):
    good = files["c"].read_bytes()

    def is_trusted(tags):
        data = good[:42] + b"\4" + len(tags).to_bytes(3) + tags + good[42:]
        return ShortFlac(MemoryBytes(OSError, data)).examine().trusted

    for before in (0, *range(4080, 4100), 9000):
        assert not is_trusted(bytes(before) + b"_Channel_MASK") and is_trusted(bytes(before) + b"_CHANNEL_MAS")


def test_a_decoding_refuses_an_array_that_does_not_suit(files):
    flac = ShortFlac(MemoryBytes(OSError, files["c"].read_bytes())).examine()
    for shape, dtype, first in [((9, 2), "f4", 0), (9, "f4", 0), ((9, 1), "i1", 0), ((9, 1), "f4", 101)]:
        with pytest.raises(ValueError, match=r"suit|from there"):
            FlacDecoding(flac, np.empty(shape, dtype), first)
