"""Every way of asking gives what the ffmpeg command's plain decode gives, on every kind of file."""

import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mediaio
from tests import media
from tests.helpers import Pipe, barcodes, host, in_order, open_case

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")
every_case = pytest.mark.parametrize("name", media.CASES)


def whole_frames(name, frames):
    """Some decoders show garbage before a capture's first keyframe. That must be marked, and nothing else."""
    garbled = len(frames) - media.get(name).frames if media.CASES[name].garbled_start else 0
    assert frames.damaged.tolist() == [True] * garbled + [False] * (len(frames) - garbled)
    return slice(garbled, None)


@every_case
def test_frames_and_times_match_a_plain_decode(name, device):
    truth = media.get(name)
    with open_case(name, device=device) as video:
        frames = video.frames(slice(None))
        whole = whole_frames(name, frames)
        data, times = host(frames.data)[whole], video.timestamps[whole]
        assert len(video) == len(frames)
        assert data.shape == (truth.frames, truth.height, truth.width, 3)
        assert (video.info.height, video.info.width) == (truth.height, truth.width)
        assert barcodes(data) == truth.barcodes
        # The command's own conversion is up to 3 levels off.
        assert np.abs(np.subtract(media.read_colours(data[0]), truth.colours)).max() <= 4
        assert np.abs(np.subtract(media.read_colours(data[-1]), truth.colours)).max() <= 12
        assert times[0] >= 0
        assert (np.diff(times) > 0).all()
        if truth.times is None:
            # Xvid leaves two of its AVI file's slots empty.
            slots = [1] * (len(times) - 3) + [2, 2] if name.startswith("xvid") else 1
            np.testing.assert_allclose(np.sort(np.diff(times)) * 25, slots, atol=1e-5)
        elif (np.diff(truth.times) > 0).all():
            np.testing.assert_allclose(times - times[0], np.subtract(truth.times, truth.times[0]), atol=2e-6)


@every_case
@pytest.mark.one_in(8)
def test_any_order_gives_the_same_pixels(name, device, many_cores):
    with open_case(name, device=device, threads=1) as video:
        expected = in_order(video)
        sound = ~video.frames(slice(None)).damaged
    order = np.random.default_rng(0).permutation(np.flatnonzero(sound))
    with open_case(name, device=device) as video:
        for i in order:
            np.testing.assert_array_equal(host(video[i]), expected[i], f"frame {i}")
        np.testing.assert_array_equal(host(video[order[::3]]), expected[order[::3]])
        np.testing.assert_array_equal(host(video.frames_at(video.timestamps[order]).data), expected[order])
        chunks = np.concatenate([host(chunk.data) for chunk in video.chunks(7)])
        np.testing.assert_array_equal(chunks[sound], expected[sound])
        assert not video.frames(order).damaged.any()
        with pickle.loads(pickle.dumps(video)) as copy:
            np.testing.assert_array_equal(host(copy[order[:5]]), expected[order[:5]])


def test_a_pipe_refuses_an_mp4_whose_index_is_at_the_end():
    with pytest.raises(mediaio.NotSeekableError, match="faststart"):
        mediaio.VideoReader(Pipe(media.get("plain").path.read_bytes()))


FRAME = st.integers(0, 999)
READS = st.one_of(
    st.tuples(st.just("one"), FRAME),
    st.tuples(st.just("list"), st.lists(FRAME, max_size=6)),
    st.tuples(st.just("slice"), st.slices(80)),
    st.tuples(st.just("time"), FRAME),
    st.tuples(st.just("rising"), st.tuples(FRAME, st.lists(st.integers(1, 9), max_size=8))),
    st.tuples(st.just("loop"), st.tuples(FRAME, st.integers(1, 3), st.integers(1, 12))),
    st.tuples(st.just("chunk"), st.integers(1, 3)),
)


@pytest.mark.parametrize(
    "name",
    [
        "plain", "h264_open_gop", "hevc_open_gop_ts", "deep_pyramid", "edit_two_spans", "vp8_altref", "dvd_ps",
        "flags_all_key", "size_change", "field_pairs_ts", "raw_h264", "hevc_temporal_layers", "av1",
    ],
)  # fmt: skip
@pytest.mark.one_in(6)
def test_any_sequence_of_reads_equals_the_sequential_decode(name, device, many_cores):
    with open_case(name, device=device, threads=1) as video:
        expected = in_order(video)
    assert barcodes(expected) == media.get(name).barcodes
    count = len(expected)

    @settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(st.lists(READS, max_size=10))
    def check(reads):
        with open_case(name, device=device) as video:
            chunks = video.chunks(5)
            for kind, what in reads:
                if kind in ("list", "slice"):
                    which = what if kind == "slice" else [i % count for i in what]
                    np.testing.assert_array_equal(host(video[which]), expected[which])
                elif kind == "time":
                    frame = video.frames_at([video.timestamps[what % count]]).data[0]
                    np.testing.assert_array_equal(host(frame), expected[what % count])
                elif kind == "chunk":
                    for _, chunk in zip(range(what), chunks, strict=False):
                        np.testing.assert_array_equal(host(chunk.data), expected[chunk.indices])
                else:
                    steps = [] if kind == "one" else what[1] if kind == "rising" else [what[1]] * what[2]
                    for i in np.cumsum([what if kind == "one" else what[0], *steps]) % count:
                        np.testing.assert_array_equal(host(video[i]), expected[i])

    check()
