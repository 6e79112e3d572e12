import dataclasses
import pickle

import numpy as np
import pytest

import mediaio
from mediaio import Group, Segment, samplers
from mediaio import transforms as T


def test_descriptions_are_frozen_and_picklable_and_open_nothing():
    segment = Segment("missing.mp4", np.float32(1.5), 3, sampler=samplers.Uniform(2), transforms=T.Resize(8), extra=[7])
    parts = {"top": segment, "wrist": "other.mp4"}
    group = Group(parts, extra={"label": 1})
    parts.clear()
    assert (segment.start, segment.stop, segment.transforms) == (1.5, 3.0, (T.Resize(8),))
    assert list(group.parts) == ["top", "wrist"]
    for description in (segment, group):
        copy = pickle.loads(pickle.dumps(description))
        assert copy == description
        assert hash(copy) == hash(description)
        with pytest.raises(dataclasses.FrozenInstanceError):
            description.extra = 0
    with pytest.raises(TypeError):
        group.parts["top"] = segment


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Segment("a.mp4", 5, 2), "not a length"),
        (lambda: Segment("a.mp4", float("nan")), "seconds or None"),
        (lambda: Segment("a.mp4", "1.5"), "must be a number"),
        (lambda: Segment("a.mp4", sampler=8), "mediaio.samplers"),
        (lambda: Segment("a.mp4", transforms=[abs]), "not a transform"),
        (lambda: Segment(Segment("a.mp4")), "dataclasses.replace"),
        (lambda: Group(["a.mp4"]), "dict of names"),
        (lambda: Group({}), "at least one"),
        (lambda: Group({"a": Group({"b": "a.mp4"})}), "is a Group"),
    ],
)
def test_mistakes_are_named_at_once(make, words):
    with pytest.raises(mediaio.ArgumentError, match=words):
        make()


def test_a_repr_holds_neither_credentials_nor_content():
    text = repr(Group({"a": Segment("https://me:secret@localhost/a.mp4?token=secret", 1), "b": b"secret" * 99}))
    assert "secret" not in text
    assert "a.mp4" in text
