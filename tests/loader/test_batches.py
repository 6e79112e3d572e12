"""What a loader yields, in what order, and where it resumes."""

import json
import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import ClipLoader, samplers
from mediaio import transforms as T
from mediaio._loader.epoch_order import Order, Permutation
from mediaio_ext.core.sequences import mix
from tests import media
from tests.audio.test_clips import FLASHES, RATE, beep_time, flash_and_beep
from tests.helpers import Pipe, barcodes, host
from tests.loader.support import FILES, FRAMES, Counted, check_barcodes, fingerprint, real

TWO = samplers.Uniform(2)
RANDOM = {"sampler": samplers.RandomClips(3, 2), "transforms": [T.RandomResizedCrop(24), T.RandomHorizontalFlip()]}


@pytest.mark.parametrize(
    ("sampler", "shape"),
    [(samplers.Uniform(3), (3,)), (samplers.Uniform(15), (15,)), (samplers.RandomClips(2, 3, num_clips=2), (2, 2))],
)
def test_every_place_holds_its_sources_frames(clips, device, sampler, shape):
    loader = ClipLoader(clips, sampler, batch_size=4, device=device)
    batches = list(loader)
    assert [batch.video.data.shape for batch in batches] == [(n, *shape, 160, 192, 3) for n in (4, 4, 2)]
    assert (len(loader), real(batches)) == (3, list(range(FILES)))
    for batch in batches:
        check_barcodes(batch)
        assert batch.audio is None and not batch.video.damaged.any()
        np.testing.assert_allclose(np.diff(batch.video.pts), np.diff(batch.video.indices) / 25, atol=1e-9)
    stats = loader.stats
    assert (stats.clips, stats.frames, sum(stats.decoders.values())) == (FILES, FILES * np.prod(shape), 1)
    assert 0 < stats.waited <= stats.seconds
    assert stats.clips_per_second == FILES / stats.seconds


def test_reader_options_apply(clips, device):
    options = {"transforms": [T.Resize(32), T.Normalize((0.5,), (0.2,))], "dtype": "float32", "layout": "NCHW"}
    (batch,) = ClipLoader(clips[:2], TWO, batch_size=2, device=device, **options)
    expected = mediaio.read_video(clips[1], TWO, device=device, **options)
    assert_array_equal(host(batch.video.data[1]), host(expected.data))


def test_only_seed_and_epoch_decide(clips, many_cores):
    def run(epoch=0, **options):
        loader = ClipLoader([*clips, "absent.mp4"], **RANDOM, batch_size=3, shuffle=True, **options)
        loader.set_epoch(epoch)
        return fingerprint(loader)

    first = run(workers=1, prefetch=1)
    assert first == run(workers=4) == run(workers=3, prefetch=9)
    assert first != run(epoch=1) != run(seed=1) != first


def test_repeats_of_a_source_get_their_own_draws(clips):
    assert len({print_[3] for print_ in fingerprint(ClipLoader([clips[0]] * 6, **RANDOM))}) == 6


def test_the_hash_is_splitmix64():
    # Its first outputs from the states 0 and 1234567, as published.
    assert (mix(0), mix(1234567)) == (0xE220A8397B1DCDAF, 6457827717110365317)


def test_the_order_of_a_saved_state_never_changes():
    order = Order(10, 1, True, 7, 0, 1, False, epoch=3)
    assert [next(order.candidates(place))[0] for place in range(10)] == [6, 0, 9, 3, 5, 4, 2, 1, 7, 8]


@pytest.mark.parametrize("size", [1, 2, 5, 64, 65, 1000])
def test_a_shuffle_is_a_permutation(size):
    permutation = Permutation(size, size)
    assert sorted(permutation[i] for i in range(size)) == list(range(size))


def test_a_shuffle_favours_no_position():
    counts = np.zeros((6, 6))
    for key in range(600):
        permutation = Permutation(6, mix(key))
        counts[range(6), [permutation[i] for i in range(6)]] += 1
    assert ((counts - 100) ** 2 / 100).sum() < 60  # chi-squared with 25 degrees of freedom


@pytest.mark.parametrize(("count", "drop_last", "sizes"), [(10, False, [3, 1]), (10, True, [3]), (2, False, [1])])
def test_ranks_share_the_sources_and_take_equal_steps(clips, count, drop_last, sizes):
    options = {"batch_size": 3, "world_size": 3, "shuffle": True, "drop_last": drop_last}
    shares = [list(ClipLoader(clips[:count], TWO, rank=rank, **options)) for rank in range(3)]
    assert [[len(batch) for batch in share] for share in shares] == [sizes] * 3
    seen = [index for share in shares for index in real(share)]
    assert len(seen) == len(set(seen)) == (9 if drop_last else count)


def test_resuming_gives_the_rest_and_opens_nothing_else(clips):
    def make(sources):
        return ClipLoader(sources, **RANDOM, batch_size=2, shuffle=True, seed=5)

    loader = make(clips)
    loader.set_epoch(2)
    states, whole = [loader.state_dict()], []
    for batch in loader:
        whole += fingerprint([batch])
        states.append(json.loads(json.dumps(loader.state_dict())))
    for done in (0, 3, 5):
        resumed = make(sources := Counted(clips))
        resumed.load_state_dict(states[done])
        resumed.set_epoch(2)
        assert resumed.state_dict() == states[done]
        assert fingerprint(resumed) == whole[done:]
        assert sorted(sources.asked) == sorted(index for step in whole[done:] for index in step[0])
    assert fingerprint(resumed) == whole


def test_a_state_survives_a_change_of_ranks_and_batch_size(clips):
    loaders = [ClipLoader(clips, TWO, batch_size=2, shuffle=True, rank=rank, world_size=2) for rank in range(2)]
    seen = real(next(iter(loader)) for loader in loaders)
    assert loaders[0].state_dict() == loaders[1].state_dict()
    alone = ClipLoader(clips, TWO, batch_size=5, shuffle=True)
    alone.load_state_dict(loaders[0].state_dict())
    assert sorted(seen + real(pickle.loads(pickle.dumps(alone)))) == list(range(FILES))


@pytest.mark.parametrize("change", [{"version": 2}, {"seed": 1}, {"sources": 3}, {"shuffle": True}, {"position": 11}])
def test_a_state_that_does_not_fit_is_refused(clips, change):
    loader = ClipLoader(clips, TWO)
    with pytest.raises(mediaio.ArgumentError, match=next(iter(change))):
        loader.load_state_dict(loader.state_dict() | change)


def test_a_million_sources_are_not_gone_through(clips):
    sources = Counted(clips, 10**12)
    batch = next(iter(ClipLoader(sources, TWO, batch_size=2, shuffle=True, prefetch=2)))
    check_barcodes(batch, lambda index: index % FILES)
    assert len(sources.asked) <= 6


def test_sources_of_every_kind(clips):
    streamed = media.get("ts_plain").path.read_bytes()
    with clips[2].open("rb") as file:
        (batch,) = ClipLoader(iter([str(clips[0]), clips[1].read_bytes(), file, Pipe(streamed)]), TWO, batch_size=4)
    assert [barcodes(frames) for frames in batch.video.data] == [[0, 11], [12, 23], [24, 35], [0, 74]]


def test_whole_videos_need_a_batch_of_one(clips, device):
    sources = [clips[0], media.get("plain").path, media.get("odd_size").path]
    batches = list(ClipLoader(sources[:2], samplers.All(), device=device))
    assert [barcodes(batch.video.data[0]) for batch in batches] == [list(range(FRAMES)), list(range(75))]
    with pytest.raises(mediaio.ArgumentError, match=r"0\.mp4 gives \(12, .*plain.*Uniform.*batch_size=1"):
        list(ClipLoader(sources[:2], samplers.All(), batch_size=2, device=device))
    with pytest.raises(mediaio.ArgumentError, match=r"odd_size.*add transforms=\[Resize"):
        list(ClipLoader(sources, TWO, batch_size=3, device=device))


def test_audio_is_aligned_and_of_one_length(clips):
    sources = [flash_and_beep("flac.mkv"), clips[0], flash_and_beep("aac.mp4")]
    sampler = samplers.RegularClips(20, num_clips=2, fps=10)
    options = {"batch_size": 3, "transforms": T.Resize((8, 8)), "sample_rate": RATE}
    (batch,) = ClipLoader(sources, sampler, **options)
    assert batch.audio.data.shape == (3, 2, 2 * RATE, 1)
    assert not batch.audio.data[1].any() and not batch.audio_lengths[1].any()
    assert_array_equal(batch.audio.pts, batch.video.pts[..., 0])
    for place in (0, 2):
        for clip, flash in enumerate(FLASHES):
            heard = batch.audio.pts[place, clip] + beep_time(batch.audio.data[place, clip])
            assert heard == pytest.approx(flash, abs=0.002)
    (batch,) = ClipLoader(sources, TWO, **options, channels=2, audio_samples=1000)
    assert (batch.audio.data.shape, batch.audio_lengths.tolist()) == ((3, 1000, 2), [1000, 0, 1000])


def test_unequal_channels_say_what_to_add():
    sources = [flash_and_beep("flac.mkv"), flash_and_beep("flac.mkv", extra="-ac 2")]
    with pytest.raises(mediaio.ArgumentError, match="add channels="):
        list(ClipLoader(sources, samplers.Uniform(1), batch_size=2, sample_rate=8000))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"batch_size": 0}, "batch_size"), ({"rank": 1}, "rank"), ({"seed": None}, "seed"), ({"workers": 0}, "workers"),
        ({"on_failure": "ignore"}, "on_failure"), ({"num_workers": 2}, "num_workers"), ({"format": "hsv"}, "format"),
        ({"channels": 1}, "sample_rate"), ({"timeout": -1}, "timeout"), ({"sampler": 8}, "Uniform"),
        ({"sources": []}, "empty"), ({"sources": {"a"}}, "sorted"), ({"sources": b"a"}, "in a list"),
        ({"sources": "."}, "directory"), ({"container": "mp5"}, "no demuxer"), ({"filter": "scael"}, "'scale'"),
        ({"filter": "fps=3"}, "number of frames"), ({"sample_rate": 8000, "audio_filter": "hflip"}, "one audio input"),
        ({"transforms": T.Normalize(0.5, 0.5)}, "float dtype"), ({"transforms": T.Letterbox(8, (1, 2))}, "2 values"),
    ],
)  # fmt: skip
def test_bad_arguments_are_refused_at_once(options, said):
    with pytest.raises(mediaio.ArgumentError, match=said):
        ClipLoader(**{"sources": ["a.mp4"], "sampler": TWO} | options)


def test_nvdec_on_the_cpu_is_refused_at_once():
    with pytest.raises(mediaio.HardwareError, match="device='cuda'"):
        ClipLoader(["a.mp4"], TWO, decoder="nvdec")


def test_batches_are_loaded_ahead_but_only_so_far(clips):
    loop = iter(ClipLoader(sources := Counted(clips, 100), TWO, batch_size=2, prefetch=3))
    next(loop)
    while len(sources.asked) < 8:
        time.sleep(0.01)
    time.sleep(0.1)
    assert sorted(sources.asked) == list(range(8))


def test_a_trace_shows_each_stage(clips, tmp_path):
    with mediaio.trace(tmp_path / "trace.json"):
        list(ClipLoader(clips[:3], TWO))
    events = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    names = [event["name"] for event in events]
    assert set(names) == {"open", "demux", "decode", "convert", "wait"}
    assert (names.count("open"), names.count("convert")) == (3, 6)
    decodes = [(e["tid"], e["ts"] - 1, e["ts"] + e["dur"] + 1) for e in events if e["name"] == "decode"]
    for e in (event for event in events if event["name"] == "convert"):
        assert any(thread == e["tid"] and start <= e["ts"] <= end - e["dur"] for thread, start, end in decodes)
