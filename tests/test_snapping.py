"""`snap=`: its promises, its choice against a search of every possibility, and the packets that it saves."""

import dataclasses
import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mediaio
from mediaio.samplers import Fps, RandomClips, RegularClips, Uniform
from tests.decode.support import packets_fed
from tests.decode.test_run_queue import python_calls
from tests.helpers import barcodes
from tests.media import makers
from tests.test_samplers import constant, pick, timeline

SAMPLERS = st.one_of(
    st.builds(Uniform, st.integers(1, 30)),
    st.builds(Fps, st.floats(0.2, 20), st.none() | st.integers(1, 9)),
    *(
        st.builds(
            kind,
            st.integers(1, 6),
            st.integers(1, 3),
            st.none() | st.integers(1, 5),
            st.none() | st.floats(1, 20),
            st.sampled_from(["repeat_last", "wrap"]),
        )
        for kind in (RandomClips, RegularClips)
    ),
)


def packets(frames, keyframes):
    """Of a stream without B-frames."""
    runs = {max(key for key in keyframes if key <= frame): frame for frame in sorted(frames)}
    return sum(last - key + 1 for key, last in runs.items())


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    gaps=st.lists(st.sampled_from([0.1, 0.1, 0.1, 0.1, 0.03, 0.9]), min_size=1, max_size=70),
    keyframes=st.sets(st.integers(0, 69), max_size=8),
    sampler=SAMPLERS,
    snap=st.sampled_from([0, 0.05, 0.3, 1, 4, math.inf]),
    start=st.none() | st.floats(0, 2),
    stop=st.none() | st.floats(2, 9),
)
@example(gaps=[2, *[0.1] * 20], keyframes=set(), sampler=Fps(0.5), snap=1, start=1.6, stop=None)
def test_snapping_keeps_its_promises(gaps, keyframes, sampler, snap, start, stop):
    *times, end = np.cumsum([0, *gaps])
    keyframes = sorted({0, *(key for key in keyframes if key < len(times))})
    line = timeline(times, end, keyframes)
    before, after = (
        each._in_span(line, start, stop, np.random.default_rng(1))
        for each in (sampler, dataclasses.replace(sampler, snap=snap))
    )
    assert (after.shape, after.dtype) == (before.shape, np.int64)
    assert (abs(line.timestamps[after] - line.timestamps[before]) <= snap + 1e-8).all()
    old, new = before.ravel(), after.ravel()
    np.testing.assert_array_equal(np.sign(new[:, None] - new), np.sign(old[:, None] - old))
    span = line.trim(start, stop) if sampler._by_rate else line.between(start, stop)
    assert all(frame in span for frame in new.tolist())
    assert packets(new, keyframes) <= packets(old, keyframes)
    if isinstance(sampler, RandomClips | RegularClips):
        np.testing.assert_array_equal(np.diff(after), np.diff(before))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(keyframes=st.sets(st.integers(1, 24), max_size=5), count=st.integers(1, 4), reach=st.integers(1, 4))
def test_no_choice_is_cheaper_or_as_cheap_and_nearer(keyframes, count, reach):
    keyframes = sorted({0, *keyframes})
    line = constant(25, keyframes=keyframes)
    wanted = pick(Uniform(count), line)

    def merit(frames):
        return packets(frames, keyframes), np.abs(np.subtract(frames, wanted)).sum()

    choices = itertools.product(*(range(max(f - reach, 0), min(f + reach + 1, 25)) for f in wanted))
    best = min(merit(choice) for choice in choices if all(a < b for a, b in itertools.pairwise(choice)))
    assert merit(pick(Uniform(count, snap=reach / 10), line)) == best


def test_a_clip_that_is_spaced_by_time_does_not_move_to_another_rate():
    line = timeline([*np.arange(10) / 5, *(2 + np.arange(100) / 25)], 6)
    assert pick(RegularClips(4, fps=5, snap=9), line) == [10, 15, 20, 25]
    assert pick(RegularClips(4, stride=5, snap=9), line) == [0, 5, 10, 15]


def test_a_long_request_with_any_bound_is_searched_in_part():
    frames = np.array(pick(Uniform(20_000, snap=math.inf), constant(1_000_000, keyframes=range(0, 1_000_000, 40))))
    assert (np.diff(frames) > 0).all() and (frames % 40 < 2).all()


@pytest.fixture(
    scope="module", params=[("mp4", makers.x264("bframes=3:b-adapt=0")), ("mkv", makers.x265("open-gop=1"))]
)
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("snap") / f"video.{request.param[0]}"
    makers.video(request.param[1])(path)
    return path


def read(path, sampler, **span):
    before = packets_fed("cpu")
    frames = mediaio.read_video(path, sampler, seed=2, threads=1, **span)
    assert barcodes(frames.data.reshape(-1, *frames.data.shape[-3:])) == frames.indices.ravel().tolist()
    return frames, packets_fed("cpu") - before


@pytest.mark.parametrize("sampler", [Uniform(7), Fps(3), RandomClips(4, 2), RegularClips(3, 1, 3, fps=10)], ids=repr)
@pytest.mark.one_in(2)
def test_fewer_packets_are_decoded_for_true_frames(sampler, path):
    (plain, cost), (snapped, less) = read(path, sampler), read(path, dataclasses.replace(sampler, snap=0.35))
    assert less < cost and abs(snapped.pts - plain.pts).max() <= 0.35
    with mediaio.VideoReader(path) as video:
        np.testing.assert_array_equal(snapped.pts, video.timestamps[snapped.indices])


def test_frames_go_to_keyframes_in_their_span_and_in_the_loader(path):
    with mediaio.VideoReader(path) as video:
        keyframes, times = video.keyframes.tolist(), video.timestamps
    frames, cost = read(path, Uniform(len(keyframes), snap=0.5))
    assert frames.indices.tolist() == keyframes and cost == len(keyframes)
    assert read(path, Uniform(1, snap=9), start=times[1], stop=times[30])[0].indices.tolist() == [keyframes[1]]
    loader = mediaio.ClipLoader([path] * 6, RandomClips(1, snap=1), batch_size=6, on_failure="raise")
    assert set(next(iter(loader)).video.indices[:, 0].tolist()) <= set(keyframes)


@pytest.mark.parametrize("sampler", [Uniform(64), RandomClips(16, 2)], ids=repr)
def test_snapping_takes_few_python_calls(sampler, path):
    snapped = dataclasses.replace(sampler, snap=2)
    with mediaio.VideoReader(path) as video:
        line = video._timeline("sampling")
        pick(sampler, line)
        assert python_calls(lambda: pick(snapped, line)) - python_calls(lambda: pick(sampler, line)) <= 10


@pytest.mark.parametrize("sampler", [Uniform(3), Fps(2), RandomClips(4), RegularClips(4)], ids=repr)
def test_a_sampler_that_was_pickled_without_snap_has_none(sampler):
    old = dataclasses.replace(sampler)
    del vars(old)["snap"]
    assert b"snap" not in pickle.dumps(old)
    old = pickle.loads(pickle.dumps(old))
    assert old == sampler and pick(old, constant(30)) == pick(sampler, constant(30))


@pytest.mark.parametrize("kind", [Uniform, Fps, RandomClips, RegularClips])
@pytest.mark.parametrize("snap", [-1, math.nan, True, "1"])
def test_a_bad_bound_is_named(kind, snap):
    with pytest.raises(mediaio.ArgumentError, match=": snap must be"):
        kind(4, snap=snap)
