import json
import os
import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from support import close
from transformers import AutoModel

from shotfit import ShotfitError
from shotfit.backbones import load_backbone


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
    try:
        torch.load(file, weights_only=True)
    except pickle.UnpicklingError:  # torch 2.16 reads it only in the way that can run code.
        with pytest.raises(ShotfitError, match="re-save it"):
            load_backbone(str(copy))
    else:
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
