"""Seeded damage. Most of a file is pictures or sound, so half of it is aimed at headers."""

import re

# MP4 boxes, RIFF chunks and Ogg pages; start codes; Matroska's elements; audio's sync words; pictures; tar and cues.
_LANDMARKS = (
    re.compile(
        rb"mvhd|tkhd|elst|mdhd|stsd|avc[1C]|hvcC|av1C|vpcC|esds|mp4a|stts|ctts|stss|stsc|stsz|stco|mdat|tfhd|tfdt|trun"
        rb"|sidx|pasp|avih|strh|strf|idx1|fmt |data|COMM|OggS|OpusHead|fLaC|Xing|Info|IHDR|fcTL|DKIF|wvpk"
    ),
    re.compile(rb"\x00\x00\x01|\x9d\x01\x2a|\x49\x83\x42"),
    re.compile(rb"\x15\x49\xa9\x66|\x16\x54\xae\x6b|\x1f\x43\xb6\x75|\x1c\x53\xbb\x6b|\x63\xa2|\x2a\xd7\xb1"),
    re.compile(rb"\xff[\xc0\xf1-\xfb]|\x0b\x77"),
    re.compile(rb"ispe|iloc|ipma|infe|dimg|clap|idat|IDAT|eXIf|Exif|VP8[ LX]|ANMF|ALPH|\xff[\xc2\xc4\xda\xdb]\0"),
    re.compile(rb"ustar|path=|-->|Dialogue:|tx3g"),
)
_EXTREMES = (0, 1, 2, 0x7F, 0x80, 0xFF, 0x3FFF, 0x7FFF, 0xFFFF, 1 << 24, 1 << 28, (1 << 31) - 1, 1 << 31, -1, -2)


def _place(data, rng):
    if rng.random() < 0.5:
        return rng.randrange(len(data))
    kinds = [found for pattern in _LANDMARKS if (found := [match.end() for match in pattern.finditer(data)])]
    at = rng.choice(rng.choice([[0], *kinds]))
    return min(at + rng.choice((rng.randrange(8), 4 * rng.randrange(8), rng.randrange(64))), len(data) - 1)


def _length(rng):
    return rng.randint(1, rng.choice((4, 200, 4000)))


def truncate(data, rng):
    del data[_place(data, rng) :]


def behead(data, rng):
    del data[: _place(data, rng)]


def flip_bits(data, rng):
    for _ in range(rng.choice((1, 1, 2, 5, 30))):
        data[_place(data, rng)] ^= 1 << rng.randrange(8)


def write_extreme(data, rng):
    at, size = _place(data, rng), rng.choice((1, 2, 4, 4, 8))
    data[at : at + size] = (rng.choice(_EXTREMES) % (1 << 8 * size)).to_bytes(size, rng.choice(("big", "little")))


def overwrite(data, rng):
    at = _place(data, rng)
    size = min(_length(rng), len(data) - at)
    data[at : at + size] = rng.choice((bytes(size), b"\xff" * size, rng.randbytes(size)))


def drop(data, rng):
    at = _place(data, rng)
    del data[at : at + rng.choice((188, _length(rng)))]


def repeat(data, rng):
    source, at = _place(data, rng), _place(data, rng)
    data[at:at] = data[source : source + _length(rng)]


_KINDS = {truncate: 4, behead: 1, flip_bits: 6, write_extreme: 6, overwrite: 3, drop: 1, repeat: 1}


def damaged(original, rng):
    """`rng` is a `random.Random`."""
    data = bytearray(original)
    for kind in rng.choices(list(_KINDS), list(_KINDS.values()), k=rng.choice((1, 1, 1, 2, 3))):
        if data:
            kind(data, rng)
    return bytes(data)
