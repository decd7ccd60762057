from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from monai_softae.inference import find_padding, load_model
from monai_softae.inference.bundles import bundle_names
from monai_softae.inference.cuda import CudaRunner
from monai_softae.inference.model import make_runner
from monai_softae.inference.tiles import run_in_tiles

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CT_MODELS = [name for name in bundle_names() if name.startswith("ldct")]


def scan(count, height, width):
    """Noise with bone, metal and padding in it."""
    images = np.random.default_rng(0).normal(40, 20, (count, height, width)).astype(np.float32)
    images[:, 20:30, 10:50] += 1000
    images[:, 40:43, 40:43] += 3000
    images[:, :9, :30] = -3024
    return images


def plain(name, images):
    valid = torch.from_numpy(~np.stack([find_padding(image) for image in images]))[:, None]
    inputs = torch.from_numpy(images)[:, None]
    with torch.no_grad():
        return load_model(name).network()(inputs, None, valid).where(valid, inputs)[:, 0].numpy()


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", CT_MODELS)
def test_the_fast_path_is_within_one_hu_of_plain_float32(name, device):
    images = scan(3, 70, 90)
    assert np.abs(load_model(name, device)(images) - plain(name, images)).max() < 1


def test_tiles_leave_no_seams():
    images = scan(1, 333, 250)
    runner = make_runner(load_model().network(), torch.device("cpu"))
    runner.tile_side = 200
    assert (
        np.abs(runner(images[:, None], None, 1.0)[:, 0] - plain("ldct_softae", images)).max() < 0.01
    )


@given(
    st.integers(1, 700), st.integers(1, 300), st.integers(1, 100), st.sampled_from([64, 200, 608])
)
def test_tiles_cover_each_pixel_once_with_its_reach_around_it(height, width, reach, side):
    rows = torch.arange(height)[:, None].expand(1, 1, height, width)
    covered = []

    def run(tile, survey, valid, part):
        kept = tile[..., *part]
        assert tile.min() % 16 == 0
        assert tile.min() <= max(kept.min() - reach, 0)
        assert tile.max() >= min(kept.max() + reach, height - 1)
        assert max(tile.shape[2:]) <= max(side, 4 * (reach + 15))
        covered.append(kept.numel())
        return kept

    assert torch.equal(run_in_tiles(run, rows, None, None, reach=reach, side=side), rows)
    assert sum(covered) == height * width


def test_a_slice_gets_the_same_bits_in_any_company_and_on_any_number_of_threads(threads):
    images, model = scan(3, 250, 263), load_model(device="cpu")
    threads(1)
    expected = model(images)
    threads(2)
    assert np.array_equal(model(images), expected)
    assert np.array_equal(model(images[1:2]), expected[1:2])
    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(each, expected) for each in pool.map(model, [images] * 2))
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_the_network_compiles_as_one_graph():
    network, images = (
        load_model().network(),
        torch.from_numpy(scan(2, 64, 64))[:, None],
    )
    compiled = torch.compile(network, backend="eager", fullgraph=True, dynamic=True)
    with torch.inference_mode():
        arguments = images, network.survey(images), images > -3024
        torch.testing.assert_close(compiled(*arguments), network(*arguments))


@needs_gpu
@pytest.mark.parametrize("seconds_so_far", [0, 1e9])
def test_many_batches_come_back_in_order_from_a_gpu_compiled_or_not(seconds_so_far):
    images = scan(11, 64, 64)
    runner = make_runner(load_model().network(), torch.device("cuda", 0))
    runner.pixels, runner.seconds = 2 * 64 * 64, seconds_so_far
    assert np.abs(runner(images[:, None], None, 1.0)[:, 0] - plain("ldct_softae", images)).max() < 1


def test_the_gpu_runners_logic_with_the_cpu_in_the_gpus_place(monkeypatch):
    """Batches keep their order; half precision stays within 1 HU, or gives way to float32."""
    stream = Mock()
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (8192 * 64 * 64, 0))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    images = scan(4, 64, 64)
    images[1, 50, 50] = 30_000
    images[2] = 0
    images[2, 5, 5], images[2, 9, 9], images[2, 30, 30] = -1, 3000, 2000
    output = CudaRunner(load_model().network(), torch.device("cpu"))(images[:, None], None, 1.0)
    half, metal, quiet, again = np.abs(output[:, 0] - plain("ldct_softae", images)).max((1, 2))
    assert 0.01 < min(half, again) <= max(half, again) < 1
    assert max(metal, quiet) < 0.01
    assert stream.record_event.call_count == 5
