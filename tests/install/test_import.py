"""What importing costs is timed in benchmarks. These tests check what is loaded."""

import ast
import json
import pickle
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mediaio
import mediaio_ext
from tests import media

OPTIONAL = {"cupy", "torch", "torchvision", "jax", "ray", "tqdm", "fsspec", "ml_dtypes"}

# Asking for an optional package counts, whether or not it is installed here.
REPORT = """
import json, sys, numpy
before, asked = set(sys.modules), set()
class Spy:
    def find_spec(name, path=None, target=None):
        asked.add(name)
sys.meta_path.insert(0, Spy)
{}
maps = open("/proc/self/maps").read()
print(json.dumps([sorted(asked | sys.modules.keys() - before), maps]))
"""


def loaded_by(code, *arguments):
    """The modules that the code adds to NumPy's, and the process's memory map."""
    command = [sys.executable, "-c", REPORT.format(code), *arguments]
    modules, maps = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return set(modules), maps


def test_importing_loads_only_the_errors():
    modules, maps = loaded_by("import mediaio")
    assert modules - {"__future__"} == {"mediaio", "mediaio._errors"}
    assert "libavutil" not in maps


def test_no_public_name_loads_an_optional_package_or_the_driver():
    modules, maps = loaded_by("from mediaio import *")
    assert "mediaio._read.video_reader" in modules
    assert not modules & (OPTIONAL | {"ssl", "http.client", "urllib3", "mediaio_ext.cuda.driver"})
    assert "libavcodec" in maps
    assert not [name for name in ("libcuda.", "libnvcuvid", "libnvidia", "libavdevice") if name in maps]


def test_reading_on_the_cpu_loads_only_what_reads():
    modules, maps = loaded_by("import mediaio; mediaio.VideoReader(sys.argv[1])[:3]", media.get("plain").path)
    others = {
        "mediaio._write",
        "mediaio._loader",
        "mediaio._streaming",
        "mediaio_ext.encode.encoder",
        "mediaio_ext.cuda.driver",
    }
    assert not modules & (OPTIONAL | others)
    assert not [name for name in ("libcuda.", "libavfilter", "libavdevice") if name in maps]


@pytest.mark.heavy
def test_each_public_module_can_be_the_first_imported():
    """A cycle among the private modules shows only when it is entered at the wrong place."""
    code = """
import importlib, os, mediaio
for home in sorted({*mediaio._MODULES, *mediaio._HOMES.values()}):
    if (child := os.fork()) == 0:
        importlib.import_module(f"mediaio.{home}")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, home
"""
    subprocess.run([sys.executable, "-c", f"import numpy, mediaio_ext.demux.container\n{code}"], check=True)


def test_type_checkers_and_the_interpreter_see_the_same_names():
    tree = ast.parse(Path(mediaio.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module != "typing"]
    declared = {alias.name: f"{node.module}:{alias.name}" for node in imports for alias in node.names}
    assert sorted(declared) == sorted(mediaio.__all__) == [name for name in dir(mediaio) if not name.startswith("_")]
    for name, home in declared.items():
        assert getattr(mediaio, name) is pkgutil.resolve_name(home)
    with pytest.raises(AttributeError, match="VideoRaeder"):
        mediaio.VideoRaeder  # noqa: B018


def test_a_pickle_names_the_public_class_and_loads_in_a_new_process():
    code = "import mediaio, pickle, sys; pickle.dump(mediaio.read_video(sys.argv[1], stop=0.1), sys.stdout.buffer)"
    data = subprocess.check_output([sys.executable, "-c", code, media.get("plain").path])
    assert b"mediaio._" not in data
    assert isinstance(pickle.loads(data), mediaio.Frames)
    code = "import pickle, sys; assert len(pickle.load(sys.stdin.buffer))"
    subprocess.run([sys.executable, "-c", code], input=data, check=True)


@pytest.mark.parametrize(("module", "advice"), [(None, "make build"), ("core/log.so", "Install mediaio again")])
def test_native_modules_that_do_not_load_are_explained(tmp_path, module, advice):
    package = tmp_path / "mediaio_ext"
    (package / "core").mkdir(parents=True)
    shutil.copy(mediaio_ext.__file__, package)
    if module:
        (package / module).write_bytes(b"not a library")
    done = subprocess.run([sys.executable, "-ES", "-c", "import mediaio_ext"], cwd=tmp_path, capture_output=True)
    assert advice in done.stderr.decode().splitlines()[-1]
