import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mediaio
from mediaio import ClipLoader, samplers
from tests.audio.test_clips import flash_and_beep
from tests.helpers import host
from tests.loader.support import FRAMES

torch = pytest.importorskip("torch")
ClipDataset = pytest.importorskip("mediaio.integrations.torch").ClipDataset
AudioDataset = pytest.importorskip("mediaio.integrations.torch").AudioDataset
pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
OPTIONS = {"sampler": samplers.RandomClips(2), "batch_size": 3, "shuffle": True}


def summary(batches):
    return [(batch.source_indices.tolist(), batch.indices.tolist()) for batch in batches]


def test_the_tensors_are_the_loaders_arrays(clips, device):
    options = OPTIONS | {"device": device, "sample_rate": 8000}
    dataset = ClipDataset(clips, **options)
    wrapped = torch.utils.data.DataLoader(dataset, batch_size=None)
    assert len(wrapped) == 4
    for tensors, arrays in zip(wrapped, ClipLoader(clips, **options), strict=True):
        assert tensors.video.device.type == device
        np.testing.assert_array_equal(tensors.video.cpu().numpy(), host(arrays.video.data))
        assert tensors.source_indices.tolist() == arrays.source_indices.tolist()
        assert tensors.audio.shape == (len(arrays), 640, 1)
    assert dataset.state_dict()["position"] == 10


def test_worker_processes_take_turns_and_follow_the_epoch(clips):
    alone, shared = ClipDataset(clips, **OPTIONS), ClipDataset(clips, **OPTIONS)
    how = {"num_workers": 3, "persistent_workers": True, "multiprocessing_context": "fork"}
    wrapped = torch.utils.data.DataLoader(shared, batch_size=None, **how)
    for epoch in (0, 1):
        alone.set_epoch(epoch)
        shared.set_epoch(epoch)
        assert summary(wrapped) == summary(alone)
    with pytest.raises(mediaio.ArgumentError, match="num_workers=0"):
        shared.state_dict()
    next(iter(alone))
    shared.load_state_dict(alone.state_dict())
    assert summary(wrapped) == summary(alone)[1:]


@pytest.mark.heavy
def test_two_ranks_under_torchrun_stay_in_step(clips, tmp_path):
    (tmp_path / "junk.mp4").write_bytes(bytes(range(256)))
    broken = {1: tmp_path / "absent.mp4", 4: tmp_path / "junk.mp4", 5: tmp_path / "absent.mp4"}
    (tmp_path / "list.txt").write_text("\n".join(str(broken.get(i, clips[i])) for i in range(9)))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    command = [sys.executable, *launch.split(), "-m", "tests.integrations.torchrun_script", tmp_path / "list.txt"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert [(rank["length"], [len(step[0]) for step in rank["steps"]]) for rank in ranks] == [(3, [2, 2, 1])] * 2
    places = [place for rank in ranks for step in rank["steps"] for place in zip(*step, strict=True)]
    assert all(barcode == FRAMES * index for index, _, barcode in places)
    assert sorted(index for index, padded, _ in places if not padded) == [0, 2, 3, 6, 7, 8]
    assert {index for rank in ranks for index in rank["failed"]} == set(broken)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_groups_and_extras_pass_through_a_dataloader(clips, num_workers):
    items = [mediaio.Group({"a": clips[i], "b": clips[i + 1]}, extra={"label": i}) for i in range(7)]
    options = {"sampler": OPTIONS["sampler"], "batch_size": 2, "streaming": True, "shuffle_buffer": 3}
    wrapped = torch.utils.data.DataLoader(ClipDataset(items, **options), batch_size=None, num_workers=num_workers)
    for tensors, arrays in zip(wrapped, ClipLoader(items, **options), strict=True):
        assert tensors.extras == arrays.extras
        np.testing.assert_array_equal(tensors.parts["b"].data, arrays.parts["b"].data)
        np.testing.assert_array_equal(tensors.video, arrays.parts["a"].data)


def test_a_batch_of_plain_sources_still_unpacks_into_eight(clips):
    batch = next(iter(ClipDataset(clips, **OPTIONS)))
    assert (len(batch), batch.extras, batch.parts) == (8, [None] * 3, {})


def test_torchs_batch_samplers_choose_the_sources(clips):
    data = torch.utils.data
    weighted = data.BatchSampler(data.WeightedRandomSampler([0] * 9 + [1], 5), 2, drop_last=False)
    dataset = ClipDataset(clips, OPTIONS["sampler"], batch_sampler=weighted)
    assert [batch.source_indices.tolist() for batch in dataset] == [[9, 9], [9, 9], [9]] and len(dataset) == 3
    shared = data.BatchSampler(data.DistributedSampler(clips, 2, 1), 2, drop_last=False)
    dataset = ClipDataset(clips, OPTIONS["sampler"], batch_sampler=shared)
    dataset.set_epoch(3)
    assert shared.sampler.epoch == 3
    assert [batch.source_indices.tolist() for batch in dataset] == list(shared)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_audio_batches_become_tensors(num_workers):
    items = [mediaio.Segment(flash_and_beep("flac.mkv"), i / 2, i / 2 + 1, extra=i) for i in range(5)]
    options = {"sample_rate": 8000, "seconds": 0.75, "batch_size": 2, "shuffle": True}
    wrapped = torch.utils.data.DataLoader(AudioDataset(items, **options), batch_size=None, num_workers=num_workers)
    for tensors, arrays in zip(wrapped, mediaio.AudioLoader(items, **options), strict=True):
        np.testing.assert_array_equal(tensors.audio, arrays.audio.data)
        assert (tensors.extras, tensors.pts.tolist()) == (arrays.extras, arrays.audio.pts.tolist())
        assert tensors.audio_lengths.tolist() == [6000] * len(arrays)


def in_workers(dataset, **options):
    return torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2, **options)


def numbers(batches):
    return [index for batch in batches for index in batch.source_indices.tolist()]


def test_workers_share_one_shuffle_of_a_batch_sampler(clips):
    batches = torch.utils.data.BatchSampler(torch.utils.data.RandomSampler(clips), 2, drop_last=False)
    dataset = ClipDataset(items=clips, sampler=OPTIONS["sampler"], batch_sampler=batches)
    wrapped = in_workers(dataset, persistent_workers=True, generator=torch.Generator().manual_seed(0))
    first, second = numbers(wrapped), numbers(wrapped)
    assert sorted(first) == sorted(second) == list(range(len(clips))) and first != second


def test_persistent_workers_follow_an_epoch_that_goes_back(clips):
    batches = torch.utils.data.BatchSampler(torch.utils.data.DistributedSampler(clips, 2, 0), 2, drop_last=False)
    wrapped = in_workers(ClipDataset(clips, OPTIONS["sampler"], batch_sampler=batches), persistent_workers=True)
    for epoch in (0, 1, 0):
        wrapped.dataset.set_epoch(epoch)
        assert numbers(wrapped) == list(batches.sampler)


def test_a_stream_that_workers_may_split_twice_is_refused(clips):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(clips[:3])

    dataset = ClipDataset(Stream(), OPTIONS["sampler"], streaming=True)
    assert numbers(dataset) == [0, 1, 2]
    with pytest.raises(mediaio.ArgumentError, match="num_workers=0"):
        numbers(in_workers(dataset))
