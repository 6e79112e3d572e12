"""A rank that uses cuda:1 never touches GPU 0. CUDA and CuPy are stood in for, as their manuals describe them."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mediaio
from mediaio._arrays import cuda_device, foreign_arrays
from mediaio._convert import cuda_kernels


class Thread(threading.local):
    def __init__(self):
        self.devices = [0]  # the runtime's own, and then the driver's stack of contexts


def stand_in(touched):
    """CuPy and the driver. Any call of the runtime, and setting a device too, makes a context on the current one."""
    thread = Thread()

    def touch(result=None):
        touched.add(thread.devices[-1])
        return result

    def set_device(number):
        thread.devices[-1] = number
        touch()

    class Device:
        def __init__(self, number):
            self.id = number

        def __enter__(self):
            self.before = thread.devices[-1]
            set_device(self.id)

        def __exit__(self, *_):
            set_device(self.before)

    class Context:
        def __init__(self, device):
            self.device = device
            touched.add(device)

        def __enter__(self):
            thread.devices.append(self.device)

        def __exit__(self, *_):
            thread.devices.pop()

    class Stream(nullcontext):
        def __init__(self, **_):
            super().__init__()
            self.ptr = touch(id(self))

    class Event:
        def __init__(self, **_):
            self.ptr = touch(1)

        done = property(lambda _: touch(False))
        synchronize = __del__ = lambda _: touch()

    runtime = SimpleNamespace(
        getDevice=lambda: thread.devices[-1], getDeviceCount=lambda: 2, memGetInfo=lambda: touch((1 << 30, 1 << 30)),
        eventRecord=lambda *_: touch(), CUDARuntimeError=RuntimeError,
    )  # fmt: skip
    cuda = SimpleNamespace(
        runtime=runtime, Device=Device, Stream=Stream, Event=Event, alloc=touch, alloc_pinned_memory=touch,
        get_current_stream=lambda: SimpleNamespace(ptr=0, synchronize=touch),
    )  # fmt: skip
    cupy = SimpleNamespace(
        cuda=cuda,
        empty=lambda *_: touch(SimpleNamespace(device=Device(thread.devices[-1]), get=touch)),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=int, free_all_blocks=touch),
        RawKernel=lambda *_: touch(SimpleNamespace(kernel=SimpleNamespace(ptr=1))),
    )
    return cupy, SimpleNamespace(Context=Context)


def test_no_thread_touches_another_gpu(monkeypatch):
    cupy, driver = stand_in(touched := set())
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "mediaio_ext.cuda.driver", driver)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(cuda_device, "_gpus", None)
    monkeypatch.setattr(cuda_kernels, "_devices", {})

    def work():
        gpu, kernels = cuda_device.get_device("cuda:1"), cuda_kernels.Kernels.of(1)
        foreign_arrays.on_host(gpu.empty((2,), np.dtype("uint8"), "clip"))
        gpu.fence().wait()
        assert not gpu.fence().has_passed()
        with gpu.apart():
            gpu.copy([])
        gpu.free_memory(), gpu.return_memory()
        kernels.function("mio_convert"), kernels.allocate(1), kernels.allocate_pinned(1)
        return cupy.cuda.runtime.getDevice()

    for _ in range(2):
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(work).result() == 0
    assert touched == {1}
    with cupy.cuda.Device(1):
        pass
    assert touched == {0, 1}


def test_cupys_own_guard_is_used_in_one_place():
    sources = {path.name: path.read_text() for path in Path(mediaio.__file__).parent.rglob("*.py")}
    found = {name: text.count("cuda.Device(") + text.count("with array.device") for name, text in sources.items()}
    assert {name: count for name, count in found.items() if count} == {"cuda_device.py": 1}


@pytest.mark.cuda
def test_cupy_works_inside_the_drivers_guard():
    import cupy

    def work():
        with cuda_device.get_gpu(0).context:
            total = int(cupy.arange(100).sum())
        return total, cupy.cuda.driver.ctxGetCurrent()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(work).result() == (4950, 0)
