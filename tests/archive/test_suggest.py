import csv
import random
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tiny

from shotfit.archive import coverage
from shotfit.archive.choosing import look_alikes, worth_labelling
from shotfit.archive.doubt import worth_checking
from shotfit.archive.predictions import Predictions, open_predictions
from shotfit.archive.suggest import suggest
from shotfit.features.matrix import Layout, Matrix
from shotfit.features.pictures import Pictures
from shotfit.predictions.rows import Row

SIZES = [60, 30, 10, 5]
CLASSES = np.repeat(range(4), SIZES)


def archive(seed=0, places=None):
    draw = np.random.default_rng(seed)
    rows = draw.normal(size=(4, 32))[CLASSES] + 0.4 * draw.normal(size=(len(CLASSES), 32))
    places = np.arange(len(rows)) if places is None else places
    names = list(map(str, range(len(places))))
    (matrix := Matrix(Layout(32, 16, (1,)))).add(dict(enumerate(rows)))
    return Pictures(names, names, places, matrix)


def test_a_thinned_pool_keeps_the_doubtful_and_counts_for_the_whole():
    doubt, draw, totals = np.linspace(0, 1, 60, dtype="f") ** 4, np.random.default_rng(0), []
    for _ in range(2000):
        kept, counted = coverage.thinned(doubt, 20, draw)
        totals.append(np.bincount(kept, counted + 0.05, 60))
    stays = np.mean(np.array(totals) > 0, 0)
    assert (round(stays.sum()), stays[0] < 0.15, stays[-1] > 0.95) == (20, True, True)
    assert np.allclose(np.mean(totals, 0), doubt + 0.05, rtol=0.25)


def test_a_large_archive_is_asked_about_where_the_doubt_is(monkeypatch):
    monkeypatch.setattr("shotfit.archive.choosing._LARGE", 50)
    monkeypatch.setattr("shotfit.archive.choosing._KEPT", 20)
    chosen = worth_labelling(archive(), 3, lambda pool: (CLASSES[pool] == 2).astype("f"), [0, 60])
    assert CLASSES[chosen].tolist().count(2) >= 2
    assert len(set(suggest(archive(), 104, labelled=[0]))) == 104


@pytest.mark.parametrize("seed", range(5))
def test_the_lazy_choice_is_the_plain_greedy_one(seed):
    draw = np.random.default_rng(seed)
    described = coverage.descriptors([draw.normal(size=(40, 12)).astype("f")])
    apart, doubt = coverage.distances(described, described), draw.random(40, "f")
    similarity = np.exp(-2 * apart / np.median(apart[~np.eye(40, dtype=bool)]))
    chosen = [0]
    for _ in range(10):
        totals = [similarity[[*chosen, n]].max(0) @ (doubt + 0.05) for n in range(40)]
        chosen.append(int(np.argmax(totals)))
    assert list(islice(coverage.herd(apart, apart[0], doubt), 10)) == chosen[1:]


@pytest.mark.parametrize("seed", range(5))
def test_it_meets_even_the_rare_classes_soon(seed):
    pictures = archive(seed)
    assert set(CLASSES[suggest(pictures, 6)]) == {0, 1, 2, 3}
    assert set(CLASSES[suggest(pictures, 2, labelled=[*range(10), *range(60, 70)])]) == {2, 3}


def test_nothing_is_offered_twice_however_small_the_pool(monkeypatch):
    monkeypatch.setattr(coverage, "POOL", 20)
    pictures = archive(places=np.tile(np.arange(105), 2))  # each file has a copy
    chosen = suggest(pictures, 500, labelled=[0, 106], passed=[2])
    assert sorted(pictures.places[chosen]) == list(range(3, 105))


def test_near_copies_come_last():
    rows = np.random.default_rng(0).normal(size=(20, 32)).astype("f")
    order = list(coverage.most_useful([np.concatenate([rows, rows + 0.01])], np.ones(40, "f")))
    assert sorted(place % 20 for place in order[:20]) == list(range(20))


def test_look_alikes_are_pure_and_separate():
    groups = look_alikes(archive(), groups=6, size=5, among=range(1, 105))
    members = [position for group in groups for position in group]
    assert all(len(set(CLASSES[group])) == 1 for group in groups)
    assert (len(set(members)), set(CLASSES[members])) == (len(members), {0, 1, 2, 3})
    assert 0 not in members


def test_the_command_from_no_labels_and_from_some(run, clip, train, test):
    def suggested(*flags, code=0):
        printed = run("suggest", "archive", "--backbone", clip, *flags, code=code)
        return list(csv.DictReader(printed.out.splitlines()))

    shutil.copytree(test, "archive")
    rows = suggested("--count", 3)
    assert {Path(row["path"]).parent.name for row in rows} == set(tiny.COLOURS)
    assert {(row["label"], row["status"], row["model"]) for row in rows} == {
        ("", "unsure", "suggest")
    }
    Path("mine.csv").write_text("path,label\narchive/red/06.png,red\n")
    Path("archive/empty.png").touch()
    rows = suggested("--known", train, "--known", "mine.csv", code=3)
    assert len(rows) == 8
    assert all(row["label"] == Path(row["path"]).parent.name for row in rows)


def test_the_review_page_has_the_order_of_the_features_that_predict_left(run, clip, train):
    tiny.write_folder(Path("archive"), shots=5, seed=3)
    shutil.copy("archive/red/10.png", "archive/red/copy.png")
    run("fit", train, "-o", "model", "--backbone", clip)
    run("predict", "model", "archive", "-o", "rows.csv")
    paths = [
        Path(row.path)
        for row in worth_checking(open_predictions(Path("rows.csv"), None, "utf-8"), 99)
    ]
    assert {path.parent.name for path in paths[:3]} == set(tiny.COLOURS)
    assert paths[-1].name in ("10.png", "copy.png")


@pytest.mark.parametrize("seed", range(10))
def test_without_features_it_spreads_over_the_guesses_and_favours_doubt(seed):
    draw = random.Random(seed)
    rows = [Row(f"{n}.png", "aaabbcde"[n % 8], draw.uniform(0.5, 1), "ok") for n in range(120)]

    def chosen(rows):
        return worth_checking(
            Predictions(rows, {row.path: row.path for row in rows}, "gone"), limit=60
        )

    assert chosen(rows) == chosen(draw.sample(rows, len(rows)))
    assert len(chosen(rows)) == 60
    assert len({row.label for row in chosen(rows)[:8]}) == 5
    assert np.mean([row.confidence for row in chosen(rows)[10:30]]) < 0.7
    for label in "abcde":
        assert max((r for r in rows if r.label == label), key=lambda r: r.confidence) in chosen(
            rows
        )
