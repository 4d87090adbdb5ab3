"""int8 and lanes, on a tower just wide enough to take them by itself."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tiny
import torch
import transformers
from support import IMAGES, close, fitted, model_of, spy
from torch.nn import functional as F

import shotfit
from shotfit import Classifier, ShotfitError
from shotfit.backbones import Backbone, int8, kernels, lanes, load_backbone
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.features.lanes import in_lanes
from shotfit.methods import CoOp, LoRA

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
on_x86 = pytest.mark.skipif(kernels.best_kernel() is not kernels.OneDnn, reason="needs oneDNN")

PIXELS = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (14, 32, 32, 3), np.uint8))
CPU = {"device": "cpu", "progress": False}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    vision = tiny.VISION | {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 3}
    torch.manual_seed(0)
    return str(tiny.write_clip(tmp_path_factory.mktemp("wide"), vision=vision, seeded=False))


@pytest.fixture
def threads(monkeypatch):
    """Sets torch's threads, as on a machine with any number of cores."""
    usual = torch.get_num_threads()
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    yield torch.set_num_threads
    torch.set_num_threads(usual)


@pytest.mark.parametrize(
    "kernel", [pytest.param(kernels.OneDnn, marks=on_x86), kernels.OnnxRuntime]
)
def test_features_and_taps_are_near_those_of_transformers(either, kernel, monkeypatch):
    if kernel is kernels.OnnxRuntime:
        pytest.importorskip("onnxruntime")
    monkeypatch.setattr(int8, "best_kernel", lambda: kernel)
    backbone = load_backbone(str(either), device="cpu", precision="fp32")
    rows = backbone.in_int8().encode_images(PIXELS, taps=(2,))
    mean, std = map(torch.tensor, (backbone.preprocessing.mean, backbone.preprocessing.std))
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(either).get_image_features(
            ((PIXELS / 255 - mean) / std).permute(0, 3, 1, 2), output_hidden_states=True
        )
    pooled, tapped = rows.tensor_split([backbone.width], 1)
    assert F.cosine_similarity(pooled, theirs.pooler_output).min() > 0.995
    assert F.cosine_similarity(tapped, theirs.hidden_states[2].mean(1)).min() > 0.995
    assert not torch.allclose(pooled, theirs.pooler_output, atol=1e-4)


SUMS = """
import torch
from shotfit.backbones import int8, kernels, layers
torch.manual_seed(0)
weight, scales = int8.quantised(torch.rand(64, 768) * torch.randn(64, 1).sign())
x = torch.randint(250, 256, (50, 768), dtype=torch.uint8)
kernel = kernels.OneDnn(weight, torch.ones(64), 50, torch.float32)
exact = (x.long() - 128) @ weight.long().T
assert (kernel(x, 1.0, 128, None, layers.IDENTITY) - exact).abs().max() <= 2
"""


@on_x86
def test_the_largest_sums_are_not_clipped_without_vnni():
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", SUMS], env=limited, check=True)


def test_features_depend_on_no_batch_lane_or_earlier_image(wide, threads):
    threads(1)
    backbone = load_backbone(wide, device="cpu", precision="int8")
    alone = torch.cat([backbone.encode_images(image[None], taps=(1,)) for image in PIXELS])
    threads(3)
    backbone = load_backbone(wide, device="cpu", precision="int8")
    assert torch.equal(backbone.encode_images(PIXELS.flip(0), taps=(1,)).flip(0), alone)


def test_texts_and_prompted_images_stay_in_floating_point(wide):
    plain = load_backbone(wide, device="cpu", auto_int8=False)
    both = plain, plain.in_int8()
    prompts = torch.randn(1, 2, 256, requires_grad=True)
    images = [backbone.encode_images(PIXELS, prompts) for backbone in both]
    assert torch.equal(*images)
    assert torch.autograd.grad(images[1].sum(), prompts)[0].any()
    assert torch.equal(*(each.encode_templates(("a {}",), ("red", "blue")) for each in both))


def test_int8_has_its_own_place_in_the_cache(wide, train):
    paths = [str(path) for path in sorted(train.glob("*/*"))]
    plain = load_backbone(wide, device="cpu", auto_int8=False)

    def rows(backbone, cache):
        return torch.cat([each.views.rows for each in Encoder(backbone, cache).stream(paths)])

    floats, whole = rows(plain, FeatureCache()), rows(plain.in_int8(), FeatureCache())
    assert torch.equal(whole, rows(plain.in_int8(), None))
    assert not torch.equal(whole, floats)


@on_x86
def test_auto_takes_int8_only_for_new_frozen_models_that_gain(wide, clip, train, tmp_path):
    def is_int8(method="probe", backbone=wide, **settings):
        classifier = Classifier(method, backbone=backbone, **CPU, **settings).fit(train)
        classifier.save(tmp_path / "model")
        fitted = classifier._predictor.backbone.is_int8
        assert shotfit.load(tmp_path / "model", **CPU)._predictor.backbone.is_int8 == fitted
        return fitted

    assert not is_int8(backbone=clip)
    assert is_int8(backbone=clip, precision="int8")
    assert not is_int8(CoOp(epochs=1), recipe="paper")
    assert not is_int8(LoRA(epochs=1))
    assert not is_int8(precision="fp32")
    assert shotfit.load(tmp_path / "model", precision="int8", **CPU)._predictor.backbone.is_int8
    assert is_int8()
    assert not shotfit.load(tmp_path / "model", precision="fp32")._predictor.backbone.is_int8


def test_the_paper_recipe_refuses_int8(clip, train):
    with pytest.raises(ShotfitError, match="did not compute in int8"):
        Classifier("coop", backbone=clip, recipe="paper", precision="int8").fit(train)


def test_a_benchmark_takes_int8_only_when_asked(wide):
    from shotfit.bench.planning.grid import Engine

    assert not Engine(wide, "cpu", "auto").open().is_int8
    assert Engine(wide, "cpu", "int8").open().precision == "int8"


def test_rows_from_lanes_are_those_of_one_pass(wide, threads):
    threads(3)
    backbone = load_backbone(wide, device="cpu", precision="fp32")
    images = list(np.random.default_rng(1).integers(0, 256, (40, 32, 32, 3), np.uint8))
    together = backbone.encode_images(torch.from_numpy(np.stack(images)))
    streamed = torch.cat([each.views.rows for each in Encoder(backbone).stream(images)])
    backbone.uses_lanes = False
    expected = backbone.encode_images(torch.from_numpy(np.stack(images)))
    assert torch.allclose(together, expected, atol=1e-4)
    assert torch.allclose(streamed, expected, atol=1e-4)


def test_gradients_from_lanes_are_those_of_one_pass(wide, monkeypatch):
    backbone = load_backbone(wide, device="cpu", precision="fp32")
    prompts, weights = torch.randn(2, 3, 256, requires_grad=True), torch.randn(14, 24)

    def features_and_gradients():
        features = backbone.encode_images(PIXELS, 2 * prompts)
        losses = (weights * features).sum(), features.square().mean()
        return features, *(torch.autograd.grad(x, prompts, retain_graph=True)[0] for x in losses)

    spread = spy(monkeypatch, lanes, "side_by_side")
    ours = features_and_gradients()
    assert len(spread) == 3
    backbone.uses_lanes = False
    torch.testing.assert_close(ours, features_and_gradients(), atol=1e-4, rtol=1e-3)


def test_encoding_small_batches_together_changes_no_fit(wide, monkeypatch):
    def fit():
        encoded = spy(monkeypatch, Backbone, "encode_images")
        method = CoOp(epochs=2, batch_size=2)
        vectors = model_of(fitted(method, wide, recipe="paper")).vectors
        return vectors, [len(pixels) for _, pixels, *_ in encoded]

    together, sizes = fit()
    monkeypatch.setattr("shotfit.training.loop._IMAGES_AT_ONCE", 1)
    apart, plain_sizes = fit()
    assert sizes.count(2) < len(IMAGES) <= plain_sizes.count(2)
    close(together, apart)


def test_each_lane_has_one_thread_and_others_keep_theirs(threads):
    threads(5)
    meeting = threading.Barrier(5, timeout=30)
    seen = lanes.side_by_side(lambda _: (meeting.wait(), torch.get_num_threads())[1], range(5))
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert [*seen, torch.get_num_threads()] == [1, 1, 1, 1, 1, 5, 5]


def test_lanes_keep_within_the_quota_and_torchs_threads(threads, monkeypatch):
    threads(4)
    assert lanes.lane_count() == 4
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert lanes.lane_count() == 2


def test_an_interrupt_calls_off_the_images_that_wait(wide, threads):
    threads(2)
    begun, is_running = [], threading.Event()

    def image(number):
        begun.append(number)
        is_running.set()
        time.sleep(0.05)

    def batches():
        yield range(1000)
        is_running.wait(30)
        raise KeyboardInterrupt

    backbone = load_backbone(wide, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        list(in_lanes(lambda batch: lanes.side_by_side(image, batch), batches(), backbone, bool))
    assert 0 < len(begun) < 100
