"""Keywords in cells, datasets and prediction files."""

from dataclasses import replace
from pathlib import Path

import pytest
from tiny import picture

from shotfit import Row, ShotfitError, ShotfitWarning
from shotfit.archive.sorting import sort_images
from shotfit.datasets.dataset import Dataset, Entry, gather_keywords, join
from shotfit.datasets.sources import read_dataset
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
    assert said(join([first, correction]))["a"] == {"sea": False, "sand": True, "dog": True}
    guess = replace(later, guessed=frozenset("a"))
    assert said(join([first, guess]))["a"] == {"sea": True, "sand": True}


def test_entries_of_one_file_add_up_but_a_guess_adds_nothing():
    entries = [
        Entry("a", "ant", True),
        Entry("a", "bee"),
        Entry("a", "cow"),
        Entry("a", "ant", True),
    ]
    data = gather_keywords([*entries, Entry("b", "bee", is_partial=True)])
    assert said(data) == {"a": {"bee": True, "cow": True}, "b": {"bee": True}}
    assert not data.guessed


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads tables, given as their texts, of the pictures a.png, b.png and c.png."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        picture([80 * seed] * 3, seed).save(f"{name}.png")

    def read(*texts):
        paths = [Path(f"{number}.csv") for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        return said(read_dataset(paths, "train", multi_label=True))

    return read


def test_a_download_denies_the_keywords_of_its_page_that_it_never_gives(read):
    earlier = "path,keywords\na.png,sea; sand; owl\n"
    download = (
        "path,label,confidence,status,error,model,fingerprint,confidences,not asked,has not\n"
        "a.png,sand,1,known,,review,,,dog,sea\nb.png,dog,1,known,,review,,,,sea\n"
    )
    assert read(earlier, download) == {
        "a.png": {"sea": False, "sand": True, "owl": True},
        "b.png": {"sea": False, "sand": False, "dog": True},
    }


def test_a_catalogue_keeps_that_a_list_is_partial(read):
    Path("t.csv").write_text(
        "file,shotfit label,shotfit status\na.png,sea,partial\nb.png,sand,known\n", "utf-8"
    )
    data = read_dataset("t.csv", "train", columns=("file", "shotfit label"), multi_label=True)
    assert said(data) == {"a.png": {"sea": True}, "b.png": {"sea": False, "sand": True}}
    assert not data.guessed


@pytest.mark.parametrize(
    "cells", [("sea; sand", '"Sea, sand"'), ('"sea, sand"', '"sand, dog"'), ("sea|sand", "sand")]
)
def test_a_list_with_another_mark_does_not_become_a_keyword_in_silence(read, cells):
    with pytest.warns(ShotfitWarning, match="part them with semicolons"):
        read("path,keywords\na.png,{}\nb.png,{}\n".format(*cells))


@pytest.mark.filterwarnings("error")
def test_names_with_commas_and_words_that_programs_take_for_nothing_are_keywords(read):
    found = read('path,keywords\na.png,"Paris, France; NA; None"\nb.png,"Lyon, France; other"\n')
    assert list(found["b.png"]) == ["Paris, France", "NA", "None", "Lyon, France", "other"]


@pytest.mark.parametrize(
    "cell", ["['sea', \"owl's\"]", '["se\\u0061","owl\'s"]', "['sea' \"owl's\"]"]
)
def test_a_list_as_a_program_writes_it_is_read(read, cell):
    quoted = cell.replace('"', '""')
    found = read(f"path,keywords\na.png,\"{quoted}\"\nb.png,[]\nc.png,['sea']\n")
    assert [list(own.values()) for own in found.values()] == [[1, 1], [0, 0], [1, 0]]
    assert list(found["a.png"]) == ["sea", "owl's"]


@pytest.mark.parametrize("cell", ["-", "None"])
def test_a_cell_that_may_mean_no_keyword_is_named(read, cell):
    with pytest.warns(ShotfitWarning, match="is taken as a keyword"):
        read(f"path,keywords\na.png,sea\nb.png,{cell}\n")


def test_moving_one_sorted_copy_denies_none_of_the_guesses(read):
    Path("archive").mkdir()
    rows = [
        Row.of_keywords(str(Path(name).rename(f"archive/{name}")), keywords, status)
        for name, keywords, status in (
            ("a.png", [("sea", 0.9), ("sand", 0.9)], "ok"),
            ("b.png", [("sea", 1.0), ("dog", 1.0)], "known"),
        )
    ]
    sort_images(rows, "sorted")
    Path("sorted/sand/a.png").rename("sorted/dog/a.png")
    with pytest.warns(ShotfitWarning, match="left out|Skipped 'sand'"):
        found = said(read_dataset("sorted", "train", multi_label=True))
    assert sorted(found.values(), key=len) == [{"dog": True}, {"dog": True, "sea": True}]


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
    [
        ("=sand;sea", ("sea", "=sand"), "ok"),
        ("=sand;Sea", ("=sand", "Sea"), "known"),
        ("sea", ("sea",), "known"),
        ('"sea\ndog"', ("sea", "dog"), "known"),
        ("", (), "known"),
    ],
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
