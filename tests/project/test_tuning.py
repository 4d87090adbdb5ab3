"""Tuning gives a field another model, for as long as the labels stay as they were."""

import os
import shutil
import threading

import pytest
from sitting import answer, having, opened, teach
from support import close, spy

import shotfit
from shotfit.common.errors import ShotfitError
from shotfit.methods.auto import tuned


def confidences(field):
    return [row.confidence for row in field.rows()]


def test_the_table_is_that_of_the_saved_tuned_model(few, tmp_path):
    with pytest.raises(ShotfitError, match="two classes"):
        few.tune()
    teach(few, each=2)
    quick = confidences(few)
    few.tune()
    few.save_model(tmp_path / "model")
    model = shotfit.load(tmp_path / "model", device="cpu", precision="fp32")
    assert model.method_.tune
    rows = [row for row in few.rows() if row.status != "known"]
    paths = [row.path for row in rows]
    assert [row.label for row in rows] == model.predict(paths).tolist()
    close([row.confidence for row in rows], model.predict_proba(paths).max(1), 2e-3)
    assert confidences(few) != quick
    few.tune(False)
    assert confidences(few) == quick


def test_it_outlasts_its_check_and_the_cache_but_not_a_new_label(
    field, archive, siglip, monkeypatch
):
    teach(field)
    field.tune()
    answer(field.check(0.8, 20))
    assured = having("ok", field)
    field.project.close()
    shutil.rmtree(os.environ["SHOTFIT_CACHE"])
    tunings = spy(monkeypatch, tuned, "tuned_changes")
    with opened(archive, siglip) as project:
        field = project.field()
        assert having("ok", field) == assured
        assert field.learner.model().answering.method.tune
        field.label({archive / assured.popitem()[0]: "blue"})
        assert not field.learner.model().answering.method.tune
        assert (having("ok", field), tunings) == (assured, [])


def test_in_the_app_nothing_is_finished_while_it_runs_and_it_can_be_stopped(few, monkeypatch):
    teach(few, each=2)
    few.project.start(few)
    few.project.update()
    has_begun, may_go_on, original = threading.Event(), threading.Event(), tuned.tuned_changes

    def held(task):
        has_begun.set()
        may_go_on.wait(60)
        return original(task)

    monkeypatch.setattr(tuned, "tuned_changes", held)
    few.tune()
    has_begun.wait(60)
    assert few.learner.tuning.stage == "tuning"
    for refused in few.rows, few.check:
        with pytest.raises(ShotfitError, match="being tuned"):
            refused()
    few.tune(False)
    may_go_on.set()
    few.project.update()
    assert len(few.rows()) == 12
    assert not few.learner.model().answering.method.tune
