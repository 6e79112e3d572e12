"""Imports point one way."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "_demux", "_filters", "_decode", "_read", "_write", "_streaming", "_transcode", "_loader", "integrations", "_cli",
]  # fmt: skip


def imported(folder, pattern):
    texts = [path.read_text() for path in folder.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    assert texts
    return {name for text in texts for name in re.findall(rf"^\s*(?:from|import) {pattern}", text, re.MULTILINE)}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    used = imported(ROOT / "mediaio" / layer, r"mediaio(?:\.| import )(\w+)")
    assert not used & set(LAYERS[LAYERS.index(layer) + 1 :])


def test_the_native_modules_know_nothing_of_mediaio():
    assert not imported(ROOT / "mediaio_ext", r"(mediaio)\b")
