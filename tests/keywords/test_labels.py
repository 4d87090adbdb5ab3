"""Keywords in cells, datasets and prediction files."""

from dataclasses import replace
from pathlib import Path

import pytest

from shotfit import Row, ShotfitError
from shotfit.datasets.dataset import Dataset, Entry, gather_keywords, join
from shotfit.predictions.rows import read_rows
from shotfit.predictions.writer import open_rows
from shotfit.tabular.keywords import split_keywords


def said(data):
    """For each image, whether it has each keyword that it was asked about."""
    return {
        image: {data.classes[number].label: number in own.has for number in own.asked}
        for image, own in zip(data.images, data.keywords, strict=True)
    }


@pytest.mark.parametrize(
    ("cell", "keywords"),
    [
        ("beach; sunset", ("beach", "sunset")),
        (" beach;;Beach ;sun\u200bset;", ("beach", "sunset")),
        ("海\uff1b山", ("海", "山")),
        ("Places | France|Paris; cat, tabby", ("Places|France|Paris", "cat, tabby")),
        ("None of these", ()),
        (" ; | ", ()),
    ],
)
def test_a_cell_is_split(cell, keywords):
    assert split_keywords(cell) == keywords


def test_a_picture_has_the_keywords_above_its_own():
    data = Dataset.of_keywords("ab", [["Places|France|Paris"], ["places|France"]])
    assert data.labels_of(0) == ("Places|France|Paris", "places|France")
    assert data.labels_of(1) == ("places|France",)


def test_a_later_source_says_nothing_of_keywords_that_it_lacks():
    first = Dataset.of_keywords("ab", [["sea", "sand"], []])
    later = Dataset.of_keywords("ac", [["dog"], ["Sea"]])
    assert said(join([first, later])) == {
        "a": {"sea": False, "sand": True, "dog": True},
        "b": {"sea": False, "sand": False},
        "c": {"sea": True, "dog": False},
    }
    correction = replace(later, chosen=frozenset("a"))
    assert said(join([first, correction]))["a"] == {"sea": False, "sand": False, "dog": True}
    guess = replace(later, guessed=frozenset("a"))
    assert said(join([first, guess]))["a"] == {"sea": True, "sand": True}


def test_entries_of_one_file_add_up_but_a_guess_adds_nothing():
    entries = [
        Entry("a", "ant", True),
        Entry("a", "bee"),
        Entry("a", "cow"),
        Entry("a", "ant", True),
    ]
    data = gather_keywords([*entries, Entry("b", "bee", is_partial=True)], Path("t.csv"))
    assert said(data) == {"a": {"bee": True, "cow": True}, "b": {"bee": True}}
    assert not data.guessed


ROWS = [
    Row.of_keywords("a.png", [("sea", 0.75), ("=sand", 0.5)], "ok", alternatives=(("dog", 0.125),)),
    Row.of_keywords("b.png", [("sea", 0.5)], "unsure", reason="between classes"),
    Row.of_keywords("c.png", [], "ok", 0.875),
    Row.of_keywords("d.png", [], "known"),
    Row.of_keywords("e.png", [("dog", 1.0)], "known", reason="partial"),
    Row("f.png", None, None, "error", "it is damaged.", keywords=()),
]


def written(path):
    with open_rows(path, model="m", top=2, identify=False, multi_label=True) as writer:
        for row in ROWS:
            writer.write(row)
    return path


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_rows_come_back_as_written_and_are_replaced_freely(tmp_path, name):
    assert list(read_rows(written(tmp_path / name))) == ROWS
    assert [row.has_class for row in ROWS] == [True, False, False, False, True, False]
    written(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("typed", "labels", "status"),
    [("=sand;Sea", ("sea", "=sand"), "ok"), ("sea", ("sea",), "known"), ("", (), "known")],
)
def test_only_a_changed_list_is_the_users_own(tmp_path, typed, labels, status):
    path = written(tmp_path / "rows.csv")
    path.write_bytes(path.read_bytes().replace(b"a.png,sea; =sand,", f"a.png,{typed},".encode()))
    row = next(read_rows(path))
    assert (row.labels, row.status) == (labels, status)


def test_lost_confidences_name_the_line(tmp_path):
    path = written(tmp_path / "rows.csv")
    path.write_bytes(path.read_bytes().replace(b"0.750000; ", b""))
    with pytest.raises(ShotfitError, match=r"Line 2 .* a number for each keyword"):
        list(read_rows(path))
