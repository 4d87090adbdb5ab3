"""What every method must do, on both families of backbone."""

import dataclasses

import pytest
import torch
from every_method import EVERY, TRAINED, brief
from support import IMAGES, LABELS, QUERIES, batch_for, close, fitted, model_of, spy
from sweeps import sweep

import shotfit
from shotfit.backbones import Backbone
from shotfit.extend import check_contract
from shotfit.methods.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


@pytest.fixture(scope="module", params=EVERY.values(), ids=EVERY)
def method(request):
    return brief(request.param)


@pytest.mark.parametrize("name", sweep(EVERY, *METHODS))
def test_the_contract_is_kept(name, siglip):
    check_contract(brief(EVERY[name]), siglip)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.slow
def test_and_on_the_other_family(name, clip):
    check_contract(brief(EVERY[name]), clip)


def test_predicting_with_fixed_texts_needs_no_text_tower(method, clip, tmp_path, monkeypatch):
    fitted(method, clip).save(tmp_path / "model")
    used = spy(monkeypatch, Backbone, "encode_texts")
    loaded = shotfit.load(tmp_path / "model", precision="bf16")
    loaded.predict(QUERIES)
    assert bool(used) == method.traits.text_per_image
    assert all(p.dtype == torch.float32 for p in model_of(loaded).parameters())


def test_a_refusal_of_new_classes_names_methods_that_can(clip):
    with pytest.raises(shotfit.ShotfitError, match=r"'gold'.*These methods can: .*cocoop"):
        fitted("gda", clip).with_classes(["red", "gold"])


@pytest.mark.parametrize("name", sweep(TRAINED, *METHODS))
def test_training_lowers_the_loss(name, clip):
    trained, precision = TRAINED[name], "bf16" if name in METHODS else "fp32"
    settles = "settle_epochs" in trained.option_names()

    def loss(epochs, settle_epochs=0):
        settling = {"settle_epochs": settle_epochs} if settles else {}
        settings = dataclasses.replace(trained, epochs=epochs, **settling)
        model = model_of(fitted(brief(settings), clip, precision=precision))
        batch = batch_for(model, IMAGES, LABELS)
        logits = model.logits(model.batch_features(batch))
        return torch.nn.functional.cross_entropy(logits, batch.targets)

    untrained = loss(0)
    assert loss(15) < untrained - 0.01
    if settles:  # At some length: its first two steps can jolt what has been learned.
        assert loss(15, settle_epochs=15) < untrained - 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_model_fitted_on_cuda_opens_on_the_cpu(method, either, tmp_path):
    on_cuda = fitted(method, either, IMAGES, LABELS, device="cuda")
    on_cuda.save(tmp_path / "model")
    on_cpu = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    close(on_cpu.predict_proba(QUERIES), on_cuda.predict_proba(QUERIES), 1e-2)
