"""A row stays with its picture, whatever becomes of the files' names."""

import csv
import os
import random
import shutil
import subprocess
import sys
import time
import unicodedata
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin
from support import spy

import shotfit
from shotfit.archive.audit import draw_sample
from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import tag_sidecars, tag_table
from shotfit.datasets.sources import find_images, read_dataset
from shotfit.images import decoding
from shotfit.predictions.rows import Row, read_rows

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


def pixels(file):
    with Image.open(file) as image:
        return image.tobytes()


@pytest.fixture
def truth(run, model, test):
    """Nine numbered pictures, predicted into labels.csv. Gives each one's class by its pixels."""
    Path("archive").mkdir()
    originals = sorted(test.glob("*/*"), key=lambda file: (int(file.stem) % 3, file.stem))
    for number, file in enumerate(originals):
        shutil.copy(file, f"archive/{number}.png")
    run("predict", model, "archive", "-o", "labels.csv")
    return {pixels(file): file.parent.name for file in originals}


def renumber(folder="archive"):
    for number in reversed(range(9)):
        if (file := Path(folder, f"{number}.png")).exists():
            file.rename(Path(folder, f"{number + 1}.png"))


def comment_on(file):
    (notes := PngImagePlugin.PngInfo()).add_text("Comment", "from box 7")
    with Image.open(file) as image:
        image.copy().save(file, pnginfo=notes)


def filed(folder="sorted"):
    return {pixels(file): file.parent.name for file in Path(folder).glob("*/*.png")}


def keywords(folder="archive"):
    sidecars = Path(folder).rglob("*.xmp")
    words = {file: file.read_text("utf-8").split("<rdf:li>")[1].split("<")[0] for file in sidecars}
    return {pixels(file.with_suffix("")): word for file, word in words.items()}


def labelled(table, **options):
    data = read_dataset(table, "train", **options)
    labels = (data.classes[target].label for target in data.targets)
    return {
        pixels(f): label for f, label in zip(data.images, labels, strict=True) if Path(f).exists()
    }


def in_column(table):
    with Path(table).open(encoding="utf-8") as file:
        return {pixels(row["image"]): row["shotfit label"] for row in csv.DictReader(file)}


def catalogue(folder="archive"):
    Path("list.csv").write_text("image\n" + "\n".join(find_images(folder)))
    return "list.csv"


@pytest.mark.parametrize("seed", range(6))
def test_every_command_follows_renumbered_moved_and_annotated_files(run, truth, seed):
    draw, folder = random.Random(seed), "photos" if seed % 2 else "archive"
    files = sorted(Path("archive").iterdir())
    for file in draw.sample(files, 3):
        comment_on(file)
    del truth[pixels(gone := files.pop(draw.randrange(9)))]
    gone.unlink()
    contents = [file.read_bytes() for file in files]
    shutil.rmtree("archive")
    for number, content in zip(draw.sample(range(9), 8), contents, strict=True):
        (box := Path(folder, draw.choice(["", "", "box"]))).mkdir(parents=True, exist_ok=True)
        (box / f"{number}.png").write_bytes(content)
    flags = ["--images", folder] * (folder != "archive")

    run("sort", "labels.csv", "-o", "sorted", *flags, code=3)
    run("tag", "labels.csv", "--xmp", "--table", catalogue(folder), "-o", "t.csv", *flags, code=3)
    assert filed() == keywords(folder) == in_column("t.csv") == truth
    assert labelled("labels.csv", images=Path(folder) if flags else None) == truth
    run("audit", "labels.csv", "-o", "sample.csv", *flags)
    assert {pixels(row.path): row.label for row in read_rows("sample.csv")} == truth
    assert "with 8 of" in run("review", "labels.csv", "-o", "page.html", *flags, code=3).out


def test_rows_from_python_follow_their_pictures(model, truth):
    rows = list(shotfit.load(model).label("archive"))
    renumber()
    sort_images(rows, "sorted")
    tag_sidecars(rows)
    tag_table(rows, catalogue(), "t.csv")
    assert filed() == keywords() == in_column("t.csv") == truth


@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_audit_outlasts_a_renumbering_between_its_two_steps(run, model, truth, is_resumed):
    audit = "audit", "labels.csv", "--count", 4
    run(*audit, "-o", "sample.csv")
    Path("answers.csv").write_bytes(Path("sample.csv").read_bytes().replace(b",ok,", b",known,"))
    renumber()
    if is_resumed:
        run("predict", model, "archive", "-o", "labels.csv", "--resume")
    assert "right on 4 of the 4" in run(*audit, "--answers", "answers.csv", "-o", "out.csv").out
    assert {pixels(row.path): row.label for row in read_rows("out.csv")} == truth


def test_copies_of_a_picture_are_drawn_apart():
    rows = [Row(str(n), "cat", 0.9, "ok", fingerprint=f"p{n % 2:016}") for n in range(6)]
    samples = {frozenset(row.path for row in draw_sample(rows, 3, seed)) for seed in range(200)}
    assert len(samples) == 20  # 6 choose 3


@pytest.mark.usefixtures("run")  # for its empty folder
def test_a_training_picture_is_known_after_an_edit_of_its_metadata(clip, train):
    classifier = shotfit.Classifier("probe", backbone=clip).fit(shutil.copytree(train, "labelled"))
    classifier.save("m")
    comment_on(file := "labelled/red/08.png")
    assert [row.reason for row in shotfit.load("m").label(file)] == ["trained on"]
    with pytest.warns(shotfit.ShotfitWarning, match="trained on 1 of these 1"):
        classifier.evaluate([file], ["red"])


def test_a_projects_model_knows_a_training_picture_after_such_an_edit(clip, truth):
    with shotfit.Project(folders="archive", backbone=clip) as project:
        project.field().label({"archive/0.png": "blue", "archive/1.png": "green"})
        project.field().save_model("m")
    comment_on("archive/0.png")
    marked = [row.reason == "trained on" for row in shotfit.load("m").label("archive")]
    assert marked == [True] * 2 + [False] * 7


def test_sorting_again_after_a_renumbering_doubles_no_sidecar(run, truth):
    Path("archive/8.png.json").write_text("notes")
    run("sort", "labels.csv", "-o", "sorted")
    before = set(Path("sorted").rglob("*"))
    renumber()
    Path("archive/8.png.json").rename("archive/9.png.json")
    assert "movies: 1 already there" in run("sort", "labels.csv", "-o", "sorted").out
    assert set(Path("sorted").rglob("*")) == before
    assert "9.png.json -> " in run("sort", "labels.csv", "-o", "new", "--dry-run").out
    Path("list.csv").write_text("image\n9.png\n")
    assert run("tag", "labels.csv", "--table", "list.csv", "-o", "tagged.csv").err == ""


def test_a_catalogue_may_still_have_a_renamed_pictures_old_name(run, truth):
    table, label = catalogue(), truth[pixels("archive/4.png")]
    Path("archive/4.png").rename("archive/renamed.png")
    done = run("tag", "labels.csv", "--table", table, "-o", "t.csv")
    assert (done.err, "are not in it" in done.out) == ("", False)
    (line,) = (line for line in Path("t.csv").read_text("utf-8").splitlines() if "4.png" in line)
    assert line.endswith(f",ok,{label}")


def test_other_pictures_of_the_same_names_get_nothing(run, truth, train):
    Path("archive").rename("photos")
    Path("archive").mkdir()
    for number, file in enumerate(sorted(train.glob("*/*"))):
        shutil.copy(file, f"archive/{number}.png")
    for command in ["sort", "-o", "sorted"], ["tag", "--xmp"], ["fit", "-o", "m"]:
        for flags in [], ["--images", "archive"]:
            assert "None of the images" in run(*command, "labels.csv", *flags, code=2).err
    run("sort", "labels.csv", "-o", "sorted", "--images", "photos")
    assert filed() == truth


def test_a_retouched_picture_is_named_until_its_fingerprint_is_emptied(run, truth):
    Image.new("RGB", (8, 8)).save("archive/0.png")
    assert "empty its fingerprint" in run("sort", "labels.csv", "-o", "sorted", code=3).err
    assert len(filed()) == 8
    mark = next(read_rows("labels.csv")).fingerprint
    Path("labels.csv").write_bytes(Path("labels.csv").read_bytes().replace(mark.encode(), b""))
    assert "8 already there, 1 filed" in run("sort", "labels.csv", "-o", "sorted").out


def test_a_sorted_folder_is_not_mixed_with_the_renumbered_pictures(run, model, truth):
    run("sort", "labels.csv", "-o", "sorted")
    Path("archive/0.png").rename("archive/x")
    Path("archive/3.png").rename("archive/0.png")  # of the same class
    Path("archive/x").rename("archive/3.png")
    assert "9 already there" in run("sort", "labels.csv", "-o", "sorted").out
    run("predict", model, "archive", "-o", "labels.csv")
    assert "9 already there" in run("sort", "labels.csv", "-o", "sorted").out
    Path("archive").rename("photos")
    renumber("photos")
    run("predict", model, "photos", "-o", "labels.csv", "--resume")
    assert "9 already there" in run("sort", "labels.csv", "-o", "sorted").out
    assert filed() == truth


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
@pytest.mark.parametrize("change", ["renamed", "renumbered", "respelled"])
def test_resuming_keeps_one_row_for_each_picture(run, model, truth, change, flags):
    folder = Path("archive").rename("café")
    run("predict", model, folder, "-o", "labels.csv")
    text = Path("labels.csv").read_bytes()
    Path("labels.csv").write_bytes(text.replace(b",blue,", b",plum,", 1))
    truth[pixels(folder / "0.png")] = "plum"
    if change == "renumbered":
        renumber(folder)
    else:
        name = "photos" if change == "renamed" else unicodedata.normalize("NFD", "café")
        folder = folder.rename(name)
    assert (
        "no new images" in run("predict", model, folder, "-o", "labels.csv", "--resume", *flags).out
    )
    rows = list(read_rows("labels.csv"))
    assert (len(rows), {pixels(row.path): row.label for row in rows}) == (9, truth)
    assert not [*Path().glob("*.earlier*")]


def test_rows_that_only_moved_stay_in_step_with_their_state(run, model, truth):
    flags = "-o", "rows.csv", "--adapt", "tda", "--state", "state", "--resume"
    run("predict", model, "archive", *flags)
    renumber()
    for _ in range(2):
        assert "no new images" in run("predict", model, "archive", *flags).out


def test_a_label_is_not_given_to_the_picture_that_takes_its_place(run, model, truth):
    text = Path("labels.csv").read_bytes().replace(b"1.png,green,", b"1.png,plum,")
    Path("labels.csv").write_bytes(text)
    del truth[pixels("archive/1.png")]
    Path("archive/1.png").unlink()
    renumber()
    run("predict", model, "archive", "-o", "labels.csv", "--resume")
    assert {pixels(row.path): row.label for row in read_rows("labels.csv")} == truth
    assert Path("labels.earlier.csv").read_bytes() == text


def test_an_audit_neither_draws_nor_assures_a_deleted_picture(run, model, truth):
    Path("archive/4.png").unlink()
    run("predict", model, "archive", "-o", "labels.csv", "--resume")
    assert "4.png" in run("audit", "labels.csv", "-o", "sample.csv").err
    Path("answers.csv").write_bytes(Path("sample.csv").read_bytes().replace(b",ok,", b",known,"))
    said = run("audit", "labels.csv", "--answers", "answers.csv", "-o", "out.csv").out
    assert "8 of 8 pictures" in said
    statuses = {Path(row.path).name: row.status for row in read_rows("out.csv")}
    assert statuses == {f"{n}.png": "known" for n in range(9)} | {"4.png": "unsure"}


def test_a_later_predict_opens_only_a_changed_file_and_gives_the_same_rows(
    run, model, truth, monkeypatch
):
    time.sleep(0.05)  # until the files' stamps would show a change
    run("predict", model, "archive", "-o", "labels.csv")
    shutil.copy2("archive/1.png", "archive/0.png")
    opened = spy(monkeypatch, decoding, "_open_file")
    run("predict", model, "archive", "-o", "again.csv")
    assert {Path(file).name for (file,) in opened} == {"0.png"}
    run("predict", model, "archive", "-o", "fresh.csv", "--no-cache")
    before, again, fresh = (
        [(row.label, row.fingerprint) for row in read_rows(f"{name}.csv")]
        for name in ("labels", "again", "fresh")
    )
    assert again == fresh == [before[1], *before[1:]] != before


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_the_rows_of_an_absent_folder_are_set_aside(run, model, truth, leaves_mount_point):
    Path("archive/drive").mkdir()
    Path("archive/0.png").rename("archive/drive/0.png")
    Path("archive/1.png").unlink()
    assert not run("predict", model, "archive", "-o", "labels.csv").err  # moved, and deleted
    before = Path("labels.csv").read_bytes()
    Path("archive/drive").rename("unplugged")
    if leaves_mount_point:
        Path("archive/drive").mkdir()
    assert "1 of the pictures in" in run("predict", model, "archive", "-o", "labels.csv").err
    assert Path("labels.earlier.csv").read_bytes() == before


def test_a_drive_that_drops_out_costs_no_row(run, model, truth, monkeypatch):
    before, label = Path("labels.csv").read_bytes(), shotfit.Stream.rows

    def failing(self, images, *options):
        yield from label(self, images[:3], *options)
        Path("archive").rename("unplugged")
        yield from label(self, images[3:], *options)

    with monkeypatch.context() as patch:
        patch.setattr(shotfit.Stream, "rows", failing)
        said = run("predict", model, "archive", "-o", "labels.csv", code=2).err
    assert "6 pictures that have a row" in said
    assert Path("labels.csv").read_bytes() == before
    Path("unplugged").rename("archive")
    assert "6 ok" in run("predict", model, "archive", "-o", "labels.csv", "--resume").out
    assert {pixels(row.path): row.label for row in read_rows("labels.csv")} == truth


def test_a_picture_that_is_really_damaged_gets_its_error_row(run, model, truth):
    Path("archive/0.png").write_bytes(b"")
    assert "8 ok, 1 error" in run("predict", model, "archive", "-o", "labels.csv", code=3).out


def test_an_error_row_takes_no_label_from_a_sidecar_or_a_catalogue(run, model, truth):
    run("tag", "labels.csv", "--xmp", "--table", catalogue(), "-o", "first.csv")
    sound = Path("archive/0.png").read_bytes()
    Path("archive/0.png").write_bytes(b"")
    run("predict", model, "archive", "-o", "labels.csv", code=3)
    run("tag", "labels.csv", "--xmp", "--table", "first.csv", "-o", "second.csv")
    Path("archive/0.png").write_bytes(sound)
    assert keywords() == in_column("second.csv") == truth


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode_is_read_back(run, model, truth):
    Path("archive/0.png").rename("archive/\udcff.png")
    run("predict", model, "archive", "-o", "labels.csv", "--resume")
    assert labelled("labels.csv") == truth


_WATCHED = []


@pytest.fixture(scope="module")
def opened():
    """Gains each .png file that Python opens, while a test holds the last list."""

    def hook(event, arguments):
        if _WATCHED and event == "open" and str(arguments[0]).endswith(".png"):
            _WATCHED[-1].append(arguments[0])

    sys.addaudithook(hook)  # It cannot be taken off again.
    yield _WATCHED
    _WATCHED.clear()


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_second_predict_opens_no_picture(run, model, truth, opened, flags):
    Path("labels.csv").write_bytes(Path("labels.csv").read_bytes().replace(b",ok,", b",known,", 2))
    time.sleep(0.03)  # until the disk's clock has ticked
    for options, count in (["--no-cache"], 9), ([], None), ([], 0):
        opened.append([])
        run("predict", model, "archive", "-o", "labels.csv", *flags, *options)
        assert count in (None, len({os.path.basename(file) for file in opened.pop()}))  # noqa: PTH119


@pytest.mark.skipif(not shutil.which("exiftool"), reason="there is no exiftool on PATH")
def test_the_manuals_exiftool_step_detaches_and_doubles_nothing(run, model, test):
    Path("archive").mkdir()
    for file in test.glob("*/*"):
        with Image.open(file) as image:
            image.save(f"archive/{file.stem}.jpg")
    run("predict", model, "archive", "-o", "labels.csv")
    before = Path("labels.csv").read_bytes()
    run("tag", "labels.csv", "--xmp")
    page = (Path(__file__).parents[2] / "docs/photo-programs.md").read_text("utf-8")
    (step,) = (line for line in page.splitlines() if line.startswith("exiftool "))
    subprocess.run(step.split(), check=True, capture_output=True)
    assert len([*Path("archive").glob("*.jpg_original")]) == 9
    assert run("predict", model, "archive", "-o", "labels.csv", "--resume").err == ""
    assert Path("labels.csv").read_bytes() == before
    assert "9 filed" in run("sort", "labels.csv", "-o", "sorted").out


@pytest.mark.parametrize("ending", ["_original", "_exiftool_tmp", "~", ".bak", ".orig", ".part"])
def test_backups_are_no_pictures(truth, ending):
    shutil.copy("archive/0.png", f"archive/0.png{ending}")
    shutil.copytree("archive", "archive/scans.v2_original")
    assert len(find_images("archive")) == 18


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_page_holds_no_whole_path(run, model, truth, tmp_path, monkeypatch, where):
    Path("archive/cut.png").write_bytes(b"")
    Path("desk").mkdir()
    monkeypatch.chdir("desk" if where == "elsewhere" else ".")
    archive = tmp_path / "archive"
    lines = (f"{file},red\n" for file in archive.iterdir())
    (table := tmp_path / "mine.csv").write_text("image,label\n" + "".join(lines))
    run("predict", model, archive, "-o", "rows.csv", code=3)
    run("review", Path("rows.csv").absolute(), "-o", "review.html")
    run("evaluate", model, table, "--report", "report.html", code=3)
    for page in "review.html", "report.html":
        text = Path(page).read_text("utf-8")
        assert tmp_path.name not in text
        assert all(f'"archive/{name}.png"' in text for name in ("0", "cut"))
