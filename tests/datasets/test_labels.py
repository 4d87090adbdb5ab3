"""Labels that look the same are one class."""

import os
import random
import unicodedata
from pathlib import Path

import pytest

from shotfit.common.labels import as_seen, is_none_of_these
from shotfit.datasets.classes import Class, as_classes, match_labels, read_classes
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset

pytestmark = pytest.mark.filterwarnings("error")

INVISIBLE = (
    "\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\u2066\ufeff\u00ad\u034f\u3164\ufe0f\x7f"
)
MEANINGFUL = {
    "Persian": "می\u200cخورم",
    "Arabic": "ع\u200d",
    "Devanagari": "क्\u200dष",
    "Bengali": "র\u200d্যাব",
    "Malayalam": "അവന്\u200d",
    "Sinhala": "ශ්\u200dරී",
    "Mongolian": "ᠨᠠ\u180b",
    "Japanese": "葛\U000e0100",
    "emoji": "👩🏽\u200d🚀 ❤\ufe0f\u200d🔥",
}


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("mark", [*INVISIBLE, *["\x1b[32m"] * (os.name != "nt")], ids=ascii)
def test_however_they_arrive(mark):
    spellings = [f"{mark}cat", "cat", f"c{mark}at{mark}", "dog"]
    paths = [Path("d", label, f"{number}.jpg") for number, label in enumerate(spellings)]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    Path("t.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in paths), "utf-8")
    Path("c.txt").write_text("\n".join([*spellings[1:], mark]), "utf-8")
    expected = {Class("cat", "cat"), Class("dog", "dog")}
    for data in [Dataset.of(paths, spellings), read_dataset("d", "train")]:
        assert (len(data), len(data.classes), set(data.classes)) == (4, 2, expected)
    assert set(read_dataset("t.csv", "train").classes) == expected
    assert (
        as_classes(spellings) == read_classes("c.txt") == (Class("cat", "cat"), Class("dog", "dog"))
    )
    assert is_none_of_these(f"None of{mark} these")


@pytest.mark.parametrize("script", MEANINGFUL)
def test_joiners_that_carry_meaning_stay(script):
    label = MEANINGFUL[script]
    bare = "".join(c for c in label if c not in "\u200c\u200d\u180b\U000e0100")
    assert as_seen(f"\u200f{label}\u200b") == label
    assert len(Dataset.of("ab", [label, bare]).classes) == 2


def test_a_lone_spelling_from_python_is_kept_so_that_predictions_equal_it():
    assert [known.label for known in Dataset.of("ab", ["a\u2060", "b "]).classes] == [
        "a\u2060",
        "b ",
    ]


def test_the_classes_of_a_saved_model_stay_apart_and_can_be_matched():
    saved = (Class("cat", "cat"), Class("cat\u2060", "cat\u2060"), Class("dog\u200e", "dog"))
    assert as_classes(saved) == saved
    assert match_labels(["cat\u2060", "cat", "dog"], saved) == [1, 0, 2]


def test_no_letter_is_ever_lost():
    chance, alphabet = (
        random.Random(0),
        [*"".join(MEANINGFUL.values()), *INVISIBLE.replace("\u3164", "")],
    )
    for _ in range(300):
        text = "".join(chance.choices(alphabet, k=8))
        before, after = (
            [c for c in t if unicodedata.category(c)[0] in "LSZ"] for t in (text, as_seen(text))
        )
        assert before == after
