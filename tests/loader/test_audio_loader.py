"""AudioLoader. Sample k of file i has the value 1000 * i + k // 8, so each says where it is from."""

import pickle
import wave

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import AudioLoader, AudioReader, Group, Segment
from tests.helpers import Pipe
from tests.loader.support import real
from tests.media import makers

RATE, LENGTHS = 8000, [8000, 3000, 5000, 7999, 100, 6000]
EXACT = {"sample_rate": RATE, "dtype": "int16"}


def ramp(file, start=0, stop=None):
    return (1000 * file + np.arange(LENGTHS[file]) // 8).astype(np.int16)[start:stop, None]


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    for i in range(len(LENGTHS)):
        with wave.open(str(folder / f"{i}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(ramp(i).tobytes())
    makers.ffmpeg("-i", "0.wav", "0.flac", cwd=folder)
    return [folder / "0.flac", *(folder / f"{i}.wav" for i in range(1, len(LENGTHS)))]


def check(batch):
    for i, start, length, data in zip(
        batch.source_indices, batch.audio.pts, batch.audio_lengths, batch.audio.data, strict=True
    ):
        assert_array_equal(data[:length], ramp(i, first := round(start * RATE), first + length))
        assert not data[length:].any()


def test_batches_are_padded_to_their_longest(sounds):
    sources = [sounds[0], sounds[1].read_bytes(), Pipe(sounds[2].read_bytes()), *sounds[3:]]
    loader = AudioLoader(sources, batch_size=4, **EXACT)
    batches = list(loader)
    assert [batch.audio.data.shape for batch in batches] == [(4, 8000, 1), (2, 6000, 1)]
    assert [length for batch in batches for length in batch.audio_lengths] == LENGTHS
    for batch in batches:
        check(batch)
    assert (len(loader), loader.stats.clips, batches[1].extras) == (2, 6, [None, None])


def test_rate_and_channels_are_converted(sounds):
    (batch,) = AudioLoader(sounds[:2], sample_rate=16000, channels=2, batch_size=2)
    assert (batch.audio.data.shape, batch.audio.data.dtype) == ((2, 16000, 2), np.float32)
    assert_array_equal(batch.audio.data[1, :6000], mediaio.read_audio(sounds[1], sample_rate=16000, channels=2).data)


def test_seconds_takes_a_random_stretch_that_fits(sounds):
    loader, starts = AudioLoader(sounds, seconds=0.5, batch_size=6, **EXACT), set()
    for epoch in range(5):
        loader.set_epoch(epoch)
        (batch,) = loader
        assert batch.audio.data.shape == (6, 4000, 1)
        assert batch.audio_lengths.tolist() == [min(length, 4000) for length in LENGTHS]
        check(batch)
        starts.add(batch.audio.pts[0])
    assert len(starts) == 5


@pytest.mark.parametrize("seconds", [None, 0.125])
def test_segments_stay_in_their_spans_and_groups_in_step(sounds, seconds):
    def pair(start, stop):
        return Group({"a": Segment(sounds[0], start, stop), "b": Segment(sounds[3], start, stop)}, extra=start)

    loader = AudioLoader([pair(0.25, 0.5), pair(2, 3), pair(0.5, 0.75)], seconds=seconds, batch_size=3, **EXACT)
    (batch,) = loader
    length = 1000 if seconds else 2000
    assert batch.padded.tolist() == [False, True, False] and batch.part_lengths["b"].tolist() == [length] * 3
    assert isinstance(loader.failures[0].error, mediaio.OutOfRangeError)
    for place, start in enumerate(batch.extras):
        first = round(batch.audio.pts[place] * RATE)
        assert start * RATE <= first <= start * RATE + 2000 - length
        assert_array_equal(batch.parts["a"].data[place], ramp(0, first, first + length))
        assert_array_equal(batch.parts["b"].data[place], ramp(3, first, first + length))


@pytest.mark.parametrize("seconds", [0.25, 0.3, 5])
def test_windows_hold_every_sample_once(sounds, seconds):
    batches = AudioLoader(mediaio.windows(sounds, seconds), on_failure="raise", **EXACT)
    found = np.concatenate([batch.audio.data[0] for batch in batches])
    assert_array_equal(found, np.concatenate([ramp(i) for i in range(len(LENGTHS))]))


@pytest.mark.parametrize("order", [{"shuffle": True}, {"streaming": True, "shuffle_buffer": 3}])
def test_order_ranks_resuming_and_failures(sounds, clips, order):
    def make(**options):
        sources = [*sounds, "absent.wav", clips[0]]
        return AudioLoader(sources, seconds=0.1, batch_size=2, world_size=2, **order, **EXACT, **options)

    def prints(batches):
        return [(batch.source_indices.tolist(), batch.audio.data.tobytes()) for batch in batches]

    loaders = [make(rank=rank) for rank in range(2)]
    shares = [list(loader) for loader in loaders]
    assert sorted(real(shares[0] + shares[1])) == list(range(6))
    assert {failure.index for loader in loaders for failure in loader.failures} == {6, 7}
    next(iter(loaders[0]))
    resumed = make(rank=1, workers=1)
    resumed.load_state_dict(loaders[0].state_dict())
    assert prints(pickle.loads(pickle.dumps(resumed))) == prints(shares[1][1:])


@pytest.fixture(scope="module", params=["-ar 16000", "-ac 2 -ar 44100 -sample_fmt s32", "-ac 2 -frame_size 100"])
def flac(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("flac") / "a.flac"
    makers.ffmpeg(*f"-f lavfi -i anoisesrc=d=0.7:r=8000:seed=1 -sample_fmt s16 {request.param}".split(), path)
    return path


@pytest.mark.parametrize(
    "options", [{}, {"seconds": 0.25}, {"channels": None, "dtype": "int32"}, {"channels": 2, "dtype": "int16"}], ids=str
)
@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_short_flac_needs_no_demuxer_and_reads_as_with_one(flac, options, rate, monkeypatch, caplog):
    (expected,) = AudioLoader([flac], sample_rate=rate, stream=0, **options)
    monkeypatch.setattr(AudioReader, "__init__", None)
    (found,) = AudioLoader([flac], sample_rate=rate, on_failure="raise", **options)
    assert_array_equal(found.audio.data, expected.audio.data)
    assert found.audio.pts == pytest.approx(expected.audio.pts) and not caplog.records


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
def test_a_flac_that_is_not_as_it_says_is_left_to_the_reader(flac):
    good, rng = flac.read_bytes(), np.random.default_rng(0)
    sources = [good[:-9], good[:50], good + good, good + b"TAG" + bytes(125), good[:22] + b"\0\0\0\1" + good[26:]]
    for at in [*range(4, 26), *rng.integers(len(good) - 5000, len(good), 12)]:
        sources.append(good[:at] + bytes([good[at] ^ 0x10]) + good[at + 1 :])

    def outcome(source, **options):
        try:
            (batch,) = AudioLoader([source], sample_rate=8000, on_failure="raise", **options)
        except mediaio.MediaError as error:
            return type(error)
        return batch.audio.data.tobytes()

    for number, source in enumerate(sources):
        assert outcome(source) == outcome(source, stream=0), number


def test_fn_may_change_length_and_dtype(sounds):
    (batch,) = AudioLoader(sounds[:2], batch_size=2, fn=lambda samples, rng: samples.data[::2] / 2, **EXACT)
    assert batch.audio_lengths.tolist() == [4000, 1500]
    assert_array_equal(batch.audio.data[1, :1500], ramp(1)[::2] / 2)
    (batch,) = AudioLoader(sounds[:1], sample_rate=RATE, fn=lambda samples, rng: samples.data * 32768)
    assert_array_equal(batch.audio.data[0], ramp(0))
    with pytest.raises(mediaio.ArgumentError, match=r"\(samples, channels\)"):
        list(AudioLoader(sounds, fn=lambda samples, rng: samples.data[:, 0], **EXACT))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"sample_rate": None}, "sample_rate"), ({"seconds": 0}, "seconds"), ({"seconds": float("nan")}, "seconds"),
        ({"num_workers": 2}, "num_workers"), ({"filter": "hflip"}, "one audio input"), ({"timeout": -1}, "timeout"),
    ],
)  # fmt: skip
def test_bad_arguments_are_refused_at_once(options, said):
    with pytest.raises(mediaio.ArgumentError, match=said):
        AudioLoader(["a.wav"], **{"sample_rate": RATE} | options)
