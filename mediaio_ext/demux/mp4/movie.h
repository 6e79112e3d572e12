/* An MP4's `moov` and `moof` boxes. Whatever is damaged or unusual is declined, and left to libavformat. */
#ifndef MIO_MOVIE_H
#define MIO_MOVIE_H

#include <stddef.h>
#include <stdint.h>

/* A box's content, within the caller's copy of `moov`. `data` is NULL for one that is absent. */
typedef struct {
    const uint8_t *data;
    size_t size;
} mio_box;

typedef struct {
    uint32_t time_scale, samples;
    int64_t duration;
    /* With an edit list, `edit_length` ticks from `edit_start` on are played, after `delay`. */
    int edited;
    int64_t delay, edit_start, edit_length;
    mio_box stsd, stts, ctts, stss, stps, stsc, stsz, chunks, random_access;
    int wide_chunks, has_palette;
    /* Further samples are listed in `moof` boxes, with these defaults. */
    int fragmented;
    mio_box defaults;

    /* The rest is set only if it is `described`: the file's only video, in H.264 or HEVC, with nothing else in its
     * sample entry that a decoder or a filter would be told. */
    int described, hevc;
    uint32_t tag;
    int width, height;
    mio_box record;
    int primaries, transfer, matrix, range; /* FFmpeg's codes */
    int32_t display[9];
    int turned; /* `display` is not the identity */
    int64_t audio_start; /* of the earliest audio track, in ticks of `audio_scale`, which is 0 without any */
    uint32_t audio_scale;
} mio_track;

/* The length of the box whose header is in these bytes, with its type and the header's length; or 0. A box that runs
 * to the end gets `rest`. */
uint64_t mio_box_header(const uint8_t *data, size_t size, uint64_t rest, uint32_t *type, size_t *header);

/* Finds the track with this id, or for 0 the only video track. Returns whether it has one sample description, keeps
 * its samples in this file, and plays one stretch of them. A fragmented one is found only by its id. */
int mio_find_track(const uint8_t *movie, size_t size, uint64_t file_size, uint32_t id, mio_track *track);

/* Fills arrays of `track->samples` items, and returns whether the tables cover them all. Times are composition times,
 * before any edit, and lengths are the steps between decode times. */
int mio_list_samples(const mio_track *track, int64_t *positions, int64_t *sizes, int64_t *times, int64_t *lengths,
                     uint8_t *keys);

/* Where `mio_list_fragment` has come to. The arrays are as above; without them, samples are only counted. */
typedef struct {
    int64_t *positions, *sizes, *times, *lengths;
    uint8_t *keys;
    int64_t count, time; /* the next sample's number and decode time */
    int64_t last_length;
    int has_offsets, needs_time; /* the caller sets the second if times could also come from a segment index */
} mio_samples;

/* Adds the track's samples from the content of a `moof` box that begins at `position`, and returns whether that is
 * plain. */
int mio_list_fragment(const mio_track *track, uint32_t id, mio_box fragment, int64_t position, int64_t file_size,
                      mio_samples *samples);

#endif
