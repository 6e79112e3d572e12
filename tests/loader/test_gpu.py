"""What needs the hardware: engines and cores together, and the consumer's streams."""

import contextlib
import os

import numpy as np
import pytest

import mediaio
from mediaio import ClipLoader, samplers
from mediaio import transforms as T
from mediaio._decode.backends.nvdec_backend import NvdecBackend
from mediaio._loader import clip_routing
from mediaio._loader.clip_routing import INTERCHANGEABLE
from mediaio._runtime import scheduler
from tests import media
from tests.helpers import barcodes, host
from tests.loader.support import FILES, FRAMES, Counted, fingerprint
from tests.media import makers

pytestmark = pytest.mark.cuda

ENCODERS = {
    "h264": "libx264 -preset veryfast",
    "hevc": "libx265 -preset ultrafast -x265-params log-level=none",
    "vp9": "libvpx-vp9 -deadline realtime -cpu-used 8 -b:v 1M",
}


@pytest.mark.parametrize(("codec", "chroma", "depth"), sorted(INTERCHANGEABLE))
def test_interchangeable_decoders_agree_in_every_plane(tmp_path, codec, chroma, depth):
    pixels = f"yuv{chroma.replace(':', '')}p{f'{depth}le' if depth > 8 else ''}"
    source = f"-f lavfi -i testsrc2=s=352x198,noise=alls=12:allf=t -frames:v 24 -pix_fmt {pixels}"
    makers.ffmpeg(*f"{source} -c:v {ENCODERS[codec]} a.mkv".split(), cwd=tmp_path)
    assert mediaio.probe(tmp_path / "a.mkv").video.pixel_format == pixels
    options = {"device": "cuda", "format": "yuv", "dtype": "uint16", "on_failure": "raise"}
    try:
        (engine,) = ClipLoader([tmp_path / "a.mkv"], samplers.All(), decoder="nvdec", **options)
    except mediaio.HardwareError as error:
        if "this GPU" not in str(error):
            raise
        pytest.skip(str(error))
    (core,) = ClipLoader([tmp_path / "a.mkv"], samplers.All(), decoder="software", **options)
    np.testing.assert_array_equal(host(engine.video.data), host(core.video.data))


@pytest.fixture
def slow_engines(monkeypatch):
    """Engines are done with tiny clips before a queue forms, and cores would get none."""
    monkeypatch.setattr(NvdecBackend, "pool", lambda _: scheduler.pool("one engine", 1))
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 4)
    monkeypatch.setattr(clip_routing, "_ENGINE_PACKET", 1.0)


def test_batches_are_the_same_whoever_decodes(slow_engines):
    names = [
        "plain",
        "hevc_open_gop",
        "vp9_altref",
        "vp8_altref",
        "bt2020_10bit",
        "rotate_90",
        "bt709_full",
        "odd_size",
    ]
    sources = [media.get(name).path for name in names] * 8
    steps = [T.RandomResizedCrop(64), T.RandomHorizontalFlip(), T.Normalize((0.4,), (0.2,))]
    options = {"batch_size": 8, "device": "cuda", "transforms": steps, "dtype": "float32", "on_failure": "raise"}
    both, cores = (ClipLoader(sources, samplers.RandomClips(4, 3), decoder=d, **options) for d in ("auto", "software"))
    assert fingerprint(both) == fingerprint(cores)
    assert 0 < both.stats.decoders["nvdec"] < 1 and cores.stats.decoders["software"] == 1


def test_a_codec_that_is_not_exact_stays_with_one_decoder(slow_engines):
    for name, decoder in (("dvd_ps", "nvdec"), ("ffv1", "software")):
        loader = ClipLoader([media.get(name).path] * 12, samplers.Uniform(3), batch_size=4, device="cuda")
        assert len(list(loader)) == 3 and loader.stats.decoders[decoder] == 1


@pytest.mark.parametrize("where", ["default stream", "around the loop", "inside the loop"])
def test_memory_that_torch_still_reads_is_not_reused(clips, where):
    torch = pytest.importorskip("torch")
    side, copies = torch.cuda.Stream(), []

    def on_side(wanted):
        return torch.cuda.stream(side) if where == wanted else contextlib.nullcontext()

    with on_side("around the loop"):
        for batch in ClipLoader(Counted(clips, 80), samplers.Uniform(2), batch_size=2, device="cuda", prefetch=2):
            with on_side("inside the loop"):
                frames = torch.from_dlpack(batch.video)
                torch.cuda._sleep(30_000_000)
                copies.append(frames.clone())
    torch.cuda.synchronize()
    assert barcodes(torch.cat(copies)[:, 0].cpu().numpy()) == [i % FILES * FRAMES for i in range(80)]


def test_memory_that_jax_still_reads_is_not_reused(clips):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")

    @jax.jit
    def slow_copy(frames, load):
        load = jax.lax.fori_loop(0, 3000, lambda _, x: jax.numpy.sin(x), load)
        return frames + (load.max() > 2).astype(frames.dtype)

    load = jax.numpy.ones(1 << 22)
    loader = ClipLoader(Counted(clips, 60), samplers.Uniform(2), batch_size=2, device="cuda", prefetch=2)
    copies = [slow_copy(jax.dlpack.from_dlpack(batch.video), load) for batch in loader]
    assert barcodes(np.concatenate(copies)[:, 0]) == [i % FILES * FRAMES for i in range(60)]


def test_decoding_does_not_wait_for_the_models_stream(clips):
    """Once a batch has its memory, that is. Uniform(15) repeats frames, so copies are covered too."""
    torch = pytest.importorskip("torch")

    class Sources(Counted):
        def __getitem__(self, index):
            if index == 39:
                torch.cuda._sleep(3_000_000_000)
                busy.record()
            return super().__getitem__(index)

    busy, options = torch.cuda.Event(), {"batch_size": 40, "device": "cuda", "decoder": "software", "workers": 1}
    list(ClipLoader(Counted(clips, 40), samplers.Uniform(15), **options))  # fills the pools of memory
    (_,) = ClipLoader(Sources(clips, 40), samplers.Uniform(15), **options)
    assert not busy.query()
    busy.synchronize()


def test_a_loop_gives_back_what_it_took(clips):
    import cupy

    def run():
        for _ in ClipLoader(Counted(clips, 100), samplers.Uniform(2), batch_size=4, device="cuda"):
            pass

    def used():
        mediaio.cuda.clear_cache()  # Each decoder that a loop happens to need keeps a buffer.
        return cupy.get_default_memory_pool().used_bytes()

    run()
    decoders, before = mediaio.cuda.cache_info().in_use, used()
    run()
    assert mediaio.cuda.cache_info().in_use == decoders
    assert used() <= before


@pytest.mark.parametrize("decoder", ["nvdec", "software"])
def test_frames_are_right_while_a_model_keeps_the_gpu_busy(decoder):
    """Conversions then lag behind the decoders, which must not write over what those have yet to read."""
    torch = pytest.importorskip("torch")
    weights, urgent = torch.ones(8192, 8192, device="cuda"), torch.cuda.Stream(priority=-1)
    with mediaio.VideoReader(media.get("plain").path, device="cuda", decoder=decoder) as video:
        expected = host(video[:])
        assert barcodes(expected) == list(range(75))
        for _ in range(5):
            found = video[:]
            found[...] = 0
            torch.cuda.synchronize()
            with torch.cuda.stream(urgent):
                for _ in range(10):
                    weights @ weights
            video.frames(slice(None), out=found)
            np.testing.assert_array_equal(host(found), expected)
