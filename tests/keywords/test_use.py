"""A keyword model through the estimator and the commands."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer
from support import close, pixels_of

import shotfit
from shotfit import ShotfitError, ShotfitWarning
from shotfit.methods import Auto
from shotfit.predictions.rows import read_rows


def test_lists_make_a_keyword_model(classifier, unseen):
    images, lists = unseen
    assert classifier.classes_.tolist() == ["blue", "green", "red"]
    assert classifier.predict(images).tolist() == list(map(sorted, lists))
    assert [sorted(row.labels) for row in classifier.label(images)] == list(map(sorted, lists))
    assert classifier.score(images, [["red"], *lists[1:]]) == 7 / 8
    assert classifier.predict_proba(images)[-1].sum() > 2


def test_a_picture_gets_the_same_answer_in_any_company_and_form(classifier, model, unseen):
    images = unseen[0]
    expected = classifier.predict_proba(images)
    close(classifier.predict_proba(images[3:4]), expected[3:4])
    for twin in shotfit.load(model, precision="fp32"), pickle.loads(pickle.dumps(classifier)):
        close(twin.predict_proba(images), expected)
    close(classifier.with_classes(["red"]).predict_proba(images), expected[:, 2:])
    more = classifier.with_classes(["red", "gold", "green", "blue"])
    close(more.predict_proba(images)[:, [0, 2, 3]], expected)
    module = classifier.as_module()
    close(module(torch.stack(list(map(module.preprocess, images)))).sigmoid(), expected)


def test_scikit_learn_can_score_sets_and_matrices(classifier, taught):
    images, lists = taught
    assert cross_val_score(clone(classifier), images, list(map(set, lists)), cv=2).min() > 0.7
    matrix = MultiLabelBinarizer().fit_transform(lists)
    named = clone(classifier).set_params(classes=["blue", "green", "red"])
    assert cross_val_score(named, images, matrix, cv=2, scoring="f1_macro").min() > 0.85


def test_a_matrix_means_the_same_in_any_form(classifier, taught, unseen):
    names = ["red", "green", "blue"]  # not in their sorted order
    matrix, truth = map(MultiLabelBinarizer(classes=names).fit_transform, (taught[1], unseen[1]))
    described = dict(zip(sorted(names), sorted(names), strict=True))
    for y, classes in (
        (matrix.tolist(), names),
        (sparse.csr_array(matrix), names),
        (pd.DataFrame(matrix, columns=names), described),
    ):
        fitted = clone(classifier).set_params(classes=classes).fit(taught[0], y)
        assert [known.text for known in fitted._predictor.classes] == names
        assert fitted.predict(unseen[0]).tolist() == truth.tolist()
    assert classifier.score(unseen[0], pd.DataFrame(truth, columns=names)) == 1
    assert classifier.score(unseen[0], truth[:, ::-1]) == 1
    with pytest.raises(ShotfitError, match="3 columns, but there are 2 keywords"):
        fitted.set_params(classes=names[:2]).fit(taught[0], matrix)


def test_a_model_keeps_its_classes_that_a_table_could_not_start(run, clip, tables):
    Path("names.txt").write_text("red; dark\nA\na\n")
    run("fit", "--classes", "names.txt", "--backbone", clip, "-o", "m")
    rows = zip(sorted((tables / "test").iterdir()), ["red; dark", "A", "a"], strict=False)
    Path("t.csv").write_text("".join(f"{path},{label}\n" for path, label in rows))
    run("predict", "m", tables / "test", "--known", "t.csv", "-o", "rows.csv")
    assert [row.label for row in read_rows("rows.csv")][:3] == ["red; dark", "A", "a"]


def test_guesses_give_no_estimate(run, clip, model, tables):
    run("predict", model, tables / "train", "-o", "rows.csv")
    printed = run("fit", "rows.csv", "--backbone", clip, "-o", "m", "--json")
    assert json.loads(printed.out)["estimate"] is None
    assert "own guesses" in printed.err


def test_the_estimate_is_not_fooled_by_labels_that_cannot_be_learned(classifier, taught):
    report = classifier.report_
    assert report.interval[0] < report.estimate.micro_f1 > 0.9
    matrix = np.random.default_rng(0).random((24, 6)) < 0.3
    named = clone(classifier).set_params(classes=["ant", "bee", "cow", "dog", "elk", "fox"])
    assert named.fit(taught[0], matrix).report_.estimate.micro_f1 < 0.6


def test_evaluation_agrees_with_scikit_learn(classifier, unseen):
    images, lists = unseen[0], [["red", "gold"], ["blue"], ["red"], *unseen[1][3:]]
    with pytest.warns(ShotfitWarning, match="lacks 'gold'"):
        found = classifier.evaluate(images, lists)
    columns = MultiLabelBinarizer(classes=["blue", "green", "red", "gold"])
    truth, given = columns.fit_transform(lists), columns.transform(classifier.predict(images))
    chances = np.pad(classifier.predict_proba(images), ((0, 0), (0, 1)))
    close(found.mean_average_precision, metrics.average_precision_score(truth, chances))
    close(found.micro_f1, metrics.f1_score(truth, given, average="micro"))
    close(found.macro_f1, metrics.f1_score(truth, given, average="macro"))


def test_names_alone_make_a_model(clip, unseen):
    named = shotfit.Classifier(Auto(multi_label=True), backbone=clip, classes=["red", "blue"])
    for archive in None, unseen[0]:
        assert named.fit(unlabelled=archive).report_.estimate is None
        assert named.predict_proba(unseen[0]).std(0).min() > 0


def test_from_a_table_to_corrected_rows(run, clip, tables):
    printed = run("fit", tables / "train.csv", "--multi-label", "--backbone", clip, "-o", "m").out
    assert "3 keywords, 24 images" in printed
    assert "Expected F1" in run("info", "m").out
    found = json.loads(run("evaluate", "m", tables / "test.csv", "--json").out)
    assert [found[key] for key in ("mean_average_precision", "micro_f1", "macro_f1")] == [1, 1, 1]
    assert "Average precision" in run("evaluate", "m", tables / "test.csv").out

    predict = "predict", "m", tables / "test", "-o", "rows.csv"
    run(*predict)
    whole = Path("rows.csv").read_bytes()
    cells = [row["label"] for row in csv.DictReader(whole.decode("utf-8-sig").splitlines())]
    assert [sorted(cell.split("; ")) for cell in cells[:4]] == [
        *([""], ["blue"], ["green"], ["blue", "green"])
    ]
    Path("rows.csv").write_bytes(whole[:-150])
    run(*predict, "--resume")
    assert [row.label for row in read_rows("rows.csv")] == cells

    Path("rows.csv").write_bytes(whole.replace(b"01.png,blue,", b"01.png,,"))
    Path("mine.csv").write_text(f"path,keywords\n{tables / 'test/02.png'},Red; owl\n")
    for resume in [], ["--resume"]:
        run(*predict, "--known", "mine.csv", *resume)
        known = [row.labels for row in read_rows("rows.csv") if row.status == "known"]
        assert known == [(), ("red", "owl")]

    run("suggest", tables / "test", "--known", "rows.csv", "--backbone", clip, "-o", "next.csv")
    assert [row.keywords is not None for row in read_rows("next.csv")] == [True] * 6


def test_suggest_sees_that_a_table_holds_keywords(run, clip, tables):
    known = "--known", tables / "train.csv"
    printed = run("suggest", tables, *known, "--count", 8, "--backbone", clip, "-o", "next.jsonl")
    assert not printed.err
    assert len({frozenset(row.labels) for row in read_rows("next.jsonl")}) == 8


def test_what_cannot_work_on_keywords_says_so(run, clip, tables, model, classifier, taught):
    fit = "fit", tables / "train.csv", "--backbone", clip, "-o", "m"
    run("predict", model, tables / "test", "-o", "rows.csv")
    for words, arguments in {
        "fit with --multi-label": fit,
        "cannot learn keywords": (*fit, "--multi-label", "--method", "coop"),
        "cannot tune": (*fit, "--multi-label", "--set", "tune=true"),
        "--shots counts": (*fit, "--multi-label", "--shots", 2),
        "field of a project": (*fit, "--multi-label", "--field", "topics"),
        "cannot adapt": ("predict", model, tables / "test", "--adapt", "tda"),
        "cannot show keywords": ("evaluate", model, tables / "test.csv", "--report", "r.html"),
        "holds keywords": ("audit", "rows.csv", "-o", "sample.csv"),
    }.items():
        assert words in run(*arguments, code=2).err
    with pytest.raises(ShotfitError, match="reads as several keywords"):
        clone(classifier).fit(taught[0], list(map("; ".join, taught[1])))


@pytest.mark.slow
def test_the_exported_graph_agrees(run, model, classifier, unseen):
    onnxruntime = pytest.importorskip("onnxruntime")
    run("export", model, "-o", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    pixels = pixels_of(classifier._predictor.backbone, unseen[0]).numpy()
    (chances,) = session.run(["probabilities"], {"pixels": pixels})
    close(chances, classifier.predict_proba(unseen[0]))
    lines = json.loads(session.get_modelmeta().custom_metadata_map["lines"])
    close(lines, classifier._predictor.lines)
