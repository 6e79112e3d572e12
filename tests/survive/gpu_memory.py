"""Running out of GPU memory must raise a MediaError, and all must work again once there is room.

It fills the whole GPU for a few seconds, so it is no part of the test suite.
"""

import contextlib
import gc
import io
import sys
import tempfile
import traceback

import cupy

import mediaio
from mediaio import Group, Segment, samplers
from mediaio import transforms as T
from tests.helpers import barcodes
from tests.survive import corpus

_NUMBERS = [0, 37, 74]


@contextlib.contextmanager
def leaving_free(size):
    """Takes the rest with plain allocations, as another program would."""
    runtime, held = cupy.cuda.runtime, []
    spare = runtime.malloc(size) if size else None
    try:
        piece = runtime.memGetInfo()[0]
        while piece >= 1 << 16:
            try:
                held.append(runtime.malloc(piece))
            except runtime.CUDARuntimeError:
                piece //= 2
        if spare:
            runtime.free(spare)
        yield
    finally:
        for address in held:
            runtime.free(address)


def uses(path, opened, frames):
    def read(**options):
        with mediaio.VideoReader(path, device="cuda", **options) as video:
            assert barcodes(video[_NUMBERS]) == _NUMBERS

    def read_opened():
        assert barcodes(opened[_NUMBERS]) == _NUMBERS

    def loop():
        with mediaio.VideoReader(path, device="cuda", transforms=[T.Resize(1000)]) as video:
            assert sum(len(chunk) for chunk in video.chunks(25)) == 75

    def stream():
        with mediaio.StreamReader(path) as reader:
            reader.add_basic_video_stream(25, decoder="h264_cuvid", hw_accel="cuda:0")
            assert sum(len(chunk) for (chunk,) in reader.stream()) == 75

    def load():
        (batch,) = mediaio.ClipLoader([path] * 2, samplers.Uniform(3), batch_size=2, device="cuda", on_failure="raise")
        assert barcodes(batch.video.data[1]) == _NUMBERS

    def read_items():
        items = [Group({"whole": path, "part": Segment(path, 0, 1)})]
        assert barcodes(mediaio.read_many(items, samplers.Uniform(3), device="cuda")[0]["whole"]) == _NUMBERS

    def load_stream():
        options = {"device": "cuda", "on_failure": "raise", "streaming": True, "fn": lambda frames, _: frames.data}
        (batch,) = mediaio.ClipLoader([path], samplers.Uniform(3), **options)
        assert barcodes(batch.video.data[0]) == _NUMBERS

    def edit():
        with tempfile.TemporaryDirectory() as folder:
            options = {"device": "cuda", "codec": "libx264", "overlay": picture}
            mediaio.concat([Segment(path, 0, 0.2)] * 2, f"{folder}/out.mkv", size=(32, 48), **options)
            mediaio.write_hls(path, f"{folder}/out.m3u8", [16, 32], stop=0.2, **options)

    picture = corpus.pictures()[0]
    return {
        "nvdec": lambda: read(decoder="nvdec"),
        "auto": read,
        "software": lambda: read(decoder="software"),
        "an open reader": read_opened,
        "a loop": loop,
        "a large request": lambda: mediaio.read_video(path, samplers.All(), device="cuda", transforms=[T.Resize(2000)]),
        "StreamReader": stream,
        "ClipLoader": load,
        "read_many": read_items,
        "a stream with fn": load_stream,
        "adjustments": lambda: mediaio.read_video(
            path, stop=0.2, device="cuda", tone_map=True, deinterlace=True, transforms=[T.ColorJitter(contrast=0.4)]
        ),
        "planes": lambda: opened.planes(_NUMBERS),
        "find_shots": lambda: mediaio.find_shots(path, device="cuda"),
        "read_images": lambda: mediaio.read_images([picture] * 20, device="cuda"),
        "write_image": lambda: mediaio.write_image(io.BytesIO(), frames[0], container="png"),
        "editing": edit,
        "Writer": lambda: mediaio.write_video(io.BytesIO(), frames, 25, container="nut", codec="rawvideo"),
    }


def _outcome(use):
    try:
        use()
    except (mediaio.LimitError, mediaio.HardwareError) as error:
        return type(error).__name__
    except Exception:
        traceback.print_exc()
        return "FAILED"
    return "worked"


def main():
    (path,) = corpus.videos(("plain",))
    opened = mediaio.VideoReader(path, device="cuda")
    all_uses, good = uses(path, opened, opened[:3]), True
    for use in all_uses.values():
        use()
    for megabytes in (0, 8, 150):
        mediaio.cuda.clear_cache()
        with leaving_free(megabytes << 20):
            short = {name: _outcome(use) for name, use in all_uses.items()}
        after = {name: outcome for name, use in all_uses.items() if (outcome := _outcome(use)) != "worked"}
        gc.collect()
        # The open reader may keep one decoder parked.
        held = mediaio.cuda.cache_info().in_use
        print(f"With {megabytes} MB free: {short}\n  afterwards: {after or 'all worked'}; {held} decoders in use")
        good &= "FAILED" not in short.values() and short["a large request"] != "worked" and not after and held <= 1
    return 0 if good else "FAILED"


if __name__ == "__main__":
    sys.exit(main())
