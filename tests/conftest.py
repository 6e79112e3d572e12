import collections
import functools
import gc
import signal

import pytest

import mediaio


@functools.cache
def has_gpu():
    return mediaio.cuda.is_available()


def pytest_configure():
    # A shell starts background commands with Ctrl-C ignored, and the tests' children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = collections.Counter()
    for item in items:
        share = item.get_closest_marker("one_in")
        if share and not (item.get_closest_marker("heavy") or item.get_closest_marker("cuda")):
            if seen[item.function] % share.args[0]:
                item.add_marker(pytest.mark.heavy)
            seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # Each full collection would otherwise walk ten thousand tests, and torch.


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU and CuPy")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def many_cores(monkeypatch):
    """Share out even the tests' tiny videos, as a large machine would share out real ones."""
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 4)
    monkeypatch.setattr("mediaio._decode.spreading._PIXELS_PER_DECODER", 1)
