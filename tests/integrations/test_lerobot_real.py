"""A real LeRobotDataset through mediaio, beside its stock reader. Each picture carries its number as a barcode."""

import importlib
import shutil

import pytest

from tests.integrations.robot_episodes import CAMERAS, LENGTHS, barcode, record
from tests.media import read_barcode

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("offline_hub")]
torch = pytest.importorskip("torch")
DELTAS = {CAMERAS[0]: [-0.2, -1 / 30, 0, 0.1], "action": [0, 1 / 30]}


@pytest.fixture(scope="module")
def kind():
    pytest.importorskip("torchcodec")
    return pytest.importorskip("lerobot.datasets.lerobot_dataset").LeRobotDataset


@pytest.fixture(scope="module", params=["libsvtav1", "h264"])
def root(kind, offline_hub, tmp_path_factory, request):
    return record(tmp_path_factory.mktemp("robot") / "data", vcodec=request.param)


@pytest.fixture
def adapter(kind, monkeypatch):
    """What its `install` does is undone afterwards."""
    monkeypatch.setattr(kind, "_query_videos", kind._query_videos)
    monkeypatch.setattr(kind, "__getitems__", None, raising=False)
    return importlib.import_module("mediaio.integrations.lerobot")


def barcodes(frames):
    pictures = (frames.cpu().reshape(-1, *frames.shape[-3:]) * 255).round().byte().permute(0, 2, 3, 1).numpy()
    return [read_barcode(picture) for picture in pictures]


def batches(dataset, **options):
    torch.manual_seed(0)
    return list(torch.utils.data.DataLoader(dataset, 16, shuffle=True, **options))


def assert_same(ours, stock):
    assert list(ours) == list(stock)
    for key, expected in stock.items():
        if key not in CAMERAS:
            assert torch.equal(ours[key], expected) if torch.is_tensor(expected) else ours[key] == expected
            continue
        assert (ours[key].shape, ours[key].dtype) == (expected.shape, expected.dtype)
        assert barcodes(ours[key]) == barcodes(expected)
        assert (ours[key].cpu() - expected).abs().mean() < 2.5 / 255


@pytest.mark.parametrize("options", [{}, {"delta_timestamps": DELTAS}, {"delta_timestamps": DELTAS, "episodes": [2]}])
def test_a_batch_is_one_request_for_the_stock_samples(kind, root, adapter, monkeypatch, options, device):
    dataset = kind("local/robot", root=root, **options)
    stock, single = batches(dataset), dataset[3]
    adapter.install(device)
    requests, read = [], adapter.RepeatedReads.read
    monkeypatch.setattr(adapter.RepeatedReads, "read", lambda *given: requests.append(given[1]) or read(*given))
    for ours, expected in zip(batches(dataset), stock, strict=True):
        assert_same(ours, expected)
        assert barcodes(ours[CAMERAS[1]]) == [barcode(index, CAMERAS[1]) for index in ours["index"].tolist()]
    assert [len(request) for request in requests] == [2 * len(batch["index"]) for batch in stock]
    assert_same(dataset[3], single)


def test_random_transforms_are_drawn_in_the_same_order(kind, root, adapter):
    dataset = kind("local/robot", root=root, image_transforms=lambda frames: frames * (0.8 + 0.2 * torch.rand(())))
    stock = batches(dataset)
    adapter.install()
    for ours, expected in zip(batches(dataset), stock, strict=True):
        assert_same(ours, expected)


def test_workers_read_after_their_parent_has(kind, root, adapter):
    dataset = kind("local/robot", root=root, delta_timestamps=DELTAS)
    stock = batches(dataset)
    adapter.install()
    assert_same(batches(dataset)[0], stock[0])
    for ours, expected in zip(batches(dataset, num_workers=2, multiprocessing_context="fork"), stock, strict=True):
        assert_same(ours, expected)


def test_a_subclass_gets_frames(kind, root, adapter):
    class Barcodes(kind):
        def __getitem__(self, index):
            return barcodes(super().__getitem__(index)[CAMERAS[0]])[0]

    adapter.install()
    assert sorted(torch.cat(batches(Barcodes("local/robot", root=root))).tolist()) == list(range(sum(LENGTHS)))


def test_a_time_between_frames_raises_lerobots_error(kind, root, adapter):
    dataset, error = kind("local/robot", root=root), adapter.FrameTimestampError
    with pytest.raises(error):
        dataset._query_videos({CAMERAS[0]: [0.11]}, 1)
    adapter.install()
    with pytest.raises(error, match=r"tolerance.*file-000\.mp4"):
        dataset._query_videos({CAMERAS[0]: [0.11]}, 1)
    dataset.tolerance_s = 0.015
    assert barcodes(dataset._query_videos({CAMERAS[0]: [0.11, 0.125]}, 1)[CAMERAS[0]]) == [23, 24]


def test_a_replaced_file_is_opened_again(kind, root, adapter, tmp_path):
    adapter.install()
    dataset = kind("local/robot", root=shutil.copytree(root, tmp_path / "data"))
    assert barcodes(dataset[7][CAMERAS[0]]) == [7]
    top, wrist = (dataset.root / dataset.meta.get_video_file_path(0, camera) for camera in CAMERAS)
    wrist.replace(top)
    shutil.copy(top, wrist)
    assert barcodes(dataset[7][CAMERAS[0]]) == [barcode(7, CAMERAS[1])]
