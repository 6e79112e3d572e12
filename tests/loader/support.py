"""What the loader's tests share."""

import zlib

from tests.helpers import barcodes, host

FILES, FRAMES = 10, 12


def fingerprint(batches):
    return [
        (b.source_indices.tolist(), b.padded.tolist(), b.video.indices.tolist(), zlib.crc32(host(b.video.data)))
        for b in batches
    ]


def check_barcodes(batch, file_of=lambda index: index):
    """Each place holds the frames that it says, of the source that it says."""
    for index, numbers, frames in zip(batch.source_indices, batch.video.indices, host(batch.video.data), strict=True):
        assert barcodes(frames.reshape(-1, *frames.shape[-3:])) == (FRAMES * file_of(index) + numbers).ravel().tolist()


def real(batches):
    return [int(index) for batch in batches for index in batch.source_indices[~batch.padded]]


class Counted:
    """Sources that remember which of them were asked for."""

    def __init__(self, sources, length=None):
        self.sources, self.length, self.asked = sources, length or len(sources), []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.asked.append(index)
        return self.sources[index % len(self.sources)]
