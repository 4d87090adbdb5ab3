"""What every method must do, on both families of backbone."""

import dataclasses

import numpy as np
import pytest
import torch
from support import IMAGES, LABELS, QUERIES, batch_for, close, fitted, model_of, spy

import shotfit
from shotfit.backbones import Backbone, load_backbone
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
    "tip-f": Tip(epochs=2),
    "lora-text": LoRA(towers="text", matrices="vo", blocks="top"),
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


@pytest.fixture(scope="module")
def classifier(method, either):
    return fitted(method, either)


def test_probabilities_are_a_distribution_over_sorted_classes(classifier):
    probabilities = classifier.predict_proba(QUERIES)
    assert list(classifier.classes_) == ["blue", "green", "red"]
    assert probabilities.shape == (len(QUERIES), 3)
    assert probabilities.min() >= 0
    close(probabilities.sum(1), np.ones(len(QUERIES)), 1e-9)


def test_every_option_is_settled(classifier):
    assert None not in dataclasses.astuple(classifier.method_)


def test_an_image_does_not_depend_on_its_neighbours(classifier):
    alone = classifier.set_params(cache=False).predict_proba(QUERIES[3:4])
    close(alone[0], classifier.predict_proba(QUERIES)[3])


def test_a_saved_model_gives_the_same_probabilities(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    assert loaded.method_ == classifier.method_
    close(loaded.predict_proba(QUERIES), classifier.predict_proba(QUERIES), 1e-5)


def test_predicting_with_fixed_texts_needs_no_text_tower(classifier, tmp_path, monkeypatch):
    classifier.save(tmp_path / "model")
    used = spy(monkeypatch, Backbone, "encode_texts")
    shotfit.load(tmp_path / "model").predict(QUERIES)
    assert bool(used) == classifier.method_.traits.text_per_image


def test_a_seed_repeats(method, either, tmp_path):
    for name in "first", "second":
        torch.manual_seed(len(name))
        fitted(method, either, cache=False, random_state=7).save(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_the_backbone_is_untouched(classifier, either):
    used, fresh = (
        model_of(classifier).backbone,
        load_backbone(str(either), device="cpu", precision="fp32"),
    )
    for name, tensor in fresh._checkpoint.weights.items():
        assert torch.equal(used._checkpoint.weights[name], tensor)
    pixels = torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    assert torch.equal(used.encode_images(pixels), fresh.encode_images(pixels))


def test_new_classes_are_scored_or_refused(classifier):
    wider = ["red", "gold", "green", "blue"]
    if not classifier.method_.traits.new_classes:
        with pytest.raises(shotfit.ShotfitError, match=r"'gold'.*These methods can: .*cocoop"):
            classifier.with_classes(wider)
        return
    changed = classifier.with_classes(wider)
    assert list(changed.classes_) == ["blue", "gold", "green", "red"]
    assert changed.predict_proba(QUERIES)[:, 1].min() > 0
    assert len(classifier.classes_) == 3


def test_fewer_classes_keep_their_order_of_preference(classifier):
    whole = classifier.predict_proba(QUERIES)
    part = classifier.with_classes(["red", "blue"]).predict_proba(QUERIES)
    is_clear = abs(np.log(whole[:, 0] / whole[:, 2])) > 0.5
    assert ((part[:, 0] > part[:, 1]) == (whole[:, 0] > whole[:, 2]))[is_clear].all()
    assert part.shape[1] == 2


def test_the_paper_recipe_runs(method, clip):
    assert set(fitted(method, clip, recipe="paper").predict(QUERIES)) <= set(LABELS)


def test_bf16_stays_close_and_learned_tensors_stay_fp32(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    halved = shotfit.load(tmp_path / "model", device="cpu", precision="bf16")
    close(halved.predict_proba(QUERIES), classifier.predict_proba(QUERIES), 0.1)
    assert all(p.dtype == torch.float32 for p in model_of(halved).parameters())


TRAINED = {name: m for name, m in EVERY.items() if isinstance(m, Trained) and m.epochs != 0}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("trained", TRAINED.values(), ids=TRAINED)
def test_training_lowers_the_loss(trained, siglip, precision):
    def loss(epochs):
        settings = dataclasses.replace(trained, epochs=epochs)
        model = model_of(fitted(brief(settings), siglip, precision=precision))
        batch = batch_for(model)
        logits = model.logits(model.batch_features(batch))
        return torch.nn.functional.cross_entropy(logits, batch.targets)

    assert loss(6) < loss(0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_model_fitted_on_cuda_opens_on_the_cpu(method, either, tmp_path):
    on_cuda = fitted(method, either, IMAGES, LABELS, device="cuda")
    on_cuda.save(tmp_path / "model")
    on_cpu = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    close(on_cpu.predict_proba(QUERIES), on_cuda.predict_proba(QUERIES), 1e-2)
