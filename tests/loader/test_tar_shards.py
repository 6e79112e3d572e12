import gzip
import io
import lzma
import os
import pickle
import subprocess
import tarfile
import threading
import time

import fsspec
import pytest

import mediaio
from mediaio import ClipLoader, TarShards, samplers
from mediaio._io.source import SourceOptions, read_pieces
from mediaio._io.source_opening import open_source
from mediaio._loader.shard_names import shard_names
from tests.helpers import barcodes
from tests.loader.support import FILES, FRAMES, check_barcodes, fingerprint, real
from tests.media import makers
from tests.servers import WebServer

TWO = samplers.Uniform(2)


def tar(members, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def content(source):
    return b"".join(read_pieces(open_source(source, SourceOptions()), 50_000))


@pytest.fixture
def made(tmp_path):
    def made(data, **options):
        (tmp_path / "a.tar").write_bytes(data)
        return TarShards(tmp_path / "a.tar", **options)

    return made


@pytest.fixture(scope="module")
def shard_files(clips):
    def sample(i):
        return {f"{i}.cls": b"%d" % i, f"{i}.mp4": clips[i].read_bytes(), f"{i}.TXT": f"café {i}".encode()}.items()

    return {f"s-0{n}.tar": tar([m for i in range(5 * n, 5 * n + 5) for m in sample(i)]) for n in range(2)}


@pytest.fixture(params=["local", "http", "fsspec"])
def shards(request, shard_files, tmp_path):
    if request.param == "http":
        with WebServer(shard_files) as server:
            server.authorization = "Bearer secret"
            yield TarShards(
                server.url("s-{00..01}.tar?secret"), options={"headers": {"Authorization": "Bearer secret"}}
            )
        return
    folder = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"
    for name, data in shard_files.items():
        with fsspec.open(f"{folder}/{name}", "wb") as file:
            file.write(data)
    yield TarShards(f"{folder}/s-{{00..01}}.tar")


def test_samples_are_read_in_place(shards, clips):
    assert len(shards) == FILES
    for i, segment in enumerate(pickle.loads(pickle.dumps(shards))):
        assert segment.extra == {"__key__": str(i), "cls": b"%d" % i, "txt": f"café {i}".encode()}
        assert content(segment.source) == clips[i].read_bytes()
    assert [segment.extra["__key__"] for segment in shards[1::3][::-1]] == ["7", "4", "1"] and shards[-1] == shards[9]
    with mediaio.VideoReader(shards[3].source) as video, pickle.loads(pickle.dumps(video)) as copy:
        assert barcodes(copy[:]) == list(range(3 * FRAMES, 4 * FRAMES))
    assert "secret" not in repr(shards[3]) + repr(shards) and "s-00.tar/3.mp4" in repr(shards[3])


def test_a_loader_shuffles_and_resumes_as_with_files(shards, clips, device):
    settings = {"batch_size": 3, "shuffle": True, "device": device, "on_failure": "raise"}
    batches = list(loader := ClipLoader(shards, samplers.RandomClips(2), **settings))
    assert fingerprint(batches) == fingerprint(ClipLoader(clips, samplers.RandomClips(2), **settings))
    for batch in batches:
        check_barcodes(batch)
        assert [int(extra["cls"]) for extra in batch.extras] == batch.source_indices.tolist()
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert real(loader) == real(batches[1:])


def test_a_broken_sample_is_one_failure_with_its_name(made, clips):
    loader = ClipLoader(made(tar({"a.mp4": clips[0].read_bytes(), "b.mp4": b"no video"})), TWO)
    assert real(loader) == [0] and [failure.source[-11:] for failure in loader.failures] == ["a.tar/b.mp4"]


@pytest.mark.parametrize("shards", ["local"], indirect=True)
def test_a_local_member_is_read_without_python(shards):
    source = open_source(shards[0].source, SourceOptions())
    assert type(source.content).__name__ == "FileBytes" and not source.remote


def test_a_remote_sample_costs_its_own_bytes():
    videos = [os.urandom(400_000) for _ in range(6)]
    members = [
        (f"{i}.{suffix}", data) for i in range(6) for suffix, data in [("mp4", videos[i]), ("a", b"1"), ("b", b"")]
    ]
    with WebServer({"blob": tar(members)}) as server:
        server.redirects["a.tar"] = "blob"
        shards = TarShards(server.url("a.tar"))
        assert server.bytes_sent <= 8 << 16
        assert shards[0].extra["b"] == b""
        sent, server.requests = server.bytes_sent, []
        source = shards[3].source
        assert len(server.requests) == 1 and content(source) == videos[3]
        assert server.bytes_sent - sent < 404_000 and {request.target for request in server.requests} == {"/blob"}
        server.files["blob"] = tar(members[::-1])
        with pytest.raises(mediaio.SourceError, match="changed"):
            content(source)


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_are_grouped_by_key(made, format):
    key = "a.b/" + "é" * 120
    data = tar(
        [
            ("__meta__/x.mp4", b""), (f"{key}.json", b"{}"), ("b.jpg", b"picture"), ("._b.mp4", b""), ("LICENSE", b""),
            ("b.left.MP4", b"left"), (f"{key}.flac", b"sound"), ("b.right.mp4", b"right"), ("b.jpg", b"again"),
        ],
        format,
    )  # fmt: skip
    first, second, third, *_ = joined = made(data + data)
    assert (first.extra, content(first.source)) == ({"__key__": key, "json": b"{}"}, b"sound")
    assert (content(second.source), content(second.extra["right.mp4"])) == (b"left", b"right")
    assert (second.extra["jpg"], content(third.source)) == (b"picture", b"again")
    assert len(joined) == 6
    with pytest.warns(mediaio.MediaWarning, match="left out: 2"):
        assert [content(segment.source) for segment in made(data, member="right.mp4")] == [b"right"]
    with pytest.raises(mediaio.ArgumentError, match=r"'x\.bin'.*member="):
        made(tar({"x.bin": b""}))


def test_a_shard_from_the_tar_command(tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "a.mp4").write_bytes(b"video")
    os.link(folder / "a.mp4", folder / "b.mp4")
    subprocess.run(["tar", "cf", tmp_path / "a[1].tar", "-C", tmp_path, "set"], check=True)
    for name in ("a[1].tar", "*.tar"):
        found = {segment.extra["__key__"]: content(segment.source) for segment in TarShards(tmp_path / name)}
        assert found == {"set/a": b"video", "set/b": b"video"}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (gzip.compress, "compressed with gzip.*`gzip -d`"), (lzma.compress, "`xz -d`"), (lambda _: b"", "empty"),
        (lambda data: b"text " * 999, "not a tar"), (lambda data: data[:2560] + b"?" + data[2561:], "damaged.*2,560"),
    ],
)  # fmt: skip
def test_what_is_no_sound_tar_file(made, spoil, words):
    with pytest.raises(mediaio.FormatError, match=rf"a\.tar.*{words}"):
        made(spoil(tar({"a.mp4": bytes(2000), "b.mp4": b"1" * 9000}, tarfile.GNU_FORMAT)))


@pytest.mark.parametrize(("size", "kept"), [(2048 + 514, 1), (3072 + 100, 1), (3072 + 513, 1), (4096 + 600, 2)])
def test_a_truncated_shard_keeps_its_whole_samples(made, size, kept):
    data = tar({f"{key}.{suffix}": b"x" * 200 for key in "abc" for suffix in ("mp4", "txt")}, tarfile.GNU_FORMAT)
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        assert [len(segment.extra["txt"]) for segment in made(data[:size])] == [200] * kept


def test_a_shard_that_changes_or_goes_is_an_error(made, tmp_path):
    shards = made(tar({"a.mp4": b"1", "b.mp4": b"2", "b.cls": b"3"}))
    first = shards[0]
    (tmp_path / "a.tar").write_bytes(tar({"c.mp4": b"1"}))
    for read in (lambda: content(first.source), lambda: shards[1]):
        with pytest.raises(mediaio.SourceError, match="changed since it was indexed"):
            read()
    with pytest.raises(mediaio.SourceNotFoundError, match=r"b\.tar"):
        TarShards(tmp_path / "{a,b}.tar")


@pytest.mark.parametrize("streaming", [False, True])
def test_closing_a_loader_ends_its_wait_for_an_extra(streaming):
    with WebServer({"a.tar": tar({f"{i}.{suffix}": b"?" for i in range(3) for suffix in ("mp4", "cls")})}) as server:
        loader = ClipLoader(TarShards(server.url("a.tar"), timeout=None), samplers.Uniform(1), streaming=streaming)
        server.rule = lambda _: (502, b"", {})
        threading.Timer(0.2, loader.close).start()
        with pytest.raises(mediaio.ClosedError):
            list(loader)
        time.sleep(0.3)
        tries = len(server.requests)
        time.sleep(1)
        assert len(server.requests) == tries


def test_a_server_without_ranges(shard_files):
    with WebServer(shard_files, ranges=False) as server, pytest.raises(mediaio.NotSeekableError, match="Download"):
        TarShards(server.url("s-{00..01}.tar"))


def test_the_index_is_small(made):
    shards = made(tar({f"{i:09}.{suffix}": b"" for i in range(500) for suffix in ("mp4", "cls")}, tarfile.USTAR_FORMAT))
    assert len(pickle.dumps(shards)) < 50 * len(shards)


@pytest.mark.parametrize(
    "pattern", ["{08..11}", "{8..11}", "{0..10..5}", "{3..1}", "{a,b}{0..1}", "{a,b{1..2}}", "{a}"]
)
def test_braces_are_expanded_as_by_bash(pattern):
    expected = subprocess.check_output(["bash", "-c", f"echo s3://b/{pattern}.tar"], text=True).split()
    assert shard_names(f"s3://b/{pattern}.tar") == expected
    assert shard_names([f"s3://b/{pattern}.tar::s3://c/d.tar"]) == [*expected, "s3://c/d.tar"]


@pytest.mark.parametrize(
    ("shards", "words"), [([], "empty"), (".", "directory"), ("pipe:cat a", "command"), ([3], "int")]
)
def test_wrong_shards(shards, words):
    with pytest.raises(mediaio.MediaError, match=words):
        TarShards(shards)


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_links_lead_to_their_files_or_are_warned_of(tmp_path, format):
    (folder := tmp_path / "set" / "v1.0").mkdir(parents=True)
    (folder / f"{'m' * 120}.mp4").write_bytes(b"video")
    (folder / "label").write_bytes(b"7")
    links = {
        "a.mp4": f"{'m' * 120}.mp4",
        "a.cls": "label",
        "../z.mp4": "v1.0/a.mp4",
        "b.mp4": "/else",
        "c.mp4": "c.mp4",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    subprocess.run(["tar", "cf", "../a.tar", "--sort=name", f"--format={format}", "."], cwd=folder.parent, check=True)
    with pytest.warns(mediaio.MediaWarning, match=r"left out: 2, such as './v1.0/b.mp4'.*--dereference"):
        samples = TarShards(tmp_path / "a.tar")
    keys = [{"__key__": "./v1.0/a", "cls": b"7"}, {"__key__": f"./v1.0/{'m' * 120}"}, {"__key__": "./z"}]
    assert [(sample.extra, content(sample.source)) for sample in samples] == [(key, b"video") for key in keys]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_shard_is_not_taken_for_one_source_or_for_a_list(tmp_path, format):
    mp3 = makers.ffmpeg("-f", "lavfi", "-i", "sine=d=1", "-f", "mp3", "pipe:1")[0]
    (shard := tmp_path / "a.tar").write_bytes(tar({"a.mp3": mp3, "b.mp3": mp3}, format))
    with pytest.raises(mediaio.FormatError, match="TarShards"):
        list(mediaio.AudioLoader([shard], sample_rate=8000, on_failure="raise"))
    for name in (shard, "train-{000..127}.tar"):
        with pytest.raises(mediaio.ArgumentError, match="TarShards"):
            ClipLoader(name, TWO)
