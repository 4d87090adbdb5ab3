import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from support import IMAGES, LABELS, QUERIES, close, fitted, pixels_of
from transformers import AutoModel

import shotfit
from shotfit import ShotfitError
from shotfit.backbones import load_backbone
from shotfit.methods import CoOp


@pytest.fixture
def copy(clip, tmp_path):
    return shutil.copytree(clip, tmp_path / "copy")


def test_every_way_of_storing_weights_has_one_fingerprint(clip, copy, tmp_path):
    weights = load_file(clip / "model.safetensors")
    (copy / "model.safetensors").unlink()
    sharded = shutil.copytree(copy, tmp_path / "sharded")
    ids = {"text_model.embeddings.position_ids": torch.arange(77)}
    torch.save(weights | ids, copy / "pytorch_model.bin")
    AutoModel.from_pretrained(clip).save_pretrained(sharded, max_shard_size="100KB")
    assert len(list(sharded.glob("*.safetensors"))) > 1
    assert len({load_backbone(str(folder)).fingerprint for folder in (clip, copy, sharded)}) == 1


def test_the_end_token_comes_from_the_tokenizer_not_an_old_config(clip, copy):
    config = json.loads((copy / "config.json").read_text())
    config["text_config"]["eos_token_id"] = 2
    (copy / "config.json").write_text(json.dumps(config))
    old, new = (load_backbone(str(folder)) for folder in (copy, clip))
    close(*(backbone.encode_templates(("{}",), ("red", "a lake")) for backbone in (old, new)))


def test_an_unsupported_model_is_named(copy):
    (copy / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ShotfitError, match=r"'bert' model.*CLIP, a SigLIP"):
        load_backbone(str(copy))


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "preprocessor_config.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 20)])
def test_a_damaged_backbone_is_named(copy, file, damage):
    damage(copy / file)
    with pytest.raises(ShotfitError, match="copy' is incomplete or damaged"):
        load_backbone(str(copy))


def test_a_backbone_without_its_tokenizer_is_refused(copy):
    for file in copy.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ShotfitError, match="tokenizer"):
        load_backbone(str(copy)).tokenize("red")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"device": "toaster"}, "'toaster' is not available"), ({"precision": "fp23"}, "mean 'fp32'")],
)
def test_wrong_hardware_settings(clip, settings, message):
    with pytest.raises(ShotfitError, match=message):
        load_backbone(str(clip), **settings)


def test_weights_in_torchs_old_format(clip, copy):
    (copy / "model.safetensors").unlink()
    weights, file = load_file(clip / "model.safetensors"), copy / "pytorch_model.bin"
    torch.save(weights, file, _use_new_zipfile_serialization=False)
    assert load_backbone(str(copy)).fingerprint == load_backbone(str(clip)).fingerprint
    for size in 2000, 10, 0:
        os.truncate(file, size)
        with pytest.raises(ShotfitError, match="incomplete or damaged"):
            load_backbone(str(copy))


def test_the_tokenizer_opens_from_a_folder_that_is_not_ascii(siglip, tmp_path, monkeypatch):
    def as_on_windows(model, path, load=SentencePieceProcessor.LoadFromFile):
        return load(model, path.encode("ascii", "replace").decode())

    expected = load_backbone(str(siglip)).tokenize("a red lake")
    monkeypatch.setattr(SentencePieceProcessor, "LoadFromFile", as_on_windows)
    home = shutil.copytree(siglip, tmp_path / "李明")
    assert load_backbone(str(home)).tokenize("a red lake") == expected


def test_a_copy_with_another_activation_has_the_same_weights_but_other_towers(clip, copy):
    config = json.loads((copy / "config.json").read_text())
    config["text_config"]["hidden_act"] = "gelu"
    (copy / "config.json").write_text(json.dumps(config))
    ours, other = (load_backbone(str(folder)) for folder in (clip, copy))
    assert ours.fingerprint == other.fingerprint
    assert other.towers != ours.towers == json.loads(json.dumps(ours.towers))


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """A tiny random ResNet CLIP, as open_clip runs it, and its name for us."""
    open_clip = pytest.importorskip("open_clip")
    folder = tmp_path_factory.mktemp("resnet")
    config = {
        "embed_dim": 24,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8, "patch_size": None},
        "text_cfg": {
            "context_length": 77,
            "vocab_size": 49408,
            "width": 16,
            "heads": 2,
            "layers": 2,
        },
    }
    (folder / "RNtiny-quickgelu.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder)
    torch.manual_seed(0)
    model, _, preprocess = open_clip.create_model_and_transforms("RNtiny-quickgelu")
    torch.save(model.state_dict(), folder / "weights.pt")
    return model.eval(), preprocess, f"open_clip:RNtiny-quickgelu/{folder / 'weights.pt'}"


@torch.no_grad()
def test_a_resnet_matches_open_clip(resnet):
    import open_clip

    model, preprocess, name = resnet
    backbone, names = load_backbone(name, device="cpu", precision="fp32"), ("Red fox", "lake")
    expected = model.encode_image(torch.stack([preprocess(image) for image in QUERIES]))
    close(backbone.encode_images(pixels_of(backbone)), expected)
    expected = model.encode_text(open_clip.tokenize([f"a {name}." for name in names]))
    close(backbone.encode_templates(("a {}.",), names)[0], expected)


@pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
@pytest.mark.parametrize("method", ["auto", CoOp(epochs=2)], ids=["auto", "coop"])
def test_a_resnet_fits_and_reloads(resnet, method, tmp_path):
    classifier = fitted(method, resnet[2])
    classifier.save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    close(loaded.predict_proba(QUERIES), classifier.predict_proba(QUERIES))


@pytest.mark.parametrize("method", ["maple", "ivlp", "promptsrc", "lora"])
def test_a_resnet_refuses_image_prompts_and_names_what_works(resnet, method):
    with pytest.raises(ShotfitError, match=r"is a ResNet.*works with auto, zeroshot, probe, coop"):
        shotfit.Classifier(method, backbone=resnet[2]).fit(IMAGES, LABELS)


@pytest.mark.parametrize(
    ("name", "message"),
    [("open_clip:RN51/openai", "architecture 'RN51'"), ("open_clip:RN50/opnai", "mean 'openai'")],
)
def test_a_mistyped_resnet(resnet, name, message):
    with pytest.raises(ShotfitError, match=message):
        load_backbone(name)
