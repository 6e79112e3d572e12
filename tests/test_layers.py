"""Imports point one way."""

import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "_runtime", "_io", "_arrays", "_demux", "_index", "_convert", "_filters", "_decode", "_audio", "_read", "_write",
    "_views", "_edit", "_analyse", "_loader", "_torchaudio", "integrations", "_cli",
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


def sources():
    return [
        path
        for name in ("mediaio", "mediaio_ext")
        for path in (ROOT / name).rglob("*.py*")
        if path.suffix in (".py", ".pyx")
    ]


def test_no_two_classes_share_a_name():
    own = [path for path in sources() if "integrations" not in path.parts]
    names = Counter(
        name for path in own for name in re.findall(r"^(?:cdef )?class _?(\w+)", path.read_text(), re.MULTILINE)
    )
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_no_two_modules_import_each_other():
    pattern = r"^\s*from (mediaio\.[\w.]+) import"
    uses = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): set(re.findall(pattern, path.read_text(), re.MULTILINE))
        for path in sources()
    }
    assert list(TopologicalSorter(uses).static_order())
