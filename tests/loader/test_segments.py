"""Segments and Groups in the loader and in read_many, the pool of open files, `fn` and `windows`."""

import os
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import ClipLoader, Group, Segment, read_many, samplers, windows
from mediaio import transforms as T
from mediaio._arrays.cuda_device import get_device
from mediaio._decode.backends.software_backend import software_cache
from mediaio._loader import source_pool
from tests import media
from tests.audio.test_clips import FLASHES, RATE, beep_time, flash_and_beep
from tests.decode.support import Engines, use_own_pools
from tests.helpers import Pipe, barcodes, host
from tests.loader.support import FILES, FRAMES, Counted, fingerprint, real
from tests.media import makers
from tests.read.test_damage import spoiled
from tests.servers import WebServer

TWO = samplers.Uniform(2)
ONE_RANDOM = samplers.RandomClips(1)


@pytest.fixture
def joined(clips):
    """120 frames at 25 frames/s, in GOPs of 6. Frame i shows the barcode i."""
    return clips[0].parent / "all.mp4"


def open_files(paths):
    opened = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    return [name for name in opened if name in set(map(str, paths))]


def test_segments_keep_the_sources_times_and_bring_their_own_settings(joined, clips, device):
    items = [
        Segment(joined, 1, 2, extra="a"),
        clips[3],
        Segment(joined, 4, 99, extra={"b": 1}),
        Segment(joined, sampler=samplers.At([0.4, 1.0])),
        Segment(joined, stop=0.2, transforms=[T.RandomHorizontalFlip(1)]),
    ]
    (batch,) = ClipLoader(items, TWO, batch_size=5, device=device, on_failure="raise")
    data = host(batch.video.data)
    assert [barcodes(frames) for frames in data[:4]] == [[25, 49], [36, 47], [100, 119], [10, 25]]
    assert barcodes(data[4, :, :, ::-1]) == [0, 4]
    assert batch.video.indices.tolist() == [[25, 49], [0, 11], [100, 119], [10, 25], [0, 4]]
    np.testing.assert_allclose(batch.video.pts, batch.video.indices / 25)
    assert (batch.extras, batch.parts) == (["a", None, {"b": 1}, None, None], {})


@pytest.mark.parametrize("late", [1.0, 99])
def test_times_that_are_looked_up_together_keep_their_own_rules(joined, late):
    ats = [samplers.At([0.07, 2]), samplers.At([0.07, 2], nearest=True), samplers.At([3, late]), samplers.At([0.1, 0])]
    (batch,) = ClipLoader([Segment(joined, sampler=at) for at in ats], batch_size=4)
    expected = [[1, 50], [2, 50], [75, 25], [2, 0]]
    assert [barcodes(frames) for frames in batch.video.data] == [expected[i] for i in batch.source_indices]
    assert batch.padded.tolist() == [False, False, late == 99, False]


def test_the_loaders_transforms_need_not_fit_a_segment_that_has_its_own(joined):
    (batch,) = ClipLoader([Segment(joined, transforms=[])], TWO, transforms=T.CenterCrop(999), on_failure="raise")
    assert barcodes(batch.video.data[0]) == [0, 119]


def test_every_item_needs_a_sampler(joined):
    own = Segment(joined, sampler=TWO)
    assert real(ClipLoader([own, Group({"a": own})])) == [0, 1]
    with pytest.raises(mediaio.ArgumentError, match=r"sources\[1\] has none"):
        ClipLoader([own, Group({"a": own, "b": joined})])
    with pytest.raises(mediaio.ArgumentError, match=r"sources\[1\] has none"):
        list(ClipLoader(Counted([own, joined])))
    with pytest.raises(mediaio.ArgumentTypeError, match=r"sources\[1\]"):
        list(ClipLoader(Counted([own, 7]), TWO))


@pytest.mark.parametrize("sampler", [TWO, samplers.RandomClips(2, fps=5), samplers.All(), samplers.At([6, 7])])
def test_a_span_outside_its_file_is_that_items_failure(joined, sampler):
    good = Segment(joined, 0, 0.08, sampler=TWO, extra="good")
    loader = ClipLoader([good, Segment(joined, 5, 9), good, Segment(joined, -2, 0)], sampler, batch_size=4)
    (batch,) = loader
    assert (batch.padded.tolist(), batch.extras) == ([False, True, False, True], ["good"] * 4)
    assert [(f.index, f.source, type(f.error)) for f in sorted(loader.failures, key=lambda f: f.index)] == [
        (index, str(joined), mediaio.OutOfRangeError) for index in (1, 3)
    ]
    with pytest.raises(mediaio.OutOfRangeError):
        read_many([good, Segment(joined, 5, 9)], sampler)


def test_the_parts_of_a_group_draw_alike_and_fail_together(clips, device):
    def cameras(i, wrist):
        return Group({"top": clips[i], "wrist": Segment(wrist, transforms=T.Resize((80, 96)))}, extra=i)

    items = [cameras(i, "absent.mp4" if i == 2 else clips[i + 1]) for i in range(8)]
    loader = ClipLoader(items, samplers.RandomClips(2), batch_size=4, shuffle=True, device=device)
    batches = list(loader)
    for batch in batches:
        top, wrist = batch.parts["top"], batch.parts["wrist"]
        assert batch.video is top and batch.extras == batch.source_indices.tolist()
        assert_array_equal(top.indices, wrist.indices)
        for i, numbers, one, other in zip(batch.extras, top.indices, host(top.data), host(wrist.data), strict=True):
            assert barcodes(one) == (FRAMES * i + numbers).tolist()
            assert barcodes(other.repeat(2, 1).repeat(2, 2)) == (FRAMES * (i + 1) + numbers).tolist()
    assert len({int(first) for batch in batches for first in batch.video.indices[:, 0]}) > 2
    assert sorted(real(batches)) == [0, 1, 3, 4, 5, 6, 7]
    assert [(failure.index, failure.source) for failure in loader.failures] == [(2, "absent.mp4")]
    assert (loader.stats.clips, loader.stats.frames) == (8, 32)


def test_the_items_of_a_batch_need_the_same_parts(clips):
    for other in (clips[0], Group({"b": clips[0]})):
        with pytest.raises(mediaio.ArgumentError, match=r"same parts.*\['a'\]"):
            list(ClipLoader([Group({"a": clips[0]}), other], TWO, batch_size=2))


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize("transforms", [(), T.RandomResizedCrop(24)])
def test_a_gop_is_decoded_once_for_a_batch(joined, lazily, transforms):
    items = [Segment(str(joined) if i % 2 else joined, i / 25, (i + 6) / 25) for i in range(30, -1, -1)]
    cache, options = software_cache(get_device("cpu")), {"transforms": transforms, "sampler": samplers.All()}
    before = cache.counts()["packets"]
    list(ClipLoader(Counted(items) if lazily else items, batch_size=len(items), **options))
    between = cache.counts()["packets"]
    read_many(Counted(items) if lazily else items, **options)
    assert (between - before, cache.counts()["packets"] - between) == (36, 36)


@pytest.mark.parametrize("name", ["plain", "hevc_open_gop", "ts_plain", "vp9_altref", "size_change"])
@pytest.mark.parametrize("options", [{}, {"layout": "CNHW"}, {"filter": "vflip"}], ids=str)
@pytest.mark.one_in(2)
def test_sharing_a_plan_changes_no_pixel(name, options, device, many_cores):
    path, steps = media.get(name).path, [[T.CenterCrop(40)], [T.Resize((40, 40))], [T.Resize(9), T.Resize((40, 40))]]
    with mediaio.VideoReader(path, device=device, **options) as video:
        rows = np.random.default_rng(0).integers(len(video), size=(9, 12))
        items = [Segment(path, sampler=samplers.Indices(row), transforms=steps[i % 3]) for i, row in enumerate(rows)]
        (batch,) = ClipLoader(items, batch_size=9, device=device, on_failure="raise", **options)
        for i, row in enumerate(rows):
            assert_array_equal(host(batch.video.data[i]), host(video.frames(row, transforms=steps[i % 3]).data))


def test_engines_take_shared_plans_too(joined, monkeypatch, many_cores):
    use_own_pools(monkeypatch)
    Engines(2).install(monkeypatch)
    loader = ClipLoader([Segment(joined)] * 64, ONE_RANDOM, batch_size=32, on_failure="raise")
    for batch in loader:
        assert barcodes(batch.video.data[:, 0]) == batch.video.indices[:, 0].tolist()
    assert loader.stats.decoders["nvdec"] > 0


def test_damage_costs_only_the_clips_that_it_reaches(device):
    source = spoiled("plain", 74, 0)
    with mediaio.VideoReader(source, on_error="repeat") as video:
        bad = video.frames(slice(None)).damaged
    items = [Segment(source, sampler=samplers.Indices([i])) for i in range(75)]
    loader = ClipLoader(items, batch_size=75, device=device)
    (batch,) = loader
    assert 0 < batch.padded.sum() <= bad.sum() and not (batch.padded & ~bad).any()
    sound = ~batch.video.damaged[:, 0]
    assert barcodes(host(batch.video.data)[sound, 0]) == batch.source_indices[sound].tolist()
    (batch,) = ClipLoader(items, batch_size=75, device=device, on_error="repeat")
    assert_array_equal(batch.video.damaged[:, 0], bad)


def test_order_and_resuming_hold_for_groups(joined, clips, many_cores):
    items = [Group({"a": Segment(joined, i / 3, i / 3 + 1), "b": clips[i % FILES]}) for i in range(17)]

    def make(sources=items, **options):
        steps = T.RandomResizedCrop(24)
        return ClipLoader(sources, ONE_RANDOM, transforms=steps, batch_size=3, shuffle=True, seed=3, **options)

    whole, loader = fingerprint(make(workers=1, prefetch=1, keep_open=0)), make()
    assert whole == fingerprint(make(Counted(items), workers=4))
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert fingerprint(pickle.loads(pickle.dumps(loader))) == whole[1:]


def test_a_file_is_opened_once_for_all_batches(joined):
    with WebServer({"a.mp4": joined.read_bytes()}) as server:
        list(ClipLoader([Segment(server.url("a.mp4"))], samplers.All()))
        once = len(server.requests)
        items = [Segment(server.url("a.mp4"), i / 10, i / 10 + 0.1) for i in range(40)]
        assert real(ClipLoader(items, TWO, batch_size=2, shuffle=True)) != []
        assert len(server.requests) <= 2 * once + 2


@pytest.mark.parametrize(("keep_open", "most_bytes", "kept"), [(3, 1 << 28, 3), (128, 5 * 128 * FRAMES, 5)])
def test_the_pool_is_bounded(clips, tmp_path, monkeypatch, threads_end, keep_open, most_bytes, kept):
    monkeypatch.setattr(source_pool, "MOST_BYTES", most_bytes)
    paths, seen = [tmp_path / f"{i}.mp4" for i in range(60)], []
    for path in paths:
        path.write_bytes(clips[0].read_bytes())

    def count(frames, rng):
        seen.append(len(open_files(paths)))
        return frames.data

    list(ClipLoader([*map(Segment, paths)], TWO, batch_size=30, workers=1, keep_open=keep_open, fn=count))
    assert kept < max(seen) <= kept + 10
    threads_end()
    assert not open_files(paths)


def test_audio_goes_with_a_segment_and_with_a_groups_first_part(clips):
    items = [Group({"a": Segment(flash_and_beep("flac.mkv"), at - 0.5, at + 0.5), "b": clips[0]}) for at in FLASHES]
    (batch,) = ClipLoader(items, TWO, batch_size=2, sample_rate=RATE)
    heard = [start + beep_time(data) for start, data in zip(batch.audio.pts, batch.audio.data, strict=True)]
    assert heard == pytest.approx(FLASHES, abs=0.002)


def test_read_many_gives_each_item_its_own_frames(joined, clips, device):
    pipe = Pipe(media.get("ts_plain").path.read_bytes())
    items = [clips[1], Segment(joined, 1, 1.12), Group({"a": Segment(pipe, stop=0.08), "b": Segment(pipe, 2.9)})]
    whole, span, group = read_many(items, device=device)
    assert barcodes(host(whole.data)) == list(range(12, 24))
    assert barcodes(host(span.data)) == span.indices.tolist() == [25, 26, 27]
    assert {name: barcodes(host(part.data)) for name, part in group.items()} == {"a": [0, 1], "b": [73, 74]}
    assert read_many([]) == []
    assert not open_files([joined, *clips])


def test_read_many_follows_its_seed_and_raises_the_first_error(joined):
    def draws(**options):
        return [int(frames.indices[0]) for frames in read_many([joined] * 8, ONE_RANDOM, **options)]

    assert draws(seed=1) == draws(seed=1) != draws() != draws()
    assert len(set(draws(seed=1))) > 1
    with pytest.raises(FileNotFoundError, match="first"):
        read_many([joined, "first.mp4", "second.mp4"], TWO)
    with pytest.raises(mediaio.ArgumentTypeError, match="read_many"):
        read_many([joined], batch_size=2)


def test_fn_changes_each_clip_with_its_own_generator(joined, clips, device, many_cores):
    threads = set()

    def augment(frames, rng):
        threads.add(threading.current_thread().name)
        return frames.data[:, :, ::-1].astype("float32") + float(rng.random())

    items = [Group({"a": Segment(joined, i), "b": clips[i]}) for i in range(4)] * 2

    def run(**options):
        batches = list(ClipLoader(items, TWO, batch_size=4, fn=augment, device=device, on_failure="raise", **options))
        return [np.concatenate([host(batch.parts[name].data) for batch in batches]) for name in "ab"]

    one, other = run(workers=1)
    assert [barcodes(clip[:, :, ::-1].astype(np.uint8)) for clip in one] == [[25 * i, 119] for i in range(4)] * 2
    draws = [part.reshape(8, -1).min(1) % 1 for part in (one, other)]
    np.testing.assert_allclose(*draws, atol=1e-4)
    assert len(set(draws[0].round(4))) == 8 and threads == {"mediaio-loader"}
    assert_array_equal(run(workers=4)[0], one)
    assert not np.array_equal(run(seed=1)[0], one)


def test_what_fn_raises_is_a_failure_and_what_it_returns_is_checked(clips):
    def picky(frames, rng):
        if barcodes(frames.data)[0] == FRAMES:
            raise KeyError("no")
        return frames

    loader = ClipLoader(clips[:3], TWO, batch_size=3, fn=picky)
    assert real(loader) == [0, 2] and isinstance(loader.failures[0].error, KeyError)
    with pytest.raises(mediaio.ArgumentTypeError, match="what fn returns"):
        list(ClipLoader(clips, TWO, fn=lambda frames, rng: None))
    with pytest.raises(mediaio.ArgumentError, match="as many frames before fn"):
        list(ClipLoader([clips[0], Segment(clips[0], 0.2)], samplers.All(), batch_size=2, fn=lambda f, _: f.data[:1]))
    with pytest.raises(mediaio.ArgumentTypeError, match="fn must be"):
        ClipLoader(clips, TWO, fn=3)


def test_windows_are_a_sequence_of_segments(joined, clips):
    found = windows([joined, Segment(clips[0], 0.1, 9, extra=7)], 2)
    assert [(w.start, w.stop, w.extra) for w in found] == [(0, 2, None), (2, 4, None), (4, 4.8, None), (0.1, 0.48, 7)]
    assert found[-1] == found[1:][2] == pickle.loads(pickle.dumps(found))[3]
    assert [w.start for w in windows([joined], 2, 1)] == [0, 1, 2, 3]
    assert [w.start for w in windows([joined], 1, 2.4)] == [0, 2.4]
    assert len(windows([joined], 1.2)) == 4
    for bad in ((0,), (1, -1), (float("inf"),), (None,)):
        with pytest.raises(mediaio.ArgumentError, match="positive"):
            windows([joined], *bad)


@pytest.mark.parametrize("name", ["plain", "ts_plain", "vp9_altref", "one_frame", "gaps"])
@pytest.mark.parametrize("seconds", [0.12, 1 / 3, 100])
@pytest.mark.one_in(2)
def test_windows_hold_every_frame_once(name, seconds, tmp_path):
    if name == "gaps":
        graph = "-f lavfi -i testsrc=s=32x32:r=30000/1001:d=3 -vf select=not(between(t\\,1\\,2)) -fps_mode vfr"
        makers.ffmpeg(*graph.split(), path := tmp_path / "a.mkv")
    else:
        path = media.get(name).path
    batches = ClipLoader(windows([path], seconds), samplers.All(), transforms=T.Resize(8), on_failure="raise")
    with mediaio.VideoReader(path) as video:
        assert [number for batch in batches for number in batch.video.indices[0]] == list(range(len(video)))


def test_a_source_that_windows_cannot_read_is_left_to_the_loader(clips):
    with pytest.warns(mediaio.MediaWarning, match="absent"):
        loader = ClipLoader(windows(["absent.mp4", clips[0]], 0.25), TWO)
    assert real(loader) == [1, 2] and len(loader.failures) == 1


def test_the_first_argument_has_two_names(clips):
    wanted = fingerprint(ClipLoader(clips[:2], TWO))
    assert fingerprint(ClipLoader(items=clips[:2], sampler=TWO)) == wanted
    assert fingerprint(ClipLoader(sources=clips[:2], sampler=TWO)) == wanted
    assert len(mediaio.AudioLoader(items=clips, sample_rate=8000)) == FILES
    for names in ({}, {"sources": clips, "items": clips}):
        with pytest.raises(mediaio.ArgumentTypeError, match="sources once"):
            ClipLoader(sampler=TWO, **names)


def test_fn_may_return_one_number_but_no_objects(clips):
    (batch,) = ClipLoader(clips[:3], TWO, batch_size=3, fn=lambda frames, _: np.int16(barcodes(frames)[0]))
    assert batch.video.data.tolist() == [0, FRAMES, 2 * FRAMES]
    for result in (np.array([[None, "a"]]), np.array([["a"]])):
        with pytest.raises(mediaio.ArgumentTypeError, match="array of numbers"):
            list(ClipLoader(clips, TWO, batch_size=2, fn=lambda *_, result=result: result))
        with pytest.raises(mediaio.ArgumentTypeError, match="array of numbers"):
            list(mediaio.AudioLoader([flash_and_beep("flac.mkv")], sample_rate=8000, fn=lambda *_, r=result: r))


def test_none_names_no_part():
    with pytest.raises(mediaio.ArgumentTypeError, match="need names"):
        Group({None: "a.mp4", "b": "b.mp4"})
