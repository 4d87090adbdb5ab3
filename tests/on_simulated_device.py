"""Everything gives the CPU's results on another device.

backbones/test_devices.py runs this file in a process of its own. To work on it, name it to pytest
alone.
"""

import pickle
import sys
import threading
import traceback
from functools import cache

import numpy as np
import pytest
import simulated_device
import tiny
import torch
from every_method import EVERY, TRAINED, brief
from simulated_device import NAME
from support import IMAGES, LABELS, QUERIES, close, fitted, model_of, spy

import shotfit
from shotfit.adapt import TPT
from shotfit.adapt.registry import ADAPTATIONS
from shotfit.archive import search
from shotfit.archive.suggest import suggestions
from shotfit.backbones import hardware, tower
from shotfit.backbones.hardware import Budget
from shotfit.datasets.sources import find_images
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.features.pictures import Pictures
from shotfit.methods import CoOp, LoRA
from shotfit.methods.registry import METHODS
from shotfit.scoring.scores import score_pictures
from shotfit.training.contract import Model

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

# Adam makes a whole step of a gradient that is only rounding, so results part a little.
TOLERANCE = 2e-3
FEW = QUERIES[::2]


def same_on_both(work, tolerance=TOLERANCE):
    """`work(device)` yields probabilities and rows."""
    for actual, expected in zip(work(NAME), work("cpu"), strict=True):
        if isinstance(expected, list):
            assert [(r.path, r.label, r.status) for r in actual] == [
                (r.path, r.label, r.status) for r in expected
            ]
            actual, expected = ([r.confidence or 0 for r in rows] for rows in (actual, expected))
        close(actual, expected, tolerance)


def fitted_on(device, method, backbone, **settings):
    """Without the cache, or the second device would be given the features of the first."""
    classifier = fitted(method, backbone, device=device, cache=False, **settings)
    assert {x.device.type for x in model_of(classifier).state_dict().values()} <= {device}
    return classifier


def uses(classifier, device, folder):
    yield classifier.predict_proba(FEW)
    classifier.save(folder / "model")
    loaded = shotfit.load(folder / "model", device=device, precision="fp32", cache=False)
    yield list(loaded.label(FEW, top=2, min_confidence=0.99))
    new = ["gold"] if classifier.method_.traits.new_classes else []
    changed = pickle.loads(pickle.dumps(loaded.with_classes(["red", "blue", *new])))
    assert model_of(changed).backbone.device.type == device
    yield changed.predict_proba(FEW)


@pytest.mark.parametrize(
    "mix",
    [
        lambda here, there: here + there,
        lambda here, there: there @ here,
        lambda here, there: torch.cat([there, here]),
        lambda here, there: here[there.long()],
        lambda here, there: there.gather(0, here.long()),
        lambda here, there: here.sum().add_(there.sum()),
        lambda here, there: there.normal_(generator=torch.Generator()),
    ],
)
def test_mixing_devices_raises(mix):
    mix(torch.ones(2), torch.ones(2))
    with pytest.raises(RuntimeError, match="two devices"):
        mix(torch.ones(2), torch.ones(2, device=NAME))


def test_it_refuses_numpy_and_doubles_but_takes_numbers_and_indices():
    there = torch.tensor([1.0, 2.0], device=NAME)
    for refused in np.asarray, torch.Tensor.double:
        with pytest.raises((TypeError, RuntimeError), match=r"numpy|float64"):
            refused(there)
    assert (there * torch.tensor(3))[torch.tensor([1, 0])].tolist() == [6, 3]


def test_a_tensor_left_on_the_cpu_stops_a_fit(clip, monkeypatch):
    monkeypatch.setattr(Model, "score", lambda self, *both: self.similarity(*both) + torch.ones(3))
    fitted_on("cpu", CoOp(epochs=1), clip)
    with pytest.raises(RuntimeError, match="two devices"):
        fitted_on(NAME, CoOp(epochs=1), clip)


@pytest.mark.parametrize("name", EVERY)
def test_a_method(name, clip, tmp_path):
    same_on_both(lambda device: uses(fitted_on(device, brief(EVERY[name]), clip), device, tmp_path))


@pytest.mark.parametrize("name", METHODS)
def test_a_method_by_its_paper_on_the_other_family(name, siglip, monkeypatch):
    monkeypatch.setattr("shotfit.training.loop.room_on", lambda _: 20_000)  # for some images
    method = EVERY[name].filled({"epochs": 1, "batch_size": 6} if name in TRAINED else {})
    method = method.filled({"templates": 2} if "templates" in method.option_names() else {})
    same_on_both(lambda d: [fitted_on(d, method, siglip, recipe="paper").predict_proba(FEW)])


@pytest.mark.parametrize("name", ["auto", "cocoop", "tip"])
def test_a_module_moves_there_and_back(name, clip):
    classifier = fitted_on("cpu", brief(EVERY[name]), clip)
    module, expected = classifier.as_module(), classifier.predict_proba(FEW)
    pixels = torch.stack([*map(module.preprocess, FEW)])
    for device in NAME, "cpu":
        logits = module.to(device)(pixels.to(device))
        assert {x.device.type for x in (logits, *module.state_dict().values())} == {device}
        close(logits.softmax(1).cpu(), expected)


def test_a_fit_is_logged_and_resumed(clip, tmp_path):
    def fit(callback):
        classifier = shotfit.Classifier(brief(EVERY["promptsrc"]), backbone=clip, device=NAME)
        kept = {"callback": callback, "checkpoint": tmp_path / "run"}
        return classifier.fit(IMAGES, LABELS, val=(FEW, LABELS[::4]), **kept).predict_proba(FEW)

    expected = fit(None)
    with pytest.raises(SystemExit):
        fit(lambda epoch: epoch.stage == 2 and sys.exit())
    close(fit((epochs := []).append), expected, 0)
    assert epochs[0].replayed


@pytest.mark.parametrize("name", ["auto", "promptsrc", "lora"])
def test_the_precision_that_cuda_takes_by_default(name, siglip):
    """The CPU has kernels of its own for bf16, which round differently."""
    method = brief(EVERY[name])
    same_on_both(
        lambda d: [fitted_on(d, method, siglip, precision="bf16").predict_proba(FEW)], 0.03
    )


def test_training_in_chunks_with_dropout(clip, monkeypatch):
    monkeypatch.setattr(Budget, "__init__", lambda budget, _: setattr(budget, "size", 5000))
    recomputed = spy(monkeypatch, tower, "checkpoint")
    same_on_both(lambda device: [fitted_on(device, LoRA(epochs=2), clip).predict_proba(FEW)])
    assert recomputed


def test_auto_with_every_kind_of_evidence(either, tmp_path):
    others = [tiny.picture((20 + 70 * n,) * 3, n) for n in range(4)]

    def work(device):
        classes = [*tiny.COLOURS, "plum"]
        classifier = shotfit.Classifier(
            backbone=either, classes=classes, device=device, precision="fp32", cache=False
        ).fit(
            IMAGES + others,
            LABELS + ["none of these"] * len(others),
            unlabelled=QUERIES,
            val=tiny.pictures(1, seed=2),
        )
        assert {"plum", "none of these"} < set(classifier.classes_)
        yield list(classifier.label(others))
        yield from uses(classifier, device, tmp_path)

    same_on_both(work)


def test_a_device_with_a_lock_is_never_used_without_it(clip, train, tmp_path, monkeypatch):
    """Apple's GPU crashes if two threads call it at once."""
    lock, compute, unlocked = threading.RLock(), simulated_device._compute, set()

    source = shotfit.__path__[0]

    def watched(*arguments, **settings):
        if not lock._is_owned():
            # Gradients are found on a thread of torch's, while the one with the lock waits.
            unlocked.update(f.name for f in traceback.extract_stack() if source in f.filename)
        return compute(*arguments, **settings)

    monkeypatch.setitem(hardware._LOCKS, NAME, lock)
    monkeypatch.setattr(simulated_device, "_compute", watched)
    for method in "auto", brief(EVERY["maple"]):
        classifier = fitted(method, clip, device=NAME, cache=False)
        list(uses(classifier, NAME, tmp_path))
        classifier.adapt(TPT(views=4)).predict_proba(FEW)
    with shotfit.Project(tmp_path / "project", train, backbone=clip, device=NAME) as project:
        for field in project.field(), project.field("keywords", multiple=True):
            labels = {path: path.parent.name for path in sorted(train.glob("*/*"))[::2]}
            field.label({path: [own] if field.multiple else own for path, own in labels.items()})
            field.suggest(2)
            field.save_table(tmp_path / "rows.csv")
            field.save_model(tmp_path / "model")
    assert not unlocked


def test_the_cache_serves_both_devices(clip):
    expected = fitted_on("cpu", "probe", clip).predict_proba(FEW)
    for device in NAME, NAME, "cpu":
        close(fitted("probe", clip, device=device).predict_proba(FEW), expected, TOLERANCE)


@cache
def base(device, name, backbone):
    return fitted_on(device, brief(EVERY[name]), backbone)


def with_few_views(kind):
    return kind(views=4) if "views" in kind.option_names() else kind()


EVERY_ADAPTATION = {name: with_few_views(kind) for name, kind in ADAPTATIONS.items()}
EVERY_ADAPTATION["online"] = TPT(views=4, online=True, augmix=True)
EVERY_ADAPTATION["code"] = ADAPTATIONS["dynaprompt"](views=4, version="code", shortlist=2)


@pytest.mark.parametrize(
    ("name", "method"), [*((name, "auto") for name in EVERY_ADAPTATION), ("dynaprompt", "maple")]
)
def test_an_adaptation(name, method, clip, tmp_path):
    def work(device):
        classifier = base(device, method, clip)
        stream = classifier.adapt(EVERY_ADAPTATION[name])
        yield stream.predict_proba(FEW)
        stream.save(tmp_path / "state")
        yield list(classifier.adapt(EVERY_ADAPTATION[name], state=tmp_path / "state").label(FEW))

    same_on_both(work, 5 * TOLERANCE)  # Each image adds such a step to those of the fit.


def test_searching_and_scoring_an_index(clip, test):
    def work(device):
        predictor, paths = base(device, "auto", clip)._predictor, find_images(test)
        backbone = predictor.backbone
        encoder = Encoder(backbone, None, Encoding.of(backbone).usual_taps)
        pictures = Pictures.of(paths, encoder)
        for query in search.text_query(backbone, "red"), search.file_query(encoder, paths[:2]):
            yield search.matches(pictures, query, "found", 4)
        yield list(score_pictures(predictor, pictures, top=2, min_confidence=1).rows(paths))

    same_on_both(work)


@pytest.mark.parametrize("has_labels", [False, True])
def test_suggesting(clip, train, test, has_labels):
    settings = {"count": 4, "backbone": clip, "precision": "fp32", "cache": False}
    known = train if has_labels else None
    same_on_both(lambda device: [suggestions(test, known, device=device, **settings)])
