"""Counts of what the decoders did, and a stand-in for NVDEC."""

import os

from mediaio._arrays.cuda_device import get_device
from mediaio._decode import decoder_factory
from mediaio._decode.backends.nvdec_backend import nvdec_of
from mediaio._decode.backends.software_backend import SoftwareBackend, software_cache
from mediaio._runtime import scheduler
from mediaio._runtime.fork import PerProcess
from mediaio_ext.convert.sink import CpuSink
from mediaio_ext.core.scheduler import Scheduler
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.decode.software import SoftwareDecoder


def packets_fed(device="cpu", *, hardware=True):
    """By the decoders that have been given back, since the process began."""
    device = get_device(device)
    caches = [software_cache(device)] + ([nvdec_of(device.context).cache()] if device.context and hardware else [])
    return sum(cache.counts()["packets"] for cache in caches)


def system_threads():
    return len(os.listdir("/proc/self/task"))


def use_own_pools(monkeypatch):
    monkeypatch.setattr(scheduler, "_pools", PerProcess(lambda: (Scheduler(), {})))


class Engines(SoftwareBackend):
    """libavcodec, treated as hardware: it has its own pool and cache, and flows from run to run."""

    def __init__(self, engines=2):
        super().__init__("nvdec", {}, get_device("cpu"), hardware=True, flows=True, title="NVDEC", libavcodec=False)
        self._engines, self._cache = engines, DecoderCache(lambda: SoftwareDecoder(CpuSink()), 16, 1 << 30)

    def pool(self):
        return scheduler.pool("stand-in", self._engines + 2, self._engines)

    def width(self, codec, picture):
        return self._engines

    def cache(self):
        return self._cache

    def setup(self, codec, section, reorder, *, careful):
        return SoftwareBackend(codec.decoders()[0], {}, self.device).setup(codec, section, reorder, careful=True)

    def install(self, monkeypatch):
        monkeypatch.setattr(decoder_factory, "hardware_backend", lambda _: self)
        return self
