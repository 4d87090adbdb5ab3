"""The invariants of the prompt-learning methods."""

import dataclasses
import types

import pytest
import torch
from support import batch_for, close, fitted, logits_of, model_of, pixels_of

from shotfit import ShotfitError
from shotfit.backbones import slots
from shotfit.backbones.checkpoint import TowerShape
from shotfit.methods import CVTE, IVLP, CoCoOp, CoOp, KgCoOp, LoRA, MaPLe, ProGrad, PromptSRC
from shotfit.methods.prograd import opposing_part

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

VIT_B16 = types.SimpleNamespace(
    width=512,
    image_width=768,
    text_shape=TowerShape(512, 12, 8, "", 0),
    image_shape=TowerShape(768, 12, 12, "", 0),
    device="cpu",
    prompt_scale=0.02,
    tokenize=str.split,
)


def published(method, shots=16):
    task = types.SimpleNamespace(
        backbone=VIT_B16,
        recipe="paper",
        shots=shots,
        templates=["a photo of a {}."],
        epochs_for=lambda steps, batch_size: steps,
    )
    return method.filled(method.defaults(task))


@pytest.mark.parametrize(
    ("method", "count"),
    [
        (CoOp(), 8_192),
        (CoCoOp(), 35_360),
        (IVLP(image_length=0), 24_576),
        (IVLP(length=0), 73_728),
        (IVLP(length=2, image_length=2, depth=12), 30_720),
        (MaPLe(), 3_555_072),
        (MaPLe(depth=3), 1_185_024),
        (MaPLe(shared_map=True), 9 * 1_024 + 393_984),
        (CoCoOp(meta_width=3466), 3_555_210),
        (PromptSRC(), 46_080),
        (KgCoOp(), 2_048),
        (CVTE(), 1_314_051),
        (LoRA(), 184_320),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_published_parameter_counts(method, count):
    model = published(method).build(VIT_B16, ["a", "b"], ["{}"])
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.parametrize(
    ("method", "shots", "recipe"),
    [
        (CoOp(), 1, (0.002, 32, 50)),
        (CoOp(), 4, (0.002, 32, 100)),
        (CoOp(), 8, (0.002, 32, 200)),
        (CoCoOp(), 16, (0.002, 1, 10)),
        (MaPLe(), 16, (0.0035, 4, 5)),
        (PromptSRC(), 16, (0.0025, 4, 20)),
        (CVTE(), 16, (1e-4, 32, 200)),
    ],
)
def test_published_recipes(method, shots, recipe):
    settled = published(method, shots)
    assert (settled.lr, settled.batch_size, settled.epochs) == recipe


@pytest.mark.parametrize(
    "method",
    [CoOp(), CoOp(class_specific=True), CoOp(length=2), KgCoOp(), ProGrad(), LoRA(), CVTE()],
    ids=repr,
)
def test_zero_steps_give_zero_shot(method, either):
    untrained = fitted(dataclasses.replace(method, epochs=0), either)
    close(logits_of(untrained), logits_of(fitted("zeroshot", either)))


def test_a_context_starts_from_the_users_template(either):
    template = "a plum of {}, a lake."
    untrained = fitted(CoOp(epochs=0), either, template=template)
    close(logits_of(untrained), logits_of(fitted("zeroshot", either, template=template)))


@pytest.mark.parametrize(
    ("position", "template"), [("middle", "a photo {} of a."), ("front", "{} a photo of a.")]
)
def test_class_positions(clip, position, template):
    untrained = fitted(CoOp(epochs=0, position=position), clip)
    close(logits_of(untrained), logits_of(fitted("zeroshot", clip, template=template)))


def test_each_class_reads_only_its_own_context(either):
    model = model_of(fitted(CoOp(epochs=0, class_specific=True), either)).requires_grad_(True)
    (gradient,) = torch.autograd.grad(model.class_features()[1, 0], model.vectors)
    assert gradient.flatten(1).any(1).tolist() == [False, True, False]


def test_cocoop_is_coop_only_without_its_meta_net(either):
    coop = logits_of(fitted(CoOp(epochs=0), either))
    close(logits_of(fitted(CoCoOp(epochs=0, meta_init=0), either)), coop)
    assert (logits_of(fitted(CoCoOp(epochs=0), either)) - coop).abs().max() > 1e-3


SAME = {"epochs": 3, "length": 4, "lr": 0.01, "batch_size": 4, "init": "a photo of a"}


@pytest.mark.parametrize(
    "method",
    [KgCoOp(weight=0, **SAME), ProGrad(weight=0, **SAME), IVLP(depth=1, image_length=0, **SAME)],
    ids=lambda method: method.name,
)
def test_without_its_idea_a_method_trains_as_coop(method, either):
    close(logits_of(fitted(method, either)), logits_of(fitted(CoOp(**SAME), either)))


def test_promptsrc_without_its_regularisers_trains_as_ivlp(either):
    weights = {"text_weight": 0, "image_weight": 0, "logit_weight": 0, "templates": 1}
    bare = fitted(PromptSRC(aggregation="none", **weights, **SAME), either)
    plain = fitted(IVLP(softening=bare.method_.softening, **SAME), either)
    close(logits_of(bare), logits_of(plain), 1e-3)


def test_one_sided_prompts_leave_the_other_tower_alone(either):
    frozen = model_of(fitted("zeroshot", either))
    pixels = pixels_of(frozen.backbone)
    language = model_of(fitted(IVLP(image_length=0, epochs=2), either))
    vision = model_of(fitted(IVLP(length=0, epochs=2), either))
    assert torch.equal(language.image_features(pixels), frozen.image_features(pixels))
    assert torch.equal(vision.class_features(), frozen.class_features())
    assert not torch.allclose(vision.image_features(pixels), frozen.image_features(pixels))


def test_a_long_deep_context_is_random_and_keeps_no_words(clip):
    model = model_of(fitted(IVLP(length=5, epochs=0), clip, recipe="paper"))
    assert model.sentence(0, "red") == slots(5) + model.backbone.tokenize("red.")


def test_a_depth_beyond_the_tower_is_refused(clip):
    with pytest.raises(ShotfitError, match="depth of 4 is more than the 3 blocks"):
        fitted(MaPLe(depth=4), clip)


def test_shallow_maple_starts_with_zero_shot_texts_but_not_images(either):
    frozen, maple = (model_of(fitted(m, either)) for m in ("zeroshot", MaPLe(depth=1, epochs=0)))
    pixels = pixels_of(frozen.backbone)
    close(maple.class_features(), frozen.class_features())
    features = maple.requires_grad_(True).image_features(pixels)
    assert not torch.allclose(features, frozen.image_features(pixels), atol=1e-3)
    assert torch.autograd.grad(features.sum(), maple.vectors)[0].any()


def test_maples_later_maps_start_as_copies(clip):
    first, second, third = model_of(fitted(MaPLe(depth=3, epochs=0), clip)).maps
    assert torch.equal(second.weight, third.weight)
    assert not torch.equal(first.weight, second.weight)


def test_every_block_can_start_from_the_words(clip):
    model = model_of(fitted(MaPLe(depth=3, epochs=0, deep_words=True), clip))
    words = model.backbone.embed(model.backbone.tokenize("a photo of a"))
    close(model.deep_text(), torch.stack([words, words]))


def test_ablations_that_cannot_be_combined_are_refused():
    with pytest.raises(ShotfitError, match="only with the text-to-image"):
        MaPLe(coupling="image-to-text", shared_map=True)
    with pytest.raises(ShotfitError, match="length above 0 to be progressive"):
        IVLP(length=0, progressive=True)


def test_gaussian_epoch_weights():
    weights = published(PromptSRC()).epoch_weights()
    close(weights[13:16], [0.2420, 0.3989, 0.2420])
    halved = published(PromptSRC(epochs=10))
    assert (halved.mean, halved.deviation) == (7.5, 0.5)
    assert PromptSRC(epochs=3, mean=500, deviation=0.01).epoch_weights().tolist() == [0, 0, 1]


def test_exponential_epoch_weights():
    weights = PromptSRC(epochs=3, aggregation="exponential", decay=0.5).epoch_weights()
    close(weights, [1 / 7, 2 / 7, 4 / 7])


def test_aggregation_averages_the_epochs_and_trains_on_from_the_live_prompts(clip):
    def prompts(epochs, aggregation):
        method = PromptSRC(
            epochs=epochs,
            aggregation=aggregation,
            schedule="constant",
            templates=1,
            settle_epochs=0,
        )
        return model_of(fitted(method, clip)).image_vectors

    close(prompts(2, "uniform"), (prompts(1, "none") + prompts(2, "none")) / 2, 1e-6)


@pytest.mark.parametrize("matching", ["l1", "mse", "cosine"])
def test_promptsrc_adds_nothing_when_it_equals_its_teacher(clip, matching):
    method = PromptSRC(epochs=0, depth=1, image_length=0, templates=1, matching=matching)
    model = model_of(fitted(method, clip))
    batch = batch_for(model)
    plain = torch.nn.functional.cross_entropy(model.logits(batch.frozen()), batch.targets)
    close(model.loss(batch), plain)


def test_prograd_starts_from_zeros_then_words_and_survives_equalling_its_teacher(clip):
    model = model_of(fitted(ProGrad(epochs=0), clip, recipe="paper"))
    assert not model.vectors[:12].any()
    close(model.vectors[12:], model.backbone.embed(model.backbone.tokenize("a photo of a")))
    assert not opposing_part(torch.ones(3), torch.zeros(3)).any()
    assert not opposing_part(torch.ones(3), torch.full((3,), -1e-9)).any()


def test_a_loss_that_is_not_finite_stops_with_advice(clip):
    with pytest.raises(ShotfitError, match=r"not finite.*with lr="):
        fitted(CoOp(lr=1e37, epochs=5), clip)


@pytest.mark.parametrize(
    ("method", "held"),
    [
        (CoCoOp(meta_lr=0), "meta"),
        (MaPLe(coupling_lr=0), "maps"),
        (IVLP(image_lr=0), "image_vectors"),
        (IVLP(image_lr=0, length=0), "image_vectors"),
        (CVTE(text="coop", context_lr=0), "vectors"),
    ],
    ids=["cocoop", "maple", "ivlp", "deep vision", "cvte"],
)
def test_a_rate_of_its_own_reaches_its_parameters_alone(clip, method, held):
    before, after = (
        model_of(fitted(dataclasses.replace(method, epochs=n, lr=0.1), clip, recipe="paper"))
        for n in (0, 2)
    )
    start = dict(before.named_parameters())
    moved = {name for name, value in after.named_parameters() if not value.equal(start[name])}
    assert not any(name.startswith(held) for name in moved)
    assert bool(moved) == any(not name.startswith(held) for name in start)
