"""The real transformers and qwen-vl-utils through mediaio, beside the same through the real TorchCodec."""

import dataclasses
import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import mediaio
from tests.integrations.ordinary_files import SIZE, assert_pixels_close, path_of
from tests.servers import WebServer

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("offline_hub")]
torch = pytest.importorskip("torch")
FILES = ["h264.mp4", "ntsc.mp4", "late.mp4", "h264.mkv", "vp9.webm", "two.mov", "turned_90.mp4"]
QWEN = {"size": {"shortest_edge": 28 * 28, "longest_edge": 60 * 90}, "cap_pixels_per_frame": False}
QWEN3 = {"size": {"shortest_edge": 32 * 32, "longest_edge": 4 * 64 * 100}}
PROCESSORS = [
    ("Qwen2VL", QWEN | {"do_sample_frames": True, "num_frames": 7}),
    ("Qwen2VL", QWEN | {"do_sample_frames": True, "fps": 5, "cap_pixels_per_frame": True, "max_video_tokens": 20}),
    ("Qwen3VL", QWEN3),
    ("Qwen3VL", QWEN3 | {"fps": 11, "cap_pixels_per_frame": True}),
    ("VideoMAE", {"do_sample_frames": True, "num_frames": 16}),
    ("VideoMAE", {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}),
]
NEED_A_CHECKPOINT = "Ernie", "Nemotron"  # for a font, and for their means
IN_LEVELS = {"do_rescale": False, "do_normalize": False, "return_metadata": True, "return_tensors": "pt"}


@pytest.fixture
def transformers():
    pytest.importorskip("torchcodec")
    return pytest.importorskip("transformers")


@pytest.fixture
def install(transformers, monkeypatch):
    """What it does is undone afterwards."""
    adapter = importlib.import_module("mediaio.integrations.transformers")
    mixin = transformers.video_processing_utils.VideoProcessorMixin
    for name in ("fetch_videos", "preprocess", "__call__"):
        monkeypatch.setattr(mixin, name, getattr(mixin, name))
    monkeypatch.setattr(transformers.video_utils, "VIDEO_DECODERS", dict(transformers.video_utils.VIDEO_DECODERS))
    return adapter.install


def facts(metadata):
    fields = dataclasses.asdict(metadata) if dataclasses.is_dataclass(metadata) else dict(metadata)
    return fields.pop("video_backend"), fields | {"frames_indices": np.asarray(fields["frames_indices"]).tolist()}


def assert_same(ours, stock):
    assert ours.keys() == stock.keys()
    for key, expected in stock.items():
        if key == "video_metadata":
            assert [facts(each) for each in ours[key]] == [("mediaio", facts(each)[1]) for each in expected]
            assert {each.video_backend for each in expected} == {"torchcodec"}
        elif key.startswith("pixel_values"):
            for mine, theirs in zip(*(x if isinstance(x, list) else [x] for x in (ours[key], expected)), strict=True):
                assert (type(mine), mine.dtype) == (torch.Tensor, theirs.dtype) and theirs.max() > 100
                assert_pixels_close(mine.cpu() / 255, theirs / 255)
        else:
            np.testing.assert_equal(*(np.asarray(each) for each in (ours[key], expected)))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("kind", "options"), PROCESSORS)
def test_results_are_the_stock_ones_and_no_frame_is_made_at_full_size(
    transformers, install, decoded_sizes, kind, options, name
):
    processor = getattr(transformers, f"{kind}VideoProcessor")()
    stock = processor(path_of(name), **options, **IN_LEVELS)
    install()
    assert_same(processor(path_of(name), **options, **IN_LEVELS), stock)
    assert len(decoded_sizes) == 1 and sorted(decoded_sizes[0]) != sorted(SIZE)


def test_a_batch_is_fused_too(transformers, install, decoded_sizes, device):
    processor = transformers.Qwen3VLVideoProcessor(**QWEN3)
    paths = [path_of(name) for name in ("h264.mp4", "turned_90.mp4", "vp9.webm")]
    stock = processor(paths, **IN_LEVELS)
    install(device)
    assert_same(ours := processor(paths, **IN_LEVELS), stock)
    assert len(decoded_sizes) == 3 and SIZE not in decoded_sizes and ours["pixel_values_videos"].device.type == device


def test_every_other_processor_agrees_too(transformers, install):
    kinds = [getattr(transformers, name) for name in dir(transformers) if name.endswith("VideoProcessor")]
    base, stock = transformers.BaseVideoProcessor, {}
    for kind in kinds:
        if not issubclass(kind, base) or kind.__name__.startswith(("Base", *NEED_A_CHECKPOINT)):
            continue
        sampling = {} if getattr(kind, "fps", None) else {"num_frames": 4}
        sampling |= {"fps": 2} if kind.__name__.startswith("SmolVLM") else {}
        processor = kind(**sampling, image_mean=[0.0] * 3, image_std=[1 / 255] * 3, do_sample_frames=True)
        stock[processor] = processor(path_of("h264.mp4"), return_metadata=True)
    assert len(stock) == 35
    install()
    for processor, expected in stock.items():
        assert_same(processor(path_of("h264.mp4"), return_metadata=True), expected)


@pytest.mark.parametrize("frames", [6, 7])
@pytest.mark.parametrize(("kind", "options"), [("Qwen2VL", QWEN), ("Qwen3VL", QWEN3 | {"fps": None})])
def test_patches_are_the_processors_own_to_the_bit_and_are_written_once(transformers, install, kind, options, frames):
    means = {"image_mean": [0.2, 0.4, 0.7], "image_std": [0.3, 0.1, 0.5]}
    processor = getattr(transformers, f"{kind}VideoProcessor")(**options, **means)
    paths = [path_of(name) for name in ("h264.mp4", "turned_90.mp4", "vp9.webm")]
    install()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        ours = processor(paths, do_sample_frames=True, num_frames=frames, return_metadata=True)
    arrays = []
    for path, metadata, grid in zip(paths, ours["video_metadata"], ours["video_grid_thw"], strict=True):
        resize = mediaio.transforms.Resize((grid[1:] * processor.patch_size).tolist(), "bicubic")
        with mediaio.VideoReader(path, layout="NCHW", transforms=[resize]) as video:
            arrays.append(video[metadata.frames_indices])
    expected = processor(arrays, do_resize=False, do_sample_frames=False)["pixel_values_videos"]
    assert type(ours["pixel_values_videos"]) is torch.Tensor and torch.equal(ours["pixel_values_videos"], expected)
    # The result's memory is not torch's. All that torch allocates is a temporal patch for each video.
    assert 0 < sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) < 0.4 * expected.nbytes


def test_callers_get_only_plain_tensors(transformers, install):
    install()
    processor = transformers.VideoMAEVideoProcessor(do_sample_frames=True, num_frames=3, do_center_crop=False)
    assert type(processor.fetch_videos(path_of("h264.mp4"))[0]) is torch.Tensor
    assert type(processor.preprocess(path_of("h264.mp4"))["pixel_values"][0]) is torch.Tensor
    assert type(processor(path_of("h264.mp4"), return_tensors="pt")["pixel_values"]) is torch.Tensor
    assert processor(path_of("h264.mp4"), return_tensors="np")["pixel_values"].shape == (1, 3, 3, 224, 298)


def test_a_whole_processor_makes_the_same_prompt(transformers, install):
    tokenizers = pytest.importorskip("tokenizers")
    special = ["<|video_pad|>", "<|image_pad|>", "<|vision_start|>", "<|vision_end|>"]
    letters = tokenizers.models.BPE({letter: number for number, letter in enumerate("<>. 0123456789secondwhat")}, [])
    tokenizer = transformers.TokenizersBackend(tokenizer_object=tokenizers.Tokenizer(letters))
    tokenizer.add_tokens(special, special_tokens=True)
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen3VLVideoProcessor(**QWEN3),
        chat_template="<|vision_start|><|video_pad|><|vision_end|>what",
    )  # fmt: skip
    chat = [{"role": "user", "content": [{"type": "video", "path": path_of("h264.mp4")}]}]
    stock = processor.apply_chat_template(chat, tokenize=True, return_dict=True, return_tensors="pt")
    install()
    ours = processor.apply_chat_template(chat, tokenize=True, return_dict=True, return_tensors="pt")
    assert ours["input_ids"].tolist() == stock["input_ids"].tolist() and ours["input_ids"].numel() > 30
    assert_pixels_close(ours["pixel_values_videos"] / 2, stock["pixel_values_videos"] / 2)


def test_other_inputs_and_saving_are_as_they_were(transformers, install, tmp_path):
    processor = transformers.VideoMAEVideoProcessor(do_sample_frames=True, num_frames=3, do_resize=False)
    array, saved = mediaio.read_video(path_of("h264.mp4")).data, processor.to_json_string()
    stock = processor(path_of("h264.mp4"), **IN_LEVELS), processor(array, **IN_LEVELS)
    install()
    assert processor.to_json_string() == saved
    with WebServer({"a.mp4": Path(path_of("h264.mp4")).read_bytes()}) as server:
        assert_same(pickle.loads(pickle.dumps(processor))(server.url("a.mp4"), **IN_LEVELS), stock[0])
    assert torch.equal(processor(array, **IN_LEVELS)["pixel_values"], stock[1]["pixel_values"])
    frames, metadata = transformers.video_utils.load_video(path_of("h264.mp4"), num_frames=4, backend="mediaio")
    assert type(frames) is torch.Tensor
    np.testing.assert_array_equal(frames.permute(0, 2, 3, 1), array[metadata.frames_indices])
    (tmp_path / "text.mp4").write_text("no video")
    with pytest.raises(RuntimeError, match=r"text\.mp4"):
        processor(str(tmp_path / "text.mp4"))


@pytest.fixture
def qwen(monkeypatch):
    """What `install` does is undone afterwards."""
    pytest.importorskip("torchcodec")
    module = pytest.importorskip("qwen_vl_utils.vision_process")
    monkeypatch.setattr(module, "VIDEO_READER_BACKENDS", dict(module.VIDEO_READER_BACKENDS))
    monkeypatch.setattr(module, "FORCE_QWENVL_VIDEO_READER", "torchcodec")
    module.get_video_reader_backend.cache_clear()
    importlib.import_module("mediaio.integrations.qwen_vl_utils")
    return module


def install_qwen(*arguments):
    sys.modules["mediaio.integrations.qwen_vl_utils"].install(*arguments)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nframes": 9, "min_pixels": 1000, "max_pixels": 6000},
        {"fps": 10, "video_start": 0.3, "video_end": 1.2, "min_pixels": 1000, "total_pixels": 20_000},
        {"resized_height": 64, "resized_width": 64},
    ],
)
def test_qwen_vl_utils_gives_the_stock_results(qwen, decoded_sizes, name, options, device):
    def process():
        chat = [{"role": "user", "content": [{"type": "video", "video": f"file://{path_of(name)}", **options}]}]
        return qwen.process_vision_info(chat, return_video_kwargs=True, return_video_metadata=True, image_patch_size=16)

    _, [(stock, stock_metadata)], stock_options = process()
    stock_rate = qwen.fetch_video({"video": path_of(name), **options}, return_video_sample_fps=True)[1]
    install_qwen(device)
    _, [(ours, metadata)], our_options = process()
    assert (facts(metadata), our_options) == (("mediaio", facts(stock_metadata)[1]), stock_options)
    assert (type(ours), ours.dtype, decoded_sizes) == (torch.Tensor, stock.dtype, [stock.shape[-2:]])
    assert_pixels_close(ours.cpu() / 255, stock / 255)
    assert qwen.fetch_video({"video": path_of(name), **options}, return_video_sample_fps=True)[1] == stock_rate


def test_qwen_vl_utils_no_longer_hides_errors(qwen, tmp_path):
    install_qwen()
    with pytest.raises(FileNotFoundError, match=r"absent\.mp4"):
        qwen.fetch_video({"video": str(tmp_path / "absent.mp4")})
    with pytest.raises(ValueError, match="nframes should"):
        qwen.fetch_video({"video": path_of("h264.mp4"), "nframes": 400})
