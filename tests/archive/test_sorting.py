import contextlib
import csv
import errno
import os
import random
import re
import shutil
import unicodedata
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from PIL import Image

from shotfit.archive.naming import Names
from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import tag_sidecars
from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.predictions.rows import Row

ROWS = [
    ("a/1.png", "cat", 0.9, "ok"),
    ("b/1.PNG", "cat", 1, "known"),
    ("a/2.png", "cat", 0.3, "unsure"),
    ("a/3.png", "../../up", 0.9, "ok"),
    ("a/4.png", "Unsure", 0.9, "ok"),
    ("a/5.png", "x/y", 0.9, "ok"),
    ("a/6.png", "x_y", 0.9, "ok"),
]
PLACES = {
    "a/1.png": "cat/1.png",
    "b/1.PNG": "cat/1 (2).PNG",
    "a/2.png": "unsure/2.png",
    "a/3.png": "_._.._up/3.png",
    "a/4.png": "Unsure (2)/4.png",
    "a/5.png": "x_y (2)/5.png",
    "a/6.png": "x_y/6.png",
}
RECORD = Path("sorted/.shotfit-sort.csv")


def contents():
    files = (path for path in Path().rglob("*") if path.is_file() and path != RECORD)
    return {path.as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("flags", [[], ["--link"]])
def test_each_image_is_filed_once_and_nothing_else_changes(run, predicted, flags):
    predicted(ROWS)
    before = contents()
    wanted = before | {f"sorted/{place}": before[path] for path, place in PLACES.items()}
    assert "7 filed" in run("sort", "labels.csv", "-o", "sorted", *flags).out
    assert contents() == wanted
    assert Path("sorted/cat/1.png").is_symlink() == bool(flags)
    assert Path("sorted/cat/1.png").stat().st_mtime == Path("a/1.png").stat().st_mtime
    record = csv.DictReader(RECORD.read_text("utf-8-sig").splitlines())
    assert {line["original"]: line["sorted"] for line in record} == PLACES

    reordered = predicted(ROWS[::-1], "again.csv", pictures=False)
    assert "7 already there" in run("sort", reordered, "-o", "sorted", *flags).out
    Path(reordered).unlink()
    assert contents() == wanted


def test_a_dry_run_tells_the_places_and_writes_nothing(run, predicted):
    lines = run("sort", predicted(ROWS), "-o", "sorted", "--dry-run").out.splitlines()
    assert set(lines) >= {f"{path} -> {Path('sorted', place)}" for path, place in PLACES.items()}
    assert not Path("sorted").exists()


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_folder_from_other_predictions_is_refused(run, predicted, flags):
    run("sort", predicted(ROWS), "-o", "sorted")
    predicted([(row[0], f"colour {at % 2}", 1, "ok") for at, row in enumerate(ROWS)], "field.csv")
    predicted([("else/1.png", "cat", 0.9, "ok")], pictures=False)
    write("else/1.png")
    before = contents()
    assert "other predictions" in run("sort", "labels.csv", "-o", "sorted", *flags, code=2).err
    assert "other classes" in run("sort", "field.csv", "-o", "sorted", *flags, code=2).err
    assert contents() == before


def test_a_changed_copy_is_not_overwritten(run, predicted):
    run("sort", predicted(ROWS), "-o", "sorted")
    Path("sorted/cat/1.png").write_bytes(b"retouched")
    assert "1.png is left alone" in run("sort", "labels.csv", "-o", "sorted").err
    assert Path("sorted/cat/1.png").read_bytes() == b"retouched"


def test_unreadable_images_are_named_and_the_rest_are_filed(run, predicted):
    predicted([*ROWS, ("a/cut.png", "", "", "error")])
    Path("a/2.png").unlink()
    printed = run("sort", "labels.csv", "-o", "sorted", code=3)
    assert all(name in printed.err for name in ("cut.png", "2.png"))
    assert len(list(Path("sorted").glob("*/*"))) == 6


def test_a_full_disk_leaves_no_half_copy_and_the_next_run_finishes(run, predicted, monkeypatch):
    def fill_up(_, target):
        Path(target).write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    predicted(ROWS)
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.copy2", fill_up)
        assert "No space" in run("sort", "labels.csv", "-o", "sorted", code=2).err
    assert contents() == before
    assert "7 filed" in run("sort", "labels.csv", "-o", "sorted").out


def filed():
    """What each file of the sorted folder holds."""
    return {p.removeprefix("sorted/"): b for p, b in contents().items() if p.startswith("sorted/")}


def write(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def copies(places):
    return {place: Path(original).read_bytes() for place, original in places.items()}


@pytest.mark.parametrize("gone", ["1.png", "a/1.png"])
@pytest.mark.parametrize("others", [0, 3])
@pytest.mark.parametrize("how", ["beside", "--images", "above", "moved", "whole"])
def test_a_namesake_never_stands_in_for_a_deleted_image(run, predicted, how, others, gone):
    names = ["1.png", "a/1.png", *(f"a/other{n}.png" for n in range(others))]
    predicted([(f"top/archive/{name}", "cat", 0.9, "ok") for name in names])
    archive = Path("top/archive").absolute()
    prefix = {"moved": "D:\\old\\", "whole": f"{archive}/"}.get(how, "")
    table = predicted([(prefix + n, f"c{i}", 1, "ok") for i, n in enumerate(names)], pictures=False)
    (archive / gone).unlink()
    flags = ["--images", archive.parent if how == "above" else archive]
    if how == "beside":
        table, flags = shutil.move(table, archive), []
        write(*[gone] * bool(others))
    assert "1.png: it is missing" in run("sort", table, "-o", "sorted", *flags, code=3).err
    assert filed() == copies(
        {f"c{i}/{Path(n).name}": archive / n for i, n in enumerate(names) if n != gone}
    )


def test_bare_names_are_found_in_several_folders(run, predicted):
    write("archive/a/1.png", "archive/b/2.png")
    predicted([("1.png", "cat", 1, "ok"), ("2.png", "cat", 1, "ok")], pictures=False)
    run("sort", "labels.csv", "-o", "sorted", "--images", "archive")
    assert filed() == copies({"cat/1.png": "archive/a/1.png", "cat/2.png": "archive/b/2.png"})


def test_added_rows_are_filed_and_earlier_files_keep_their_places(run, predicted):
    predicted(ROWS)
    run("sort", predicted([ROWS[1], ROWS[5]], "first.csv", pictures=False), "-o", "sorted")
    assert "5 filed, 2 already there" in run("sort", "labels.csv", "-o", "sorted").out
    later = {"b/1.PNG": "cat/1.PNG", "a/1.png": "cat/1 (2).png"}
    later |= {"a/5.png": "x_y/5.png", "a/6.png": "x_y (2)/6.png"}
    assert filed() == copies({place: path for path, place in (PLACES | later).items()})
    assert "They stay" in run("sort", "first.csv", "-o", "sorted").err
    assert len(filed()) == 7


def test_a_folder_sorted_by_an_earlier_release_is_accepted(run, predicted):
    predicted([*ROWS, ("a/7.png", "none of these", 1, "known")])
    places = PLACES | {"a/7.png": "unsure/7.png"}
    for path, place in places.items():
        Path("sorted", place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, Path("sorted", place))
    lines = ["\ufefforiginal,sorted", *map(",".join, sorted(places.items())), ""]
    RECORD.write_bytes("\n".join(lines).encode())
    assert ": 7 already there, 1 moved." in run("sort", "labels.csv", "-o", "sorted").out


@pytest.mark.parametrize("place", ["cat/../../1.png", "../1.png", "/1.png", "1.png"])
def test_an_edited_record_leads_nowhere_else(run, predicted, place):
    run("sort", predicted(ROWS), "-o", "sorted")
    RECORD.write_bytes(RECORD.read_bytes().replace(b"cat/1.png", place.encode()))
    assert "has been changed" in run("sort", "labels.csv", "-o", "sorted", code=2).err


def test_rows_without_a_class_are_never_filed_under_one(run, predicted):
    rows = [("1.png", "", "", "unsure"), ("2.png", "None_of_these", 1, "known")]
    run("sort", predicted(rows), "-o", "sorted")
    assert set(filed()) == {"unsure/1.png", "none of these/2.png"}


def test_no_keyword_is_an_answer_unless_some_were_not_asked(run, predicted):
    predicted([(f"{n}.png", "", "", "unsure") for n in range(4)])
    kinds = ("known", ""), ("ok", ""), ("known", "partial"), ("unsure", "")
    rows = [Row.of_keywords(f"{n}.png", [], s, reason=why) for n, (s, why) in enumerate(kinds)]
    sort_images(rows, "sorted")
    assert set(filed()) == {
        *("none of these/0.png", "none of these/1.png"),
        *("unsure/2.png", "unsure/3.png"),
    }


@pytest.mark.parametrize("raw", [None, ("cat", 0.9, "ok"), ("", "", "error")])
def test_companions_go_with_their_picture_and_share_its_number(run, predicted, raw):
    rows = [("a/1.png", "cat", 1, "ok"), ("b/1.jpg", "cat", 1, "ok"), ("b/2.JPG", "dog", 1, "ok")]
    predicted([*rows, ("b/1.CR3", *raw)] if raw else rows)
    endings = [".xmp", ".CR3", ".CR3.xmp", ".jpg.json"]
    write(*(f"b/1{ending}" for ending in endings), "b/2.MOV", "b/1.v2.xmp", "b/2.png", "b/3.xmp")
    assert "RAW twins and movies" in run("sort", "labels.csv", "-o", "sorted").out
    places = {f"cat/1 (2){ending}": f"b/1{ending}" for ending in [".jpg", *endings]}
    places |= {"cat/1.png": "a/1.png", "dog/2.JPG": "b/2.JPG", "dog/2.MOV": "b/2.MOV"}
    assert filed() == copies(places)
    assert " filed" not in run("sort", "labels.csv", "-o", "sorted").out


def test_a_raw_twin_goes_by_its_own_row_with_a_warning(run, predicted):
    predicted([("1.jpg", "cat", 1, "ok"), ("1.NEF", "cat", 0.3, "unsure")])
    write("1.xmp")
    assert "filed apart" in run("sort", "labels.csv", "-o", "sorted").err
    assert set(filed()) == {"cat/1.jpg", "cat/1.xmp", "unsure/1.NEF", "unsure/1.xmp"}


def test_sidecars_written_after_a_sort_join_their_own_pictures(run, predicted):
    rows = [(name, "cat", 1, "ok") for name in ("a/1.png", "b/1.png", "c/1.jpg")]
    run("sort", predicted(rows), "-o", "sorted")
    write("a/1.xmp", "b/1.xmp", "c/1.xmp")
    run("sort", "labels.csv", "-o", "sorted")
    places = {"cat/1.xmp": "a/1.xmp", "cat/1 (2).xmp": "b/1.xmp", "cat/1.jpg.xmp": "c/1.xmp"}
    assert copies(places).items() <= filed().items()


def test_sorting_from_python_reports_progress_and_admits_one_writer(run):
    write("1.png", "2.png")
    rows, steps = [Row("1.png", 7, 1.0, "known"), Row("x", None, None, "unsure")], []

    def progress(*step):
        steps.append(step)
        with pytest.raises(ShotfitError, match="Another shotfit is writing sorted"):
            sort_images(rows, "sorted")

    result = sort_images(rows, "sorted", files={"x": "2.png"}, progress=progress)
    assert steps == [(1, 2), (2, 2)]
    assert [*result.outcomes.values()] == ["filed", "filed"]
    assert filed() == copies({"7/1.png": "1.png", "unsure/2.png": "2.png"})


@pytest.mark.parametrize("seed", range(10))
def test_any_labels_get_valid_and_distinct_names(tmp_path, seed):
    pieces = [*'./\\:*?"<>| \n\0aAé', "e\u0301", "..", "C:", "nul", "COM1", "窗" * 90, "\udcff"]
    pieces += [" (2)", ".jpg", "ß", "SS"]
    draw, names, given = random.Random(seed), Names(), []
    for _ in range(300):
        text = "".join(draw.choices(pieces, k=draw.randint(0, 4)))
        if draw.random() < 0.5:
            given.append(names.folder(text))
        else:
            given += names.files({PurePosixPath(text): None}).values()
    for name in given:
        assert PureWindowsPath(name).parts == (name,)
        assert name.split(".")[0].strip().upper() not in ("NUL", "COM1")
        assert not set(name) & set('<>:"|?*\n')
        assert name == name.strip(". ")
        (tmp_path / name).mkdir()
    assert len(list(tmp_path.iterdir())) == 300
    assert len({unicodedata.normalize("NFC", name).lower() for name in given}) == 300


@pytest.mark.parametrize("label", ["sea otter", "窗花", "007", "St. John's (east)", "console"])
def test_a_valid_name_is_kept(label):
    assert Names().folder(label) == label


def keywords_in(sidecar):
    return set(re.findall(r"li>(\w+)<", Path(sidecar).read_text("utf-8")))


def test_sorting_and_tagging_again_after_corrections_brings_the_folder_up_to_date(run, predicted):
    def both(labels):
        predicted([(f"a/{n}.png", *row) for n, row in enumerate(labels)])
        said = run("sort", "labels.csv", "-o", "sorted")
        run("tag", "labels.csv", "--xmp")
        assert said.err == ""
        return said.out

    cat, dog, unsure = ("cat", 1, "ok"), ("dog", 1, "known"), ("cat", 0.1, "unsure")
    both([cat, cat, cat, ("fox", 1, "ok"), dog])
    assert "5 already there" in both([cat, cat, cat, ("fox", 1, "ok"), dog])
    assert "sorted: 3 moved, 2 already there." in both([cat, dog, unsure, dog, dog])
    assert sorted(path.name for path in Path("sorted").glob("[!.]*")) == ["cat", "dog", "unsure"]
    places = ["cat/0.png", "dog/1.png", "dog/3.png", "dog/4.png"]
    wanted = {f"{p}{end}": f"a/{Path(p).name}{end}" for p in places for end in ("", ".xmp")}
    assert filed() == copies(wanted | {"unsure/2.png": "a/2.png"})


def test_what_the_owner_did_in_the_folder_goes_with_the_picture(run, predicted):
    predicted([(f"a/{n}.png", "cat", 1, "ok") for n in range(4)])
    run("tag", "labels.csv", "--xmp")
    run("sort", "labels.csv", "-o", "sorted")
    write("sorted/cat/0.png", "sorted/cat/0.txt", "sorted/cat/notes.txt", "sorted/dog/0.png")
    sidecar = Path("sorted/cat/1.png.xmp")
    sidecar.write_bytes(
        sidecar.read_bytes().replace(b"<rdf:Bag>", b"<rdf:Bag><rdf:li>own</rdf:li>")
    )
    Path("sorted/cat/2.png").rename("sorted/dog/2.png")
    Path("sorted/cat/3.png").rename("sorted/dog/mine.png")
    predicted([(f"a/{n}.png", "cat" if n == 3 else "dog", 1, "ok") for n in range(4)])
    for _ in range(2):
        assert "you have moved 'dog/mine.png'" in run("sort", "labels.csv", "-o", "sorted").err
        now = filed()
        assert [now[f"dog/{name}"] for name in ("0 (2).png", "0 (2).txt", "0.png")] == [
            b"sorted/cat/0.png",
            b"sorted/cat/0.txt",
            b"sorted/dog/0.png",
        ]
        assert keywords_in("sorted/dog/1.png.xmp") == {"own", "dog"}
        assert keywords_in("sorted/dog/2.png.xmp") == {"dog"}
        assert {p for p in now if p.startswith("cat/")} == {"cat/notes.txt", "cat/3.png.xmp"}
        assert len([place for place in now if place.endswith(".png")]) == 5


def test_a_copy_is_removed_only_if_the_archive_has_all_that_it_holds(run):
    def sort(*labels):
        rows = [Row.of_keywords(f"{n}.png", [(k, 1) for k in labels], "ok") for n in range(3)]
        return sort_images(rows, "sorted")

    write("0.png", "1.png", "2.png", "0.MOV")
    done = sort("sea", "Places|Rome")
    assert (done.pictures, done.folders) == ({"filed": 3}, {"sea": 3, "Places_Rome": 3})
    write("sorted/sea/1.png", "sorted/sea/2.txt")
    with pytest.warns(ShotfitWarning, match="It stays"):
        assert sort("Places|Rome").removed == ["sea/0.MOV", "sea/0.png"]
    assert {place for place in filed() if "sea" in place} == {"sea/1.png", "sea/2.png", "sea/2.txt"}


def test_every_kind_of_companion_stays_its_pictures_when_that_is_numbered_or_moved(run):
    names = ["P.MP.jpg", "P.MP", "P.MP.jpg.supplemental-met.json", "I(1).jpg", "I(1).THM"]
    names += ["I.jpg.supplemental-metadata(1).json", "I(1)_01.jpg.xmp", "I(1).AAE", "I(1).MOV"]
    write(*(f"{folder}/{name}" for folder in "ab" for name in names))
    pictures = [f"{folder}/{name}" for folder in "ab" for name in names if name.endswith(".jpg")]
    sort_images([Row(path, "cat", 1, "ok") for path in pictures], "sorted")
    assert filed()["cat/I(1) (2).jpg.supplemental-metadata.json"] == f"b/{names[5]}".encode()
    done = sort_images(
        [Row(path, {"a": "cat"}.get(path[0], "dog"), 1, "ok") for path in pictures], "sorted"
    )
    assert done.companions == {"already there": 7, "moved": 7}
    own = {"cat": "a", "dog": "b"}
    assert filed() == copies(
        {f"{k}/{name}": f"{v}/{name}" for k, v in own.items() for name in names}
    )


def test_pictures_whose_names_differ_only_in_case_keep_their_own_sidecars(run):
    write("a.jpg", "a.JPG", "a.jpg.xmp", "a.JPG.xmp")
    if Path("a.jpg").samefile("a.JPG"):
        pytest.skip("this disk takes them for one")
    sort_images([Row(name, "cat", 1, "ok") for name in ("a.jpg", "a.JPG")], "sorted")
    places = {"a.JPG": "a.JPG", "a (2).jpg": "a.jpg"}
    assert filed() == copies(
        {f"cat/{k}{e}": v + e for k, v in places.items() for e in ("", ".xmp")}
    )


@pytest.mark.parametrize("seed", range(4))
def test_after_any_changes_and_stops_each_keywords_folder_holds_just_its_pictures(run, seed):
    chance, link = random.Random(seed), seed % 4 == 3
    paths = {n: Path(f"in/{n % 2}/{n // 2}.png") for n in range(5)}
    for n, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (40 * n, 0, 0)).save(path)
        path.with_suffix(".MOV").write_text(str(n))

    def stop(done, _):
        if chance.random() < 0.2:
            raise KeyboardInterrupt

    for step in range(6):
        labels = {n: chance.sample(["sea", "sky", "sun"], chance.randrange(3)) for n in paths}
        labels[0] = ["sea"]
        n = chance.randrange(5)
        paths[n].with_suffix(".MOV").rename(f"in/0/new {step}.MOV")
        paths[n] = paths[n].rename(f"in/0/new {step}.png")
        rows = [Row.of_keywords(str(paths[n]), [(k, 1) for k in labels[n]], "ok") for n in paths]
        with contextlib.suppress(KeyboardInterrupt):
            sort_images(rows, "sorted", link=link, progress=stop)
        tag_sidecars(rows * (link or step % 2))
        assert sort_images(rows, "sorted", link=link).pictures.total() == 5
        pictures = list(Path("sorted").glob("*/*.png"))
        found = sorted((p.parent.name, int(p.with_suffix(".MOV").read_text())) for p in pictures)
        assert found == sorted((k, n) for n in paths for k in labels[n] or ["none of these"])
        for picture in pictures:
            n = int(picture.with_suffix(".MOV").read_text())
            assert picture.read_bytes() == paths[n].read_bytes()
        assert len(list(Path("sorted").glob("*/*.MOV"))) == len(pictures)
        for sidecar in Path("sorted").glob("*/*.xmp"):
            n = int(sidecar.with_suffix("").with_suffix(".MOV").read_text())
            assert keywords_in(sidecar) == set(labels[n])
        tag_sidecars(rows)
