"""A fit that is stopped and run again gives the model of one that was never stopped."""

import errno
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from every_method import TRAINED
from support import ANSWERS, IMAGES, LABELS, QUERIES, model_of, spy

import shotfit
from shotfit import ShotfitError, ShotfitWarning
from shotfit.common.files import only_writer
from shotfit.extend import Model, Trained, train
from shotfit.fitting.checkpoint import Checkpoint, until_done
from shotfit.fitting.journal import Journal
from shotfit.methods import CoOp, PromptSRC
from shotfit.methods.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:.*(lost to zero-shot|collapsed)")

SHORT = CoOp(epochs=3)


@pytest.fixture(autouse=True)
def _every_epoch_is_kept(monkeypatch, tmp_path):
    monkeypatch.setattr("shotfit.fitting.checkpoint._FREE_SECONDS", 1e9)
    monkeypatch.chdir(tmp_path)


def fit(method, backbone, stop=None, labels=LABELS, checkpoint="run", **settings):
    """The classifier and the epochs told. It is interrupted after epoch number `stop` of all."""
    epochs = []

    def note(epoch):
        epochs.append(epoch)
        if len(epochs) == stop:
            raise KeyboardInterrupt

    classifier = shotfit.Classifier(method, backbone=backbone, precision="fp32", **settings)
    val = QUERIES, ANSWERS
    return classifier.fit(IMAGES, labels, val=val, callback=note, checkpoint=checkpoint), epochs


def interrupt(method, backbone, stop, **settings):
    with pytest.raises(KeyboardInterrupt):
        fit(method, backbone, stop, **settings)


def check_resuming(method, backbone, monkeypatch, stops, **settings):
    whole, expected = fit(method, backbone, checkpoint=None, **settings)
    for stop in stops:
        interrupt(method, backbone, stop, **settings)
    steps = spy(monkeypatch, Journal, "step")
    resumed, epochs = fit(method, backbone, **settings)
    assert len(steps) == expected[-1].step - expected[stops[-1] - 1].step
    assert epochs == expected
    assert [epoch.replayed for epoch in epochs] == [n < stops[-1] for n in range(len(epochs))]
    states = (model_of(each).state_dict() for each in (resumed, whole))
    torch.testing.assert_close(*states, atol=0, rtol=0)
    assert resumed.report_ == whole.report_
    assert not [*Path().iterdir()]


@pytest.mark.parametrize("name", [*(name for name in TRAINED if name in METHODS), "tip-f"])
def test_every_method_resumes_and_names_its_terms(name, clip, monkeypatch):
    """From the file as it stood midway through the longest stage."""
    cheap = {"epochs": 2, "warm_epochs": 1, "settle_epochs": 1, "templates": 1}
    method = TRAINED[name].filled({k: cheap[k] for k in {*cheap} & {*TRAINED[name].option_names()}})
    monkeypatch.setattr("shotfit.fitting.fit.assess", lambda *_: (shotfit.FitReport(0), 1.0))
    classifier, epochs = shotfit.Classifier(method, backbone=clip, precision="fp32"), []

    def keep(epoch):
        epochs.append(epoch)
        if epoch.epoch < epoch.epochs:
            shutil.copy("run", "midway")

    classifier.fit(
        IMAGES[::2], LABELS[::2], val=(QUERIES, ANSWERS), callback=keep, checkpoint="run"
    )
    expected, steps = model_of(classifier).state_dict(), spy(monkeypatch, Journal, "step")
    classifier.fit(IMAGES[::2], LABELS[::2], val=(QUERIES, ANSWERS), checkpoint="midway")
    torch.testing.assert_close(model_of(classifier).state_dict(), expected, atol=0, rtol=0)
    assert 0 < len(steps) < epochs[-1].step
    assert epochs[-1].val_accuracy == classifier.score(QUERIES, ANSWERS)
    for epoch in epochs:  # ProGrad's second term steers the gradient, and is not added.
        added = [term for key, term in epoch.terms.items() if key != "zero_shot"]
        assert sum(added) == pytest.approx(epoch.loss, rel=1e-4, abs=1e-6)


def test_it_can_be_stopped_after_every_epoch_of_every_stage(clip, monkeypatch):
    method = PromptSRC(warm_epochs=2, epochs=2, settle_epochs=2, templates=1)
    check_resuming(method, clip, monkeypatch, stops=range(1, 7))


def test_the_papers_recipe_keeps_its_momentum_and_its_crops(siglip, monkeypatch):
    method = PromptSRC(epochs=3, mean=2, deviation=2, templates=1, batch_size=12)
    check_resuming(method, siglip, monkeypatch, stops=[2], recipe="paper")


@dataclass(frozen=True, kw_only=True)
class Forgetful(Trained):
    def defaults(self, task):
        return self.fast_recipe(task, lr=0.1, batch_size=4, steps=12)

    def model_class(self):
        return ForgetfulModel


class ForgetfulModel(Model):
    """It draws numbers, and remembers outside its parameters."""

    def declare(self):
        self.bias = torch.nn.Parameter(torch.zeros(3))
        self.calls, self.past = 0, []

    def score(self, images, classes):
        return super().score(images, classes) + self.bias

    def loss(self, batch):
        self.calls += 1
        self.past.append(self.bias.detach().clone())
        goal = sum(self.past) / self.calls + torch.randn(3)
        return super().loss(batch) + (self.bias - goal).square().sum()

    def fit(self, task):
        train(self, task, self.method)
        self.bias.data += torch.rand(3)


@pytest.mark.parametrize("stop", [2, 4])
def test_a_method_of_ones_own_needs_to_know_nothing(clip, monkeypatch, stop):
    check_resuming(Forgetful(), clip, monkeypatch, stops=[stop])


@pytest.mark.parametrize(
    ("other", "change"),
    [
        ("option lr", {"method": CoOp(epochs=3, lr=0.1)}),
        ("seed", {"random_state": 1}),
        ("set of templates", {"template": "a {}."}),
        ("set of classes", {"classes": {"red": "plum"}}),
        ("set of training images and labels", {"labels": LABELS[::-1]}),
    ],
)
def test_another_fits_checkpoint_is_kept_and_not_used(clip, other, change):
    interrupt(SHORT, clip, 1)
    earlier = Path("run").read_bytes()
    with pytest.warns(ShotfitWarning) as warned:
        _, epochs = fit(**{"method": SHORT, "backbone": clip} | change)
    assert f"run is from a fit with another {other}," in str(warned[0].message)
    assert not any(epoch.replayed for epoch in epochs)
    assert [(p.name, p.read_bytes()) for p in Path().iterdir()] == [("run.earlier", earlier)]


def test_an_edited_method_starts_afresh(clip, monkeypatch):
    def loss(self, batch):
        return 2 * Model.loss(self, batch)

    interrupt(Forgetful(), clip, 1)
    monkeypatch.setattr(ForgetfulModel, "loss", loss)
    with pytest.warns(ShotfitWarning, match="another version of the method's code|is kept as"):
        assert not fit(Forgetful(), clip)[1][0].replayed


def test_any_other_file_is_refused_and_left_alone(clip):
    interrupt(SHORT, clip, 1)
    for content in Path("run").read_bytes()[:-1] + b"?", b"my notes":
        Path("run").write_bytes(content)
        with pytest.raises(ShotfitError, match="run is damaged or is not a shotfit checkpoint"):
            fit(SHORT, clip)
        shotfit.Classifier("probe", backbone=clip).fit(IMAGES, LABELS, checkpoint="run")
        assert Path("run").read_bytes() == content


def test_what_could_never_resume_is_refused(clip):
    with pytest.raises(ShotfitError, match="Give a random_state"):
        fit(SHORT, clip, random_state=None)
    with pytest.raises(ShotfitError, match="there is no folder"):
        fit(SHORT, clip, checkpoint="missing/run")
    with only_writer(Path("run")), pytest.raises(ShotfitError, match="Another shotfit is writing"):
        fit(SHORT, clip)


def test_a_full_disk_ends_the_checkpoints_and_not_the_fit(clip, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(ShotfitWarning, match="No space left.*Training goes on") as warned:
        assert len(fit(SHORT, clip)[1]) == 3
    assert sum("No space" in str(warning.message) for warning in warned) == 1


def test_slow_writing_leaves_epochs_out_and_still_gives_the_same_model(clip, monkeypatch):
    method = PromptSRC(warm_epochs=2, epochs=3, settle_epochs=0, templates=2)
    whole, _ = fit(method, clip)
    with monkeypatch.context() as slow:
        turns = iter([True, False, True, False])
        slow.setattr(Checkpoint, "is_due", property(lambda _: next(turns)))
        interrupt(method, clip, 4)
    resumed, epochs = fit(method, clip)
    assert [epoch.replayed for epoch in epochs] == [True, True, True, False, False]
    assert (resumed.predict_proba(QUERIES) == whole.predict_proba(QUERIES)).all()


def test_writing_takes_a_twentieth_of_the_time(clip, monkeypatch):
    clock, writes = [0.0], []

    def passes(seconds):
        clock[0] += seconds

    monkeypatch.setattr("shotfit.fitting.checkpoint._FREE_SECONDS", 0)
    monkeypatch.setattr("shotfit.fitting.checkpoint.monotonic", lambda: clock[0])
    monkeypatch.setattr(
        "shotfit.fitting.checkpoint._Format.write", lambda *_: writes.append(passes(1))
    )
    classifier = shotfit.Classifier(CoOp(epochs=20), backbone=clip)
    classifier.fit(IMAGES, LABELS, callback=lambda _: passes(5), checkpoint="run")
    assert len(writes) == 6  # the first, and then one for each 20 of the 100 seconds that follow


def test_writes_can_be_kept_apart(clip, monkeypatch):
    clock, writes = [0], []
    monkeypatch.setattr("shotfit.fitting.checkpoint.monotonic", lambda: clock[-1])
    monkeypatch.setattr(
        "shotfit.fitting.checkpoint._Format.write", lambda *_: writes.append(clock[-1])
    )
    with until_done("run", interval=60) as checkpoint:
        shotfit.Classifier(CoOp(epochs=8), backbone=clip).fit(
            IMAGES, LABELS, callback=lambda _: clock.append(clock[-1] + 25), checkpoint=checkpoint
        )
    assert writes == [75, 150]
