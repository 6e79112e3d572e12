"""What the fuzzers call. A target is a class: `seeds()` gives inputs to start from, and an instance takes any bytes."""

import contextlib
import copy
import ctypes
import random
import struct
import tempfile
import warnings
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

import mediaio
from mediaio import transforms as T
from mediaio._demux import mp4_boxes
from mediaio._demux.container_opening import open_container
from mediaio._demux.heif_items import primary_item
from mediaio._demux.stream_choice import choose_stream
from mediaio._demux.tiff_parts import TiffParts
from mediaio._edit import open_gops
from mediaio._edit.h264_slices import IDR, NON_IDR, ParameterSets, SliceHeader, UnusualSyntax
from mediaio._edit.nal_units import join_units, split_units
from mediaio._index.index_cache import CacheEntry
from mediaio._index.packet_scan import index_from_scan
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio._io.tar_index import SampleTable, read_samples
from mediaio_ext.decode.short_flac import FlacDecoding, ShortFlac
from mediaio_ext.demux import audio_frames, bitstream
from mediaio_ext.demux.audio_headers import SampleCounter, declare_trims
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.mp4_track import Mp4Track
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.picture_header import PictureHeader
from mediaio_ext.io.bytestream import MemoryBytes
from tests.media.makers import ffmpeg
from tests.survive import corpus


def _first_packets(path, media_type, count):
    container = open_container(open_source(path, SourceOptions(timeout=None)))
    container.find_stream_info()
    stream = choose_stream(container.streams(), media_type, None, path.name).index
    packets = Packets(count)
    packets.demux(container, stream, 1 << 20)
    return container, Codec.of(container, stream), packets


class Headers:
    """NAL units and the frame headers of MPEG, VP8, VP9 and AV1. The target itself is fuzz_headers.c."""

    @staticmethod
    def seeds():
        for path in corpus.videos():
            _, codec, packets = _first_packets(path, "video", 3)
            if codec.name in bitstream.SYNTAXES:
                length_size, header = bitstream.read_framing(codec.name, codec.extradata)
                yield bytes([bitstream.SYNTAXES[codec.name]]) + header
                for i in range(len(packets)):
                    yield bytes([bitstream.SYNTAXES[codec.name] | length_size << 3]) + packets.data(i)[:4000]


class Movie:
    """The content of MP4's moov box, after a track's id. The target itself is fuzz_movie.c."""

    @staticmethod
    def seeds():
        yield from (bytes([track]) + seed[9:] for seed in Tables.seeds() for track in (0, 1))
        for data in Containers.seeds():
            found = dict(mp4_boxes.boxes(MemoryBytes(OSError, data).read, (0, len(data))))
            if b"moof" in found:
                yield b"\1" + data[slice(*found[b"moov"])] + data[slice(*found[b"moof"])]


class Blocks:
    """A Matroska file, after a codec's number and how many reads succeed. The target itself is fuzz_blocks.c."""

    @staticmethod
    def seeds():
        for path in corpus.videos():
            if path.suffix in (".mkv", ".webm"):
                syntax = bitstream.SYNTAXES.get(_first_packets(path, "video", 1)[1].name, 0)
                yield bytes([syntax, 255]) + path.read_bytes()[:12_000]


class Containers:
    """Whole Matroska and fragmented files. An index from the blocks lists the packets that libavformat gives.

    They are also read with scan=False.
    """

    @staticmethod
    def seeds():
        paths = [path for path in corpus.videos() if path.suffix in (".mkv", ".webm") or "fragmented" in path.name]
        return [path.read_bytes()[:30_000] for path in paths]

    def __call__(self, data):
        if not (data.startswith(b"\x1a\x45\xdf\xa3") or data[4:8] == b"ftyp"):
            return
        with contextlib.suppress(mediaio.MediaError), warnings.catch_warnings():
            warnings.simplefilter("ignore", mediaio.MediaWarning)
            with mediaio.VideoReader(data, threads=1) as video:
                index, stream = video._access.track.index, video._access.track.stream
                assert np.isfinite(index.timestamps).all() and (np.diff(index.timestamps) > 0).all()
                if index.method == "blocks":
                    with translated("the file"):
                        scanned = index_from_scan(stream).packets
                    assert index.packets.sizes.tolist() == scanned.sizes.tolist()
                    assert index.packets.times.tolist() == scanned.times.tolist()
            if zlib.crc32(data) % 4 == 0:
                mediaio.read_video(data, mediaio.samplers.Uniform(2), scan=False, threads=1, on_error="repeat")


class Tables:
    """MP4's boxes and sample tables, the index that is made from them, and the codecs' configuration records.

    An input is the number of a file, and what replaces the moov box at its end. So no change is spent on pictures.
    """

    def __init__(self):
        files = [path.read_bytes() for path in corpus.videos() if path.suffix in (".mp4", ".mov")]
        cuts = [(data, data.rindex(b"moov") - 4) for data in files if len(data) < 30_000]
        self._files = [(data[:cut], data[cut:]) for data, cut in cuts]

    @classmethod
    def seeds(cls):
        return [bytes([number]) + movie for number, (_, movie) in enumerate(cls()._files)]

    def __call__(self, data):
        data = self._files[int.from_bytes(data[:1]) % len(self._files)][0] + data[1:]
        for codec, box in (("h264", b"avcC"), ("hevc", b"hvcC"), ("av1", b"av1C")):
            assert 0 <= bitstream.read_framing(codec, data.partition(box)[2])[0] <= 4

        def read(at, size):
            assert 0 <= at < 1 << 63 and 0 <= size <= len(data) + (16 << 10), (at, size)
            return data[at : at + size]

        assert mp4_boxes.phantom_samples(read, len(data), fragments=True) >= 0
        if (track := Mp4Track(MemoryBytes(OSError, data), False)).examine():
            positions, sizes, _, _, (packet_of, *_) = track.arrays()
            assert (positions + sizes <= len(data)).all() and len(set(packet_of.tolist())) == len(packet_of) > 0
            assert track.format is None or min(track.format[:2]) > 0
        # Opening takes a hundred times as long.
        if zlib.crc32(data) % 4 == 0:
            with contextlib.suppress(mediaio.MediaError), warnings.catch_warnings():
                warnings.simplefilter("ignore", mediaio.MediaWarning)
                with mediaio.VideoReader(data, container="mp4", threads=1) as video:
                    assert np.isfinite(video.timestamps).all() and (np.diff(video.timestamps) > 0).all()
                    layout = video._access.track.index.layout
                    assert (layout.entry_packets[layout.entry_of(np.arange(len(video)))] <= layout.packet_of).all()
                    video[[0, -1]]


class Audio:
    """The headers that say how many samples a packet holds. An input is a codec, a configuration and a packet."""

    _FILES = ("wav_24", "mp3_low_rate", "aac_adts", "aac_m4a", "ac3_5_1", "eac3_mkv", "opus_speech", "vorbis_webm",
              "flac_mkv", "alac")  # fmt: skip

    def __init__(self):
        self._streams = [_first_packets(path, "audio", 3) for path in corpus.sounds(self._FILES)]

    @classmethod
    def seeds(cls):
        for number, (_, codec, packets) in enumerate(cls()._streams):
            head = bytes([number]) + len(codec.extradata).to_bytes(2) + codec.extradata
            yield from (head + packets.data(i)[:64] for i in range(len(packets)))

    def __call__(self, data):
        _, codec, _ = self._streams[int.from_bytes(data[:1]) % len(self._streams)]
        split = 3 + int.from_bytes(data[1:3])
        packets, zero = Packets(1), np.zeros(1, np.int64)
        packets.read(MemoryBytes(OSError, b"\0"), zero, zero)
        packets.prepend(0, data[split:])
        trims = np.array([zlib.crc32(data)], np.int64)
        declare_trims(packets, trims, trims)
        (row,) = SampleCounter(codec.with_extradata(data[3:split])).count(packets)
        assert -1 <= row["samples"] < 1 << 32 and row["priming"] == row["padding"] == trims[0]


class _Framing(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("syntax", "layer", "sample_rate")]


class _Span(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("start", "stop", "cut", "signature")]


class AudioFrames:
    """Where a packet's whole frames lie. An input is a syntax, a layer and a rate, and then a packet.

    `find_frames` is called directly, as a real packet's padding would hide a read past its end.
    """

    def __init__(self):
        capsule, api, self._libc = audio_frames.__pyx_capi__["find_frames"], ctypes.pythonapi, ctypes.CDLL(None)
        api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p
        self._libc.malloc.restype = ctypes.POINTER(ctypes.c_char)
        address = api.PyCapsule_GetPointer(ctypes.py_object(capsule), api.PyCapsule_GetName(ctypes.py_object(capsule)))
        self._find = ctypes.CFUNCTYPE(_Span, _Framing, ctypes.c_void_p, ctypes.c_int)(address)

    @staticmethod
    def seeds():
        for codec, muxer in (("mp2", "mp2"), ("mp3", "mp3"), ("aac", "adts"), ("aac", "latm"), ("ac3", "ac3"),
                             ("eac3", "eac3"), ("dts", "dts")):  # fmt: skip
            data = ffmpeg(*f"-f lavfi -i sine=r=48000:d=0.1 -c:a {codec} -strict -2 -f {muxer} -".split())[0]
            yield from (bytes([syntax, 2]) + data[:2500] for syntax in set(audio_frames.SYNTAXES.values()))

    def __call__(self, data):
        syntax, choice, packet = int.from_bytes(data[:1]), int.from_bytes(data[1:2]), data[2:]
        framing = _Framing(syntax % (max(audio_frames.SYNTAXES.values()) + 1), choice & 3, (48000, 0)[choice >> 7])
        ctypes.memmove(exact := self._libc.malloc(len(packet)), packet, len(packet))
        span = self._find(framing, exact, len(packet))
        self._libc.free(exact)
        assert 0 <= span.start <= span.stop <= len(packet) - span.cut


class Flac:
    """A short FLAC file's header, and the decoding of all of it and of a part."""

    @staticmethod
    def seeds():
        with tempfile.TemporaryDirectory() as folder:
            for options in ("", "-ac 2", "-sample_fmt s32", "-af channelmap=0|0:FL+LFE"):
                sound = f"-y -f lavfi -i sine=r=8000:d=0.03 {options} -frame_size 100 -metadata_header_padding 4"
                ffmpeg(*sound.split(), "seed.flac", cwd=folder)
                yield Path(folder, "seed.flac").read_bytes()

    def __call__(self, data):
        if not (flac := ShortFlac(MemoryBytes(OSError, data)).examine()).trusted:
            return
        first = zlib.crc32(data) % flac.samples
        whole, part = np.empty((flac.samples, flac.channels), flac.dtype), np.ones((150, flac.channels))
        succeeded = FlacDecoding(flac, whole).run()
        assert succeeded == FlacDecoding(flac, part, first).run()
        if succeeded:
            expected = whole[first : first + len(part)] / -np.iinfo(flac.dtype).min
            assert np.array_equal(part[: len(expected)], expected) and not part[len(expected) :].any()


def _in_memory(data):
    return contextlib.closing(open_source(data, SourceOptions(timeout=None)))


class Pictures:
    """A picture's header, HEIF's items and TIFF's parts; and for some inputs, the decoding of a small picture."""

    @staticmethod
    def seeds():
        return [path.read_bytes() for path in corpus.pictures()]

    def __call__(self, data):
        header = found = PictureHeader(MemoryBytes(OSError, data)).examine()
        assert 0 <= header.length <= len(data) and 1 <= header.orientation <= 8
        with contextlib.suppress(mediaio.MediaError), warnings.catch_warnings(), _in_memory(data) as source:
            warnings.simplefilter("ignore", mediaio.MediaWarning)
            if header.in_parts and header.kind == "tiff":
                (found := TiffParts(source)).file(found.count - 1)
            elif header.kind == "heif":
                found = primary_item(source)
            if found and 0 < found.height * found.width < 1 << 16 and zlib.crc32(data) % 4 == 0:
                assert mediaio.read_image(data, format="rgba", threads=1).shape[2] == 4


class Tar:
    """A shard's headers. Their checksums are mended, or no change would get past them."""

    @staticmethod
    def seeds():
        return [path.read_bytes() for path in corpus.shards()]

    def __call__(self, data):
        data = bytearray(data)
        for at in range(0, len(data) - 511, 512):
            if data[at + 257 : at + 262] == b"ustar":
                data[at + 148 : at + 156] = b" " * 8
                data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
        with contextlib.suppress(mediaio.FormatError), _in_memory(bytes(data)) as shard:
            samples = read_samples(shard, lambda: True).samples
            table = SampleTable.of(samples)
            for number, (key, members) in enumerate(samples):
                assert table.sample(number) == (key, members)
                assert all(512 <= member.offset <= member.offset + member.size <= len(data) for member in members)


class Slices:
    """The H.264 slice headers that a smart cut rewrites. An input is a stream, in which each slice is a picture.

    Its pictures stand in for those of a file with open GOPs. Each new header must be readable.
    """

    def __init__(self):
        self._video = mediaio.VideoReader(*corpus.videos(("h264_open_gop",)))
        self._track = self._video._access.track

    @staticmethod
    def seeds():
        for path in corpus.videos(("h264_open_gop", "plain", "deep_pyramid", "interlaced")):
            units = split_units(ffmpeg("-i", str(path), *"-an -c copy -frames:v 45 -f h264 -".split())[0], 0)  # noqa: SIM905
            yield join_units([unit[:32] for unit in units if unit[0] & 31 != 6], 0)

    def __call__(self, data):
        sets, pictures = ParameterSets(), []
        with contextlib.suppress(UnusualSyntax):
            for unit in split_units(data, 0):
                pictures += [
                    (unit, header, (dict(sets.sequences), dict(sets.pictures))) for header in sets.slices([unit])
                ]
        packets = range(self._track.index.layout.entry_packets[1], min(len(pictures), len(self._track.index)))
        given = [(number, [header]) for number, (_, header, _) in enumerate(pictures[: packets.stop])]
        try:
            with mock.patch.object(open_gops, "_pictures", lambda *_: given):
                patches = open_gops.restart_patches(self._track, packets) if packets else {}
        except UnusualSyntax:
            return
        for number, (patch,) in patches.items():
            unit, old, (sets.sequences, sets.pictures) = pictures[number]
            unit = patch.apply(unit)
            assert unit[0] & 31 == (IDR if number == packets.start else NON_IDR)
            new = SliceHeader(unit + b"\xff" * 64, sets)
            assert (new.lengths, new.is_reference) == (old.lengths, old.is_reference)


_JUNK = (None, True, -1, 0, 1, 2, 1 << 31, 1 << 70, 0.5, float("nan"), "", "junk", b"\xff", (), [1], {}, {"a": 1},
         np.zeros(0), np.arange(3), np.zeros((2, 2), np.int64))  # fmt: skip


def _slots(value):
    """Every (container, key) in a state. Tuples of dicts are looked into, and others replaced whole."""
    for key, item in value.items() if isinstance(value, dict) else ():
        yield value, key
        for part in item if isinstance(item, tuple) else (item,):
            yield from _slots(part)


def edit(state, where, how, number):
    """One change to a state, chosen by three numbers. The source is never replaced, as that would open another."""
    slots = list(_slots(state))
    if not slots:
        return
    parent, key = slots[where % len(slots)]
    value, how = parent[key], how % 8
    if how == 0 or key == "source":
        del parent[key]
    elif how == 1:
        parent["unknown"] = value
    elif how > 3 and isinstance(value, np.ndarray) and value.size:
        if how == 4:
            parent[key] = value[: number % len(value)]
        else:
            value.flat[number % value.size] = np.array((0, -1, 1 << 40)[how - 5]).astype(value.dtype)
    elif how > 3 and isinstance(value, int):
        parent[key] = value ^ 1 << number % 40
    elif how > 3 and isinstance(value, bytes):
        parent[key] = value[: number % (len(value) + 1)]
    else:
        parent[key] = copy.copy(_JUNK[number % len(_JUNK)])


def _edited(original, changes):
    state = copy.deepcopy(original)
    for at in range(0, min(len(changes), 12) - 2, 3):
        edit(state, *changes[at : at + 3])
    return state


class State:
    """Saved readers and loaders. An input lists changes to a state, which must be refused or give the right frames."""

    def __init__(self):
        self._folder, self._subjects = tempfile.TemporaryDirectory(), []
        for path in corpus.videos(("plain", "h264_open_gop_ts", "size_change_vp8")):
            with mediaio.VideoReader(path, transforms=[T.Resize(32)], seed=1, threads=1) as video:
                video.sample(mediaio.samplers.RandomClips(1))
                self._add(mediaio.VideoReader, video.__getstate__(), lambda video: video[[1, 38]])
        for path in corpus.sounds(("flac_piped",)):
            with mediaio.AudioReader(path) as audio:
                self._add(mediaio.AudioReader, audio.__getstate__(), lambda audio: audio[100:200])
        self._loader = mediaio.ClipLoader(corpus.videos(("one_frame",)) * 3, mediaio.samplers.Uniform(1), shuffle=True)
        self._loader_state = self._loader.state_dict()

    def _add(self, kind, state, read):
        self._subjects.append((kind, state, read, self._restore(kind, copy.deepcopy(state), read)))

    @staticmethod
    def _restore(kind, state, read):
        reader = kind.__new__(kind)
        reader.__setstate__(state)
        with reader:
            return read(reader)

    @staticmethod
    def seeds():
        rng = random.Random(0)
        return [rng.randbytes(4) for _ in range(64)]

    def __call__(self, data):
        choice = int.from_bytes(data[:1]) % (len(self._subjects) + 1)
        if choice == len(self._subjects):
            with contextlib.suppress(mediaio.ArgumentError):
                self._loader.load_state_dict(_edited(self._loader_state, data[1:]))
                left = 3 - self._loader.state_dict()["position"]
                assert len(list(self._loader)) == left
            return
        kind, original, read, expected = self._subjects[choice]
        state = _edited(original, data[1:])
        same_settings = repr(state.get("settings")) == repr(original["settings"])
        # A changed `index_cache` names a folder, which is then made.
        with contextlib.chdir(self._folder.name), contextlib.suppress(mediaio.MediaError):
            found = self._restore(kind, state, read)
            assert not same_settings or np.array_equal(found, expected)


class Cache:
    """Entries of the index cache. An input is a file's number, and lists changes to the bytes of its entry.

    The reader must give what it gives without a cache. With the header's CRC mended, the entry must still load or not.
    """

    def __init__(self):
        def frames(path, cache):
            with mediaio.VideoReader(path, index_cache=cache, threads=1) as video:
                return video[[1, 38]].tobytes(), video.timestamps.tobytes()

        def samples(path, cache):
            return mediaio.read_audio(path, start=1, stop=1.1, index_cache=cache).data.tobytes()

        self._folder, self._subjects = tempfile.TemporaryDirectory(), []
        reads = [(frames, path) for path in corpus.videos(("plain", "h264_open_gop_ts", "size_change_vp8"))]
        for read, path in reads + [(samples, path) for path in corpus.sounds(("opus_speech", "mp3_low_rate"))]:
            read(path, folder := Path(self._folder.name, str(len(self._subjects))))
            (entry,) = folder.iterdir()
            self._subjects.append((read, path, entry, entry.read_bytes(), read(path, False)))

    @staticmethod
    def seeds():
        rng = random.Random(0)
        return [rng.randbytes(5) for _ in range(64)]

    def __call__(self, data):
        read, path, entry, good, expected = self._subjects[int.from_bytes(data[:1]) % len(self._subjects)]
        changed = bytearray(good)
        for place, how, value in struct.iter_unpack("<HBB", data[1:33][: (len(data[1:33]) // 4) * 4]):
            at = place % (1000 if how & 4 else len(changed) + 1)
            # It is overwritten, inserted, repeated or cut there.
            changed[at : (at + 1, at, at, len(changed))[how & 3]] = bytes([value]) * (1, 1, how**2, 0)[how & 3]
        if zlib.crc32(data) % 4 == 0:
            entry.write_bytes(changed)
            assert read(path, entry.parent) == expected
        length = max(int.from_bytes(good[12:16], "little") + len(changed) - len(good), 0)
        changed[12:20] = struct.pack("<II", length, zlib.crc32(changed[20 : 20 + length]))
        entry.write_bytes(changed)
        CacheEntry(str(entry), good[20:].partition(b"\n")[0].decode()).load()


TARGETS = {
    "headers": Headers,
    "movie": Movie,
    "blocks": Blocks,
    "containers": Containers,
    "tables": Tables,
    "audio": Audio,
    "frames": AudioFrames,
    "flac": Flac,
    "pictures": Pictures,
    "tar": Tar,
    "slices": Slices,
    "state": State,
    "cache": Cache,
}
