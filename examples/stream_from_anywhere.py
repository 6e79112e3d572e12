"""Decode one H.264 video in chunks of 5, on the CPU and on NVDEC, from a file, over HTTP and from an S3 body.

The video is served from this machine, unless URLs are given. An S3 body can't seek, so an MP4 that is read from one
needs its index at the front (`-movflags +faststart`). The S3 row needs boto3, and for the local server moto.
"""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from common import parser, video_or_pattern

import mediaio

CHUNK, WIDTH, HEIGHT = 5, 360, 240


def decode(source: Any, nvdec: bool, resize: bool) -> int:
    """Read a whole video, and count its frames."""
    with mediaio.StreamReader(source) as reader:
        if nvdec:
            option = {"resize": f"{WIDTH}x{HEIGHT}"} if resize else None
            reader.add_video_stream(CHUNK, decoder="h264_cuvid", hw_accel="cuda:0", decoder_option=option)
        else:
            width, height = (WIDTH, HEIGHT) if resize else (None, None)
            reader.add_basic_video_stream(CHUNK, format="yuv420p", width=width, height=height)
        return sum(len(chunk) for (chunk,) in reader.stream() if chunk is not None)


@contextmanager
def web_server(data: bytes) -> Iterator[str]:
    """The URL of a server that has one file, and answers requests for ranges of it."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            start, stop = (int(wanted[1]), int(wanted[2] or len(data)) + 1) if wanted else (0, len(data))
            part = data[start:stop]
            self.send_response(206 if wanted else 200)
            self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/video"
        server.shutdown()


@contextmanager
def s3_server(data: bytes) -> Iterator[Callable[[], Any]]:
    """What fetches the file from moto's imitation of S3. Its made-up keys keep boto3 from looking for real ones."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "example", "aws_secret_access_key": "example"}
        client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        client.create_bucket(Bucket="videos")
        client.put_object(Bucket="videos", Key="video", Body=data)
        yield lambda: client.get_object(Bucket="videos", Key="video")["Body"]
    finally:
        server.stop()


def s3_object(url: str) -> Callable[[], Any]:
    """What fetches an object from the user's own S3."""
    import boto3

    client, (bucket, _, key) = boto3.client("s3"), url.removeprefix("s3://").partition("/")
    return lambda: client.get_object(Bucket=bucket, Key=key)["Body"]


def row(label: str, source: Callable[[], Any], devices: list[bool], resize: bool = False) -> None:
    """Time a source on each device, opening included."""
    cells = []
    try:
        for nvdec in devices:
            start = time.perf_counter()
            frames = decode(source(), nvdec, resize)
            seconds = time.perf_counter() - start
            cells.append(f"{seconds:7.3f} s {frames / seconds:6.0f} frames/s")
        print(f"{label:<20}{frames:>7}", *cells, sep="  ")
    except Exception as error:  # one source's trouble, which may be boto3's, need not cost the other rows
        print(f"{label:<20}", *cells, f"failed: {error}", sep="  ")


def main() -> None:
    arguments = parser(__doc__, device=False)
    arguments.add_argument("--http", metavar="URL", help="the same video on a web server")
    arguments.add_argument("--s3", metavar="s3://BUCKET/KEY", help="the same video in S3, with boto3's credentials")
    options = arguments.parse_args()
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    devices = [False, True] if mediaio.cuda.is_available() else [False]

    with video_or_pattern(options.video, "960x540", 10) as path, ExitStack() as servers:
        if "://" in path:
            sys.exit("The video must be a local file. URLs go after --http and --s3.")
        for nvdec in devices:  # what no row should pay for: the disk, CUDA's start, and the first hardware decoder
            with mediaio.VideoReader(path, device="cuda:0" if nvdec else "cpu") as video:
                video[0]
        data = Path(path).read_bytes()
        print(f"{'Source':<20}{'Frames':>7}", *(f"{'NVDEC' if nvdec else 'CPU':>25}" for nvdec in devices), sep="  ")
        row("Local file", lambda: path, devices)
        url = options.http or servers.enter_context(web_server(data))
        row("HTTP", lambda: url, devices)
        try:
            body = s3_object(options.s3) if options.s3 else servers.enter_context(s3_server(data))
        except ImportError as error:
            print(f"{'S3 body':<22}skipped: {error}; pip install boto3 'moto[server]'")
        else:
            row("S3 body", body, devices)
        row(f"Resized to {WIDTH}x{HEIGHT}", lambda: path, devices, resize=True)
    if len(devices) == 1:
        print("The NVDEC column needs an NVIDIA GPU, and CuPy: pip install '.[cuda12]' or '.[cuda13]'")


if __name__ == "__main__":
    main()
