"""Inserted tokens, copied weights and cached lower blocks, against transformers' own layers."""

import pytest
import torch
from reference import Reference, unit
from support import close, pixels_of, spy

from shotfit import ShotfitError
from shotfit.backbones import Inserted, LowRank, PackedTexts, lanes, load_backbone, slots

NAMES = ["red", "sea lake", "gold plum fox", "blue"]
TEMPLATE = "a photo of a {}."


@pytest.fixture
def backbone(either):
    torch.manual_seed(0)
    return load_backbone(str(either), device="cpu", precision="fp32")


def same_with_gradients(ours, plain, own_inputs, plain_inputs):
    close(ours, plain)
    direction = torch.randn_like(plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours, own_inputs, direction, materialize_grads=True),
        torch.autograd.grad(plain, plain_inputs, direction, materialize_grads=True),
        atol=2e-4,
        rtol=1e-3,
    )


@pytest.mark.parametrize("layout", [{}, {"share_prefix": False}, {"apart": True}], ids=str)
@pytest.mark.parametrize(("block", "blocks"), [(0, 1), (1, 2)])
def test_tokens_inserted_into_texts(backbone, either, block, blocks, layout):
    tokens = torch.randn(blocks, 3, backbone.text_shape.width, requires_grad=True)
    texts = backbone.lower_texts(backbone.pack_template(TEMPLATE, NAMES, **layout), block)
    ours = unit(backbone.encode_texts(texts, inserted=Inserted(block, tokens)))
    plain = Reference(either).classes(NAMES, inserted=dict(enumerate(tokens, block)))
    same_with_gradients(ours, plain, tokens, tokens)


def test_inserted_tokens_beside_deep_prompts(backbone, either):
    length, width = len(backbone.tokenize("a photo of a")), backbone.text_shape.width
    prompts, tokens = torch.randn(3, length, width), torch.randn(1, 2, width)
    texts = backbone.pack([slots(length) + backbone.tokenize(f"{n}.") for n in NAMES], NAMES)
    ours = backbone.encode_texts(texts, prompts[0], deep=prompts[1:], inserted=Inserted(1, tokens))
    close(unit(ours), Reference(either).classes(NAMES, prompts, inserted={1: tokens[0]}))


@pytest.mark.parametrize(("block", "blocks", "budget"), [(0, 1, 10**9), (2, 2, 1)])
def test_tokens_inserted_into_images(backbone, either, block, blocks, budget):
    backbone.budget.size, pixels = budget, pixels_of(backbone)
    tokens = torch.randn(blocks, 3, backbone.image_width, requires_grad=True)
    rows = backbone.encode_images(pixels, inserted=Inserted(block, tokens))
    states = backbone.lower_images(pixels, block)
    close(backbone.encode_images(states, inserted=Inserted(block, tokens)), rows, 1e-6)
    ours = torch.cat([unit(rows[:, : backbone.width]), rows[:, backbone.width :]], 1)
    pooled, last = Reference(either).images_with(
        dict(enumerate(tokens, block)), pixels, backbone.preprocessing
    )
    same_with_gradients(ours, torch.cat([pooled, last.flatten(1)], 1), tokens, tokens)


@pytest.mark.parametrize("part", ["", "norm", "k_proj.weight", "fc1", "layers.2."])
def test_copied_weights_equal_a_model_that_has_them(backbone, either, part):
    every = [*backbone.weight_names("image"), *backbone.weight_names("text")]
    copy, reference = backbone.copy_weights([n for n in every if part in n]), Reference(either)
    pixels, texts = pixels_of(backbone), backbone.pack_template(TEMPLATE, NAMES)

    def ours(weights):
        images = backbone.encode_images(pixels, weights=weights)
        return unit(torch.cat([images, backbone.encode_texts(texts, weights=weights)]))

    def plain():
        images = reference.images(pixels, backbone.preprocessing)
        return torch.cat([images, reference.classes(NAMES)])

    before = ours(None)
    for parameter in copy.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    assert not reference.model.load_state_dict(copy.state_dict(), strict=False).unexpected_keys
    theirs = [reference.model.get_parameter(name).requires_grad_() for name in copy.state_dict()]
    same_with_gradients(ours(copy), plain(), list(copy.parameters()), theirs)

    # Once it is no longer trained its towers are kept, but only until a weight is edited.
    close(ours(copy.requires_grad_(False)), plain())
    copy.load_state_dict(backbone.copy_weights(list(copy.state_dict())).state_dict())
    close(ours(copy), before, 1e-6)
    assert torch.equal(ours(None), before)


def test_the_names_are_all_of_transformers_but_the_scale(backbone, either):
    names = {*backbone.weight_names("image"), *backbone.weight_names("text")}
    assert names == {n for n, _ in Reference(either).model.named_parameters() if "logit" not in n}
    with pytest.raises(ShotfitError, match=r"Did you mean 'vision_model\.post_layernorm\.bias'"):
        backbone.copy_weights(["vision_model.post_layernorm.bais"])


def test_lower_blocks_give_the_hidden_states_of_transformers(backbone, either):
    pixels, reference = pixels_of(backbone), Reference(either)
    mean, std = torch.tensor(backbone.preprocessing.mean), torch.tensor(backbone.preprocessing.std)
    inputs = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
    states = reference.model.vision_model(inputs, output_hidden_states=True).hidden_states
    close(backbone.lower_images(pixels, 2).tokens, states[2])
    backbone.uses_lanes = True
    close(backbone.lower_images(pixels, 3).tokens, states[3])


@pytest.mark.parametrize("apart", [False, True])
def test_texts_can_be_chosen_and_joined(backbone, apart):
    texts = backbone.pack_template(TEMPLATE, NAMES, apart=apart)
    others = backbone.pack_template("{}", ["green", "a photo of a sea"] * 40)
    features, numbers = backbone.encode_texts(texts), torch.tensor([2, 0])
    close(backbone.encode_texts(backbone.lower_texts(texts, 2).chosen(numbers)), features[numbers])
    close(
        backbone.encode_texts(PackedTexts.joined([others, texts])),
        torch.cat([backbone.encode_texts(others), features]),
    )


def test_a_change_to_a_block_that_is_skipped_is_refused(backbone):
    states, width = backbone.lower_images(pixels_of(backbone), 2), backbone.image_width
    for change in (
        {"prompts": torch.zeros(1, 1, width)},
        {"taps": (2,)},
        {"updates": {1: {"q": LowRank(torch.zeros(1, width), torch.zeros(width, 1))}}},
        {"inserted": Inserted(1, torch.zeros(1, 1, width))},
        {"weights": backbone.copy_weights(backbone.weight_names("image", 1))},
    ):
        with pytest.raises(ShotfitError, match="image tower starts at block 2"):
            backbone.encode_images(states, **change)
    texts = backbone.lower_texts(backbone.pack([slots(1)], [""]), 1)
    with pytest.raises(ShotfitError, match="text tower starts at block 1"):
        backbone.encode_texts(texts, torch.zeros(1, backbone.text_shape.width))
    with pytest.raises(ShotfitError, match="blocks 0 to 3, and no block 4"):
        backbone.encode_images(states, inserted=Inserted(3, torch.zeros(2, 1, width)))


@pytest.mark.parametrize(("count", "contexts", "shares"), [(2, 2, 2), (3, 5, 3), (7, 1, 0)])
def test_a_context_gets_the_same_gradient_in_lanes(backbone, monkeypatch, count, contexts, shares):
    names = [f"{first} {second}" for first in NAMES for second in NAMES]
    texts = backbone.pack([slots(2) + backbone.tokenize(name) for name in names], names)
    context = torch.randn(contexts, 2, backbone.text_shape.width, requires_grad=True)
    plain = backbone.encode_texts(texts, context)
    backbone.uses_lanes = True
    monkeypatch.setattr(lanes, "lane_count", lambda: count)
    spread = spy(monkeypatch, lanes, "side_by_side")
    ours = backbone.encode_texts(texts, context)
    assert [len(parts) for _, parts in spread] == ([shares] if shares else [])
    same_with_gradients(ours, plain, [context], [context])


def test_deep_prompts_keep_their_gradient_where_there_are_lanes(backbone, monkeypatch):
    texts = backbone.pack([slots(2) + backbone.tokenize(name) for name in NAMES], NAMES)
    prompts = [torch.randn(2, 2, backbone.text_shape.width, requires_grad=True) for _ in range(2)]
    plain = backbone.encode_texts(texts, prompts[0], deep=prompts[1])
    backbone.uses_lanes = True
    monkeypatch.setattr(lanes, "lane_count", lambda: 2)
    ours = backbone.encode_texts(texts, prompts[0], deep=prompts[1])
    same_with_gradients(ours, plain, prompts, prompts)
