import copy
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from support import ANSWERS, IMAGES, LABELS, QUERIES, close, fitted

import shotfit
from shotfit import Classifier, ShotfitError, ShotfitWarning
from shotfit.methods import CoOp, MaPLe


@pytest.fixture(scope="module")
def classifier(clip, train):
    return Classifier(backbone=clip, precision="fp32").fit(train)


def test_scikit_learn_can_clone_and_cross_validate(clip, train):
    paths = sorted(train.glob("*/*.png"))
    estimator = Classifier("probe", backbone=clip, classes={"red": "plum"})
    assert cross_val_score(estimator, paths, [p.parent.name for p in paths], cv=2).min() == 1
    assert clone(Classifier(MaPLe(depth=3))).method == MaPLe(depth=3)


def test_paths_pictures_and_arrays_are_the_same_images(classifier, test):
    paths = sorted(test.glob("*/*.png"))

    pictures = [Image.open(path) for path in paths]
    expected = classifier.predict_proba(paths)
    for images in test, pictures, np.stack(pictures), np.array(paths), map(str, paths):
        close(classifier.predict_proba(images), expected)
    for one in paths[0], pictures[0], np.array(pictures[0]):
        close(classifier.predict_proba(one), expected[:1])
    assert classifier.predict([]).shape == (0,)


def test_numeric_labels_warn_and_stay_numbers(clip, tmp_path):
    numbers = np.repeat([10, 2, 33], 4)
    with pytest.warns(ShotfitWarning, match=r"(?s)only numbers.*label,description"):
        fitted("auto", clip, IMAGES, numbers).save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model")
    assert loaded.classes_.tolist() == [2, 10, 33]
    assert loaded.score(IMAGES, numbers) == 1


@pytest.mark.filterwarnings("error::shotfit.ShotfitWarning")
def test_descriptions_are_what_the_text_tower_reads(clip):
    described = Classifier(backbone=clip, classes={1: "red", 2: "blue"}).fit()
    named = Classifier(backbone=clip, classes=["red", "blue"]).fit()
    assert described.method_.name == "zeroshot"
    close(described.predict_proba(QUERIES), named.predict_proba(QUERIES)[:, ::-1].copy())


def test_names_that_the_tokenizer_cannot_tell_apart_warn(siglip):
    with pytest.warns(ShotfitWarning, match="'size 1.5', 'size 15' read the same"):
        Classifier(backbone=siglip, classes=["size 1.5", "size 15", "red"]).fit()


def test_an_unreadable_image_raises_in_predict_but_is_a_row_in_label(classifier, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("not an image")
    with pytest.raises(ShotfitError, match=r"broken\.jpg"):
        classifier.predict([QUERIES[0], broken])
    assert [row.status for row in classifier.label([broken, QUERIES[0]])] == ["error", "ok"]


def test_label_reads_only_a_little_ahead(classifier):
    images = iter(QUERIES * 500)
    assert next(classifier.label(images)).label == ANSWERS[0]
    assert len(list(images)) > 2500


def test_evaluate_matches_classes_by_label(classifier):
    result = classifier.evaluate(QUERIES[2:], [label.upper() for label in ANSWERS[2:]])
    assert (result.accuracy, result.macro_f1, list(result.per_class)) == (1, 1, ["green", "red"])
    with pytest.raises(ShotfitError, match="labelled 'gold', but the classes are"):
        classifier.evaluate(QUERIES[:2], ["blue", "gold"])


def test_pickles_and_copies_predict_the_same(classifier):
    for twin in pickle.loads(pickle.dumps(classifier)), copy.deepcopy(classifier):
        close(twin.predict_proba(QUERIES), classifier.predict_proba(QUERIES))


def test_a_fit_leaves_the_callers_random_state_alone(clip):
    before = torch.get_rng_state()
    with torch.no_grad():
        first, second = (fitted(CoOp(epochs=1, init=""), clip, random_state=n) for n in (1, 2))
    assert torch.equal(torch.get_rng_state(), before)
    assert not np.allclose(first.predict_proba(QUERIES), second.predict_proba(QUERIES))


def test_an_unfitted_classifier_says_so():
    with pytest.raises(NotFittedError) as caught:
        Classifier().predict(QUERIES)
    assert isinstance(caught.value, ShotfitError)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"method": "mapel"}, {}, "Did you mean 'maple'"),
        ({"recipe": "papers"}, {}, "Did you mean 'paper'"),
        ({"template": "a photo"}, {}, "must hold {} once"),
        ({"random_state": -1}, {}, "seed must be"),
        ({}, {"y": ["red"] * 12}, "only one class, 'red'"),
        ({}, {"y": None}, "a label for each image"),
        ({"method": "probe", "classes": ["gold"]}, {}, "cannot score 'gold'"),
        ({"method": "probe"}, {"unlabelled": QUERIES}, "cannot use unlabelled.*auto"),
        ({}, {"val": (QUERIES[:1], ["gold"])}, "labelled 'gold'"),
    ],
)
def test_a_wrong_request_is_refused_before_the_backbone_is_opened(settings, arguments, message):
    with pytest.raises(ShotfitError, match=message):
        Classifier(backbone="not a backbone", **settings).fit(
            **{"X": IMAGES, "y": LABELS} | arguments
        )


@pytest.mark.parametrize(("method", "words"), [("auto", 80), (CoOp(length=16), 60)])
def test_a_long_class_text_is_refused_before_any_image_is_encoded(clip, method, words, monkeypatch):
    monkeypatch.delattr("shotfit.backbones.Backbone.encode_images")
    with pytest.raises(ShotfitError, match=r"'red red.*is too long"):
        fitted(method, clip, classes={"gold": "red " * words}, cache=False)
