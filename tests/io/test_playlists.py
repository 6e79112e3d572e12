import contextlib
import io
import itertools
import logging
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import mediaio
from mediaio._demux.container_opening import open_container
from mediaio._io.playlists import Hls
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests.io.support import ctrl_c, drain, ffmpeg, opened, packets
from tests.servers import Certificate, WebServer


@pytest.fixture(scope="module")
def folder(clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hls")
    (folder / "key.ts").write_bytes(bytes(range(16)))
    (folder / "keys").write_text(f"key.ts\n{folder}/key.ts\n")
    for name, arguments in {
        "plain": "",
        "fragments": "-hls_segment_type fmp4",
        "ranges": "-hls_flags single_file",
        "encrypted": f"-hls_key_info_file {folder}/keys",
    }.items():
        ffmpeg(f"-i {clips}/a.mp4 -an -c copy -hls_time 2 -hls_list_size 0 {arguments}", folder / f"{name}.m3u8")
    (folder / "master.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nplain.m3u8\n")
    return folder


@pytest.fixture
def site(folder):
    return {f"hls/{path.name}": path.read_bytes() for path in folder.iterdir()}


def playlist(*segments):
    body = "".join(f"#EXTINF:2,\n{segment}\n" for segment in segments)
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n{body}#EXT-X-ENDLIST\n".encode()


@pytest.mark.parametrize("name", ["plain", "fragments", "ranges", "encrypted", "master"])
@pytest.mark.one_in(2)
def test_hls_on_disk_and_over_https(folder, site, certificate, name):
    expected = packets(folder / f"{name}.m3u8")
    assert len(expected) == 200
    if name != "fragments":
        assert [packet[2] for packet in expected] == [packet[2] for packet in packets(folder / "plain.m3u8")]
    with WebServer(site, certificate=certificate) as server:
        server.redirects["watch"], server.authorization = f"hls/{name}.m3u8", "Basic bWU6cHc="
        assert packets(server.url("watch", "me:pw"), options={"ca_file": certificate.path}) == expected
        assert server.connections <= 2


def test_hls_seeks(folder):
    with opened(folder / "plain.m3u8") as container:
        container.find_stream_info()
        everything = drain(container)
        assert container.seek_time(0, everything[100][1])
        rest = drain(container)
    assert len(rest) >= 75 and rest == everything[-len(rest) :]


def test_hls_in_a_folder_of_any_name_and_on_s3(folder, site, tmp_path, s3):
    expected = packets(folder / "plain.m3u8")
    assert packets(shutil.copytree(folder, tmp_path / "what? #1 100%41") / "master.m3u8") == expected
    urls = {name: s3.put(name, data) for name, data in site.items() if "plain" in name}
    assert packets(urls["hls/plain.m3u8"], options=s3.options) == expected


def test_a_live_playlist_is_reloaded(site):
    whole = site["hls/plain.m3u8"].replace(b"DURATION:2", b"DURATION:1").replace(b"2.000000", b"0.1")
    site["hls/plain.m3u8"] = whole[: whole.index(b"plain0.ts") + 10]
    with WebServer(site) as server, opened(server.url("hls/plain.m3u8")) as container:
        site["hls/plain.m3u8"] = whole
        assert len(drain(container)) == 200


def test_a_live_playlist_forgets_segments_that_it_no_longer_lists(tmp_path):
    (path := tmp_path / "live.m3u8").write_bytes(playlist("0.ts"))
    with contextlib.closing(open_source(path, SourceOptions())) as source:
        hls, windows = Hls(source, ["file"]), []
        for first in range(50):
            path.write_bytes(playlist(*(f"{n}.ts" for n in range(first, first + 3))))
            windows.append([line for line in bytes(hls.open(hls.url, {}).read(0, 999)).split() if line[:1] != b"#"])
    assert all(earlier[1:] == later[:2] for earlier, later in itertools.pairwise(windows))
    assert len({alias for window in windows for alias in window}) == 52
    assert hls.without_aliases(windows[-2][0].decode()).endswith("/48.ts")
    assert len(hls._aliases) == len(hls._addresses) == 5


def test_a_lost_segment_is_an_error_not_a_gap(site, caplog):
    site["hls/a.m3u8"] = playlist("plain0.ts?token=secret", "none.ts?token=secret", "plain2.ts")
    with WebServer(site) as server, caplog.at_level(logging.DEBUG):
        with pytest.raises(FileNotFoundError, match=r"none\.ts") as caught:
            packets(server.url("hls/a.m3u8"))
        assert "secret" not in caplog.text + str(caught.value)
        server.files["hls/key.ts"] = bytes(16)
        with pytest.raises(mediaio.FormatError, match="decrypted"):
            packets(server.url("hls/encrypted.m3u8"))


def test_errors_name_segments_as_the_playlist_does(site):
    site.update({"a.m3u8": playlist("part.ts?token=secret"), "part.ts": b"Please log in"})
    with WebServer(site) as server, pytest.raises(mediaio.FormatError) as caught:
        mediaio.probe(server.url("a.m3u8"))
    assert "playlist.invalid" not in str(caught.value) and "secret" not in str(caught.value)


def test_a_stalled_segment(site):
    with WebServer(site) as server:
        server.stall_at, url = 200_000, server.url("hls/plain.m3u8")
        with pytest.raises(TimeoutError):
            packets(url, timeout=0.3)
        with ctrl_c():
            packets(url)
        server.stalled.clear()
        source = open_source(url, SourceOptions(timeout=20))
        with ThreadPoolExecutor() as pool:
            reading = pool.submit(lambda: drain(open_container(source)))
            assert server.stalled.wait(5)
            source.close()
            assert isinstance(reading.exception(1), mediaio.ClosedError)


def test_segments_on_other_hosts_are_verified_and_get_no_credentials(site, certificate, tmp_path):
    options = {"ca_file": certificate.path, "headers": {"X-Key": "1"}}
    with (
        WebServer(site, certificate=certificate) as trusted,
        WebServer(site, certificate=Certificate.make(tmp_path)) as untrusted,
        WebServer({name: playlist(s.url("hls/plain0.ts")) for name, s in [("a", trusted), ("b", untrusted)]}) as home,
    ):
        assert len(packets(home.url("a", "me:pw"), options=options)) == 50
        assert not any({"authorization", "x-key"} & set(request.headers) for request in trusted.requests)
        with pytest.raises(mediaio.SourceError, match="not trusted"):
            packets(home.url("b"), options=options)


def test_a_playlist_on_disk_stays_off_the_network(server, tmp_path):
    (path := tmp_path / "a.m3u8").write_bytes(playlist(server.url("a.ts")))
    (script := tmp_path / "a.ffconcat").write_text(f"ffconcat version 1.0\nfile {server.url('a.ts')}\n")
    for source, options in [(path, {}), (script, {"safe": 0})]:
        with pytest.raises(PermissionError, match="protocol_whitelist"):
            mediaio.probe(source, options=options)
    assert not server.connections
    assert mediaio.probe(path, options={"protocol_whitelist": "file,http"}).video
    assert mediaio.probe(script, options={"safe": 0, "protocol_whitelist": "file,http,tcp"}).video


def test_other_playlists_stay_off_the_disk(clips, server, monkeypatch):
    monkeypatch.chdir(clips)
    script = b"ffconcat version 1.0\nfile a.ts\n"
    server.files.update({"a.m3u8": playlist((clips / "a.ts").as_uri()), "script": script})
    remote = playlist(server.url("a.ts"))
    for source in (playlist("a.ts"), io.BytesIO(playlist(clips / "a.ts")), remote, script):
        with pytest.raises(PermissionError, match="protocol_whitelist"):
            mediaio.probe(source)
    assert not server.connections
    for name in ("a.m3u8", "script"):
        with pytest.raises(PermissionError, match="protocol_whitelist"):
            mediaio.probe(server.url(name))
    assert mediaio.probe(playlist("a.ts"), options={"protocol_whitelist": "file"}).video
    assert mediaio.probe(remote, options={"protocol_whitelist": "http"}).video


def test_a_playlist_in_a_file_object_opens_nothing(folder):
    with open(folder / "plain.m3u8", "rb") as file, pytest.raises(PermissionError, match="protocol_whitelist"):
        mediaio.probe(file)


def test_a_playlist_in_an_archive_stays_in_it(site, server, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("hls/a.ts", site["hls/plain0.ts"])
        archive.writestr("hls/in.m3u8", playlist("a.ts"))
        archive.writestr("hls/out.m3u8", playlist(f"zip://a.ts::{server.url('a.ts')}"))
    assert len(packets(f"zip://hls/in.m3u8::{tmp_path}/a.zip")) == 50
    with pytest.raises(PermissionError, match="zip,http"):
        mediaio.probe(f"zip://hls/out.m3u8::{tmp_path}/a.zip")
    assert not server.connections


def test_a_concat_script_on_disk(files, tmp_path):
    (tmp_path / "a.mkv").write_bytes(files["a.mkv"])
    (tmp_path / "list.txt").write_text("ffconcat version 1.0\nfile a.mkv\nfile a.mkv\n")
    assert len(packets(tmp_path / "list.txt")) == 2 * len(packets(files["a.mkv"]))


def test_a_clip_of_a_playlist_from_a_server_without_ranges(folder, site):
    with WebServer(site) as server:
        server.ranges = False
        clip = mediaio.read_clip(server.url("hls/plain.m3u8"), start=0, stop=0.2)
    assert clip.video.data.tobytes() == mediaio.read_video(folder / "plain.m3u8", stop=0.2).data.tobytes()
    assert len(clip.video) == 5
