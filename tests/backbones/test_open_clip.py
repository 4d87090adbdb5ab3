"""open_clip's format in our towers, against open_clip itself."""

import json
import os
import shutil
import sys

import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from support import IMAGES, LABELS, QUERIES, close, fitted, pixels_of

import shotfit
from shotfit import ShotfitError
from shotfit.backbones import hub, load_backbone
from shotfit.backbones.open_clip import OPENAI
from shotfit.methods import CoOp

open_clip = pytest.importorskip("open_clip")

TEXT = {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 2}
VIT = {"image_size": 32, "layers": 2, "width": 24, "head_width": 8, "patch_size": 8}
RESNET = {"image_size": 64, "layers": [1, 2, 1, 1], "width": 8, "patch_size": None}
SQUASHED = {"resize_mode": "squash", "interpolation": "bilinear", "mean": [0.5, 0.4, 0.3]}
NAMES = ("Red fox", "caf\u00e9\u2019s \ufb01n &amp; A-10", "梅枝上的喜鹊", "ΟΔΟΣ  1.5 😀")


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    theirs, folder = open_clip.SimpleTokenizer(), tmp_path_factory.mktemp("vocabulary")
    tokens = [*list(theirs.encoder)[:-2], "<|startoftext|>", "<|endoftext|>"]
    vocab = {token: number for number, token in enumerate(tokens)}
    transformers.CLIPTokenizer(vocab=vocab, merges=list(theirs.bpe_ranks)).save_pretrained(folder)
    return folder / "tokenizer.json"


def write(folder, vocabulary, vision, pixels=None, **more):
    """A tiny random model as the hub holds one, beside timm's config. Gives open_clip's own."""
    config = {"embed_dim": 24, "vision_cfg": vision, "text_cfg": TEXT, **more}
    torch.manual_seed(0)
    kind = open_clip.CustomTextCLIP if more.pop("custom_text", False) else open_clip.CLIP
    model = kind(24, vision, TEXT, **more).eval()
    for name, tensor in model.state_dict().items():  # no norm or bias is left neutral
        if tensor.ndim == 1:
            tensor.uniform_(*(0.5, 1.5) if name.endswith(("weight", "var")) else (-0.2, 0.2))
    whole = {"model_cfg": config, "preprocess_cfg": pixels or {}}
    (folder / "open_clip_config.json").write_text(json.dumps(whole))
    (folder / "config.json").write_text('{"architecture": "for timm"}')
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    shutil.copy(vocabulary, folder)
    return model


@torch.no_grad()
def check(name, model, preprocess, pictures=QUERIES):
    backbone = load_backbone(str(name), device="cpu", precision="fp32").like_torchvision
    expected = model.encode_image(torch.stack([preprocess(image) for image in pictures]))
    close(backbone.encode_images(pixels_of(backbone, pictures)), expected)
    tokens = open_clip.tokenize(list(NAMES))
    close(backbone.encode_templates(("{}",), NAMES)[0], model.encode_text(tokens))
    for text, row in zip(NAMES, tokens.tolist(), strict=True):
        ours = [*backbone.tokenizer.start, *backbone.tokenize(text), backbone.tokenizer.end]
        assert ours + [0] * (77 - len(ours)) == row
    assert backbone.scale == pytest.approx(float(model.logit_scale.exp()))
    return backbone


@pytest.mark.parametrize(
    ("vision", "pixels", "more"),
    [
        (VIT, {}, {"quick_gelu": True}),
        (VIT | {"mlp_ratio": 2, "final_ln_after_pool": True}, SQUASHED, {"custom_text": True}),
        (RESNET, {}, {"quick_gelu": True}),
    ],
    ids=["openai", "other", "resnet"],
)
def test_a_folder_matches_and_needs_no_extra(
    tmp_path, vocabulary, monkeypatch, vision, pixels, more
):
    model = write(tmp_path, vocabulary, vision, pixels, **more)
    preprocess = open_clip.image_transform(vision["image_size"], False, **pixels)
    monkeypatch.setitem(sys.modules, "open_clip", None)
    check(tmp_path, model, preprocess)


@pytest.mark.real
@pytest.mark.parametrize("architecture", ["ViT-B-16", "RN50"])
def test_openais_weights_match(shared, architecture):
    name = f"open_clip:{architecture}/openai"
    ours = load_backbone(name, device="cpu")
    folder = hub.cache_folder(ours.name) / "snapshots" / ours.revision
    model, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    pictures = [Image.open(path) for path in sorted(shared.glob("flowers/test/*/*"))[::300]]
    check(name, model.eval(), preprocess, pictures)


def test_the_names_of_openais_models_lead_where_open_clips_do():
    for architecture, place in OPENAI.items():
        assert open_clip.get_pretrained_cfg(architecture, "openai")["hf_hub"] == f"{place}/"


@pytest.fixture(scope="module")
def resnet(tmp_path_factory, vocabulary):
    write(folder := tmp_path_factory.mktemp("resnet"), vocabulary, RESNET, quick_gelu=True)
    return folder


@pytest.fixture
def copy(resnet, tmp_path):
    return shutil.copytree(resnet, tmp_path / "copy")


def test_a_bare_weights_file_is_the_same_backbone(tmp_path, vocabulary):
    model = write(tmp_path, vocabulary, RESNET, quick_gelu=True)
    config = json.loads((tmp_path / "open_clip_config.json").read_text())["model_cfg"]
    (tmp_path / "RNtiny-quickgelu.json").write_text(json.dumps(config))
    open_clip.add_model_config(tmp_path / "RNtiny-quickgelu.json")
    torch.save(model.state_dict(), file := tmp_path / "weights.pt")
    bare = check(f"open_clip:RNtiny-quickgelu/{file}", model, open_clip.image_transform(64, False))
    assert bare.fingerprint == load_backbone(str(tmp_path)).fingerprint


@pytest.mark.parametrize(
    ("section", "setting", "message"),
    [
        (
            "vision_cfg",
            {"timm_model_name": "convnext_base"},
            "image tower from timm.*convnext_base",
        ),
        ("text_cfg", {"hf_model_name": "xlm-roberta-base"}, "text tower from transformers"),
        ("vision_cfg", {"pool_type": "avg"}, "vision_cfg.pool_type = 'avg'"),
        ("vision_cfg", {"ls_init_value": 1e-5}, "vision_cfg.ls_init_value"),
        ("vision_cfg", {"image_size": [64, 32]}, r"image_size = \[64, 32\]"),
        ("text_cfg", {"no_causal_mask": True}, "text_cfg.no_causal_mask"),
        ("text_cfg", {"yet_to_be_invented": 3}, "text_cfg.yet_to_be_invented"),
    ],
)
def test_what_we_cannot_run_is_named(copy, section, setting, message):
    config = json.loads((file := copy / "open_clip_config.json").read_text())
    config["model_cfg"][section] |= setting
    file.write_text(json.dumps(config))
    with pytest.raises(ShotfitError, match=f"{message}.*cannot run"):
        load_backbone(str(copy))


@pytest.mark.parametrize(
    "file", ["open_clip_config.json", "open_clip_model.safetensors", "tokenizer.json"]
)
def test_a_cut_file_is_named(copy, file):
    os.truncate(copy / file, 20)
    with pytest.raises(ShotfitError, match=r"copy.* damaged"):
        load_backbone(str(copy)).tokenize("red")


@pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
@pytest.mark.parametrize("method", ["auto", CoOp(epochs=2)], ids=["auto", "coop"])
def test_a_resnet_fits_and_reloads(resnet, method, tmp_path):
    classifier = fitted(method, resnet)
    classifier.save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    close(loaded.predict_proba(QUERIES), classifier.predict_proba(QUERIES))


@pytest.mark.parametrize("method", ["maple", "ivlp", "promptsrc", "lora"])
def test_a_resnet_refuses_image_prompts_and_names_what_works(resnet, method):
    with pytest.raises(ShotfitError, match=r"is a ResNet.*works with auto, zeroshot, probe, coop"):
        shotfit.Classifier(method, backbone=resnet).fit(IMAGES, LABELS)


@pytest.mark.parametrize(
    ("name", "message"),
    [("open_clip:RN51/openai", "architecture 'RN51'"), ("open_clip:RN50/opnai", "mean 'openai'")],
)
def test_a_mistyped_name(name, message):
    with pytest.raises(ShotfitError, match=message):
        load_backbone(name)
