"""Servers that fail for a while."""

import email.utils
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mediaio
from mediaio import samplers
from mediaio._io import retrying
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests.io.support import ctrl_c


def refuse(server, seconds, status, headers=None, after=0):
    """For some seconds, from the request with the number `after` on."""

    def rule(request):
        refused = len(server.requests) > after and 0 <= request.time - server.requests[after].time < seconds
        return (status, b"", headers or {}) if refused else None

    server.rule = rule


@pytest.mark.parametrize("status", [429, 503, 500, 502])
def test_pauses_grow(server, status):
    refuse(server, 0.8, status)
    assert mediaio.probe(server.url("a.mp4")).video
    assert 4 <= sum(request.time - server.requests[0].time < 0.8 for request in server.requests) <= 7


@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_holds_for_every_request_to_the_host(server, dated):
    refuse(server, 1e-9, 429, {"Retry-After": email.utils.formatdate(time.time() + 2, usegmt=True) if dated else "1"})
    with pytest.raises(mediaio.SourceTimeoutError, match="429"):
        mediaio.probe(server.url("a.mp4"), timeout=0.3)
    assert mediaio.probe(server.url("a.mkv")).video
    assert server.requests[1].time - server.requests[0].time >= 0.9


def test_timeout_close_and_ctrl_c_end_the_tries(server):
    source = open_source(server.url("a.mp4"), SourceOptions(timeout=None))
    server.rule = lambda _: (503, b"", {"Retry-After": "soon"})
    with pytest.raises(mediaio.SourceTimeoutError, match=r"0\.4 s: the server answered 503"):
        mediaio.probe(server.url("a.mp4"), timeout=0.4)
    with ctrl_c():
        mediaio.probe(server.url("a.mp4"), timeout=None)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(source.content.read, 900_000, 9)
        time.sleep(0.1)
        source.close()
        assert isinstance(reading.exception(1), mediaio.ClosedError)


def test_a_server_that_hangs_up_for_a_while(server, files):
    source, until = open_source(server.url("a.ts"), SourceOptions()), time.monotonic() + 1

    def rule(request):
        if request.time < until:
            raise ConnectionError

    server.rule = rule
    assert source.content.read(900_000, 9) == files["a.ts"][900_000:900_009]


def test_a_first_request_is_hung_up_on(server):
    def rule(request):
        if len(server.requests) < 6:
            raise ConnectionError

    server.rule = rule
    assert mediaio.probe(server.url("a.mp4")).video


@pytest.mark.parametrize(("code", "tries"), [(socket.EAI_NONAME, range(4, 5)), (socket.EAI_AGAIN, range(5, 9))])
def test_a_host_that_may_be_mistyped_is_not_waited_for(monkeypatch, code, tries):
    asked = []

    def resolve(host, *_):
        asked.append(host)
        raise socket.gaierror(code, "no such name")

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(retrying, "_FIRST_CONTACT", 1.0)
    with pytest.raises(mediaio.SourceError, match=r"no such name.*Check the URL"):
        mediaio.probe("http://mistyped.invalid/a.mp4", timeout=None)
    assert len(asked) in tries


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}])
def test_a_loader_rides_it_out(server, headers):
    refuse(server, 1, 429, headers, after=6)
    loader = mediaio.ClipLoader([server.url(f"a.mp4?{k}") for k in range(12)], samplers.Uniform(1), batch_size=4)
    assert not any(batch.padded.any() for batch in loader) and not loader.failures


def test_a_loader_does_not_remember_a_passing_failure(server):
    server.rule = lambda request: (500, b"", {}) if "mkv" in request.target and not loader.failures else None
    urls = [server.url("a.mkv"), server.url("a.mp4"), *(server.url(f"absent{k}") for k in range(8))]
    loader = mediaio.ClipLoader(urls, samplers.Uniform(1), prefetch=1, timeout=1)
    held = [int(batch.source_indices[0]) for batch in loader]
    assert held[:2] == [1, 1] and 0 in held[2:]


def test_closing_a_loader_ends_its_tries(server):
    server.rule = lambda _: (503, b"", {})
    loader = mediaio.ClipLoader([server.url("a.mp4")], samplers.Uniform(1), timeout=None)
    threading.Timer(0.2, loader.close).start()
    with pytest.raises(mediaio.ClosedError):
        list(loader)
    time.sleep(0.3)
    tries = len(server.requests)
    time.sleep(1)
    assert len(server.requests) == tries
