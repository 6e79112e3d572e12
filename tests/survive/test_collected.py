"""The cycle collector empties objects in any order, so a destructor can't count on what its object refers to."""

import gc
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import mediaio
from mediaio._demux.container_opening import open_container
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests import media
from tests.helpers import barcodes
from tests.media.makers import ffmpeg

SDP = b"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=audio 0 RTP/AVP 0\r\na=control:sound\r\n"


def collect(make):
    """What `make` returns ends in a cycle that is younger, and so is emptied after it."""
    gc.collect(0)
    gc.disable()
    try:
        made = make()
        cycle = [made]
        cycle.append(cycle)
        del made, cycle
        gc.collect(0)
    finally:
        gc.enable()


def serve_rtsp(listener):
    """Agrees to everything, and returns the client's methods once it has hung up."""
    methods = []
    with listener.accept()[0] as client, client.makefile("rb") as lines:
        client.settimeout(30)
        while request := b"".join(iter(lambda: lines.readline().lstrip(b"\r\n"), b"")):
            methods.append(request.split()[0])
            if methods[-1] == b"TEARDOWN":
                break
            body = SDP * (methods[-1] == b"DESCRIBE")
            head = b"RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\n" % re.search(rb"CSeq: (\d+)", request)[1]
            head += b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nContent-Length: %d\r\n\r\n" % len(body)
            client.sendall(head + body)
    return methods


def test_a_connection_says_goodbye():
    def connect():
        source = open_source(
            f"rtsp://127.0.0.1:{listener.getsockname()[1]}/live", SourceOptions(options={"rtsp_transport": "tcp"})
        )
        return open_container(source)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(30)
        methods = pool.submit(serve_rtsp, listener)
        collect(connect)
        assert methods.result()[-2:] == [b"PLAY", b"TEARDOWN"]


def test_a_playlist_in_the_middle_of_a_segment(tmp_path):
    ffmpeg("-i", str(media.get("plain").path), "-c", "copy", str(path := tmp_path / "a.m3u8"))
    collect(lambda: open_container(open_source(path, SourceOptions(timeout=30))))
    assert barcodes(mediaio.read_video(path)) == list(range(75))


@pytest.mark.cuda
def test_a_hardware_decoder_that_no_cache_holds():
    from mediaio._arrays.cuda_device import get_gpu
    from mediaio._convert.conversion import new_sink
    from mediaio_ext.cuda.nvdec import NvdecDecoder, NvdecSetup

    def start():
        holder = [new_sink(context)]
        holder += [holder, NvdecDecoder(holder[0], context)]
        holder[-1].open(NvdecSetup(("h264", "4:2:0", 8), b"", 0, 144, 144, (0, 0)))
        return holder

    context = get_gpu(None).context
    collect(start)
    assert barcodes(mediaio.read_video(media.get("plain").path, device="cuda", decoder="nvdec")) == list(range(75))
