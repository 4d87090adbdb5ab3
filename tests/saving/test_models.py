import json
import random
import shutil
from functools import partial
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import QUERIES, close, fitted

import shotfit
from shotfit import ShotfitError
from shotfit.adapt import DynaPrompt
from shotfit.methods.registry import METHODS
from shotfit.saving.models import identity

RELEASED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def model(clip, tmp_path_factory):
    fitted("auto", clip).save(path := tmp_path_factory.mktemp("model") / "m.shotfit")
    return path


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("format-*/*.shotfit")), ids=lambda path: path.name
)
def test_models_of_every_released_format_give_their_recorded_scores(path, clip):
    recorded = json.loads((path.parent / "scores.json").read_text())[path.stem]
    loaded = shotfit.load(path, backbone=clip, device="cpu", precision="fp32")
    close(loaded.predict_proba(QUERIES[::2]), recorded, 1e-3)


def test_every_method_has_a_recorded_model():
    recorded = {path.stem for path in RELEASED.glob("format-*/*.shotfit")}
    assert recorded == {*METHODS, "auto-tuned", "auto-keywords"}


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*")), ids=lambda path: path.name)
def test_a_released_state_goes_on(folder, clip):
    base = shotfit.load(folder / "coop.shotfit", backbone=clip, device="cpu", precision="fp32")
    stream = base.adapt(DynaPrompt(views=4), state=folder / "dynaprompt.state")
    recorded = json.loads((folder / "scores.json").read_text())["dynaprompt"]
    close(stream.predict_proba(QUERIES[:1]), recorded, 1e-3)


def test_options_added_since_the_release_change_a_runs_id_only_when_set(clip):
    """Or `--resume` would refuse the rows that the release wrote."""

    class Released:
        def __repr__(self):
            return (
                "DynaPrompt(views=4, keep=0.1, lr=0.003, steps=1, augmix=False, buffer=10, "
                "entropy_test=True, probability_test=True, append=True)"
            )

    run_id = partial(identity, fitted("zeroshot", clip)._predictor, 0.5)
    assert run_id(DynaPrompt(views=4)) == run_id(Released())
    for options in {"shortlist": 2}, {"version": "code"}:
        assert run_id(DynaPrompt(views=4, **options)) != run_id(Released())


def test_any_damage_gives_our_error(model, tmp_path):
    whole, draw, path = model.read_bytes(), random.Random(0), tmp_path / "damaged.shotfit"
    header = int.from_bytes(whole[:8], "little")
    for _ in range(150):
        at = draw.randrange(draw.choice([header, len(whole)]))
        flipped = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        path.write_bytes(draw.choice([whole[:at], flipped, whole[:at] + whole[at + 3 :]]))
        with pytest.raises(ShotfitError, match=r"damaged\.shotfit"):
            shotfit.load(path)


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    with safe_open(model, "pt") as file:
        description = json.loads(file.metadata()["shotfit"]) | {"format_version": 99}
    save_file(load_file(model), tmp_path / "new", {"shotfit": json.dumps(description)})
    with pytest.raises(ShotfitError, match=r"format 99.*Upgrade"):
        shotfit.load(tmp_path / "new")


def test_other_files_are_not_models(clip, tmp_path):
    for path in clip / "model.safetensors", clip / "config.json", tmp_path, tmp_path / "absent":
        with pytest.raises(ShotfitError, match=r"not a shotfit model|no model file"):
            shotfit.load(path)


def test_only_a_copy_of_the_same_backbone_is_accepted(model, clip, siglip, tmp_path):
    copy = shutil.copytree(clip, tmp_path / "copy")
    close(*(shotfit.load(model, backbone=b).predict_proba(QUERIES) for b in (copy, None)))
    with pytest.raises(ShotfitError, match="has other weights"):
        shotfit.load(model, backbone=siglip)
    (copy / "preprocessor_config.json").write_text('{"size": 36, "crop_size": 32}')
    with pytest.raises(ShotfitError, match="has other preprocessing"):
        shotfit.load(model, backbone=copy)


def test_a_copy_with_another_activation_is_refused(model, clip, tmp_path):
    config = shutil.copytree(clip, tmp_path / "copy") / "config.json"
    config.write_text(config.read_text().replace("quick_gelu", "gelu"))
    with pytest.raises(ShotfitError, match="has other activations"):
        shotfit.load(model, backbone=config.parent)


def test_a_model_fitted_on_misread_preprocessing_keeps_its_answers(model, clip, tmp_path):
    settings = shutil.copytree(clip, tmp_path / "copy") / "preprocessor_config.json"
    settings.write_text('{"size": 32, "crop_size": 32, "do_normalize": false}')
    close(
        *(shotfit.load(model, backbone=b).predict_proba(QUERIES) for b in (settings.parent, None))
    )


def test_a_failed_save_leaves_the_old_model(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.shotfit").write_bytes(b"old")
    loaded = shotfit.load(model)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(ShotfitError, match="No space left"):
        loaded.save(path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


def test_a_moved_backbone_asks_for_its_new_place(clip, tmp_path):
    fitted("zeroshot", shutil.copytree(clip, tmp_path / "old")).save(tmp_path / "m")
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(ShotfitError, match="new place as backbone="):
        shotfit.load(tmp_path / "m")
