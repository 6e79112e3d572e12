"""transformers, qwen-vl-utils, datasets and LeRobot after `torchcodec.install()`, beside the real TorchCodec."""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import PIL.Image
import pytest

from tests.integrations import robot_episodes
from tests.integrations.ordinary_files import assert_pixels_close, path_of

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("offline_hub")]


def use_the_libraries(install, folder, video, sound):
    """In a new process, as each library looks for TorchCodec once. Gives facts, pixels and samples, by name."""
    if install:
        importlib.import_module("mediaio.integrations.torchcodec").install()
    import datasets
    import qwen_vl_utils
    import torchcodec
    import transformers
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset

    assert torchcodec.__name__.startswith("mediaio") == install
    facts, pixels, samples = {}, {}, {}

    processor = transformers.Qwen3VLVideoProcessor(do_rescale=False, do_normalize=False)
    result = processor(video, return_metadata=True, return_tensors="np")
    facts["processor"] = dict(result["video_metadata"][0]), result["video_grid_thw"]
    pixels["processor"] = result["pixel_values_videos"]
    for name in ("turned.jpg", "clear.png", "palette.gif"):
        pixels[name] = transformers.image_utils.load_image_as_tensor(str(folder / name))
    samples["load_audio"] = transformers.audio_utils.load_audio(sound, sampling_rate=8000)

    frames, facts["qwen"] = qwen_vl_utils.fetch_video({"video": video}, return_video_metadata=True)
    pixels["qwen"] = frames / 255

    columns = {"video": [video], "audio": [sound], "made": [{"array": np.linspace(-1, 1, 800), "sampling_rate": 8000}]}
    features = datasets.Features(video=datasets.Video(), audio=datasets.Audio(8000), made=datasets.Audio())
    row = datasets.Dataset.from_dict(columns, features=features).map(dict).with_format("numpy")[0]
    facts["datasets"] = len(row["video"]), row["video"].metadata.path, row["audio"]["sampling_rate"]
    pixels["datasets"] = row["video"].get_frames_in_range(0, 30, 7).data
    samples["datasets"], samples["encoded"] = row["audio"]["array"], row["made"]["array"]

    camera = robot_episodes.CAMERAS[0]
    dataset = LeRobotDataset("local/robot", root=folder / "robot", delta_timestamps={camera: [-0.1, 0]})
    pixels["lerobot"] = dataset[25][camera]
    pixels["streaming"] = next(iter(StreamingLeRobotDataset("local/robot", folder / "robot", buffer_size=1)))[camera]
    return facts, {name: np.asarray(each) for name, each in pixels.items()}, samples


def test_the_libraries_give_what_they_give_with_the_real_one(tmp_path):
    for library in ("torchcodec", "transformers", "qwen_vl_utils", "lerobot"):
        if importlib.util.find_spec(library) is None:
            pytest.skip(f"needs {library}")
    robot_episodes.record(tmp_path / "robot")
    picture = PIL.Image.merge(
        "RGB", [PIL.Image.linear_gradient("L").rotate(turn).resize((96, 64)) for turn in (0, 90, 180)]
    )
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    picture.save(tmp_path / "turned.jpg", exif=exif)
    picture.save(tmp_path / "palette.gif")
    picture.putalpha(100)
    picture.save(tmp_path / "clear.png")

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        files = tmp_path, path_of("h264.mp4"), path_of("lame.mp3")
        ours, real = (each.result() for each in [pool.submit(use_the_libraries, x, *files) for x in (True, False)])
    np.testing.assert_equal(ours[0], real[0])
    for name, expected in real[1].items():
        assert_pixels_close(ours[1][name], expected)
    for name, expected in real[2].items():
        np.testing.assert_allclose(ours[2][name], expected, atol=1e-4, strict=True, err_msg=name)
