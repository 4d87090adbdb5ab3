"""The analyses of single answers, on runs written by hand."""

import random
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from shotfit.bench.analyses import comparisons, curves, scores
from shotfit.bench.records import Folder, Record, write_table
from shotfit.bench.reporting import drawing
from shotfit.bench.reporting.leads import lead, weighted_lead
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import harmonic_mean, studies
from shotfit.common.errors import ShotfitWarning


class Runs:
    """A part is a word with a mark for each image: 1 is right, 0 wrong, and ! unreadable."""

    def __init__(self, path):
        self.folder, self.records = Folder(path), []

    def add(self, method, *parts, data="d", seed=1, shots=16, classes="c", confidence=0.9):
        names = ["base", "novel"] if len(parts) == 2 else [""]
        rows = [
            {
                "path": f"{name}{number}.png",
                "truth": (truth := classes[number % len(classes)]),
                "label": truth if mark == "1" else "other",
                "confidence": confidence,
                "status": "error" if mark == "!" else "ok",
                "part": name,
            }
            for name, marks in zip(names, parts, strict=True)
            for number, mark in enumerate(marks)
        ]
        random.Random(run := str(len(self.records))).shuffle(rows)
        write_table(self.folder.file(run, "predictions.csv"), list(rows[0]), rows)
        shares = {n or "accuracy": m.count("1") / len(m) for n, m in zip(names, parts, strict=True)}
        protocol = "base-to-novel" if len(parts) == 2 else "few-shot"
        facts = {"data": data, "seed": seed, "shots": shots, "backbone": "b", "recipe": "fast"}
        self.records.append(Record(protocol=protocol, method=method, run=run, **facts, **shares))

    def results(self, *compared):
        return Results(studies(self.records)[0], self.folder, compared)


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


def drawn(panel):
    panel(axes := Figure().add_subplot())
    return axes


def test_a_lead_pairs_the_images_that_both_could_read(runs):
    runs.add("a", "1" * 60 + "1" * 30 + "0" * 10 + "1!")
    runs.add("b", "1" * 60 + "0" * 30 + "1" * 10 + "!0")
    (table,) = comparisons.paired(runs.results())
    # 30 wins and 10 losses in 100: the variance is (0.4 - 0.2^2 + 2/100) / 100, so 1.96 * 0.0616.
    assert table.rows == [["a over b", "+20.0 (+7.9 to +32.1)‡"]]
    assert table.bold == {(0, 1)}
    assert "one seed" in table.caption


def test_seeds_that_disagree_widen_the_interval_by_students_t(runs):
    for seed, right in enumerate([60, 70, 80]):
        runs.add("a", "1" * right + "0" * (100 - right), seed=seed)
        runs.add("b", "1" * 60 + "0" * 40, seed=seed)
    runs.add("a", "1" * 100, seed=9)  # with no partner
    (table,) = comparisons.paired(runs.results("a"))
    # Seeds: 4.303^2 * 0.01 / 3. Images: 1.96^2 * (0.1 * 4/9 + 0.1 * 1/9 - 0.01 + 0.02) / 100.
    assert (table.rows, table.bold) == ([["a over b", "+10.0 (-15.3 to +35.3)"]], set())


def test_a_lead_in_the_harmonic_mean_is_the_gap_between_the_tables_cells(runs):
    runs.add("a", "1111", "10", data="x")
    runs.add("a", "110", "10000", data="y")
    runs.add("b", "1000", "11", data="x")
    runs.add("b", "000", "11110", data="y")
    results = runs.results("a")
    found = lead(results, results.pairs[0], ["x", "y"], "harmonic_mean")
    assert found.share == pytest.approx(harmonic_mean(5 / 6, 0.35) - harmonic_mean(1 / 8, 0.9))


@pytest.mark.parametrize(("seed_spread", "images"), [(0, 20), (0, 300), (0.05, 300)])
def test_the_interval_holds_the_true_lead_without_being_idly_wide(seed_spread, images):
    chance, leads = np.random.default_rng(0), []
    for _ in range(400):
        # An image's difficulty is partly the same for both rows, and mostly for all seeds.
        draws = chance.random((3, 2, 3, images))
        shared, own = chance.random(images), chance.random((2, 1, images))
        difficulty = np.where(
            draws[0] < 0.1, draws[1], np.where(chance.random(images) < 0.7, shared, own)
        )
        skill = np.array([0.7, 0.6])[:, None, None] + chance.normal(0, seed_spread, (2, 3, 1))
        leads.append(weighted_lead([difficulty < skill], np.ones((2, 1))))
    assert np.mean([abs(each.share - 0.1) <= each.margin for each in leads]) >= 0.94
    assert np.mean([each.margin for each in leads]) < 5 * np.std([each.share for each in leads])


def test_the_best_row_meets_each_other_of_its_shots_unless_one_is_named(runs):
    for method, one, two in ("a", "110", "100"), ("b", "100", "110"), ("c", "000", "000"):
        runs.add(method, one, shots=1)
        runs.add(method, two, shots=2)

    def pairs(*compared):
        return [pair.name.replace("-shot", "") for pair in runs.results(*compared).pairs]

    assert pairs() == ["a, 1 over b, 1", "a, 1 over c, 1", "b, 2 over a, 2", "b, 2 over c, 2"]
    assert pairs("c", "b")[:3] == ["b, 1 over a, 1", "b, 1 over c, 1", "c, 1 over a, 1"]


def test_a_run_without_its_answers_has_no_lead(runs):
    for method in "abcd":
        runs.add(method, "10")
    runs.records[1] = replace(runs.records[1], status="failed")
    runs.folder.file("2", "predictions.csv").unlink()
    (edited := runs.folder.file("3", "predictions.csv")).write_bytes(
        edited.read_bytes().replace(b"0.9", b"high")
    )
    with pytest.warns(ShotfitWarning, match="predictions.csv is damaged"):
        (table,) = comparisons.paired(runs.results())
    assert [row[1] for row in table.rows] == ["-"] * 3


def test_gains_by_class(runs):
    runs.add("a", "1110" + "1100", classes="wxyz")
    runs.add("b", "0111" + "0000", classes="wxyz")
    table, sheet = comparisons.class_gains(runs.results())
    assert table.rows == [["a over b", "50", "25", "25", "w (+100.0), x (+50.0)", "z (-50.0)"]]
    assert [row["accuracy"] for row in sheet.rows] == [1, 1, 0.5, 0, 0, 0.5, 0.5, 0.5]


def test_gains_by_dataset_are_sorted_bars_for_each_half(runs):
    for data, base, novel in ("x", "1111", "1000"), ("y", "1110", "1111"):
        runs.add("a", base, novel, data=data)
        runs.add("b", "1100", "1100", data=data)
    (plot,) = comparisons.dataset_gains(runs.results())
    bars = {
        title: [
            (label.get_text(), bar.get_width())
            for label, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)
        ]
        for title, panel in plot.panels.items()
        for axes in [drawn(panel)]
    }
    assert bars == {
        "a over b: base": [("y", 25), ("x", 50)],
        "a over b: novel": [("x", -25), ("y", 50)],
    }


def test_the_mean_panel_leaves_out_a_point_that_lacks_a_dataset(runs):
    runs.add("a", "1000", data="x", shots=1)
    runs.add("a", "1110", data="y", shots=1)
    runs.add("a", "1111", data="x", shots=2)
    (plot,) = curves.by_shots(runs.results())
    assert list(plot.panels) == ["x", "y", "Mean"]
    np.testing.assert_equal(drawn(plot.panels["Mean"]).lines[0].get_ydata().tolist(), [50, np.nan])


def test_the_least_calibration_error_is_best(runs):
    runs.add("a", "1110", confidence=0.95)
    runs.add("b", "1100", confidence=0.45)
    (table,) = scores.calibration(runs.results())
    assert (table.rows, table.bold) == ([["a", "20.0"], ["b", "5.0"]], {(1, 1)})


def test_a_plot_of_awkward_names_is_sound_and_the_same_each_time(runs):
    for count in 1, 2:
        runs.add("_$a$ -- <b>\x1b", "10", data="\udc80&", shots=count)
    (plot,) = curves.by_shots(runs.results())
    files = dict(drawing.files(plot))
    assert files == dict(drawing.files(plot))
    assert ElementTree.fromstring(files["shots.svg"]).tag.endswith("svg")
    assert b"/Type3" not in files["shots.pdf"]
