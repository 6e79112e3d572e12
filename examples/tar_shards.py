"""Load labelled clips from WebDataset shards in a shuffled order, stop in mid-epoch, and resume exactly."""

import argparse
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from common import DIRECTIONS, moving_squares

import mediaio
from mediaio import samplers
from mediaio import transforms as T


def write_shards(folder: str) -> str:
    """Three shards of four samples, each a video with a class and a caption. Returns their pattern."""
    with moving_squares(12) as (paths, labels):
        for shard in range(3):
            with tarfile.open(Path(folder, f"train-{shard:03}.tar"), "w") as archive:
                for key in range(4 * shard, 4 * shard + 4):
                    caption = f"a square moves {list(DIRECTIONS)[labels[key]]}"
                    members = {"mp4": paths[key].read_bytes(), "cls": b"%d" % labels[key], "txt": caption.encode()}
                    for suffix, data in members.items():
                        info = tarfile.TarInfo(f"{key:06}.{suffix}")
                        info.size = len(data)
                        archive.addfile(info, io.BytesIO(data))
    return f"{folder}/train-{{000..002}}.tar"


def make_loader(samples: mediaio.TarShards) -> mediaio.ClipLoader:
    sampler, transforms = samplers.RandomClips(8), [T.RandomResizedCrop(48)]
    return mediaio.ClipLoader(samples, sampler, batch_size=4, shuffle=True, transforms=transforms)


def show(batch: mediaio.Batch) -> None:
    print("batch", batch.video.data.shape)
    for extra in batch.extras:
        print(f"  {extra['__key__']}: class {int(extra.get('cls', -1))}, {extra.get('txt', b'').decode()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", nargs="*", help="paths, URLs or patterns; by default, some are generated")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        samples = mediaio.TarShards(options.shards or write_shards(folder))
        print(samples)
        with make_loader(samples) as loader:
            show(next(iter(loader)))
            checkpoint = json.dumps(loader.state_dict())

        print("resuming from", checkpoint)
        with make_loader(samples) as loader:
            loader.load_state_dict(json.loads(checkpoint))
            for batch in loader:
                show(batch)


if __name__ == "__main__":
    try:
        main()
    except mediaio.MediaError as error:
        sys.exit(f"{type(error).__name__}: {error}")
