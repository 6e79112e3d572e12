"""Hand decoded frames to torch and to JAX. Through DLPack, both use the very memory that was decoded into."""

import os
from importlib.util import find_spec
from typing import Any

from common import parser, video_or_pattern

import mediaio
from mediaio import samplers
from mediaio import transforms as T

# Left alone, JAX takes three quarters of the GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def with_torch(frames: mediaio.Frames) -> tuple[Any, int]:
    """A tensor of the frames, and its address."""
    import torch

    tensor = torch.from_dlpack(frames)
    return tensor, tensor.data_ptr()


def with_jax(frames: mediaio.Frames) -> tuple[Any, int]:
    """A JAX array of the frames, and its address."""
    import jax

    array = jax.dlpack.from_dlpack(frames)
    return array, array.unsafe_buffer_pointer()


def main() -> None:
    options = parser(__doc__).parse_args()
    with video_or_pattern(options.video, "640x360", 2) as source:
        frames = mediaio.read_video(
            source,
            samplers.Uniform(8),
            device=options.device,
            transforms=[T.Resize(256), T.CenterCrop(224), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))],
            dtype="float32",
            layout="NCHW",
        )
    address = frames.data.data.ptr if hasattr(frames.data.data, "ptr") else frames.data.ctypes.data
    print(f"mediaio: {frames.data.shape} {frames.data.dtype} on {options.device} at {address:#x}")

    for name, take in ("torch", with_torch), ("jax", with_jax):
        if find_spec(name) is None:
            print(f"{name}: not installed")
            continue
        array, theirs = take(frames)
        verdict = "the same memory" if theirs == address else "a copy"
        print(f"{name}: {tuple(array.shape)} {array.dtype} on {array.device} at {theirs:#x}, {verdict}")


if __name__ == "__main__":
    main()
