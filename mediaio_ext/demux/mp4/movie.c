#include "boxes.h"

#include <string.h>

/* Where the boxes begin in a visual sample entry. */
enum { ENTRY_FIELDS = 78, UNSPECIFIED = 2 };

static const int32_t IDENTITY[9] = {1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30};

uint64_t mio_box_header(const uint8_t *data, size_t size, uint64_t rest, uint32_t *type, size_t *header)
{
    mio_box head = {data, size};
    uint64_t length = field(head, 0, 4);
    *type = field(head, 4, 4), *header = length == 1 ? 16 : 8;
    length = length == 1 ? field(head, 8, 8) : length ? length : rest;
    return size >= *header && length >= *header ? length : 0;
}

/* The boxes of one track that are read, in the order of NAMES. */
enum { TKHD, ELST, MDHD, HDLR, DREF, STSD, STTS, CTTS, STSS, STPS, STSC, STSZ, STCO, CO64, SBGP, KINDS };
static const char NAMES[KINDS][5] = {"tkhd", "elst", "mdhd", "hdlr", "dref", "stsd", "stts", "ctts",
                                     "stss", "stps", "stsc", "stsz", "stco", "co64", "sbgp"};

static int collect(mio_box rest, uint32_t parent, int depth, mio_box *found)
{
    mio_box box;
    for (uint32_t type; (type = next_box(&rest, &box));) {
        if (type == TAG("edts") || type == TAG("mdia") || type == TAG("minf") || type == TAG("dinf") ||
            type == TAG("stbl")) {
            if (depth == 3 || !collect(box, type, depth + 1, found))
                return 0;
        }
        /* QuickTime has a second handler, for the data reference. */
        if ((type == TAG("hdlr") && parent != TAG("mdia")) || (type == TAG("sbgp") && field(box, 4, 4) != TAG("rap ")))
            continue;
        for (int kind = 0; kind < KINDS; kind++) {
            if (type == TAG(NAMES[kind]) && EXISTS(found[kind]))
                return 0;
            found[kind] = type == TAG(NAMES[kind]) ? box : found[kind];
        }
    }
    return rest.size < 8;
}

/* In mvhd, tkhd and mdhd, version 1 widens the two dates before this field, and the duration after it. */
static size_t after_dates(mio_box header)
{
    return field(header, 0, 1) ? 20 : 12;
}

static int64_t rescaled(uint64_t ticks, uint32_t to, uint32_t from)
{
    unsigned __int128 result = ((unsigned __int128)ticks * to + from / 2) / from;
    return result < (uint64_t)LATEST ? (int64_t)result : LATEST;
}

/* Returns whether one stretch is played, at its own speed. */
static int read_edits(mio_box list, uint32_t movie_scale, mio_track *track)
{
    size_t width = field(list, 0, 1) ? 8 : 4, count = field(list, 4, 4), entry = 2 * width + 4, i = 0;
    uint64_t empty = width == 8 ? UINT64_MAX : UINT32_MAX;
    if (EXISTS(list) && list.size != 8 + count * entry)
        return 0;
    if (!(track->edited = count > 0))
        return 1;
    for (; i < count && field(list, 8 + i * entry + width, width) == empty && track->delay < LATEST; i++)
        track->delay += rescaled(field(list, 8 + i * entry, width), track->time_scale, movie_scale);
    uint64_t start = field(list, 8 + i * entry + width, width);
    track->edit_length = rescaled(field(list, 8 + i * entry, width), track->time_scale, movie_scale);
    track->edit_start = start & (LATEST - 1);
    return i + 1 == count && track->delay < LATEST && start <= empty / 2 && start < LATEST &&
           (track->edit_length > 0 || track->fragmented);
}

/* The entries of a table whose count stands at `at`, if they are all there. */
static int table(mio_box box, size_t at, size_t width, mio_box *entries)
{
    size_t size = field(box, at, 4) * width;
    *entries = after(box, at + 4);
    if (!EXISTS(*entries) || entries->size < size)
        return 0;
    return entries->size = size, 1;
}

static int in_this_file(mio_box references)
{
    mio_box rest = after(references, 8), entry;
    while (next_box(&rest, &entry))
        if (!(field(entry, 0, 4) & 1))
            return 0;
    return 1;
}

static int read_tables(const mio_box *found, uint64_t file_size, mio_track *track)
{
    mio_box sizes, rest = after(found[STSD], 8);
    uint64_t same_size = field(found[STSZ], 4, 4);
    track->samples = field(found[STSZ], 8, 4), track->stsz = found[STSZ], track->wide_chunks = EXISTS(found[CO64]);
    track->tag = next_box(&rest, &track->stsd);
    int depth = field(track->stsd, 74, 2) & 31;
    track->has_palette = depth == 1 || depth == 2 || depth == 4 || depth == 8;
    /* Only libavformat decrypts, and after a clear lead the first samples do not show the need. */
    int encrypted = track->tag == TAG("encv") || track->tag == TAG("enca") || track->tag == TAG("aavd");
    return field(found[STSD], 4, 4) == 1 && track->tag && !encrypted && in_this_file(found[DREF]) &&
           (track->samples || track->fragmented) && EXISTS(found[STCO]) != EXISTS(found[CO64]) &&
           (same_size ? same_size * track->samples <= file_size : table(found[STSZ], 8, 4, &sizes)) &&
           table(found[track->wide_chunks ? CO64 : STCO], 4, 4 << track->wide_chunks, &track->chunks) &&
           table(found[STSC], 4, 12, &track->stsc) && table(found[STTS], 4, 8, &track->stts) &&
           (!EXISTS(found[CTTS]) || table(found[CTTS], 4, 8, &track->ctts)) &&
           (!EXISTS(found[STSS]) || table(found[STSS], 4, 4, &track->stss)) &&
           (!EXISTS(found[STPS]) || table(found[STPS], 4, 4, &track->stps)) &&
           (!EXISTS(found[SBGP]) || table(found[SBGP], field(found[SBGP], 0, 1) ? 12 : 8, 8, &track->random_access));
}

/* Returns whether it is other than the identity. */
static int read_matrix(mio_box header, size_t at, int32_t *matrix)
{
    for (int i = 0; i < 9; i++)
        matrix[i] = (int32_t)field(header, at + 4 * i + (field(header, 0, 1) ? 12 : 0), 4);
    return memcmp(matrix, IDENTITY, sizeof IDENTITY) != 0;
}

static int describe(mio_track *track)
{
    mio_box rest = after(track->stsd, ENTRY_FIELDS), box;
    track->hevc = track->tag == TAG("hvc1") || track->tag == TAG("hev1");
    track->width = field(track->stsd, 24, 2), track->height = field(track->stsd, 26, 2);
    track->primaries = track->transfer = track->matrix = UNSPECIFIED;
    for (uint32_t type; (type = next_box(&rest, &box));) {
        uint32_t kind = field(box, 0, 4);
        if (type == TAG(track->hevc ? "hvcC" : "avcC") && !EXISTS(track->record)) {
            track->record = box;
        } else if (type == TAG("colr") && (kind == TAG("nclc") || kind == TAG("nclx")) &&
                   box.size >= 10u + (kind == TAG("nclx"))) {
            track->primaries = field(box, 4, 2), track->transfer = field(box, 6, 2), track->matrix = field(box, 8, 2);
            track->range = kind == TAG("nclx") ? 1 + (box.data[10] >> 7) : track->range;
        } else if (type != TAG("pasp") && type != TAG("btrt") && type != TAG("fiel") && type != TAG("chrm") &&
                   type != TAG("gama")) {
            return 0;
        }
    }
    int known = track->hevc || track->tag == TAG("avc1") || track->tag == TAG("avc3");
    return known && rest.size < 8 && track->record.size > 0 && track->record.size < 1 << 20;
}

static int is_neither_audio_nor_video(uint32_t handler)
{
    static const char OTHERS[][5] = {"tmcd", "meta", "text", "sbtl", "subt", "clcp", "hint", "odsm", "sdsm"};
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++)
        if (handler == TAG(OTHERS[i]))
            return 1;
    return 0;
}

/* Returns whether the track has defaults for its fragments. */
static int read_defaults(mio_box extends, uint32_t id, mio_track *track)
{
    mio_box box;
    for (uint32_t type; (type = next_box(&extends, &box));)
        if (type == TAG("trex") && field(box, 4, 4) == id)
            track->defaults = box;
    return track->defaults.size >= 24;
}

static mio_box child(mio_box rest, uint32_t wanted)
{
    mio_box box;
    for (uint32_t type; (type = next_box(&rest, &box));)
        if (type == wanted)
            return box;
    return (mio_box){0};
}

int mio_find_track(const uint8_t *movie, size_t size, uint64_t file_size, uint32_t id, mio_track *track)
{
    mio_box rest = {movie, size}, box, header = {0}, extends = child(rest, TAG("mvex"));
    mio_track audio = {0};
    int matches = 0, others = 0;
    for (uint32_t type; (type = next_box(&rest, &box));) {
        header = type == TAG("mvhd") ? box : header;
        if ((EXISTS(extends) && !id) || type == TAG("cmov"))
            return 0;
        if (type != TAG("trak"))
            continue;
        mio_box found[KINDS] = {{0}};
        mio_track each = {.fragmented = EXISTS(extends)};
        uint32_t movie_scale = field(header, after_dates(header), 4);
        if (!collect(box, type, 0, found) || !movie_scale || movie_scale > INT32_MAX)
            return 0;
        uint32_t handler = field(found[HDLR], 8, 4);
        size_t at = after_dates(found[MDHD]);
        each.time_scale = field(found[MDHD], at, 4);
        each.duration = field(found[MDHD], at + 4, at == 20 ? 8 : 4) & (LATEST - 1);
        int timed = each.time_scale > 0 && each.time_scale <= INT32_MAX;
        int plain = read_edits(found[ELST], movie_scale, &each);
        if (id ? field(found[TKHD], after_dates(found[TKHD]), 4) == id : handler == TAG("vide")) {
            if (matches++ || !timed || !plain || !read_tables(found, file_size, &each))
                return 0;
            /* What an edit does to fragments depends on libavformat's version, so the caller asks that. */
            if (each.fragmented && ((each.edited && each.samples) || !read_defaults(extends, id, &each)))
                return 0;
            each.edited &= !each.fragmented;
            each.turned = read_matrix(found[TKHD], 40, each.display);
            *track = each;
        } else if (handler == TAG("soun") && timed && plain && field(found[STSZ], 8, 4)) {
            if (!audio.time_scale || (__int128)each.delay * audio.time_scale < (__int128)audio.delay * each.time_scale)
                audio = each;
        } else {
            others += !is_neither_audio_nor_video(handler);
        }
    }
    if (!matches || rest.size >= 8)
        return 0;
    track->audio_start = audio.delay, track->audio_scale = audio.time_scale;
    track->described = !id && !others && !read_matrix(header, 36, audio.display) && describe(track);
    return 1;
}

static int list_places(const mio_track *track, int64_t *positions, int64_t *sizes)
{
    size_t width = 4 << track->wide_chunks, chunks = track->chunks.size / width, sample = 0, chunk = 0;
    uint32_t same_size = word(track->stsz.data + 4);
    for (size_t at = 0; at < track->stsc.size; at += 12) {
        const uint8_t *entry = track->stsc.data + at;
        size_t stop = at + 12 < track->stsc.size ? (size_t)word(entry + 12) - 1 : chunks;
        if (word(entry) != chunk + 1 || stop <= chunk || stop > chunks || !word(entry + 4) || word(entry + 8) != 1)
            return 0;
        for (; chunk < stop; chunk++) {
            uint64_t position = field(track->chunks, chunk * width, width);
            if (position >= LATEST)
                return 0;
            for (uint32_t left = word(entry + 4); left && sample < track->samples && position < LATEST; left--) {
                positions[sample] = position;
                position += sizes[sample] = same_size ? same_size : word(track->stsz.data + 12 + 4 * sample);
                sample++;
            }
        }
    }
    return sample == track->samples;
}

static int list_times(const mio_track *track, int64_t *times, int64_t *lengths)
{
    size_t sample = 0;
    int64_t time = 0;
    for (size_t at = 0; at < track->stts.size; at += 8) {
        int32_t length = (int32_t)word(track->stts.data + at + 4);
        for (uint32_t left = word(track->stts.data + at); left && sample < track->samples; left--, sample++) {
            if (length < 0 || time >= LATEST)
                return 0;
            times[sample] = time, time += lengths[sample] = length;
        }
    }
    if (sample < track->samples || !EXISTS(track->ctts))
        return sample == track->samples;
    sample = 0;
    for (size_t at = 0; at < track->ctts.size; at += 8) {
        int32_t offset = (int32_t)word(track->ctts.data + at + 4), left = (int32_t)word(track->ctts.data + at);
        if (left < 0 || offset > LARGEST_OFFSET || offset < -LARGEST_OFFSET)
            return 0;
        for (; left && sample < track->samples; left--)
            times[sample++] += offset;
    }
    return sample == track->samples;
}

static void mark_listed(mio_box numbers, size_t samples, uint8_t *keys)
{
    /* Some muxers count from 0. */
    size_t first = numbers.size && word(numbers.data) > 0;
    for (size_t at = 0; at < numbers.size; at += 4)
        if (word(numbers.data + at) - first < samples)
            keys[word(numbers.data + at) - first] = 1;
}

int mio_list_samples(const mio_track *track, int64_t *positions, int64_t *sizes, int64_t *times, int64_t *lengths,
                     uint8_t *keys)
{
    memset(keys, !EXISTS(track->stss), track->samples);
    mark_listed(track->stss, track->samples, keys);
    mark_listed(track->stps, track->samples, keys);
    for (size_t at = 0, sample = 0; at < track->random_access.size; at += 8)
        for (uint32_t left = word(track->random_access.data + at); left && sample < track->samples; left--)
            keys[sample++] |= word(track->random_access.data + at + 4) > 0;
    return list_places(track, positions, sizes) && list_times(track, times, lengths);
}
