"""The stages and the softening that the fast recipe adds to the papers' methods."""

import dataclasses

import pytest
import torch
from support import IMAGES, batch_for, close, fitted, model_of, pixels_of, spy
from torch.nn import functional as F

from shotfit.methods import IVLP, CoCoOp, CoOp, MaPLe, PromptSRC
from shotfit.methods.fast import WarmedModel

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


@pytest.mark.parametrize(("kind", "softening"), [(IVLP, 4), (MaPLe, 4), (PromptSRC, 2)])
def test_the_paper_recipe_has_neither(clip, kind, softening):
    paper, fast = (fitted(kind(epochs=1), clip, recipe=r).method_ for r in ("paper", "fast"))
    assert (paper.warm_epochs, paper.settle_epochs, paper.softening) == (0, 0, 1)
    assert (fast.warm_epochs, fast.settle_epochs, fast.softening) == (20, 40, softening)


def test_promptsrc_holds_the_text_side_as_published_on_clip_alone(clip, siglip):
    """tests/revisions.py tries `fast` on SigLIP. So count a change on CLIP in revisions.json."""
    settled = (fitted(PromptSRC(epochs=0, templates=1), own).method_ for own in (clip, siglip))
    weights = [(m.text_weight, m.image_weight, m.logit_weight, m.softening) for m in settled]
    assert weights == [(25, 2, 1, 2), (5, 2, 0.2, 4)]


def test_softening_divides_the_logits_in_the_loss_alone(clip):
    plain, soft = (model_of(fitted(MaPLe(epochs=0, softening=s), clip)) for s in (1, 4))
    batch = batch_for(plain)
    logits = plain.logits(plain.batch_features(batch))
    close(soft.logits(soft.batch_features(batch)), logits, 0)
    close(soft.loss(batch), F.cross_entropy(logits / 4, batch.targets))


def test_warming_is_coop_on_the_plain_views(clip):
    warmed = fitted(IVLP(epochs=0, warm_epochs=3, depth=1, softening=1), clip)
    coop = fitted(CoOp(epochs=3, views=1, length=warmed.method_.length), clip)
    close(model_of(warmed).vectors, model_of(coop).vectors)


def test_the_meta_net_waits_while_the_context_warms(clip):
    cold, warm = (model_of(fitted(CoCoOp(epochs=0, warm_epochs=n), clip)) for n in (0, 3))
    changed = [
        name
        for name, value in warm.state_dict().items()
        if not value.equal(cold.state_dict()[name])
    ]
    assert changed == ["vectors"]


def test_settling_trains_on_the_prompted_image_features(clip, monkeypatch):
    stages = spy(monkeypatch, WarmedModel, "train_text")
    model = model_of(fitted(IVLP(epochs=1, warm_epochs=0, settle_epochs=1), clip))
    ((_, _, images),) = stages
    close(images, model.image_features(pixels_of(model.backbone, IMAGES)))


@pytest.mark.parametrize(
    "method",
    [
        IVLP(),
        MaPLe(),
        MaPLe(coupling="image-to-text"),
        MaPLe(shared_map=True, progressive=True, independent=1),
        PromptSRC(templates=1),
    ],
    ids=repr,
)
def test_settling_trains_the_text_side_and_holds_the_image_prompts(clip, method):
    before, after = (
        model_of(
            fitted(dataclasses.replace(method, epochs=2, warm_epochs=0, settle_epochs=n), clip)
        )
        for n in (0, 5)
    )
    close(after.image_prompts(), before.image_prompts(), 1e-5)
    assert not torch.allclose(after.class_features(), before.class_features(), atol=1e-3)
