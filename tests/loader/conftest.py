import threading
import time

import pytest

from tests.loader.support import FILES, FRAMES
from tests.media import makers


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """File i shows the barcodes from FRAMES * i on."""
    folder = tmp_path_factory.mktemp("clips")
    makers.video(makers.x264("keyint=6:bframes=2"), count=FILES * FRAMES)(folder / "all.mp4")
    cuts = ",".join(str(FRAMES * i) for i in range(1, FILES))
    makers.ffmpeg(
        *f"-i all.mp4 -c copy -f segment -segment_frames {cuts} -reset_timestamps 1 %d.mp4".split(), cwd=folder
    )
    return [folder / f"{i}.mp4" for i in range(FILES)]


@pytest.fixture
def threads_end():
    """Call it to require that no loader has a thread left."""

    def check():
        deadline = time.monotonic() + 20
        while any(thread.name == "mediaio-loader" for thread in threading.enumerate()):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return check
