import random
from collections import Counter
from pathlib import Path

import pytest

from shotfit.images import stamps
from shotfit.images.fingerprints import fingerprints, follow
from shotfit.images.stamps import Hashes
from shotfit.images.walking import common_folders


@pytest.mark.parametrize("seed", range(20))
def test_each_picture_is_found_once_wherever_it_is(tmp_path, seed):
    draw = random.Random(seed)
    places = [tmp_path / box / f"{number}.png" for box in "ab" for number in range(6)]

    def lay_out(contents):
        for place in places:
            place.parent.mkdir(exist_ok=True)
            place.unlink(missing_ok=True)
        files = dict(zip(map(str, draw.sample(places, len(contents))), contents, strict=True))
        for file, content in files.items():
            Path(file).write_text(content)
        return files

    before = lay_out(draw.choices("uvwxy", k=8))
    marks = fingerprints(before)
    after = lay_out(draw.choices("vwxyz", k=8))
    found = dict(zip(before, follow([*before], marks, [tmp_path]), strict=True))

    present = [file for file in found.values() if file in after]
    assert len(set(present)) == len(present)
    assert Counter(map(after.get, present)) == Counter(before.values()) & Counter(after.values())
    for old, new in found.items():
        if after.get(old) == before[old]:
            assert new == old
        elif new not in after:
            assert new == (None if old in after else old)
        else:
            assert after[new] == before[old]


def test_identical_files_keep_their_own_paths_in_a_renamed_folder(tmp_path):
    names = ["b/1.png", "a/2.png", "a/1.png"]
    for name in names:
        (file := tmp_path / "new" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("the same")
    (mark,) = fingerprints([str(file)])
    found = follow([str(tmp_path / "old" / name) for name in names], [mark] * 3, [tmp_path])
    assert found == [str(tmp_path / "new" / name) for name in names]


def test_a_damaged_cache_changes_nothing(tmp_path, monkeypatch):
    (file := tmp_path / "1.png").write_text("a picture")
    expected = fingerprints([str(file), "absent"], cache=False)
    monkeypatch.setenv("SHOTFIT_CACHE", str(tmp_path))
    (tmp_path / "files-1.sqlite").write_text("damaged" * 100)
    assert fingerprints([str(file), "absent"]) == expected == [expected[0], ""]


def test_hashes_are_kept_together_until_the_stamp_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOTFIT_CACHE", str(tmp_path))
    monkeypatch.setattr(stamps, "_MOST_WRITES", 2)
    old, new, unsettled, other = (b"a", "1"), (b"a", "2"), (b"b", None), (b"c", "1")
    stamps.remember({old: Hashes(b"digest")})
    stamps.remember({old: Hashes(fingerprint="p1"), unsettled: Hashes(fingerprint="p2")})
    assert stamps.look_up([old, new, unsettled, None]) == [(b"digest", "p1"), *[Hashes()] * 3]
    stamps.remember({new: Hashes(fingerprint="p2")})
    assert stamps.look_up([old, new]) == [Hashes(), (b"", "p2")]
    assert stamps.last_paths(["p2", "p1"]) == [["a", "b"], []]
    stamps.remember({other: Hashes(b"digest")})
    assert stamps.last_paths(["p2", ""]) == [["a"], []]


def test_a_search_never_takes_in_the_home_folder(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    files = [str(tmp_path / name) for name in ("1.png", "a/x/2.png", "a/y/3.png", "b/z/4.png")]
    assert common_folders(files) == [tmp_path / "a", tmp_path / "b/z"]
