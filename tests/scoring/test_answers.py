"""No answer changes, or comes from nothing, without a word."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import ANSWERS, IMAGES, LABELS, QUERIES, close, fitted, model_of

import shotfit
from shotfit import ShotfitError, ShotfitWarning
from shotfit.methods import CoOp

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

LONG = "剪纸 窗花 " * 40


@pytest.mark.parametrize("method", ["auto", "probe", "tip", CoOp(epochs=1)], ids=str)
def test_renaming_a_class_keeps_its_answers(clip, method, recwarn):
    classifier = fitted(method, clip)
    recwarn.clear()
    renamed = classifier.with_classes({"blue": "", "green": "", "aaa": "red"})
    assert list(renamed.classes_) == ["aaa", "blue", "green"]
    close(renamed.predict_proba(QUERIES)[:, [1, 2, 0]], classifier.predict_proba(QUERIES))
    assert not recwarn


def test_a_list_that_may_be_meant_as_a_renaming_gets_a_warning(clip):
    with pytest.warns(ShotfitWarning, match=r"drops 'red' and adds 'plum'.*'plum,red'"):
        fitted("auto", clip).with_classes(["blue", "green", "plum"])


@pytest.mark.parametrize("method", ["auto", "zeroshot", "gda", CoOp(epochs=1)], ids=str)
def test_a_label_is_never_too_long(either, method, tmp_path):
    labels = [LONG if label == "red" else label for label in LABELS]
    with pytest.warns(ShotfitWarning, match=r"too long.*siglip2-base-patch16-224"):
        fitted(method, either, IMAGES, labels).save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model")
    assert LONG.strip() in [label.strip() for label in loaded.classes_]
    assert method != "auto" or loaded.predict(QUERIES[-1])[0].strip() == LONG.strip()


def test_a_label_that_fits_the_template_but_not_the_context_is_not_refused(clip):
    labels = ["red " * 50 + "plum" if label == "red" else label for label in LABELS]
    with pytest.warns(ShotfitWarning, match="too long"):
        assert len(fitted(CoOp(epochs=0, length=40), clip, IMAGES, labels).classes_) == 3


def test_unreadable_names_get_the_remedy(siglip):
    with pytest.warns(ShotfitWarning, match="backbone='google/siglip2-base-patch16-224'"):
        fitted("auto", siglip, IMAGES, ["窗花" if label == "red" else label for label in LABELS])


def test_features_that_are_not_finite_give_error_rows(clip, tmp_path):
    weights = load_file(clip / "model.safetensors")
    weights["visual_projection.weight"][12, 20] = torch.nan
    save_file(weights, path := shutil.copytree(clip, tmp_path / "clip") / "model.safetensors")
    classifier = shotfit.Classifier(backbone=path.parent, classes=["red", "blue"], cache=False)
    assert {(row.status, row.label) for row in classifier.fit().label(QUERIES)} == {("error", None)}
    with pytest.raises(ShotfitError, match="not finite"):
        classifier.fit(IMAGES, LABELS)


def test_weights_that_are_not_finite_give_no_label_and_do_not_load(clip, tmp_path):
    classifier = fitted("probe", clip)
    model_of(classifier).bias[0] = torch.nan
    assert {row.status for row in classifier.label(QUERIES)} == {"error"}
    classifier.save(tmp_path / "model")
    with pytest.raises(ShotfitError, match="not finite"):
        shotfit.load(tmp_path / "model")


def test_training_pictures_are_marked_and_do_not_pass_for_a_test(clip, tmp_path):
    fitted("probe", clip).save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model")
    assert [row.reason for row in loaded.label([IMAGES[0].copy(), QUERIES[0]])] == [
        "trained on",
        "",
    ]
    with pytest.warns(ShotfitWarning, match="trained on 2 of these 8 images"):
        loaded.evaluate(IMAGES[:2] + QUERIES, LABELS[:2] + ANSWERS)


def test_a_row_says_why_it_is_unsure(clip):
    rows = fitted("probe", clip).label(QUERIES, min_confidence=1)
    assert {(row.status, row.reason) for row in rows} == {("unsure", "between classes")}
