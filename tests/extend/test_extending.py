"""The method and adaptation of docs/extending.md, in a package of their own."""

import csv
import inspect
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from support import fitted, model_of

from shotfit import ShotfitError, extend
from shotfit.adapt import TDA
from shotfit.extend import Method, Model, States, Traits, check_contract, option
from shotfit.methods import MMRL, CoOp, ProDA, Skip

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
METHOD, CHECK, NORMS, ADAPTATION = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.fixture
def package(run, monkeypatch):
    Path("mine").mkdir()
    for name, source in ("__init__", ""), ("shift", METHOD), ("average", ADAPTATION):
        Path(f"mine/{name}.py").write_text(source)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in "mine", "mine.shift", "mine.average":
        sys.modules.pop(name, None)


@pytest.mark.slow
def test_the_example_is_short_and_keeps_the_contract(package):
    assert len(METHOD.splitlines()) < 40
    check = f"{CHECK}from mine.average import Average\ncheck_contract(Average())"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
def test_the_norms_can_be_tuned_alone(siglip, monkeypatch):
    monkeypatch.setitem(sys.modules, "norms", norms := ModuleType("norms"))
    exec(NORMS, vars(norms))
    check_contract(norms.Norms(epochs=2), siglip)
    model = model_of(fitted(norms.Norms(epochs=2), siglip))
    tuned = model.norms.state_dict()
    original = model.backbone.copy_weights(list(tuned)).state_dict()
    assert len(model.state_dict()) == 2 * 6  # two in each of two blocks, the last, and the head's
    assert not any(torch.equal(tuned[name], original[name]) for name in tuned)


def test_editing_the_source_makes_new_runs(run, package, clip, train):
    command = ["bench", "few-shot", "--data", train, "--shots", 1, "--seeds", 1, "--out", "out"]
    command += ["--backbone", clip, "--method", "mine.shift:Shift", "--set", "shift.epochs=1"]
    command += ["--adapt", "mine.average:Average"]
    run(*command)
    assert "1 of the 1 runs are done" in run(*command).err
    Path("mine/helpers.py").write_text("STRENGTH = 2\n")
    assert "done already" not in run(*command).err
    with Path("out/results.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["method"], row["adaptation"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [("mine.shift:Shift", "mine.average:Average", "ok")] * 2
    assert Path("out/few-shot.md").read_text("utf-8").count("mine.shift") == 2  # accuracy and F1


def test_a_saved_model_imports_nothing_unless_asked(run, package, clip, train):
    run("fit", train, "--method", "mine.shift:Shift", "--backbone", clip, "-o", "m")
    del sys.modules["mine.shift"]
    assert "--import mine.shift" in run("predict", "m", train, code=2).err
    assert "mine.shift" not in sys.modules
    assert "100.0%" in run("--import", "mine.shift", "evaluate", "m", train).out
    assert "penalty" in run("methods", "mine.shift:Shift").out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:Shift", "Cannot import 'absent'"),
        ("mine.shift:ShiftModel", "no class 'ShiftModel' that extends shotfit.extend.Method"),
        ("mine.shift:Trained", "all that it leaves open"),
    ],
)
def test_a_wrong_reference_is_explained(run, package, train, name, message):
    assert message in run("fit", train, "--method", name, "-o", "m", code=2).err


class Forgetful(Model):
    offset = 0

    def fit(self, task):
        self.offset = torch.tensor([3.0, 0, 0])

    def score(self, images, classes):
        return super().score(images, classes) + self.offset


class Unseeded(Model):
    def declare(self):
        self.gain = torch.nn.Buffer(torch.tensor(np.random.default_rng().uniform()))


class Nosy(Model):
    def score(self, images, classes):
        return super().score(images - images.mean(0), classes)


class Undeclared(Model):
    def image_features(self, pixels):
        return super().image_features(pixels) + 1


class Hasty(Model):
    frozen_blocks = 1

    def image_features(self, pixels):
        return super().image_features(pixels) + isinstance(pixels, States)


class Rigid(Model):
    def declare(self):
        self.bias = torch.nn.Buffer(torch.zeros(len(self.names)))


@dataclass(frozen=True, kw_only=True)
class Faulty(Method):
    fault: str = option("the model's class", "Model")
    new_classes: bool = option("what it claims", True)

    @property
    def traits(self):
        return Traits(new_classes=self.new_classes)

    def model_class(self):
        return globals()[self.fault]


@dataclass(frozen=True, kw_only=True)
class Unsettled(Faulty):
    rate: float | None = option("never filled")


class Undecorated(Faulty):
    rate: float = 1.0


class Secretive(TDA):
    scope = "image"


@pytest.mark.parametrize(
    ("idea", "promise"),
    [
        (Faulty(fault="Forgetful"), "a saved model scores the same"),
        (Faulty(fault="Unseeded"), "the same seed"),
        (Faulty(fault="Nosy"), "the rest of its batch"),
        (Faulty(fault="Undeclared"), "image_tower=True"),
        (Faulty(fault="Hasty"), "frozen_blocks"),
        (Faulty(fault="Rigid"), "new_classes=False"),
        (Faulty(fault="Rigid", new_classes=False), "per_class"),
        (Unsettled(), "settles every option"),
        (Undecorated(), "needs @dataclass"),
        (Secretive(), "its scope"),
    ],
)
def test_the_suite_names_a_broken_promise(idea, promise, clip):
    with pytest.raises(AssertionError, match=promise):
        check_contract(idea, clip)


def test_a_subclass_does_not_pass_for_its_parent():
    class Mine(CoOp): ...

    assert (Mine.name, CoOp.name) == ("mine", "coop")


def test_an_option_that_cannot_be_saved_is_refused():
    @dataclass(frozen=True, kw_only=True)
    class Listing(Faulty):
        layers: tuple[int, ...] = (1, 2)

    with pytest.raises(ShotfitError, match="'layers' of Listing"):
        Listing()


@pytest.mark.parametrize("method", [ProDA, MMRL, Skip])
def test_the_newer_baselines_need_nothing_but_the_public_contract(method):
    source = inspect.getsource(inspect.getmodule(method))
    imported = re.findall(
        r"\w+", " ".join(re.findall(r"^from shotfit.* import (.*)", source, re.M))
    )
    assert {"option"} < set(imported) <= set(extend.__all__)
