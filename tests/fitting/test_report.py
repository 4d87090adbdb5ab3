"""What a fit says of itself."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ANSWERS, IMAGES, LABELS, QUERIES, fitted, spy
from tiny import COLOURS, picture, pictures, write_folder

from shotfit import Classifier, ShotfitWarning
from shotfit.fitting import held_out
from shotfit.methods import CoOp
from shotfit.training.metrics import accuracy_interval

quietly = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


def test_the_estimate_stands_beside_zero_shot_and_the_probe(clip):
    report = fitted("auto", clip).report_
    zero_shot = fitted("zeroshot", clip).evaluate(IMAGES, LABELS).accuracy
    assert (report.estimated_accuracy, report.probe_accuracy, report.held_out) == (1, 1, 12)
    assert report.zero_shot_accuracy == pytest.approx(zero_shot, abs=1e-5)
    assert report.interval == pytest.approx((0.025 ** (1 / 9.6), 1), abs=1e-3)


@quietly
@pytest.mark.parametrize("method", ["auto", "probe", "gda", "tip"])
def test_random_labels_get_neither_a_high_estimate_nor_confidence(clip, method):
    images = [picture((128, 128, 128), seed) for seed in range(90)]
    classifier = fitted(method, clip, images[:60], ["red", "green", "blue"] * 20)
    assert classifier.report_.interval[0] < 1 / 3 < classifier.report_.interval[1]
    assert classifier.predict_proba(images[60:]).max(1).mean() < 0.55
    assert len(classifier.report_.weakest) == 3


@quietly
def test_one_shot_gives_no_estimate(clip):
    report = fitted("auto", clip, *pictures(1)).report_
    assert report.estimated_accuracy is None
    assert "one image a class" in report.basis


@quietly
def test_a_slow_method_has_an_estimate_only_from_validation_images(clip):
    classifier = Classifier(CoOp(epochs=20), backbone=clip)
    assert "val=" in classifier.fit(IMAGES, LABELS).report_.basis
    report = classifier.fit(IMAGES, LABELS, val=(QUERIES, ANSWERS)).report_
    assert report.estimated_accuracy == pytest.approx(classifier.score(QUERIES, ANSWERS), abs=1e-5)
    assert (report.basis, report.held_out) == ("validation images", 6)


def test_validation_images_that_chose_a_setting_do_not_score_it(clip):
    classifier = Classifier("gda", backbone=clip).fit(IMAGES, LABELS, val=(QUERIES, ANSWERS))
    assert classifier.report_.basis == "cross-validation"


def test_a_collapsed_fit_says_so(clip, monkeypatch):
    def favouring_the_first(model, *features):
        logits = model.similarity(*features)
        return logits + 100 * (torch.arange(logits.shape[-1]) == 0)

    monkeypatch.setattr("shotfit.training.contract.Model.score", favouring_the_first)
    with pytest.warns(ShotfitWarning, match="collapsed"):
        classifier = fitted(CoOp(epochs=0), clip)
    assert classifier.report_.collapsed


def test_a_fit_that_loses_to_zero_shot_says_so(clip):
    names = ["red", "green", "blue", "gold", "plum", "sea", "lake"]
    images = [picture(colour, 0) for colour in np.random.RandomState(0).randint(0, 256, (60, 3))]
    truth = Classifier(backbone=clip, classes=names).fit().predict(images)
    wrong = np.roll(truth, 1)
    with pytest.warns(ShotfitWarning, match=r"lost to zero-shot.*\d+ images that it had not"):
        Classifier("probe", backbone=clip).fit(images, wrong, val=(images, truth))


@quietly
def test_a_copy_under_another_label_and_a_mislabelled_image_are_pointed_out(clip, tmp_path):
    write_folder(tmp_path, shots=10)
    picture(COLOURS["blue"], 0).resize((120, 100)).save(tmp_path / "green" / "copy.jpg", quality=92)
    picture(COLOURS["blue"], 999).save(tmp_path / "red" / "stray.png")
    report = Classifier(backbone=clip).fit(tmp_path).report_
    (conflict,) = report.conflicts
    assert conflict.paths == (str(tmp_path / "blue/00.png"), str(tmp_path / "green/copy.jpg"))
    suspects = {(s.path, s.label, s.looks_like) for s in report.suspects}
    assert suspects == {
        (str(tmp_path / "red/stray.png"), "red", "blue"),
        (str(tmp_path / "green/copy.jpg"), "green", "blue"),
    }


def test_validation_images_that_are_training_images_do_not_count(clip):
    with pytest.warns(ShotfitWarning, match="12 of the validation images are also training"):
        classifier = Classifier(backbone=clip).fit(
            IMAGES, LABELS, val=(IMAGES + QUERIES, LABELS + ANSWERS)
        )
    assert classifier.report_.held_out == len(QUERIES)


@quietly
def test_classes_that_cannot_be_held_out_are_named(clip):
    report = fitted("auto", clip, IMAGES[3:], LABELS[3:], classes=["gold"]).report_
    assert (report.unscored, report.held_out) == (("blue", "gold"), 8)
    assert fitted("auto", clip, IMAGES[3:9], LABELS[3:9]).report_.estimated_accuracy is None


@quietly
def test_at_two_shots_the_interval_allows_for_folds_that_had_one(clip):
    images, labels = pictures(shots=2)
    labels[1], labels[2] = labels[2], labels[1]  # only red is learnable
    report = fitted("probe", clip, images, labels).report_
    errors = 1 - report.estimated_accuracy
    low, high = accuracy_interval(1 - errors, 4.8)[0], accuracy_interval(1 - errors / 2, 4.8)[1]
    assert errors > 0
    assert report.interval == pytest.approx((low, high), abs=1e-5)


def test_very_unequal_classes_are_not_called_a_collapse(clip):
    images = [picture((128, 128, 128), seed) for seed in range(44)]
    with pytest.warns(ShotfitWarning, match="very unequal.*'red'") as caught:
        report = fitted("probe", clip, images, ["red"] * 40 + ["blue"] * 4).report_
    assert not report.collapsed
    assert not any("collapsed" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_models_own_guesses_give_no_estimate(run, clip, train, test, name):
    run("fit", train, "-o", "first", "--backbone", clip)
    run("predict", "first", test, "-o", name)
    printed = run("fit", train, name, "-o", "second", "--backbone", clip)
    assert "no estimate" in printed.out
    assert "9 of the 21 labels are a model's own guesses" in printed.err
    assert "own guesses" in run("evaluate", "first", name).err
    corrected = run("fit", train, name, test, "-o", "third", "--backbone", clip)
    assert ("Accuracy to expect" in corrected.out, "guesses" in corrected.err) == (True, False)


def test_an_estimate_from_suggested_pictures_points_to_audit(run, clip, test):
    run("suggest", test, "--count", 9, "-o", "next.csv", "--backbone", clip)
    text = Path("next.csv").read_text("utf-8")
    Path("next.csv").write_text(re.sub(r"(\w+)([/\\]\d+\.png),", r"\1\2,\1", text), "utf-8")
    printed = run("fit", "next.csv", "-o", "model", "--backbone", clip)
    assert all(words in printed.out for words in ("Accuracy to expect", "no random", "audit"))
    assert "no random sample" in run("info", "model").out


def test_a_fold_of_a_large_set_learns_from_a_share_of_every_class(clip, monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_LEARNED", 6)
    fits = spy(monkeypatch, held_out, "learn")
    images, labels = pictures(shots=8)
    report = fitted("probe", clip, images, labels).report_
    assert fits[0][1].train.targets.bincount().tolist() == [2, 2, 2]
    assert report.held_out == 24
