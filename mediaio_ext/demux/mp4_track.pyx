"""Indexes an MP4's video from its sample tables and fragments, in one call that needs no decoder and no GIL.

The tables are trusted only as far as the first packets agree with them. Later packets are checked as they are read.
"""

import numpy as np

cimport cython
from libavcodec cimport AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AVCodecParameters, AVPacket
from libavutil cimport (
    AVMEDIA_TYPE_VIDEO,
    AVColorPrimaries,
    AVColorRange,
    AVColorSpace,
    AVColorTransferCharacteristic,
    av_color_primaries_name,
    av_color_range_name,
    av_color_space_name,
    av_color_transfer_name,
)
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from mediaio_ext.core.allocation cimport Allocation
from mediaio_ext.core.item_job cimport ItemJob
from mediaio_ext.core.log cimport reclaim_log, text
from mediaio_ext.demux.bitstream cimport (
    MIO_AV1,
    MIO_BIDIRECTIONAL,
    MIO_BROKEN,
    MIO_ENTRY,
    MIO_H264,
    MIO_HEVC,
    MIO_INTERLACED,
    MIO_MAY_HIDE,
    MIO_ORIENTED,
    MIO_OTHER,
    MIO_RESTART,
    MIO_VP9,
    NumberState,
    OrderParser,
    contradicts,
    copy_preamble,
    follow_number,
    headers_of,
    mio_headers,
    mio_sequence,
    read_record,
    read_sequence,
)
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.demux.frame_layout cimport Arrangement, arrange_frames
from mediaio_ext.demux.packets cimport Packets
from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard, interrupted

from mediaio_ext.demux.bitstream import SYNTAXES


cdef extern from "demux/mp4/movie.h" nogil:
    ctypedef struct mio_box:
        const uint8_t *data
        size_t size
    ctypedef struct mio_track:
        uint32_t time_scale, samples, tag, audio_scale
        int64_t duration, delay, edit_start, edit_length, audio_start
        bint edited, fragmented, has_palette, described, hevc, turned
        mio_box ctts, record
        int width, height, primaries, transfer, matrix, range
        int32_t display[9]
    ctypedef struct mio_samples:
        int64_t *positions
        int64_t *sizes
        int64_t *times
        int64_t *lengths
        uint8_t *keys
        int64_t count, time, last_length
        bint has_offsets, needs_time
    uint64_t mio_box_header(const uint8_t *, size_t, uint64_t, uint32_t *, size_t *)
    bint mio_find_track(const uint8_t *, size_t, uint64_t, uint32_t, mio_track *)
    bint mio_list_samples(const mio_track *, int64_t *, int64_t *, int64_t *, int64_t *, uint8_t *)
    bint mio_list_fragment(const mio_track *, uint32_t, mio_box, int64_t, int64_t, mio_samples *)

cdef extern from * nogil:
    uint32_t swap_bytes "__builtin_bswap32"(uint32_t)

cdef enum:
    FTYP = 0x66747970
    MOOV = 0x6D6F6F76
    MOOF = 0x6D6F6F66
    SIDX = 0x73696478
    WINDOW = 4096
    MOST_BOXES = 64
    LARGEST_MOVIE = 256 << 20
    # No H.264 or HEVC decoder holds more pictures.
    MOST_REORDER = 16
    # With more frames than this and one keyframe, the flags are probably missing, and a scan soon pays for itself.
    LONGEST_LIKELY_GOP = 1000
    FINE_CLOCK = 20  # ticks to a frame
    CHECKED_PACKETS = 8
    CHECKED_BYTES = 1 << 20
    # Samples that hold no picture are small. None of up to the first size holds one; up to the second they are read.
    NO_PICTURE = 9
    MAYBE_NO_PICTURE = 64
    # FFmpeg's colour codes.
    RGB = 0
    UNSPECIFIED = 2
    LIMITED = 1
    FULL = 2


cdef bint find_track(
    ByteSource source, CallbackGuard guard, uint32_t track_id, Allocation movie, mio_track *track
) except -1 nogil:
    """Without an id, nothing has vouched for the file's format, so it must begin as an MP4 does."""
    cdef uint8_t window[WINDOW]
    cdef int64_t at = 0, start = 0, held = 0
    cdef uint64_t length
    cdef uint32_t kind = 0
    cdef size_t header = 0
    cdef int _box
    for _box in range(MOST_BOXES):
        if at + 16 > start + held:
            start, held = at, source.fill(at, window, WINDOW, guard)
        length = mio_box_header(window + at - start, start + held - at, source.size - at, &kind, &header)
        if not 0 < length <= <uint64_t>(source.size - at) or not (at or track_id or kind == FTYP):
            return False
        if kind == MOOV:
            if length > LARGEST_MOVIE:
                return False
            source.fill(at + header, movie.take(length - header), length - header, guard)
            return mio_find_track(movie.data, movie.size, source.size, track_id, track)
        at += length
    return False


def has_plain_tables(ByteSource source not None, uint32_t track_id):
    """Whether a track's tables list all its samples, of which it plays one stretch."""
    cdef mio_track track
    found = source.size > 0 and track_id and find_track(source, CallbackGuard(source), track_id, Allocation(), &track)
    return found and not track.fragmented


cdef struct Fragment:  # Its box's content follows, padded to whole words.
    int64_t position, size


@cython.final
cdef class Mp4Track:
    """A video track. Its attributes hold only once `examine` has found it `trusted`.

    With a `codec` and an id from libavformat, it is that track. Without, it is the file's only video, if that is
    ordinary H.264 or HEVC. Samples that are small enough to be placeholders are not fetched from a `remote` source.
    """

    cdef ByteSource source
    cdef CallbackGuard guard
    cdef OrderParser parser
    cdef Packets head
    cdef Allocation scratch, memory, fragments
    cdef mio_samples listed
    cdef mio_track track
    cdef mio_headers headers
    cdef mio_sequence sequence
    cdef Arrangement layout
    cdef int64_t *positions
    cdef int64_t *sizes
    cdef int64_t *times
    cdef int64_t *lengths
    cdef uint8_t *keys
    cdef uint8_t *shown
    cdef int64_t count
    cdef size_t preamble_size
    cdef uint32_t track_id
    cdef int syntax, length_size
    cdef bint remote, intra_only
    cdef readonly Codec codec
    cdef readonly bint examined, trusted, truncated, oriented
    cdef readonly int reorder

    def __cinit__(self, ByteSource source not None, bint remote, Codec codec=None, uint32_t track_id=0):
        self.source, self.guard, self.remote = source, CallbackGuard(source), remote
        self.codec = Codec() if codec is None else codec
        self.parser, self.head = OrderParser(), Packets(CHECKED_PACKETS)
        self.scratch, self.memory, self.fragments = Allocation(), Allocation(), Allocation()
        if codec is not None:
            self.syntax, self.intra_only = SYNTAXES.get(codec.name, MIO_OTHER), codec.intra_only
            self.track_id, self.examined = track_id, not track_id

    def examine(self):
        """Returns whether it is trusted."""
        if not self.examined:
            with nogil:
                self.read()
        return self.trusted

    cdef int read(self) except -1 nogil:
        reclaim_log()
        self.trusted = (
            self.source.size > 0
            and find_track(self.source, self.guard, self.track_id, self.scratch, &self.track)
            and not self.track.has_palette
            and (self.track_id or self.describe_codec())
            and (not self.track.fragmented or self.read_fragments())
            and self.list_samples()
            and self.order_pictures()
            and self.check_head()
            and not self.has_placeholders()
        )
        if self.trusted:
            arrange_frames(&self.layout)
        self.examined = True
        return 0

    cdef bint describe_codec(self) except -1 nogil:
        cdef AVCodecParameters *codec = self.codec.parameters
        cdef const mio_track *track = &self.track
        if not (track.described and has_names(track.primaries, track.transfer, track.matrix)):
            return False
        self.syntax = MIO_HEVC if track.hevc else MIO_H264
        codec.codec_type, codec.codec_id = AVMEDIA_TYPE_VIDEO, AV_CODEC_ID_HEVC if track.hevc else AV_CODEC_ID_H264
        codec.codec_tag, codec.width, codec.height = swap_bytes(track.tag), track.width, track.height
        codec.color_primaries, codec.color_space = <AVColorPrimaries>track.primaries, <AVColorSpace>track.matrix
        codec.color_trc, codec.color_range = <AVColorTransferCharacteristic>track.transfer, <AVColorRange>track.range
        self.codec.set_extradata(track.record.data, track.record.size)
        return True

    cdef bint read_fragments(self) except -1 nogil:
        """Keep the `moof` boxes, so that their samples can be counted before they are listed."""
        cdef uint8_t head[16]
        cdef int64_t at = 0, size = self.source.size
        cdef uint64_t length
        cdef uint32_t kind = 0
        cdef size_t header = 0
        cdef int movies = 0
        cdef Fragment *kept
        self.guard.begin()
        while size - at >= 8:
            if interrupted(<void *>self.guard):
                self.guard.throw()
            length = mio_box_header(head, self.source.fill(at, head, 16, self.guard), size - at, &kind, &header)
            movies, self.listed.needs_time = movies + (kind == MOOV), self.listed.needs_time or kind == SIDX
            # Every box that may stand here has a name in small letters.
            if not length or kind & 0xE0E0E0E0U != 0x60606060U or movies > 1 or (kind == MOOF and not movies):
                return False
            if length > <uint64_t>(size - at):
                self.truncated = True
                break
            if kind == MOOF:
                if length > LARGEST_MOVIE:
                    return False
                kept = <Fragment *>self.fragments.extend(sizeof(Fragment) + (length - header + 7 & ~7))
                kept[0] = Fragment(at, length - header)
                self.source.fill(at + header, <uint8_t *>(kept + 1), kept.size, self.guard)
            at += length
        return True

    cdef bint list_fragments(self) noexcept nogil:
        """Add their samples to those that are `listed`."""
        cdef size_t at = 0
        cdef const Fragment *kept
        while at < self.fragments.size:
            kept = <Fragment *>(self.fragments.data + at)
            if not mio_list_fragment(
                &self.track, self.track_id, mio_box(<uint8_t *>(kept + 1), kept.size), kept.position, self.source.size,
                &self.listed,
            ):
                return False
            at += sizeof(Fragment) + (kept.size + 7 & ~7)
        return True

    cdef int64_t *list_all(self) except? NULL nogil:
        """Eight rows, each one longer than the samples are many. See `list_samples`."""
        cdef int64_t i, own = self.track.samples, time = 0
        if not self.list_fragments() or not 0 < own + self.listed.count <= INT32_MAX:
            return NULL
        cdef int64_t room = own + self.listed.count + 1
        cdef int64_t *rows = <int64_t *>self.memory.take(room * 8 * sizeof(int64_t))
        cdef uint8_t *keys = <uint8_t *>(rows + 7 * room)
        if own and not mio_list_samples(&self.track, rows, rows + room, rows + 2 * room, rows + 3 * room, keys):
            return NULL
        if not self.track.fragmented:
            return rows
        for i in range(own):
            time += rows[3 * room + i]
        self.listed = mio_samples(
            rows, rows + room, rows + 2 * room, rows + 3 * room, keys, own, time,
            rows[3 * room + own - 1] if own else 0, False, self.listed.needs_time,
        )
        if not self.list_fragments():
            return NULL
        self.fragments.take(0)
        self.track.samples, self.track.duration = self.listed.count, INT64_MAX
        return rows

    cdef bint list_samples(self) except -1 nogil:
        """Those from the keyframe before the edit to the last that it shows, as far as the file has their bytes."""
        cdef int64_t *rows = self.list_all()
        if rows == NULL:
            return False
        cdef int64_t i, first = 0, room = <int64_t>self.track.samples + 1, stop = self.track.samples
        cdef int64_t start = INT64_MIN, end = INT64_MAX, earliest = INT64_MAX, following = INT64_MAX
        cdef int64_t played = 0, last = -1
        cdef int64_t *times = rows + 2 * room
        cdef uint8_t *keys = <uint8_t *>(rows + 7 * room)
        if self.track.edited:
            start, end, stop = self.track.edit_start, self.track.edit_start + self.track.edit_length, 0
        for i in range(self.track.samples):
            played += rows[3 * room + i]
            first = i if keys[i] and times[i] <= start else first
            if self.track.edited and start <= times[i] < end:
                stop, earliest = i + 1, min(earliest, times[i])
                last = i if last < 0 or times[i] > times[last] else last
            following = min(following, times[i]) if times[i] >= end else following
        self.track.duration = min(self.track.duration, played) if played else self.track.duration
        if first >= stop:
            return False
        if following < INT64_MAX:
            rows[3 * room + last] = following - times[last]
        if self.track.edited:
            # The first frame appears when the edit does, wherever in the one before it that begins.
            self.track.duration = min(self.track.duration, self.track.delay + self.track.edit_length)
            self.track.edit_start += self.track.delay - earliest
            for i in range(first, stop):
                times[i] += self.track.delay - earliest
        self.positions, self.sizes, self.times = rows + first, rows + room + first, times + first
        self.lengths, self.keys, self.shown = rows + 3 * room + first, keys + first, keys + room
        while first + self.count < stop and self.positions[self.count] + self.sizes[self.count] <= self.source.size:
            self.count += 1
        self.truncated |= first + self.count < stop
        self.layout = Arrangement(
            self.count, self.count, 0, rows + 4 * room, NULL, self.shown, self.keys,
            rows + 4 * room, rows + 5 * room, rows + 6 * room, keys + 2 * room, 0, 0, False,
        )
        return self.count >= min(stop - first, <int64_t>CHECKED_PACKETS)

    cdef bint order_pictures(self) noexcept nogil:
        """Sort the packets by their times, and say whether those can be display times."""
        cdef int64_t *pictures = self.layout.packet_of
        cdef const int64_t *times = self.times
        cdef int64_t i, place, into_edit, step = INT64_MAX, longest = 0, last = self.count - 1, shown = 0
        cdef bint flagged = self.intra_only or self.count <= LONGEST_LIKELY_GOP
        for i in range(self.count):
            place = i
            while place and times[pictures[place - 1]] > times[i]:
                pictures[place], place = pictures[place - 1], place - 1
            pictures[place], longest, flagged = i, max(longest, self.lengths[i]), flagged or (i and self.keys[i])
            # Where clips were joined with an overlap, a keyframe's time is before that of an earlier packet.
            if i - place > (0 if self.keys[i] else 4 * MOST_REORDER):
                return False
        for i in range(self.count):
            self.reorder = max(self.reorder, pictures[i] - i)
            step = min(step, times[pictures[i]] - times[pictures[i - 1]]) if i else step
            into_edit = times[pictures[i]] - self.track.edit_start
            self.shown[i] = not self.track.edited or 0 <= into_edit < self.track.edit_length
            if pictures[i] == 0 and shown:
                return False  # Only a decoder knows whether it can show what leads the first keyframe.
            shown += self.shown[i]
        cdef int64_t span = times[pictures[last]] - times[pictures[0]]
        if self.reorder and shown == self.track.samples and 0 < self.track.duration - span <= longest:
            # Lengths are steps between decode times, so at a variable rate the last frame's is some other frame's.
            self.lengths[pictures[last]] = self.track.duration - span
        # A muxer that is given times out of order ties them, or sets them a tick apart. The order is then lost.
        cdef bint crowded = self.reorder and step <= (span > FINE_CLOCK * last)
        return shown and flagged and self.reorder <= MOST_REORDER and not crowded

    cdef bint check_head(self) except -1 nogil:
        """Learn the stream's headers, and say whether its first packets bear the tables out."""
        cdef int64_t count = 1, size = self.sizes[0]
        cdef int64_t ranks[CHECKED_PACKETS]
        cdef int i, j
        cdef bint drifted = False
        while count < min(self.count, <int64_t>CHECKED_PACKETS) and size < CHECKED_BYTES and not self.intra_only:
            size, count = size + self.sizes[count], count + 1
        cdef int64_t span = self.positions[count - 1] + self.sizes[count - 1] - self.positions[0]
        if self.remote and 0 < span <= 2 * CHECKED_BYTES:  # This has them cached by one request.
            self.source.fill(self.positions[0], self.scratch.take(span), span, self.guard)
        if size > 1 << 29 or not self.head.read_ranges(self.source, self.guard, self.positions, self.sizes, count):
            return False
        self.learn_headers(self.head.items[0])
        if self.sequence.reorder and not self.sequence.unusual and not self.stores_offsets():
            return False  # Its pictures may be reordered, and it has only decode times.
        if self.syntax == MIO_OTHER:
            memset(self.keys, True, self.count)
            return self.intra_only and not self.reorder
        cdef NumberState numbers = NumberState(self.headers.number_bits, self.headers.signature, 0, 0, 0)
        cdef mio_headers packets[CHECKED_PACKETS]
        for i in range(count):
            packets[i] = headers_of(self.syntax, self.length_size, self.head.items[i].data, self.head.items[i].size)
            follow_number(&numbers, &packets[i])
            if contradicts(self.headers.signature, self.reorder, &packets[i]) or packets[i].traits & MIO_BROKEN:
                return False
            drifted |= packets[i].parameters not in (0, self.headers.parameters)
            self.keys[i] = packets[i].traits & MIO_ENTRY and (packets[i].parameters or not drifted)
        if not self.keys[0] or self.headers.traits & (MIO_INTERLACED | MIO_MAY_HIDE):
            return False
        if not self.rank(packets, count, ranks):
            return False
        for j in range(count):
            for i in range(j):
                if ranks[i] == ranks[j] or (ranks[i] < ranks[j]) != (self.times[i] <= self.times[j]):
                    return False
        return True

    cdef int learn_headers(self, const AVPacket *first) except -1 nogil:
        """Those in the first packet replace the container's, and become the preamble."""
        cdef const AVCodecParameters *codec = self.codec.parameters
        cdef uint8_t *bare = self.scratch.take(2 * <size_t>max(codec.extradata_size, first.size))
        cdef size_t size = 0
        if codec.extradata_size:
            size = read_record(self.syntax, codec.extradata, codec.extradata_size, &self.length_size, bare)
        self.headers = headers_of(self.syntax, 0, bare, size)
        read_sequence(self.syntax, 0, bare, size, &self.sequence)
        read_sequence(self.syntax, self.length_size, first.data, first.size, &self.sequence)
        cdef mio_headers own = headers_of(self.syntax, self.length_size, first.data, first.size)
        cdef uint32_t parameters = own.parameters or self.headers.parameters
        if own.signature and own.signature != self.headers.signature:
            self.headers = own
        self.headers.parameters, self.oriented = parameters, own.traits & MIO_ORIENTED != 0
        self.preamble_size = copy_preamble(self.syntax, self.length_size, first.data, first.size, bare)
        return 0

    cdef bint rank(self, const mio_headers *packets, int count, int64_t *ranks) except -1 nogil:
        """Numbers that rise in the order in which a decoder shows the first packets' pictures. False if unknown."""
        cdef int64_t restarts = 0, held = count
        cdef int32_t order
        cdef int i
        if self.syntax not in (MIO_H264, MIO_HEVC):
            # A B picture is shown at once, and any other when the next such one arrives.
            for i in range(count - 1, -1, -1):
                ranks[i] = i if packets[i].traits & MIO_BIDIRECTIONAL else held
                held = held if packets[i].traits & MIO_BIDIRECTIONAL else i
            return True
        self.parser.open(self.codec)
        for i in range(count):
            restarts += packets[i].traits & MIO_RESTART != 0
            order = self.parser.order_of(self.head.items[i])
            ranks[i] = (restarts << 32) + order
            if order == INT32_MIN:
                return False
        return True

    cdef bint has_placeholders(self) except -1 nogil:
        cdef bint seen[MAYBE_NO_PICTURE + 1]
        cdef uint8_t data[MAYBE_NO_PICTURE]
        cdef mio_headers headers
        cdef int64_t i, size
        memset(seen, 0, sizeof(seen))
        for i in range(self.count):
            if (size := self.sizes[i]) > MAYBE_NO_PICTURE or seen[size]:
                continue
            # AV1 and VP9 show an earlier frame again in a byte or two.
            if size <= (0 if self.syntax in (MIO_AV1, MIO_VP9) else NO_PICTURE):
                return True
            seen[size] = True
            if not self.remote:  # A request for each costs too much; they are still caught when read.
                self.source.fill(self.positions[i], data, size, self.guard)
                headers = headers_of(self.syntax, self.length_size, data, size)
                if contradicts(headers.signature, True, &headers):
                    return True
        return False

    cdef bint stores_offsets(self) noexcept nogil:
        return self.track.ctts.data != NULL or self.listed.has_offsets

    cdef int require_trusted(self) except -1:
        if not self.trusted:
            raise ValueError("the track's tables are not trusted")
        return 0

    def arrays(self):
        """The packets' positions, sizes, times and lengths; and the fields of a Layout."""
        self.require_trusted()
        cdef int64_t *start = <int64_t *>self.memory.data
        cdef const Arrangement *layout = &self.layout
        words = np.frombuffer(self.memory, np.int64)
        return (
            words[self.positions - start:self.positions - start + self.count],
            words[self.sizes - start:self.sizes - start + self.count],
            words[self.times - start:self.times - start + self.count],
            words[self.lengths - start:self.lengths - start + self.count],
            (
                words[layout.packet_of - start:layout.packet_of - start + layout.frames],
                words[layout.entry_packets - start:layout.entry_packets - start + layout.entries],
                words[layout.entry_frames - start:layout.entry_frames - start + layout.entries],
                np.frombuffer(self.memory, bool, self.count, layout.leading - self.memory.data),
                words[:0],
                layout.clean_start,
            ),
        )

    @property
    def samples(self):
        return self.track.samples

    @property
    def has_offsets(self):
        """Whether display times are stored apart from decode times."""
        return self.stores_offsets()

    @property
    def fragmented(self):
        return self.track.fragmented

    @property
    def clock(self):
        """Ticks in a second; the tick at which the earliest audio starts, or None; and a frame's usual length."""
        self.require_trusted()
        cdef const mio_track *track = &self.track
        origin = <object>track.audio_start * track.time_scale / <object>track.audio_scale if track.audio_scale else None
        return track.time_scale, origin, <double>track.duration / track.samples

    @property
    def display_matrix(self):
        return tuple(self.track.display) if self.track.turned else None

    @property
    def first_packet(self):
        self.require_trusted()
        return self.head.slice(0, 1)

    @property
    def section(self):
        """A Section's fields from `extradata` on."""
        self.require_trusted()
        preamble, headers = self.scratch.data[:self.preamble_size], &self.headers
        return self.codec.extradata, preamble, headers.signature, headers.top_layer, False, headers.number_bits

    @property
    def format(self):
        """A PictureFormat's fields, as FFmpeg's decoder would give them; or None if only that can tell."""
        self.require_trusted()
        cdef const AVCodecParameters *codec = self.codec.parameters
        cdef mio_sequence s = self.sequence
        cdef bint hevc = self.syntax == MIO_HEVC
        if not s.has_colour:
            s.primaries, s.transfer, s.matrix = codec.color_primaries, codec.color_trc, codec.color_space
        # What its HEVC decoder makes of the container's tags depends on FFmpeg's version.
        cdef bint untagged = s.primaries == s.transfer == s.matrix == UNSPECIFIED
        if hevc and not ((s.has_colour or untagged) and (s.range or <int>codec.color_range != FULL)):
            return None
        if s.unusual or not s.signature or s.width != codec.width or s.height != codec.height:
            return None
        if s.matrix == RGB or not has_names(s.primaries, s.transfer, s.matrix):
            return None
        s.range = s.range or (LIMITED if hevc else <int>codec.color_range)
        jpeg = "j" if s.range == FULL and s.depth == 8 and (s.chroma == 1 or not hevc) else ""
        return (
            s.height, s.width, f"yuv{jpeg}{('420', '422', '444')[s.chroma - 1]}p{'10le' if s.depth > 8 else ''}",
            s.matrix, text(av_color_space_name(<AVColorSpace>s.matrix)),
            text(av_color_range_name(<AVColorRange>s.range)),
            text(av_color_primaries_name(<AVColorPrimaries>s.primaries)),
            text(av_color_transfer_name(<AVColorTransferCharacteristic>s.transfer)),
            (s.aspect[0], s.aspect[1]), None, s.reorder,
        )


cdef bint has_names(int primaries, int transfer, int matrix) noexcept nogil:
    return (
        av_color_primaries_name(<AVColorPrimaries>primaries) != NULL
        and av_color_transfer_name(<AVColorTransferCharacteristic>transfer) != NULL
        and av_color_space_name(<AVColorSpace>matrix) != NULL
    )


@cython.final
cdef class OpeningJob(ItemJob):
    """Opens the tracks' sources and examines them, side by side. Whatever fails is left for a later try to report."""

    def __init__(self, tracks):
        super().__init__([<Mp4Track?>track for track in tracks])

    cdef int work(self, void *task, int64_t until) except -1 nogil:
        return (<Mp4Track>task).read() if (<Mp4Track>task).source.open() else 0
