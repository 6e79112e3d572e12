"""Streams and batch samplers."""

import itertools
import json
import threading

import pytest

import mediaio
from mediaio import ClipLoader, Segment, samplers
from mediaio import transforms as T
from tests.loader.support import FILES, Counted, check_barcodes, fingerprint, real

ONE = samplers.RandomClips(1)


def endless(clips, bad=()):
    return (Segment("absent.mp4" if i in bad else clips[i % FILES], extra=i) for i in itertools.count())


def first(count, loader):
    return list(itertools.islice(loader, count))


def test_an_endless_stream_is_read_only_as_far_as_needed(clips, device, threads_end):
    loader = ClipLoader(stream := endless(clips), ONE, batch_size=3, streaming=True, prefetch=2, device=device)
    batches = first(5, loader)
    threads_end()
    assert real(batches) == [extra for batch in batches for extra in batch.extras] == list(range(15))
    for batch in batches:
        check_barcodes(batch, lambda index: index % FILES)
    assert next(stream).extra <= 21
    assert loader and "stream" in repr(loader)
    with pytest.raises(TypeError, match="no length"):
        len(loader)


def test_a_stream_that_waits_holds_up_no_earlier_batch(clips):
    released = threading.Event()

    def stream():
        yield from clips[:2]
        released.wait(60)
        yield clips[2]

    loop = iter(ClipLoader(stream(), ONE, batch_size=2, streaming=True))
    assert real([next(loop)]) == [0, 1]
    released.set()
    assert real(loop) == [2]


def test_a_shuffle_buffer_moves_items_forwards_by_less_than_its_size(clips):
    def order(epoch=0, **options):
        loader = ClipLoader(clips * 5, ONE, batch_size=25, streaming=True, shuffle_buffer=8, **options)
        loader.set_epoch(epoch)
        return real(loader)

    found = order()
    assert sorted(found) == list(range(50)) != found
    assert max(index - place for place, index in enumerate(found)) < 8
    assert found == order(workers=1) and order(1) != found != order(seed=1)


@pytest.mark.parametrize(("drop_last", "sizes", "count"), [(False, [3, 1], 10), (True, [3], 9)])
def test_ranks_share_a_stream_and_take_equal_steps(clips, drop_last, sizes, count):
    options = {"batch_size": 3, "world_size": 3, "shuffle": True, "drop_last": drop_last, "streaming": True}
    shares = [list(ClipLoader(iter(clips), ONE, rank=rank, **options)) for rank in range(3)]
    assert [[len(batch) for batch in share] for share in shares] == [sizes] * 3
    seen = [index for share in shares for index in real(share)]
    assert len(seen) == len(set(seen)) == count


def test_a_stream_resumes_exactly_even_with_failures(clips):
    def make():
        stream = endless(clips, {0, 1, 2, 9, 14})
        return ClipLoader(stream, ONE, batch_size=2, streaming=True, shuffle_buffer=3, transforms=T.RandomCrop(24))

    loader, resumed = make(), make()
    first(3, loader)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    whole = first(12, again := make())
    assert fingerprint(first(9, resumed)) == fingerprint(whole[3:])
    assert {failure.index for failure in again.failures} == {0, 1, 2, 9, 14}
    assert sum(batch.padded.sum() for batch in whole) == 5


def test_a_stream_outlives_a_bad_stretch_but_not_being_all_bad(clips):
    loader = ClipLoader(endless(clips, range(40, 240)), ONE, batch_size=50, streaming=True, transforms=T.Resize(8))
    assert real(first(5, loader)) == [*range(40), *range(240, 250)]
    with pytest.raises(mediaio.SourceError, match="Nearly every"):
        list(ClipLoader(itertools.repeat("absent.mp4"), ONE, streaming=True))


def test_a_streams_own_error_comes_after_its_batches(clips):
    def stream():
        yield from clips[:4]
        raise KeyError("broken")

    seen = []
    with pytest.raises(KeyError, match="broken"):
        for batch in ClipLoader(stream(), ONE, batch_size=2, streaming=True):
            seen += real([batch])
    assert seen == [0, 1, 2, 3]
    with pytest.raises(mediaio.ArgumentTypeError, match=r"sources\[1\]"):
        list(ClipLoader(iter([clips[0], (clips[1], 3)]), ONE, streaming=True))
    assert list(ClipLoader(iter(()), ONE, streaming=True)) == []


BATCHES = [[3, 1], [7], [0, 0, 9, 2], [4, 5], [8]]


def test_a_batch_sampler_makes_the_batches(clips, device):
    loader = ClipLoader(clips, ONE, batch_sampler=BATCHES, device=device, transforms=T.RandomHorizontalFlip(0))
    batches = list(loader)
    assert [batch.source_indices.tolist() for batch in batches] == BATCHES and len(loader) == 5
    for batch in batches:
        check_barcodes(batch)
    first(2, loader)
    loader.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert fingerprint(loader) == fingerprint(batches[2:])
    assert real(first(7, ClipLoader(clips, ONE, batch_sampler=itertools.repeat([2])))) == [2] * 7


def test_ranks_take_a_batch_samplers_batches_in_turn(clips):
    loaders = [ClipLoader(clips, ONE, batch_sampler=BATCHES, rank=rank, world_size=2) for rank in range(2)]
    shares = [[real([batch]) for batch in loader] for loader in loaders]
    assert shares == [BATCHES[::2], [*BATCHES[1::2], []]]
    assert len(loaders[1]) == 3 and loaders[0].state_dict() == loaders[1].state_dict()


def test_a_stand_in_comes_from_the_same_bucket(clips):
    items = [Segment(clip, transforms=T.Resize(8 + i)) for i, clip in enumerate(clips)] + ["absent.mp4"]
    one, other = ClipLoader(items, ONE, batch_sampler=[[10, 4], [10]])
    assert (one.source_indices.tolist(), one.padded.tolist(), other.padded.tolist()) == ([4, 4], [True, False], [True])


def test_set_epoch_is_passed_on(clips):
    class Batches:
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            yield [self.epoch]

    loader = ClipLoader(clips, ONE, batch_sampler=(batches := Batches()))
    batches.set_epoch(2)
    assert real(loader) == [2]
    loader.set_epoch(5)
    assert real(loader) == [5]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"batch_sampler": [[10]]}, "gave 10"), ({"batch_sampler": [[-1]]}, "gave -1"),
        ({"batch_sampler": [1, 2]}, "a list"), ({"batch_sampler": [[]]}, "a list"), ({"batch_sampler": 3}, "a list"),
        ({"batch_sampler": [[0.5]]}, "a list"), ({"batch_sampler": [[0]], "batch_size": 2}, "leave out"),
        ({"shuffle_buffer": 4}, "streaming=True"), ({"streaming": True, "shuffle_buffer": 0}, "at least 1"),
        ({"streaming": True, "sources": b"video"}, "in a list"), ({"keep_open": -1}, "keep_open"),
    ],
)  # fmt: skip
def test_mistakes_are_named(clips, options, said):
    with pytest.raises(mediaio.ArgumentError, match=said):
        list(ClipLoader(**{"sources": clips, "sampler": ONE} | options))


def test_a_state_fits_only_its_own_kind_of_order(clips):
    kinds = [{}, {"streaming": True}, {"streaming": True, "shuffle_buffer": 2}, {"batch_sampler": BATCHES}]
    for one, other in itertools.permutations(kinds, 2):
        with pytest.raises(mediaio.ArgumentError, match="the state"):
            ClipLoader(clips, ONE, **one).load_state_dict(ClipLoader(clips, ONE, **other).state_dict())


def test_a_streamed_sequence_ends_at_its_length(clips):
    assert real(first(9, ClipLoader(Counted(clips, 3), ONE, streaming=True))) == [0, 1, 2]
