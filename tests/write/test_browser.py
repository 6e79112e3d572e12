"""What the defaults write, played in Chromium."""

import functools
import http.server
import json
import os
import queue
import shutil
import signal
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest

import mediaio
from tests.write.support import Sink, error, flat_colours

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]

# Browsers guess the matrix of an untagged file from its size, so one of these sizes would show a missing tag.
SIZES = {"small.mp4": (144, 256), "large.mp4": (720, 1280), "fragmented.mp4": (144, 256), "a.webm": (144, 256)}
SECONDS = np.arange(38400) / 48000
SOUND = 0.5 * np.sin(2 * np.pi * SECONDS * (200 + 2000 * SECONDS))  # A sweep matches itself at only one place.
ORDER = [5, 1, 7, 2]
# Nothing but the test's own server can be reached.
FLAGS = [
    "--headless", "--no-sandbox", "--no-first-run", "--disable-dev-shm-usage", "--disable-gpu", "--mute-audio",
    "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--force-color-profile=srgb",
]  # fmt: skip


def play(directory, names=SIZES, order=ORDER):
    posted = queue.Queue()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    shutil.copy(Path(__file__).with_name("player.html"), directory)
    query = urlencode({"file": list(names), "time": [(index + 0.5) / 10 for index in order]}, doseq=True)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever).start()
        page = f"http://127.0.0.1:{server.server_port}/player.html?{query}"
        command = ["chromium", *FLAGS, f"--user-data-dir={directory / 'profile'}", page]
        with subprocess.Popen(command, start_new_session=True) as browser:
            try:
                return posted.get(timeout=200)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    for name, size in SIZES.items():
        destination, container = (Sink(), "mp4") if "fragmented" in name else (directory / name, None)
        mediaio.write_video(
            destination, flat_colours(8, *size), 10, audio=SOUND, sample_rate=48000, container=container
        )
        if container:
            (directory / name).write_bytes(destination.data)
    return play(directory)


@pytest.mark.parametrize("name", SIZES)
def test_chromium_plays_the_right_colours_and_sound(played, name):
    seen = played[name]
    assert "error" not in seen
    assert tuple(seen["size"]) == SIZES[name]
    assert seen["duration"] == pytest.approx(0.8, abs=0.03)
    colours, expected = np.array(seen["colours"]), flat_colours(8, 1, 1)[ORDER, 0, 0]
    assert error(colours[:, :2], expected[:, :2]) <= 3
    # Chromium's software conversion weighs U by 2 where BT.709 has 2.112, and U goes 80 from its middle here.
    assert error(colours[:, 2], expected[:, 2]) <= 3 + 0.112 * 80
    # WebM rounds the encoder's delay to a millisecond.
    lags = range(-24, 25) if name.endswith(".webm") else [0]
    assert min(np.std(seen["samples"] - SOUND[20000 + lag : 22000 + lag]) for lag in lags) < 0.01


def test_chromium_plays_and_seeks_across_the_splices_of_a_smart_cut(tmp_path):
    frames, order = np.tile(flat_colours(8, 144, 256), (4, 1, 1, 1)), [9, 1, 17, 4, 2, 12]
    names = {
        "a.mp4": {"g": 6, "sc_threshold": 0, "coder": "cavlc"},
        "open.mp4": {"x264-params": "open-gop=1:keyint=6:scenecut=0:b-adapt=0"},
        "a.webm": {"g": 6},
    }
    for name, options in names.items():
        whole, sound = tmp_path / f"whole-{name}", np.tile(SOUND, 4)
        mediaio.write_video(whole, frames, 10, audio=sound, sample_rate=48000, options=options)
        assert mediaio.transcode(whole, tmp_path / name, start=0.3, stop=2.2, codec="smart").streams[0] == "smart"
    for seen in play(tmp_path, names, order).values():
        assert "error" not in seen
        assert seen["duration"] == pytest.approx(1.9, abs=0.03)
        assert error(np.array(seen["colours"])[:, :2], frames[3:][order, 0, 0, :2]) <= 4
