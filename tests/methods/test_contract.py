"""What every method must do, on both families of backbone."""

import dataclasses

import pytest
import torch
from support import IMAGES, LABELS, QUERIES, batch_for, close, fitted, model_of, spy

import shotfit
from shotfit.backbones import Backbone
from shotfit.extend import check_contract
from shotfit.methods import CVTE, IVLP, CoOp, LoRA, MaPLe, ProGrad, PromptSRC, Tip
from shotfit.methods.registry import METHODS
from shotfit.training.loop import Trained

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

VARIANTS = {
    "coop-specific": CoOp(class_specific=True, position="middle"),
    "coop-front": CoOp(position="front", length=3, init=""),
    "deep-language": IVLP(image_length=0),
    "deep-vision": IVLP(length=0),
    "maple-reversed": MaPLe(coupling="image-to-text"),
    "promptsrc-cosine": PromptSRC(matching="cosine", aggregation="exponential", templates=2),
    "prograd-distill": ProGrad(distill=True),
    "cvte-attention": CVTE(adapter="attention", use_ratios=False),
    "cvte-unfused": CVTE(attention="none"),
    "coop+vte": CVTE(text="coop"),
    "coop+cvte": CVTE(text="both"),
    "tip-f": Tip(epochs=2, alpha=1.0, beta=5.5),
    "lora-text": LoRA(towers="text", matrices="vo", blocks="top", lr=0.05),
}
EVERY = {name: kind() for name, kind in METHODS.items()} | VARIANTS


def brief(method):
    cheap = {"epochs": 2, "warm_epochs": 2, "settle_epochs": 2, "templates": 2}
    return method.filled(
        {key: value for key, value in cheap.items() if key in method.option_names()}
    )


@pytest.fixture(scope="module", params=EVERY.values(), ids=EVERY)
def method(request):
    return brief(request.param)


def test_the_contract_is_kept(method, either):
    check_contract(method, either)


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


TRAINED = {name: m for name, m in EVERY.items() if isinstance(m, Trained) and m.epochs != 0}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("trained", TRAINED.values(), ids=TRAINED)
def test_training_lowers_the_loss(trained, clip, precision):
    def loss(epochs):
        settings = dataclasses.replace(trained, epochs=epochs)
        model = model_of(fitted(brief(settings), clip, precision=precision))
        batch = batch_for(model, IMAGES, LABELS)
        logits = model.logits(model.batch_features(batch))
        return torch.nn.functional.cross_entropy(logits, batch.targets)

    assert loss(15) < loss(0) - 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_model_fitted_on_cuda_opens_on_the_cpu(method, either, tmp_path):
    on_cuda = fitted(method, either, IMAGES, LABELS, device="cuda")
    on_cuda.save(tmp_path / "model")
    on_cpu = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    close(on_cpu.predict_proba(QUERIES), on_cuda.predict_proba(QUERIES), 1e-2)
