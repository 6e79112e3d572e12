"""A small data set, recorded and encoded by the real LeRobot."""

import numpy as np

from tests.media import draw

CAMERAS = "observation.images.top", "observation.images.wrist"
LENGTHS = 20, 13, 17
SIZE = 192, 160  # width, height


def barcode(index, camera):
    return index + 100 * CAMERAS.index(camera)


def add_episode(dataset, length):
    for index in range(dataset.meta.total_frames, dataset.meta.total_frames + length):
        pictures = {camera: draw(barcode(index, camera), SIZE) for camera in CAMERAS}
        dataset.add_frame({**pictures, "action": np.float32([index, -index]), "task": f"task {length}"})
    dataset.save_episode(parallel_encoding=False)


def record(root, **options):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    camera = {"dtype": "video", "shape": (SIZE[1], SIZE[0], 3), "names": ["height", "width", "channels"]}
    features = {name: dict(camera) for name in CAMERAS} | {"action": {"dtype": "float32", "shape": (2,), "names": None}}
    dataset = LeRobotDataset.create("local/robot", 30, features, root=root, **options)
    for length in LENGTHS:
        add_episode(dataset, length)
    dataset.finalize()
    return root
