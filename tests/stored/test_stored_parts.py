"""Stored loader states of version 2, and pickled descriptions. Never make the files beside this one again."""

import json
import pickle
from pathlib import Path

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests import media

HERE = Path(__file__).parent


def loaders_of_format_2():
    items, sampler = [mediaio.Segment(media.get("plain").path, 1)] * 9, samplers.RandomClips(2)
    return {
        "streaming": mediaio.ClipLoader(items, sampler, batch_size=2, streaming=True, shuffle_buffer=4, seed=7),
        "batch_sampler": mediaio.ClipLoader(items, sampler, batch_sampler=[[8, 1], [2], [5, 5, 0]], seed=7),
    }


def test_a_loaders_states_of_format_2():
    stored = json.loads((HERE / "loader-2.json").read_text())
    for name, loader in loaders_of_format_2().items():
        loader.load_state_dict(stored[name]["state"])
        rest = [[batch.source_indices.tolist(), batch.video.indices.tolist()] for batch in loader]
        assert rest == stored[name]["rest"]


def test_a_pickled_group_of_segments():
    segment = mediaio.Segment("a.mp4", 1, 2, sampler=samplers.Uniform(3), transforms=T.Resize(8), extra=4)
    assert pickle.loads((HERE / "group-1.pickle").read_bytes()) == mediaio.Group({"a": segment, "b": "b.mp4"}, 5)
