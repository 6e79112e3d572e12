"""How many requests a remote read takes, and how they overlap."""

import gzip
import json
import logging
import os
import subprocess
import sys
import threading
import time
import zlib
from contextlib import closing

import fsspec
import numpy as np
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

import mediaio
from mediaio import samplers
from mediaio._io import fetch_ahead
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio._runtime.memory_budget import HOST_BUDGET
from tests.io.support import drain, ffmpeg, opened, packets
from tests.servers import WebServer

MB = 1 << 20


@pytest.fixture(scope="module")
def long(clips, tmp_path_factory):
    """About 16 MB, in 64 GOPs."""
    return ffmpeg(f"-stream_loop 7 -i {clips}/a.mp4 -an -c copy", tmp_path_factory.mktemp("long") / "long.mp4")


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).bytes(48 * MB)


def ranges(requests):
    return sorted(tuple(map(int, request.headers["range"][6:].split("-"))) for request in requests)


def settle(server):
    """Wait until no more is being fetched."""
    sent = None
    while sent != (sent := (server.bytes_sent, len(server.requests))) or fetch_ahead._in_flight.get():
        time.sleep(0.15)


def test_files_share_connections(server):
    for _ in range(10):
        assert mediaio.probe(server.url("a.mp4")).video
    assert server.connections == 1


def test_a_plans_ranges_are_all_asked_for_before_any_is_answered(long):
    picks = list(range(110, 1600, 100))
    with WebServer({"a.mp4": long.read_bytes()}) as server, mediaio.VideoReader(server.url("a.mp4")) as video:
        opening, arrived = len(server.requests), threading.Barrier(len(picks), timeout=20)
        server.rule = lambda _: (arrived.wait(), None)[1]
        assert np.array_equal(video[picks], mediaio.VideoReader(long)[picks])
    assert opening <= 3 and len(server.requests) == opening + len(picks) and not arrived.broken
    assert server.bytes_sent < (len(picks) + 1) * (long.stat().st_size / 64 + 65536) and not HOST_BUDGET.held


def test_near_ranges_are_merged_and_long_ones_cut(noise):
    with WebServer({"a": noise}) as server:
        source = open_source(server.url("a"), SourceOptions())
        wanted = [(5 * MB, 7 * MB), (MB, MB + 9), (MB + 150_000, MB + 150_009), (3 * MB, 3 * MB + 9), (-1, 99)]
        source.expect(wanted)
        for start, stop in wanted[:-1]:
            assert source.content.read(start, stop - start) == noise[start:stop]
    cut = [(at, at + MB // 2 - 1) for at in range(5 * MB, 7 * MB, MB // 2)]
    assert ranges(server.requests[1:]) == [(MB, MB + (3 << 16) - 1), (3 * MB, 3 * MB + 65535), *cut]


@pytest.mark.parametrize(("budget", "gradual", "ahead"), [(0, False, 0), (3, False, 3), (99, False, 32), (99, True, 1)])
def test_fetching_ahead_is_bounded(noise, monkeypatch, budget, gradual, ahead):
    monkeypatch.setenv("MEDIAIO_READ_AHEAD_MB", str(budget))
    with WebServer({"a": noise}) as server, closing(open_source(server.url("a"), SourceOptions())) as source:
        source.expect([(MB, len(noise))], gradual=gradual)
        settle(server)
        assert ahead * MB <= server.bytes_sent - 65536 == HOST_BUDGET.held < (ahead + 1) * MB
        assert all(source.content.read(at, MB) == noise[at : at + MB] for at in range(MB, 12 * MB, MB))
    assert not HOST_BUDGET.held
    assert len({start for start, _ in ranges(server.requests)}) == len(server.requests)


def test_a_loop_that_ends_early_fetches_little(long):
    with WebServer({"a.mp4": long.read_bytes()}) as server, mediaio.VideoReader(server.url("a.mp4")) as video:
        next(iter(video))
        settle(server)
        assert server.bytes_sent < 4 * MB and not HOST_BUDGET.held


def test_a_loop_that_is_dropped_unclosed_gives_its_memory_back(long):
    with WebServer({"a.mp4": long.read_bytes()}) as server:
        chunks = mediaio.VideoReader(server.url("a.mp4")).chunks(16)
        assert any(HOST_BUDGET.held for _ in chunks)
        del chunks
        assert not HOST_BUDGET.held


def test_what_failed_before_it_was_needed_is_fetched_again(noise):
    with WebServer({"a": noise}) as server:
        source = open_source(server.url("a"), SourceOptions())
        server.statuses = [403]
        source.expect([(MB, MB + 9)])
        settle(server)
        assert not server.statuses and source.content.read(MB, 9) == noise[MB : MB + 9]


@pytest.mark.parametrize("honest", [True, False])
def test_a_cdn_that_first_sends_the_whole_file(server, files, honest):
    whole = 200, files["a.mp4"], {"Accept-Ranges": "bytes"}
    server.rule = lambda _: None if honest and len(server.requests) > 1 else whole
    assert open_source(server.url("a.mp4"), SourceOptions()).seekable == honest
    assert packets(server.url("a.mp4")) == packets(files["a.mp4"])


@pytest.fixture(scope="module")
def site(clips, tmp_path_factory):
    path = ffmpeg(f"-i {clips}/a.mp4 -an -c copy -hls_time 2 -hls_list_size 0", tmp_path_factory.mktemp("s") / "p.m3u8")
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


@pytest.mark.parametrize("ranged", [False, True])
def test_a_playlist_that_is_always_compressed(site, ranged):
    packed = gzip.compress(site["p.m3u8"])

    def rule(request):
        if request.target.endswith("m3u8") and ranged and "range" in request.headers:
            return 206, packed[:9], {"Content-Encoding": "gzip", "Content-Range": f"bytes 0-8/{len(packed)}"}
        return (200, packed, {"Content-Encoding": "gzip"}) if request.target.endswith("m3u8") else None

    with WebServer(site) as server:
        server.rule = rule
        assert len(mediaio.VideoReader(server.url("p.m3u8"))) == 200


def test_a_playlists_cookie_goes_to_its_segments_and_to_no_other_source(site):
    def rule(request):
        if request.target.endswith("m3u8"):
            return 200, site["p.m3u8"], {"Set-Cookie": "token=1; Path=/"}
        return None if request.headers["cookie"] == "mine=2; token=1" else (403, b"", {})

    with WebServer(site) as server:
        server.rule, options = rule, {"headers": {"Cookie": "mine=2"}}
        assert len(mediaio.VideoReader(server.url("p.m3u8"), options=options)) == 200
        with pytest.raises(PermissionError):
            packets(server.url("p0.ts"), options=options)


def test_a_long_live_playlist_that_changes_with_every_request(site):
    class Live(dict):
        def __getitem__(self, name):
            if name != "p.m3u8":
                return site[name]
            count = len(server.requests)
            text = site[name].replace(b"DURATION:2", b"DURATION:1").replace(b"2.000000", b"0.1")
            text = text if self.ended else text[: text.index(b"p0.ts") + 6]
            return text.replace(b"\n", b"\n" + b"# padding\n" * (7000 + count), 1)

    with WebServer(live := Live(site)) as server:
        live.ended = False
        with opened(server.url("p.m3u8")) as container:
            live.ended = True
            assert len(drain(container)) == 200


@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}])
def test_a_live_playlist_without_ranges_is_read_as_it_comes(site, headers):
    text = site["p.m3u8"].replace(b"#EXT-X-ENDLIST", b"")
    with WebServer(site) as server:
        answer = 200, gzip.compress(text) if headers else text, headers
        server.rule = lambda request: answer if request.target.endswith("m3u8") else None
        with mediaio.VideoReader(server.url("p.m3u8")) as video:
            assert next(iter(video)).shape == (120, 160, 3)


def test_urllib3_logs_no_signature(server, caplog):
    with caplog.at_level(logging.DEBUG):
        mediaio.probe(server.url("a.mp4?signature=s3cr", "me:s3cr"))
    assert "/a.mp4" in caplog.text and "s3cr" not in caplog.text


def test_fsspec_is_asked_for_metadata_once_and_for_the_needed_ranges(long):
    data, calls, busy = long.read_bytes(), [], [ConnectionResetError()]

    class Remote(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            if busy:
                raise busy.pop()
            calls.append(end - start)
            return data[start:end]

    class Store(AbstractFileSystem):
        protocol = "counted"

        def info(self, path, **_):
            calls.append("info")
            return {"name": path, "type": "file", "size": len(data), "etag": "1"}

        def _open(self, path, mode="rb", **settings):
            return Remote(self, path, mode, **settings)

    fsspec.register_implementation("counted", Store, clobber=True)
    with mediaio.VideoReader("counted://bucket/a.mp4") as video:
        assert np.array_equal(video[[310, 1210]], mediaio.VideoReader(long)[[310, 1210]])
    assert calls[0] == "info" and sum(calls[1:]) < MB


def test_the_hub_gets_one_api_request_for_a_repository(long, tmp_path):
    pytest.importorskip("huggingface_hub")
    program = """
import zlib, mediaio
urls = [f"hf://datasets/me/set/train/{number}.mp4" for number in range(4)]
for batch in mediaio.ClipLoader(urls, mediaio.samplers.Uniform(8), on_failure="raise"):
    print(zlib.crc32(batch.video.data))
for url in ("hf://datasets/me/set/absent.mp4", "hf://datasets/me/absent/a.mp4"):
    try:
        mediaio.probe(url)
    except FileNotFoundError as error:
        print(str(error).startswith(url))
"""

    def api(request):
        if request.target == "/api/datasets/me/set":
            return 200, json.dumps({"id": "me/set"}).encode(), {}
        return (404, b"{}", {"X-Error-Code": "RepoNotFound"}) if request.target.startswith("/api") else None

    with WebServer({}) as hub, WebServer({"blob": long.read_bytes()}) as cdn:
        hub.rule, hub.authorization = api, "Bearer hf_dummy"
        hub.redirects = {f"datasets/me/set/resolve/main/train/{number}.mp4": cdn.url("blob") for number in range(4)}
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))} | {
            "HF_ENDPOINT": hub.url().rstrip("/"), "HF_HOME": str(tmp_path), "HF_TOKEN": "hf_dummy",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }  # fmt: skip
        done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    expected = zlib.crc32(mediaio.VideoReader(long).sample(samplers.Uniform(8)).data)
    assert done.stdout.split() == [str(expected)] * 4 + ["True"] * 2, done.stderr
    assert [r.target for r in hub.requests if "/api/" in r.target] == [
        f"/api/datasets/me/{n}" for n in ("set", "absent")
    ]
    assert len(hub.requests) == 2 + 5 and cdn.bytes_sent < 4 * 3 * MB
    assert not any("authorization" in request.headers for request in cdn.requests)


def test_identity(server, files, clips):
    def identity(source):
        return open_source(source, SourceOptions()).identity()

    first, status = identity(server.url("a.mp4?v=1", "me:s3cr")), (clips / "a.mp4").stat()
    assert first == identity(server.url("a.mp4?v=1")) != identity(server.url("a.mp4?v=2"))
    server.files["a.mp4"] = files["a.mp4"][:-1] + b"?"
    assert identity(server.url("a.mp4?v=1")) != first and identity(files["a.mp4"]) is None
    assert identity(clips / "a.mp4") == (str(clips / "a.mp4"), (status.st_size, status.st_mtime_ns))
