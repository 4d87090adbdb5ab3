"""No change to what a method computes leaves its finished runs standing."""

import json
import shutil

import pytest
import revisions
from support import spy

from shotfit.bench.planning import identities
from shotfit.bench.running import runner
from shotfit.methods import promptsrc
from shotfit.methods.skip import Skip


@pytest.mark.parametrize("recipe", revisions.RECIPES)
def test_each_method_and_adaptation_computes_what_is_recorded(recipe, clip, siglip):
    trial, record = revisions.Trial(recipe, clip, siglip), json.loads(revisions.RECORD.read_bytes())
    changed = [
        name
        for name in revisions.IDEAS
        if not revisions.agree(record.get(f"{name} {recipe}", [""]), trial.computed(name))
    ]
    assert not changed, "If that is meant, run `python tests/revisions.py`, and commit its changes."


@pytest.fixture
def record(clip, siglip, tmp_path, monkeypatch):
    """Records two methods into copies of the files, and gives the revisions that this adds."""
    shutil.copy(revisions.RECORD, tmp_path / "record")
    (counts := tmp_path / "counts").write_text('{"fast": {}, "paper": {}}')
    monkeypatch.setattr(revisions, "RECORD", tmp_path / "record")
    monkeypatch.setattr(identities, "REVISIONS_FILE", counts)
    few = {name: revisions.IDEAS[name] for name in ("promptsrc", "skip")}
    monkeypatch.setattr(revisions, "IDEAS", few)

    def record():
        revisions.record(clip, siglip)
        return json.loads(counts.read_bytes())

    return record


def test_a_change_of_code_or_of_a_default_is_counted_for_its_recipe(record, monkeypatch):
    defaults = Skip.defaults

    def longer(self, task):  # which no brief fit shows
        return defaults(self, task) | ({"epochs": 21} if task.recipe == "paper" else {})

    def softer(model, logits):
        return logits / (model.method.softening + (model.method.optimizer == "adam"))

    monkeypatch.setattr(Skip, "defaults", longer)
    monkeypatch.setattr(promptsrc.PromptSRCModel, "softened", softer)
    counts = record()
    ideas = {recipe: own.keys() & {"PromptSRC", "Skip", "Method"} for recipe, own in counts.items()}
    assert ideas == {"fast": {"PromptSRC"}, "paper": {"Skip"}}


def test_a_base_is_revised_when_all_that_builds_on_it_has_changed():
    assert "Upper" not in revisions.to_revise({"skip"})
    assert revisions.to_revise({"promptsrc", "promptsrc-cosine"}) == {"PromptSRC", "PromptSRCModel"}
    assert {"Upper", "Trained"} & revisions.to_revise({"skip", "mmrl"}) == {"Upper"}


def test_a_revision_repeats_the_runs_of_its_method_and_recipe_alone(bench, monkeypatch):
    grids = [f"--method gda --shots 1 --recipe {recipe}" for recipe in revisions.RECIPES]
    grids[0] += " --method probe"
    for grid in grids:
        bench("few-shot", grid)
    monkeypatch.setitem(identities._REVISIONS["fast"], "GDA", 99)
    fits = spy(monkeypatch, runner, "fit_unassessed")
    for grid in grids:
        bench("few-shot", grid)
    assert [(request.method.name, request.recipe) for request, *_ in fits] == [("gda", "fast")]
