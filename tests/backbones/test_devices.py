"""What matters on a GPU, run on the CPU too wherever the code is the same."""

import math
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from support import IMAGES, QUERIES, close, fitted, model_of, pixels_of, spy
from sweeps import sweep

from shotfit import ShotfitError, ShotfitWarning
from shotfit.adapt import TPT
from shotfit.backbones import layers, load_backbone
from shotfit.backbones.hardware import Budget, pick_device, pick_dtype
from shotfit.backbones.tower import Tower
from shotfit.images.views import Views, render
from shotfit.methods import CoOp, MaPLe
from shotfit.training.pixels import TrainingPixels

METHOD = MaPLe(epochs=2, warm_epochs=0, settle_epochs=0, optimizer="sgd")


QUICK = (
    "(auto or promptsrc or lock or mixing or left_on or suggesting)"
    " and not (tuned or cosine or precision or ctpt or online or code or siglip)"
)


@pytest.mark.parametrize("part", sweep([QUICK, f"not ({QUICK})"], QUICK), ids=["some", "the rest"])
def test_everything_gives_the_cpus_results_on_a_simulated_device(tmp_path, part):
    """In a process of its own, because torch cannot forget a device."""
    tests = Path(__file__).parents[1] / "on_simulated_device.py"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--basetemp", tmp_path, tests]
    done = subprocess.run([*command, "-k", part], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def small_device(monkeypatch, *, most_rows, backwards):
    """Makes the towers run out of memory on more rows than this, and lists each time."""
    original, failures = Tower.__call__, []

    def fail(*_):
        failures.append(True)
        raise torch.OutOfMemoryError

    def call(self, x, **settings):
        if len(x) > most_rows and not backwards:
            fail()
        if len(x) > most_rows and x.requires_grad:
            x.register_hook(fail)
        return original(self, x, **settings)

    monkeypatch.setattr(Tower, "__call__", call)
    return failures


@pytest.mark.parametrize("backwards", [False, True])
def test_running_out_of_memory_shrinks_the_chunks_and_changes_nothing(
    siglip, monkeypatch, backwards
):
    monkeypatch.setattr("shotfit.backbones.hardware._MOST_HALVINGS", 30)  # the towers are tiny
    roomy = fitted(METHOD, siglip)
    expected = roomy.predict_proba(QUERIES), roomy.adapt(TPT(views=4)).predict_proba(QUERIES)
    failures = small_device(monkeypatch, most_rows=2, backwards=backwards)
    close(fitted(METHOD, siglip).predict_proba(QUERIES), expected[0])
    assert failures
    failures.clear()
    close(roomy.adapt(TPT(views=4)).predict_proba(QUERIES), expected[1], 1e-3)
    assert failures


def test_a_step_through_one_tower_takes_the_memory_of_two_and_gives_it_back(siglip, monkeypatch):
    backbone = load_backbone(str(siglip), device="cpu")
    text = backbone.max_tokens, backbone.text_shape.width
    two_texts = 2 * math.prod(text) * backbone.text_shape.depth
    monkeypatch.setattr(Budget, "__init__", lambda budget, _: setattr(budget, "size", two_texts))
    calls = spy(monkeypatch, Tower, "__call__")
    for method, most in (CoOp(epochs=1), 3), (METHOD, 2):
        calls.clear()
        assert model_of(fitted(method, siglip)).backbone.budget.size == two_texts
        assert max(len(x) for _, x in calls if x.shape[1:] == text) == most


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (torch.OutOfMemoryError(), ShotfitError, "smallest chunks"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), ShotfitError, "smallest"),
        (RuntimeError("shapes differ"), RuntimeError, "shapes differ"),
    ],
)
def test_a_device_too_small_for_anything_gets_a_message(error, raised, message):
    def work():
        raise error

    with pytest.raises(raised, match=message):
        Budget(torch.device("cpu")).within(work)


@pytest.mark.parametrize("room", [0, 20_000])
def test_only_the_calling_thread_touches_the_device(clip, monkeypatch, room):
    threads, move = set(), torch.Tensor.to

    def noted(*arguments, **settings):
        threads.add(threading.current_thread())
        return move(*arguments, **settings)

    monkeypatch.setattr("shotfit.training.loop.room_on", lambda _: room)
    monkeypatch.setattr(torch.Tensor, "to", noted)
    fitted(METHOD, clip, recipe="paper", cache=False).predict(QUERIES)
    assert threads == {threading.current_thread()}


def test_an_unusable_gpu_is_passed_over_unless_it_was_asked_for(monkeypatch):
    def ones(*shape, device, make=torch.ones):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nMore lines.")
        return make(*shape, device=device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.warns(ShotfitWarning, match=r"no kernel image is available\), so the CPU is"):
        assert pick_device(None) == torch.device("cpu")
    with pytest.raises(ShotfitError, match="'cuda' is not available"):
        pick_device("cuda")


def test_attention_gets_contiguous_inputs_on_other_devices_than_cpu_and_cuda(monkeypatch):
    calls = spy(monkeypatch, torch.nn.functional, "scaled_dot_product_attention")
    layers.attend(*torch.empty(2, 5, 24, device="meta").chunk(3, -1), 2, None)
    assert [x.is_contiguous() for x in calls[0][:3]] == [True] * 3


def missing(*_):
    raise AttributeError("'_OpNamespace' 'mkldnn' object has no such attribute")


@pytest.mark.parametrize(
    ("operator", "stand_in"),
    [
        ("_reorder_linear_weight", missing),
        ("_linear_pointwise", missing),
        ("_linear_pointwise", lambda x, weight, *_: x.new_zeros(*x.shape[:-1], 4)),
    ],
    ids=["no packing", "no product", "another meaning"],
)
def test_torchs_private_operators_are_done_without(clip, monkeypatch, operator, stand_in):
    def features():
        layers._onednn_works.cache_clear()
        backbone = load_backbone(str(clip), device="cpu", precision="fp32")
        return backbone.encode_images(pixels_of(backbone))

    with monkeypatch.context() as changed:
        changed.setattr(torch.ops.mkldnn, operator, stand_in, raising=False)
        without = features()
    close(without, features())


def test_the_probe_passes_the_operators_of_this_torch():
    assert layers._onednn_works(torch.float32) == bool(layers._ONEDNN_DTYPES)
    assert layers._onednn_works(torch.bfloat16) == (torch.bfloat16 in layers._ONEDNN_DTYPES)


def test_without_torchs_private_test_for_bf16_the_precision_is_fp32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert pick_dtype("auto", torch.device("cpu")) == torch.float32


NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
@pytest.mark.parametrize("min_area", [0.08, 1])
def test_views_cropped_on_the_device_are_pillows(either, device, min_area):
    backbone, views = load_backbone(str(either), device=device), Views(0, min_area)
    store = TrainingPixels(IMAGES, backbone, views, room=20_000)
    for image in range(5):
        expected = render(IMAGES[image], backbone.preprocessing, views, range(8))
        made = np.concatenate([store.prepare(image, number)().cpu() for number in range(8)])
        close(made.astype(float), expected.astype(float), 2)
    assert list(store._residents) == [0, 1, 2]


@NEEDS_CUDA
def test_the_paper_recipe_on_cuda_learns_what_it_learns_on_the_cpu(either):
    on_cpu, on_cuda = (fitted(METHOD, either, recipe="paper", device=d) for d in ("cpu", "cuda"))
    close(on_cuda.predict_proba(QUERIES), on_cpu.predict_proba(QUERIES), 0.02)
