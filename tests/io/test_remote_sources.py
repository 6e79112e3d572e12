import base64
import io
import socket
import tarfile
import traceback
import zipfile

import pytest

import mediaio
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests.io.support import drain, next_packet, opened, packets
from tests.servers import WebServer

LOGIN = "Basic " + base64.b64encode(b"me:s3cr/et").decode()


def told(caught):
    """Everything that a traceback could show of an error and its chain, apart from source lines."""
    error, text = caught.value, ""
    while error is not None:
        text += repr(error) + "".join(traceback.format_exception_only(error))
        error = error.__cause__ or error.__context__
    return text


@pytest.mark.parametrize("chunked", [False, True])
def test_ranges_grow_on_one_connection(server, files, chunked):
    server.chunked = chunked
    assert packets(server.url("late.mp4")) == packets(files["late.mp4"])
    assert server.bytes_sent == len(files["late.mp4"])
    assert server.requests[0].headers["range"] == "bytes=0-65535"
    assert len(server.requests) <= 14 and server.connections == 1


def test_a_jump_fetches_little(server, files):
    with opened(server.url("late.mp4")) as container:
        sent = server.bytes_sent
        assert sent <= 3 << 16
        assert container.read_bytes(len(files["late.mp4"]) - 5000, 5000) == files["late.mp4"][-5000:]
        assert server.bytes_sent == sent
        container.seek_time(0, container.streams()[0].duration // 2)
        next_packet(container)
        assert server.bytes_sent - sent <= 2 << 16


def test_runs_in_turn_each_read_ahead_and_the_cache_is_bounded():
    size = 40 << 20
    with WebServer({"a": bytes(size)}) as server:
        content = open_source(server.url("a"), SourceOptions(timeout=5)).content
        for offset in range(0, size // 2, 1 << 16):
            content.read(offset, 1 << 16)
            content.read(size // 2 + offset, 1 << 16)
        assert server.bytes_sent <= size * 1.15 and len(server.requests) < 60
        sent = server.bytes_sent
        content.read(0, 1)
        assert server.bytes_sent == sent + (1 << 16)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_server_without_ranges_is_unseekable(server, files, chunked):
    server.ranges, server.chunked = False, chunked
    assert packets(server.url("a.mp4")) == packets(files["a.mp4"])
    assert len(server.requests) == 1
    with pytest.raises(mediaio.NotSeekableError, match="Range"):
        mediaio.probe(server.url("late.mp4"))
    source = open_source(server.url("a.ts"), SourceOptions(timeout=5))
    assert not source.seekable
    for offset in (1_900_000, 1_500_000):
        assert source.content.read(offset, 99) == files["a.ts"][offset : offset + 99]


@pytest.mark.parametrize("chunked", [False, True])
def test_dropped_connections_are_resumed(server, files, chunked):
    server.drop_after, server.chunked = 50_000, chunked
    assert packets(server.url("a.ts")) == packets(files["a.ts"])


@pytest.mark.parametrize(("ranges", "chunked"), [(True, False), (False, False), (False, True)])
def test_a_drop_is_never_the_end(server, ranges, chunked):
    server.ranges, server.chunked, server.drop_at = ranges, chunked, 188 * 3000
    with pytest.raises(mediaio.SourceError, match="dropped"):
        packets(server.url("a.ts"), timeout=1)


def test_a_busy_server_is_asked_again(server):
    server.statuses = [503, 429]
    assert mediaio.probe(server.url("a.mp4")).video
    server.statuses = [500] * 99
    with pytest.raises(mediaio.SourceError, match="500"):
        mediaio.probe(server.url("a.mp4"), timeout=0.5)


def test_a_changed_file_is_noticed(server, files):
    before = open_source(server.url("a.ts"), SourceOptions(timeout=5)).stamp()
    with opened(server.url("a.ts")) as container, pytest.raises(mediaio.SourceError, match="changed"):
        server.files["a.ts"] = files["a.ts"][:-1] + b"?"
        drain(container)
    assert open_source(server.url("a.ts"), SourceOptions(timeout=5)).stamp() != before


def test_errors_hold_no_credentials(server):
    server.files.update({"empty": b"", "page": b"<html>Please log in</html>"})
    server.redirects["loop"] = "loop"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for url, kind, words in [
            (server.url("none?sig=s3cr", "me:s3cr"), FileNotFoundError, "404"),
            (server.url("empty?sig=s3cr", "me:s3cr"), mediaio.FormatError, "is empty"),
            (server.url("page?sig=a s3cr", "me:s3cr"), mediaio.FormatError, "is text"),
            (server.url("loop", "me:s3cr"), mediaio.SourceError, "redirects"),
            (server.url("a.ts", "me:s3cr/et"), mediaio.ArgumentError, "%2F"),
            (f"http://me:s3cr@127.0.0.1:{unused.getsockname()[1]}/a", mediaio.SourceError, "refused"),
            ("nonsense://me:s3cr@127.0.0.1/a", mediaio.ArgumentError, "nonsense://"),
        ]:
            with pytest.raises(kind, match=words) as caught:
                mediaio.probe(url, timeout=0.5 if words == "refused" else 30)
            assert "s3cr" not in told(caught)


def test_credentials_go_to_their_own_origin_only(server, files):
    server.authorization = LOGIN
    with pytest.raises(PermissionError, match="401"):
        mediaio.probe(server.url("a.mp4"))
    assert mediaio.probe(server.url("a.mp4"), options={"headers": f"Authorization: {LOGIN}\r\n"}).video
    with WebServer({"é b.mp4": files["late.mp4"]}) as other:
        server.redirects = {"near": "/far", "far": other.url("%C3%A9%20b.mp4")}
        assert mediaio.probe(server.url("near", "me:s3cr%2Fet"), options={"headers": {"X-Key": "1"}}).video
        assert server.requests[-1].headers["x-key"] == "1"
        assert other.requests and not any({"authorization", "x-key"} & set(r.headers) for r in other.requests)
        assert mediaio.probe(other.url("é b.mp4")).video


def test_an_expired_redirect_is_followed_again(server, files):
    server.redirects["video"] = "a.ts"
    source = open_source(server.url("video"), SourceOptions(timeout=5))
    server.files["renewed"], server.redirects["video"] = server.files.pop("a.ts"), "renewed"
    assert source.content.read(900_000, 9) == files["a.ts"][900_000:900_009]


def test_a_redirect_can_not_lead_to_a_file(server, clips):
    server.redirects["video"] = (clips / "a.mp4").as_uri()
    with pytest.raises(mediaio.SourceError, match="not a valid HTTP URL"):
        mediaio.probe(server.url("video"))


def test_certificates_are_verified(files, certificate, monkeypatch):
    with WebServer(files, certificate=certificate) as server:
        with pytest.raises(mediaio.SourceError, match=r"not trusted.*ca_file"):
            mediaio.probe(server.url("a.mp4"))
        assert packets(server.url("late.mp4"), options={"ca_file": certificate.path}) == packets(files["late.mp4"])
        with pytest.raises(mediaio.ArgumentError, match="PEM"):
            mediaio.probe(server.url("a.mp4"), options={"ca_file": __file__})
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate.path))
        server.drop_after = 50_000
        assert packets(server.url("a.ts")) == packets(files["a.ts"])


def test_proxies_come_from_the_environment(server, files, certificate):
    with (
        WebServer({}) as plain,
        WebServer(files, certificate=certificate) as secure,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in ("http_proxy", "https_proxy"):
            patch.setenv(name, server.url(login="me:s3cr%2Fet"))
        assert mediaio.probe(server.url("a.mp4")).video and server.requests[-1].target == "/a.mp4"
        patch.setenv("no_proxy", "")
        assert mediaio.probe(plain.url("a.mp4")).video and server.requests[-1].target == plain.url("a.mp4")
        assert server.requests[-1].headers["proxy-authorization"] == LOGIN
        assert mediaio.probe(secure.url("a.mp4"), options={"ca_file": certificate.path}).video
        assert server.requests[-1].method == "CONNECT" and server.requests[-1].headers["proxy-authorization"] == LOGIN
        assert not plain.requests and "proxy-authorization" not in secure.requests[0].headers


def test_s3(s3, files):
    url = s3.put("a.mp4", files["late.mp4"])
    assert packets(url, options=s3.options) == packets(files["late.mp4"])
    with pytest.raises(mediaio.SourceNotFoundError):
        mediaio.probe(f"{url}.none", options=s3.options)
    with opened(url, options=s3.options) as container, pytest.raises(mediaio.SourceError, match="changed"):
        s3.put("a.mp4", files["late.mp4"][:-1] + b"?")
        drain(container)


def test_s3_is_asked_for_metadata_once_for_a_file_or_a_shard(s3, files, monkeypatch):
    import s3fs

    with tarfile.open(fileobj=(shard := io.BytesIO()), mode="w") as archive:
        (info := tarfile.TarInfo("a.mp4")).size = len(files["a.mp4"])
        archive.addfile(info, io.BytesIO(files["a.mp4"]))
    calls, call = [], s3fs.S3FileSystem._call_s3
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", lambda *a, **k: calls.append(a[1]) or call(*a, **k))
    frames = mediaio.VideoReader(s3.put("a.mp4", files["a.mp4"]), options=s3.options)[[30, 130]]
    (sample,) = mediaio.TarShards(s3.put("a.tar", shard.getvalue()), options=s3.options)
    assert (mediaio.VideoReader(sample.source)[[30, 130]] == frames).all()
    assert [name for name in calls if name != "get_object"] == ["head_object"] * 2


def test_an_s3_response_body_needs_no_wrapper(s3, files):
    s3.put("a.mkv", files["a.mkv"])
    assert packets(s3.client.get_object(Bucket=s3.bucket, Key="a.mkv")["Body"]) == packets(files["a.mkv"])


def test_other_file_systems(files, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("clips/a.mp4", files["late.mp4"])
    assert packets(f"zip://clips/a.mp4::{tmp_path}/a.zip") == packets(files["late.mp4"])
    with pytest.raises(IsADirectoryError):
        mediaio.probe(f"zip://clips::{tmp_path}/a.zip")
