"""index_cache=: an entry spares the scan, and is never believed unless it is whole and for this very source."""

import os
import pickle
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio._audio import abridged_tables, audio_run, audio_track, cached_packets
from mediaio._audio.numbered_packets import NumberedPackets
from mediaio._cli.main import main
from mediaio._index import index_cache, video_track
from tests import media
from tests.audio import cases as sounds
from tests.helpers import barcodes, in_child
from tests.media.makers import ffmpeg
from tests.servers import WebServer


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "made" / "cache"


@pytest.fixture
def made(monkeypatch):
    """Grows whenever an index is made."""
    calls, tables, learn = [], video_track.index_from_tables, NumberedPackets.learn_all
    monkeypatch.setattr(video_track, "index_from_tables", lambda stream: calls.append(1) or tables(stream))
    monkeypatch.setattr(NumberedPackets, "learn_all", lambda packets: calls.append(1) or learn(packets))
    return calls


def frames(source, cache, **options):
    with mediaio.VideoReader(source, index_cache=cache, **options) as video:
        return barcodes(video[[-1, 20, 3]]), video.timestamps.tolist(), video.keyframes.tolist(), video.info


@pytest.mark.filterwarnings("ignore:.*truncated")
@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "flags_wrong",
        "vfr_mkv",
        "fragmented",
        "size_change",
        "ts_mid_gop",
        "xvid_packed",
        "truncated_mkv",
        "gif",
    ],
)
def test_the_second_reader_makes_no_index(name, cache, made):
    path = media.get(name).path
    expected = frames(path, None)
    assert frames(path, cache) == expected and len(made) == 2 and len(list(cache.iterdir())) == 1
    assert frames(os.path.relpath(path), str(cache)) == expected and len(made) == 2


def test_the_environment_names_the_folder(cache, made, monkeypatch):
    path = media.get("ts_plain").path
    monkeypatch.setenv("MEDIAIO_INDEX_CACHE", str(cache))
    frames(path, False), frames(path.read_bytes(), None)
    assert not cache.exists()
    frames(path, None)
    list(mediaio.ClipLoader([path] * 3, samplers.Uniform(2)))
    mediaio.read_clip(path, start=1, stop=1.1)
    assert len(made) == 3
    with pytest.raises(mediaio.ArgumentTypeError, match="index_cache"):
        frames(path, True)


def test_a_changed_file_is_indexed_again(tmp_path, cache, made):
    path = tmp_path / "a.ts"
    for name in ("ts_plain", "vfr_ts"):
        shutil.copy(media.get(name).path, path)
        assert frames(path, cache) == frames(path, None)
    os.utime(path, ns=(1, 1))
    frames(path, cache), frames(path, cache)
    assert len(made) == 5 and len(list(cache.iterdir())) == 1
    path.write_bytes(path.read_bytes()[188 * 40 :] + path.read_bytes()[: 188 * 40])
    os.utime(path, ns=(1, 1))
    mediaio.VideoReader(path, index_cache=cache).close()
    assert len(made) == 6


def test_a_damaged_or_foreign_entry_is_made_again(cache, made):
    frames(media.get("ts_plain").path, cache)
    (other,) = cache.iterdir()
    expected = frames(path := media.get("vfr_mkv").path, cache)
    (entry,) = set(cache.iterdir()) - {other}
    good = entry.read_bytes()
    spoilt = [
        good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (*range(0, 24, 3), *range(24, len(good), 211))
    ]
    for count, data in enumerate([b"", good[:30], good[:-1], other.read_bytes(), pickle.dumps({}), *spoilt], 3):
        entry.write_bytes(data)
        assert frames(path, cache) == expected and len(made) == count and entry.read_bytes() == good


def test_a_url_goes_by_its_etag_and_leaves_no_secret(cache, made):
    with WebServer({"a": media.get("ts_plain").path.read_bytes()}) as server:
        url, options = server.url("a?token=hunter2", "me:hunter3@"), {"headers": {"X-Key": "hunter4"}}
        assert frames(url, cache, options=options) == frames(server.url("a?token=hunter2"), cache) and len(made) == 1
        server.files["a"] = media.get("vfr_ts").path.read_bytes()
        assert frames(url, cache)[1] == frames(server.files["a"], None)[1]
    (entry,) = cache.iterdir()
    assert b"hunter" not in entry.read_bytes() + os.fsencode(entry.name)


@pytest.mark.parametrize("flags", ["frag_keyframe+empty_moov", "frag_keyframe", "dash+global_sidx"])
def test_only_the_wanted_fragments_are_fetched(flags, tmp_path, cache):
    inputs = "-f lavfi -i testsrc2=s=96x64:d=2,noise=alls=60:allf=t -f lavfi -i sine=d=2"
    ffmpeg(*f"{inputs} -g 10 -crf 10 -preset superfast short.mp4".split(), cwd=tmp_path)
    ffmpeg(
        *f"-stream_loop 29 -i short.mp4 -c copy -metadata:s:v rotate=90 -movflags {flags} a.mp4".split(), cwd=tmp_path
    )
    with WebServer({"a": (path := tmp_path / "a.mp4").read_bytes()}) as server, mediaio.VideoReader(path) as expected:
        mediaio.VideoReader(server.url("a"), index_cache=cache).close()
        server.bytes_sent = 0
        with mediaio.VideoReader(server.url("a"), index_cache=cache) as video:
            np.testing.assert_array_equal(video.frames_at(41.3).data, expected.frames_at(41.3).data)
            assert server.bytes_sent < path.stat().st_size / 8
            assert video.info == expected.info
            np.testing.assert_array_equal(pickle.loads(pickle.dumps(video))[77], expected[77])


def test_each_stream_and_each_member_has_its_own(tmp_path, cache, made):
    inputs = [part for name in ("vfr_mkv", "ntsc_mkv") for part in ("-i", str(media.get(name).path))]
    ffmpeg(*inputs, "-map", "0", "-map", "1", "-c", "copy", "a.mkv", cwd=tmp_path)
    (tmp_path / "in").mkdir()
    for name in ("vfr_mkv", "ntsc_mkv"):
        shutil.copy(media.get(name).path, tmp_path / "in")
    members = [each.source for each in mediaio.TarShards([shutil.make_archive(tmp_path / "a", "tar", tmp_path / "in")])]
    readings = [(tmp_path / "a.mkv", 0), (tmp_path / "a.mkv", 1), *((member, None) for member in members)]
    first, second = ([frames(source, cache, stream=stream)[1] for source, stream in readings] for _ in range(2))
    assert first == second and first[0] != first[1] and first[2] != first[3] and len(made) == 4


def test_a_cache_that_cannot_be_written_warns_once(tmp_path):
    (blocked := tmp_path / "file").touch()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [frames(media.get("vfr_mkv").path, blocked / "cache")[0] for _ in range(2)] == [[74, 20, 3]] * 2
    assert [warning.category for warning in caught] == [mediaio.MediaWarning]
    assert "can't be written" in str(caught[0].message)


def test_processes_that_share_a_folder(cache):
    path = media.get("vfr_mkv").path

    def churn():
        for _ in range(8):
            assert frames(path, cache)[0] == [74, 20, 3]
            for entry in cache.glob("*.index"):
                entry.unlink(missing_ok=True)
        return True

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: in_child(churn), range(3)))
    assert not list(cache.iterdir())


def test_another_version_is_made_again(cache, made, monkeypatch):
    frames(path := media.get("vfr_mkv").path, cache)
    monkeypatch.setattr(index_cache, "VERSION", 99)
    frames(path, cache), frames(path, cache)
    assert len(made) == 2


def ranges(path, cache):
    with mediaio.AudioReader(path, index_cache=cache, on_error="silence") as audio:
        count = len(audio)
        found = [
            audio.samples_between(start := count * part / 7 / audio.sample_rate, start + 0.1) for part in (5, 2, 6.9, 0)
        ]
        return count, [(each.pts, each.data.tobytes()) for each in found]


USUAL_SOUNDS = ("mp3_low_rate", "aac_m4a", "aac_adts", "opus_speech", "vorbis_webm")


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize("name", sounds.mostly_heavy([*sounds.CASES, *sounds.UNEVEN, *sounds.LONG], USUAL_SOUNDS))
def test_audio_is_the_same_with_a_cached_table(name, cache, made, monkeypatch):
    monkeypatch.setattr(cached_packets, "_PAGE", 16)
    expected = ranges(path := sounds.path_of(name), None)
    assert ranges(path, cache) == expected and (count := len(made)) <= 1
    assert ranges(path, cache) == expected and len(made) == count


@pytest.mark.parametrize("name", ["a.opus", "a.mp3", "a.m4a"])
def test_a_damaged_page_of_audio_is_made_again(name, tmp_path, cache, made):
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=3:seed=1", short := f"short{name[1:]}", cwd=tmp_path)
    ffmpeg("-stream_loop", "39", "-i", short, "-c", "copy", name, cwd=tmp_path)

    def second(cache):
        return mediaio.read_audio(tmp_path / name, start=109, stop=110, index_cache=cache).data

    expected = second(None)
    np.testing.assert_array_equal(second(cache), expected)
    (entry,) = cache.iterdir()
    good = entry.read_bytes()
    np.testing.assert_array_equal(second(cache), expected)
    assert len(made) == 1
    entry.write_bytes(good[: len(good) // 2] + bytes(len(good) - len(good) // 2))
    for _ in range(2):
        np.testing.assert_array_equal(second(cache), expected)
        assert len(made) == 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.opus", "-ac 2"),
        ("a.webm", "-b:a 10k -application voip"),
        pytest.param("a.mp4", "-b:a 24k -application voip -frame_duration 60", marks=pytest.mark.heavy),
        pytest.param("a.ogg", "-ac 6 -frame_duration 5", marks=pytest.mark.heavy),
    ],
)
def test_opus_starts_anywhere_once_the_command_has_decoded_it(name, options, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(audio_track, "_UNBROKEN", 1)
    monkeypatch.setitem(audio_track._RESTARTS, "opus", (6, 0.1))  # So short a pre-roll shows in the samples.
    sound = "anoisesrc=d=14:c=pink:seed=1,volume=enable='between(t,8,10)':volume=0"
    ffmpeg(
        "-f", "lavfi", "-i", sound, "-c:a", "libopus", "-compression_level", "0", *options.split(), name, cwd=tmp_path
    )
    whole = mediaio.read_audio(path := tmp_path / name).data
    returns, end_trial = [], audio_run.AudioRun._end_trial
    monkeypatch.setattr(audio_run.AudioRun, "_end_trial", lambda *given: returns.append(1) or end_trial(*given))

    def check(*starts):
        for start in starts:
            with mediaio.AudioReader(path, index_cache=cache) as audio:
                part = slice(first := int(start * 48000), first + 40_000)
                np.testing.assert_array_equal(audio[part], whole[part])
        return len(returns)

    assert main(["index", "--index-cache", str(cache), "--quick", str(path)]) == 0 and check(5.5, 13.5) == 0
    assert main(["index", "--index-cache", str(cache), str(path)]) == 0 and check(2, 3.1, 4.2, 11) < 3
    assert check(0.3, 5.5, 6.05, 7.5, 9.5, 11.9, 13.5)
    monkeypatch.setattr(audio_track, "_OPUS_CONVERGES", 0.001)
    assert len(returns) + 2 <= check(3.1, 5.99, 9)
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-3000])
    check(13, 11)


@pytest.mark.parametrize("options", ["-vn", "-map 0:v -map 0:a -map 0:a -movflags faststart", "-vn -use_editlist 0"])
def test_a_long_mp4_opens_with_the_start_of_its_tables(options, tmp_path, cache, made, monkeypatch):
    monkeypatch.setattr(abridged_tables, "_WORTHWHILE", 200)
    monkeypatch.setattr(abridged_tables, "_KEPT", 128)
    # A chunk has at most a megabyte, so the sound alone needs several.
    inputs = "-f lavfi -i anoisesrc=d=2:seed=1 -f lavfi -i testsrc2=s=32x32:d=2 -map 0 -map 1 -b:a 280k short.mp4"
    ffmpeg(*inputs.split(), cwd=tmp_path)
    ffmpeg(*f"-stream_loop 39 -i short.mp4 -c copy {options} a.mp4".split(), cwd=tmp_path)

    def second(cache, **options):
        with mediaio.AudioReader(tmp_path / "a.mp4", index_cache=cache, **options) as audio:
            found = audio.samples_between(70, 71)
            return found.pts, found.data.tobytes(), audio[:9000].tobytes(), len(audio), audio.info

    opened, abridged = [], abridged_tables.AbridgedPackets
    monkeypatch.setattr(abridged_tables, "AbridgedPackets", lambda *given: opened.append(1) or abridged(*given))
    expected = second(None)
    assert second(cache) == second(cache) == expected and len(made) == len(opened) == 1
    table = max(cache.iterdir(), key=os.path.getsize)
    for spoilt in (b"", table.read_bytes()[:5000]):
        table.write_bytes(spoilt)
        assert second(cache) == expected
    assert len(made) == len(opened) == 3
    if "-map" in options:
        assert second(cache, stream=2) == second(cache, stream=2) == second(None, stream=2)


def test_the_command_fills_the_cache(cache, made, capsys):
    paths = [str(media.get("audio_first_ts").path), *(str(sounds.path_of(name)) for name in ("opus_speech", "flac"))]
    assert main(["index", *paths]) == 1 and "MEDIAIO_INDEX_CACHE" in capsys.readouterr().err
    assert main(["index", "--index-cache", str(cache), "--progress", "missing.mkv", *paths]) == 1
    output = capsys.readouterr()
    assert "3 of 4" in output.out and "missing.mkv" in output.err and "4/4" in output.err
    assert len(list(cache.iterdir())) == len(made) == 3
    mediaio.read_clip(paths[0], start=2, stop=3, index_cache=cache)
    list(mediaio.AudioLoader([mediaio.Segment(paths[1], 1, 2)], sample_rate=8000, index_cache=cache))
    assert len(made) == 3
    assert main(["index", "--index-cache", f"{paths[0]}/cache", paths[0]]) == 1
