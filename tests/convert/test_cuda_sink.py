"""What only the GPU's sink does. The other files run their tests on it too."""

import numpy as np
import pytest

from mediaio import transforms as T
from mediaio._convert import ArrayFormat, Conversion, Orientation
from tests.convert.raw_pictures import Picture, convert, distance, make_sink, noise, write

pytestmark = pytest.mark.cuda
CHAINS = [
    (),
    (T.Crop(11, 33, 100, 201),),
    (T.CenterCrop(150), T.Resize((64, 80))),
    (T.Resize(99, "bicubic"), T.HorizontalFlip()),
    (T.Letterbox(224, 114),),
]


@pytest.mark.parametrize("orientation", [Orientation(), Orientation(True, True, False)])
@pytest.mark.parametrize("chain", CHAINS)
def test_cpu_and_gpu_agree(chain, orientation):
    picture = noise("yuv420p", 270, 481, matrix=1)
    cpu, gpu = (convert(kernel, picture, chain, orientation=orientation) for kernel in ("native", "cuda"))
    assert distance(cpu, gpu).max() <= 1


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("surface", "planar"), [("nv12", "yuv420p"), ("p010le", "yuv420p10le")])
@pytest.mark.parametrize("chain", CHAINS)
def test_a_surface_on_the_device_equals_planes_on_the_host(chain, surface, planar, dtype):
    import cupy

    picture = noise(surface, 270, 480)
    on_device = cupy.asarray(picture.data)
    conversion = Conversion((270, 480), Orientation(), chain, ArrayFormat(dtype=dtype))
    sink = make_sink("cuda", conversion, 270, 480)
    actual = write("cuda", conversion, sink, picture.raw(on_device.data.ptr, on_device=True))
    planes = [picture.samples[..., 0], picture.samples[::2, ::2, 1], picture.samples[::2, ::2, 2]]
    host = Picture(planar, 270, 480, np.concatenate([plane.ravel() for plane in planes]))
    np.testing.assert_array_equal(actual, write("cuda", conversion, sink, host.raw()))


def test_sinks_return_their_memory():
    import cupy

    picture, pool = noise("yuv420p", 270, 480), cupy.get_default_memory_pool()
    convert("cuda", picture, T.Resize(64))
    used = pool.used_bytes()
    for _ in range(20):
        convert("cuda", picture, T.Resize(64))
    assert pool.used_bytes() <= used
