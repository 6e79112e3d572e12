"""What has been public stays so. `python -m tests.test_interface` records additions, and refuses to record a break."""

import dataclasses
import importlib
import inspect
import re
import sys
import typing
from pathlib import Path

import pytest

RECORD = Path(__file__).with_name("interface.txt")
MODULES = [
    "",
    ".cuda",
    ".ffmpeg_utils",
    ".samplers",
    ".transforms",
    ".typing",
    ".integrations.datasets",
    ".integrations.decord",
    ".integrations.decord.bridge",
    ".integrations.decord.ndarray",
    ".integrations.lerobot",
    ".integrations.qwen_vl_utils",
    ".integrations.ray",
    ".integrations.torch",
    ".integrations.torchcodec",
    ".integrations.torchcodec.decoders",
    ".integrations.torchcodec.encoders",
    ".integrations.torchcodec.samplers",
    ".integrations.torchcodec.transforms",
    ".integrations.torchvision_io",
    ".integrations.transformers",
]
PROTOCOLS = {"__call__", "__dlpack__", "__enter__", "__getitem__", "__iter__", "__len__"}
MARKS = {"POSITIONAL_ONLY": "/", "VAR_POSITIONAL": "*", "KEYWORD_ONLY": "@", "VAR_KEYWORD": "**"}


def ours(thing):
    return getattr(thing, "__module__", "").startswith("mediaio")


def public_names(module_name):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        if not inspect.ismodule(thing := getattr(module, name)):
            yield f"{module_name}.{name}", thing
            for owner in filter(ours, reversed(thing.__mro__)) if inspect.isclass(thing) else ():
                members = {**dict.fromkeys(inspect.get_annotations(owner)), **vars(owner)}
                for member, value in members.items():
                    if not member.startswith("_") or member in PROTOCOLS:
                        yield f"{module_name}.{name}.{member}", value


def describe(thing):
    """A word for each parameter, with @ before a keyword-only one, or for each of an exception's bases."""
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        return [f"@{base.__name__}=base" for base in thing.__mro__[1:-2]]
    if typing.is_typeddict(thing):
        return []  # Its keys are listed as members.
    if not (inspect.isfunction(thing) or (inspect.isclass(thing) and not inspect.isabstract(thing))):
        return []
    words = []
    for each in inspect.signature(thing).parameters.values():
        default = "" if each.default is each.empty else "=" + re.sub(r"\s| at 0x\w+", "", repr(each.default))
        words.append(MARKS.get(each.kind.name, "") + each.name + default)
    return [word for word in words if word != "self"]


def breaks(old, new):
    """The parameters whose change would stop, or alter, a call that worked."""
    required = [word for word in new if "=" not in word and "*" not in word and word not in old]
    places = [word for word in old if word[0] not in "@*"]
    moved = [word for word, now in zip(places, new, strict=False) if word.split("=")[0] != now.split("=")[0]]
    optional = [word.split("=")[0] for word in new]
    return required + moved + [word for word in old if word not in new and word not in optional]


def current(module_name):
    return {name: describe(thing) for name, thing in public_names(module_name)}


def recorded():
    return {name: words for name, *words in map(str.split, RECORD.read_text().splitlines())}


def broken(record, now):
    found = {name: breaks(words, now[name]) if name in now else ["gone"] for name, words in record.items()}
    return {name: words for name, words in found.items() if words}


def home(name):
    return max((module for module in MODULES if name.startswith(f"mediaio{module}.")), key=len)


@pytest.fixture(params=MODULES, ids=lambda module: f"mediaio{module}")
def module(request):
    if request.param.startswith(".integrations."):
        pytest.importorskip(f"mediaio{request.param}", exc_type=ImportError)  # Its library may be absent.
    return request.param


def test_nothing_public_has_changed_unrecorded(module):
    record = {name: words for name, words in recorded().items() if home(name) == module}
    now = current(f"mediaio{module}")
    assert record
    assert not broken(record, now), "programs written for an earlier release would break"
    assert now == record, "run `python -m tests.test_interface` to record what is new"


def test_every_public_name_has_a_docstring(module):
    missing = []
    for name, thing in public_names(f"mediaio{module}"):
        if (inspect.isclass(thing) or inspect.isfunction(thing) or isinstance(thing, property)) and "__" not in name:
            text = (thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)) or ""
            made_up = dataclasses.is_dataclass(thing) and text.startswith(f"{thing.__name__}(")
            missing += [name] * (made_up or not text)
    assert not missing


@pytest.mark.parametrize(
    ("new", "breaking"),
    [
        ("a b=1 @c=2", False), ("a=0 b=1 d=3 @c=2 @e=4", False), ("a @b=1 @c=2", True), ("b=1 a=0 @c=2", True),
        ("a b=2 @c=2", True), ("a b=1", True), ("a b=1 @c=2 @d", True), ("x b=1 @c=2", True), ("a b @c=2", True),
    ],
)  # fmt: skip
def test_what_counts_as_a_break(new, breaking):
    assert bool(breaks(["a", "b=1", "@c=2"], new.split())) == breaking


if __name__ == "__main__":
    everything = {name: words for each in MODULES for name, words in current(f"mediaio{each}").items()}
    if RECORD.exists() and (changes := broken(recorded(), everything)):
        sys.exit(f"These changes would break programs: {changes}")
    RECORD.write_text("".join(" ".join([name, *words]) + "\n" for name, words in sorted(everything.items())))
