"""Our towers against transformers', from files and strings to features."""

import json
import random

import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from reference import Reference, unit
from support import close, pixels_of
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

from shotfit.backbones import LowRank, huggingface, load_backbone, slots

SENTENCES = ["a photo of a Sea or Lake.", "plum", "a photo of a red-gold fox, 1.5 m."]
SIZES = [(48, 40), (31, 77), (301, 200), (32, 32)]

PICTURES = [tiny.picture((120, 90, 150), seed, size) for seed, size in enumerate(SIZES)]
SIGLIP = "google/siglip-base-patch16-224"


def opened(folder, precision="fp32"):
    return load_backbone(str(folder), device="cpu", precision=precision)


def features(backbone, pictures):
    texts = backbone.pack_template("{}", SENTENCES)
    return backbone.encode_images(pixels_of(backbone, pictures)), backbone.encode_texts(texts)


@torch.no_grad()
def check_against_transformers(name, pictures=PICTURES):
    backbone, model = opened(name), AutoModel.from_pretrained(name)
    processor = AutoImageProcessor.from_pretrained(name, backend="pil")
    ids = AutoTokenizer.from_pretrained(name)(
        [sentence.lower() for sentence in SENTENCES],
        padding="max_length",
        max_length=backbone.max_tokens,
        return_tensors="pt",
    ).input_ids
    images, texts = features(backbone, pictures)
    close(
        images, model.get_image_features(**processor(pictures, return_tensors="pt")).pooler_output
    )
    close(texts, model.get_text_features(ids).pooler_output)
    assert backbone.scale == pytest.approx(model.logit_scale.exp().item())


def test_tiny_backbones_match_transformers(either):
    check_against_transformers(either)


def test_clip_with_plain_gelu_matches_transformers(tmp_path):
    check_against_transformers(tiny.write_clip(tmp_path, activation="gelu"))


def test_an_image_size_that_the_patch_does_not_divide(tmp_path):
    check_against_transformers(tiny.write_clip(tmp_path, vision=tiny.VISION | {"image_size": 35}))


@pytest.mark.real
def test_real_siglip_matches_transformers():
    check_against_transformers(SIGLIP, PICTURES[2:3])


@pytest.mark.real
def test_real_siglip_keeps_its_direction_in_bf16():
    from sklearn.datasets import load_sample_image

    photo = [Image.fromarray(load_sample_image("flower.jpg"))]
    pairs = zip(
        features(opened(SIGLIP), photo), features(opened(SIGLIP, "bf16"), photo), strict=True
    )
    assert min(torch.cosine_similarity(*pair).min() for pair in pairs) > 0.999


@pytest.mark.real
@pytest.mark.slow
def test_real_siglip_2_matches_transformers():
    name = "google/siglip2-base-patch16-224"
    check_against_transformers(name, PICTURES[2:3])
    tokenize = opened(name).tokenize
    assert tokenize("a photo of a") + tokenize("Lake.", mid_sentence=True) == tokenize(
        "a photo of a lake."
    )


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_defaults_are_those_of_transformers(family, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
    (tmp_path / "preprocessor_config.json").write_text("{}")
    config, processor = (
        AutoConfig.from_pretrained(tmp_path),
        AutoImageProcessor.from_pretrained(tmp_path),
    )
    for side in "text", "vision":
        ours, theirs = (
            huggingface._tower("", {"model_type": family}, side),
            getattr(config, f"{side}_config"),
        )
        assert (ours.width, ours.depth, ours.heads, ours.activation, ours.eps) == (
            theirs.hidden_size,
            theirs.num_hidden_layers,
            theirs.num_attention_heads,
            theirs.hidden_act,
            theirs.layer_norm_eps,
        )
    settings = huggingface._processor_settings(tmp_path, family)
    ours = huggingface._preprocessing("", settings, family, range(224, 225))
    assert (ours.mean, ours.std) == (tuple(processor.image_mean), tuple(processor.image_std))
    assert (ours.resample, ours.short_side) == (processor.resample, processor.size.shortest_edge)


def test_taps_are_the_mean_tokens_of_hidden_states(either):
    backbone = opened(either)
    inputs = AutoImageProcessor.from_pretrained(either, backend="pil")(
        PICTURES, return_tensors="pt"
    )
    tower = AutoModel.from_pretrained(either).vision_model
    states = tower(**inputs, output_hidden_states=True).hidden_states
    tapped = backbone.encode_images(pixels_of(backbone, PICTURES), taps=(1, 3))[:, backbone.width :]
    close(tapped, torch.cat([states[1].mean(1), states[3].mean(1)], 1))


@pytest.mark.parametrize("budget", [1, 10**9], ids=["chunked", "whole"])
@pytest.mark.parametrize("seed", range(2))
def test_packed_texts_give_the_features_and_gradients_of_padded_ones(either, seed, budget):
    draw, backbone, reference = random.Random(seed), opened(either), Reference(either)
    torch.manual_seed(seed)
    backbone.budget.size = budget
    words = [*tiny.WORDS, "fox", "quick"]
    names = [" ".join(draw.choices(words, k=draw.randint(1, 6))) for _ in range(30)] + ["red"] * 2
    length = len(backbone.tokenize("a photo of a"))
    texts = backbone.pack([slots(length) + backbone.tokenize(f"{name}.") for name in names], names)
    contexts = torch.randn(2, length, 32, requires_grad=True)
    deep = torch.randn(1, length, 32, requires_grad=True)
    direction = torch.randn(2, len(names), backbone.width)

    ours = unit(backbone.encode_texts(texts, contexts, deep=deep))
    plain = torch.stack([reference.classes(names, [context, *deep]) for context in contexts])
    close(ours, plain)
    gradients = (torch.autograd.grad(x, (contexts, deep), direction) for x in (ours, plain))
    for pair in zip(*gradients, strict=True):
        close(*pair)


def test_clip_names_are_packed_behind_one_prefix(clip):
    names = ["red", "green", "blue", "gold"] * 25
    texts = opened(clip).pack_template("a photo of a {}.", names)
    assert texts.tokens.numel() < 3.5 * len(names)


def test_low_rank_updates_equal_merged_weights(either):
    torch.manual_seed(0)
    backbone, reference = opened(either), Reference(either)
    width, updates = backbone.image_width, {}
    for block in 0, 3:
        attention = reference.model.vision_model.encoder.layers[block].self_attn
        updates[block] = {}
        for name in "q_proj", "k_proj", "v_proj", "out_proj":
            change = LowRank(torch.randn(2, width) / 5, torch.randn(width, 2) / 5)
            updates[block][name[0]] = change
            getattr(attention, name).weight += change.up @ change.down
    pixels = pixels_of(backbone, PICTURES)
    merged = reference.images(pixels, backbone.preprocessing)
    close(unit(backbone.encode_images(pixels, updates=updates)), merged)


def test_chunks_replay_their_dropout(clip):
    """The gradient must be that of the very function whose value was computed."""
    backbone = opened(clip)
    backbone.budget.size = 1
    pixels, width = pixels_of(backbone, PICTURES), backbone.image_width
    down, up = torch.from_numpy(np.random.RandomState(0).randn(2, 1, width)).float() / 4

    def value(gain):
        torch.manual_seed(0)
        updates = {1: {"v": LowRank(down, gain * up.T, dropout=0.5)}}
        return backbone.encode_images(pixels, updates=updates)[:, 0].sum()

    gain = torch.tensor(1.0, requires_grad=True)
    (slope,) = torch.autograd.grad(value(gain), gain)
    assert slope.item() == pytest.approx((value(1.01) - value(0.99)).item() / 0.02, rel=0.02)
