"""The classifier under scikit-learn's tools, and in programs that use torch their own way."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.utils import estimator_checks
from support import ANSWERS, IMAGES, LABELS, QUERIES, close, fitted, model_of

import shotfit
from shotfit import Classifier, ShotfitError, ShotfitWarning
from shotfit.adapt import TPT
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.inputs import weighted
from shotfit.methods import CoOp, LoRA, MaPLe

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


@pytest.mark.parametrize(
    "check",
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_its_own_checks_that_need_no_table_of_numbers(check):
    getattr(estimator_checks, check)("Classifier", Classifier())


@pytest.mark.parametrize("method", ["maple", MaPLe(epochs=1)], ids=repr)
def test_options_are_nested_parameters(method):
    classifier = clone(Classifier(method).set_params(method__depth=2, random_state=3))
    assert (classifier.method.depth, classifier.get_params()["method__depth"]) == (2, 2)
    with pytest.raises(ValueError, match="Did you mean 'depth'"):
        classifier.set_params(method__dept=2)


def test_a_grid_search_finds_the_better_option(clip):
    grid = {"method__alpha": [0, 10]}
    search = GridSearchCV(Classifier("gda", backbone=clip), grid, cv=2).fit(IMAGES, LABELS)
    assert search.best_estimator_.method_.alpha == 10


def test_cross_val_predict_keeps_the_names_or_says_how_to(clip):
    def probabilities(**settings):
        classifier = Classifier("zeroshot", backbone=clip, precision="fp32", **settings)
        folds = StratifiedKFold(2)
        return cross_val_predict(classifier, IMAGES, LABELS, cv=folds, method="predict_proba")

    named = fitted("zeroshot", clip).predict_proba(IMAGES)
    close(probabilities(classes=["red", "blue", "green"]), named)
    with pytest.warns(ShotfitWarning, match=r"cross_val_predict.*classes=sorted"):
        assert not np.allclose(probabilities(), named, atol=1e-3)


def test_a_weight_counts_as_that_many_copies(clip):
    weights = [0, 1, 2, 3] * 3
    copies = [index for index, count in enumerate(weights) for _ in range(count)]
    repeated = fitted("probe", clip, [IMAGES[i] for i in copies], [LABELS[i] for i in copies])
    weighed = clone(repeated).fit(IMAGES, LABELS, sample_weight=weights)
    close(weighed.predict_proba(QUERIES), repeated.predict_proba(QUERIES))
    distinct = fitted("probe", clip, IMAGES, LABELS).report_.interval
    assert weighed.report_.interval[0] < distinct[0]  # copies are no further evidence


@pytest.mark.parametrize(
    ("weights", "kept"), [([0.1, 0.3, 0], "abbb"), ([1e-9, 1, 1], "abbbbbbcccccc"), (500, "abc")]
)
def test_other_weights_are_scaled(weights, kept):
    assert "".join(weighted(Dataset.of("abc", "xyz"), weights).images) == kept


@pytest.mark.parametrize("weights", [[1, 2], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], "heavy"])
def test_senseless_weights_are_refused(weights):
    with pytest.raises(ShotfitError, match="sample_weight"):
        weighted(Dataset.of("abc", "xyz"), weights)


def test_a_pickle_from_a_missing_device_opens(clip):
    classifier = fitted("probe", clip)
    classifier.device = "cuda:99"
    with pytest.warns(ShotfitWarning, match="cuda:99"):
        assert list(pickle.loads(pickle.dumps(classifier)).predict(QUERIES)) == ANSWERS


def test_fits_in_threads_are_those_of_one_thread(clip):
    def learned(seed):
        return model_of(fitted(LoRA(epochs=4), clip, random_state=seed)).state_dict()

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(learned, range(3)))
    torch.testing.assert_close(together, list(map(learned, range(3))))


def test_inference_mode_changes_nothing(clip, tmp_path):
    def work():
        fitted(CoOp(epochs=2), clip).save(tmp_path / "model")
        loaded = shotfit.load(tmp_path / "model", precision="fp32").with_classes(["red", "gold"])
        return loaded.predict_proba(QUERIES), loaded.adapt(TPT(views=2)).predict_proba(QUERIES)

    with torch.inference_mode():
        inside = work()
    close(np.array(inside), np.array(work()))
