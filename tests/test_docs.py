"""Every command and Python example in the manual, on tiny backbones and images."""

import csv
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest
import tiny
import torch
from miniature_datasets import write_datasets

from shotfit.cli import app
from shotfit.common.defaults import VERSION

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


def blocks(page):
    """The language and text of each example, and the output that is shown straight after it."""
    pattern = r"^```(sh|python)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.S | re.M)


def outline(printed):
    """What does not depend on the pictures: the first word, and the commands to run next."""
    printed = printed.replace("\r\n", "\n")
    return printed.split()[0].strip("0123456789"), re.findall(r"^To .*\n.*", printed, re.M)


def answer_the_sample():
    """As a reader does on check.html."""
    with Path("sample.csv").open(encoding="utf-8-sig") as file:
        paths = [Path(row["path"]) for row in csv.DictReader(file)]
    Path("answers.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in paths))


@pytest.fixture(scope="module")
def desk(tmp_path_factory, siglip):
    """A folder with all that the pages speak of."""
    import shotfit

    folder = tmp_path_factory.mktemp("desk")
    for seed, name in enumerate(["labelled", "test", "archive"]):
        tiny.write_folder(folder / name, shots=4, seed=seed)
    for part in "train", "test":
        for name in "eurosat", "ucmerced", "pacs":
            images = tiny.write_folder(folder / "data" / name / part, shots=4)
            shutil.copytree(images / "red", images / "plum")
    for name in "cartoon", "painting":
        tiny.write_folder(folder / "data/pacs" / name, shots=1)
    write_datasets(folder / "datasets")
    shutil.copy(folder / "archive/red/08.png", folder / "photo.jpg")
    (folder / "corrections.csv").write_text("path,label\narchive/red/08.png,red\n")
    tagged = [
        f"labelled/{p.parent.name}/{p.name},{p.parent.name}" for p in folder.glob("labelled/*/*")
    ]
    (folder / "keywords.csv").write_text("\n".join(["path,keywords", *tagged]) + "; dusk\n")
    (folder / "classes.txt").write_text("red\nblue\n")
    torch.save({"state_dict": {"ctx": torch.zeros(4, 32)}}, folder / "model.pth.tar-50")
    for name in "birds.shotfit", "my.shotfit":
        shotfit.Classifier(backbone=siglip).fit(folder / "labelled").save(folder / name)
    # An audit needs more pictures than the other examples have time for.
    scans = sorted(tiny.write_folder(folder / "scans", shots=80, seed=3).glob("*/*"))
    rows = [f"{scan.relative_to(folder)},{scan.parent.name},0.9,ok,\n" for scan in scans]
    (folder / "labels.csv").write_text("".join(["path,label,confidence,status,error\n", *rows]))
    (book := openpyxl.Workbook()).active.append(["file"])
    for picture in *scans, *folder.glob("archive/*/*"):
        book.active.append([str(picture.relative_to(folder))])
    book.save(folder / "catalogue.xlsx")
    deep = {"num_hidden_layers": 12}
    tiny.write_clip(folder / "clip", text=tiny.TEXT | deep, vision=tiny.VISION | deep)
    return folder


@pytest.fixture
def shell(run, own_ray_folder, desk, siglip, monkeypatch):
    """Runs a line in a copy of the desk, where hub ids lead to the tiny backbones."""
    shutil.copytree(desk, Path.cwd(), dirs_exist_ok=True)
    monkeypatch.setattr(
        "shotfit.backbones.hub.cached_copies",
        lambda name, _: [desk / "clip" if "clip" in name else siglip],
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path.cwd())])

    def shell(line):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "shotfit"
        # Whole tables take too long; tests/bench runs each protocol.
        is_table = arguments[0] == "bench" and "labelled/" not in arguments
        if "--ray" in arguments and os.name == "nt" and "WINEPREFIX" in os.environ:
            pytest.skip("Wine lacks the console signal by which Ray stops its processes")
        if "answers.csv" in arguments:
            answer_the_sample()
        return run(*arguments, *["--dry-run"] * is_table)

    yield shell
    for name in "mine", "mine.shift":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(shell, page):
    if saved := re.search(r"Save it as `(.*?)`", page.read_text("utf-8")):
        Path(saved[1]).parent.mkdir()
        Path(saved[1]).write_text(blocks(page)[0][1])
    for language, text, shown in blocks(page):
        if language == "python":
            exec(text, {"__name__": "__main__"})
        else:
            if "--resume" in text:  # The desk's labels.csv is from no model.
                Path("labels.csv").unlink(missing_ok=True)
            printed = "".join(shell(line).out for line in text.splitlines())
            assert not shown or outline(shown) == outline(printed)


def test_each_of_the_papers_tables_can_start(shell):
    pages = [ROOT / "docs/benchmarks.md", *ROOT.glob("docs/papers/*.md")]
    page = "".join(each.read_text("utf-8") for each in pages)
    ending = re.search(r"--root datasets/.*", page)[0]
    beginnings = re.findall(r"\| `(\S+ --data .*?)` \|$", page, re.M)
    assert len(beginnings) > 30
    for beginning in beginnings:
        few = "" if "--seeds" in beginning else "--seeds 1"
        line = re.sub(r"\beleven\b", "imagenet --data dtd", f"{beginning} {ending} {few}")
        assert "runs are left" in shell(f"shotfit bench {line}").out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_lists_every_command():
    listed = re.findall(r"^\| `([a-z]+)[ `]", (ROOT / "docs/reference.md").read_text("utf-8"), re.M)
    assert {command.name for command in app.registered_commands} <= set(listed)


def test_the_citation_is_of_this_version():
    assert f"\nversion: {VERSION}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
