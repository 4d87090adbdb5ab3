"""Every command and Python example in the manual, on tiny backbones and images."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from miniature_datasets import write_datasets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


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
    (folder / "classes.txt").write_text("red\nblue\n")
    torch.save({"state_dict": {"ctx": torch.zeros(4, 32)}}, folder / "model.pth.tar-50")
    shotfit.Classifier(backbone=siglip).fit(folder / "labelled").save(folder / "birds.shotfit")
    deep = {"num_hidden_layers": 12}
    tiny.write_clip(folder / "clip", text=tiny.TEXT | deep, vision=tiny.VISION | deep)
    return folder


@pytest.fixture
def shell(run, own_ray_folder, desk, siglip, monkeypatch):
    """Runs a line in a copy of the desk, where hub ids lead to the tiny backbones."""
    shutil.copytree(desk, Path.cwd(), dirs_exist_ok=True)
    monkeypatch.setattr(
        "shotfit.backbones.hub.cached_copy",
        lambda name, _: desk / "clip" if "clip" in name else siglip,
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path.cwd())])

    def shell(line):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "shotfit"
        # Whole tables take too long; tests/bench runs each protocol.
        is_table = arguments[0] == "bench" and "labelled/" not in arguments
        return run(*arguments, *["--dry-run"] * is_table)

    yield shell
    for name in "mine", "mine.shift":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(shell, page):
    if saved := re.search(r"Save it as `(.*?)`", page.read_text("utf-8")):
        Path(saved[1]).parent.mkdir()
        Path(saved[1]).write_text(blocks(page)[0][1])
    for language, text in blocks(page):
        if language == "python":
            exec(text, {"__name__": "__main__"})
        else:
            for line in text.splitlines():
                shell(line)


def test_each_of_the_papers_tables_can_start(shell):
    page = (ROOT / "docs/benchmarks.md").read_text("utf-8")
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(source, siglip, tmp_path):
    def call(*command, **settings):
        return subprocess.run(
            command, check=True, capture_output=True, text=True, **settings
        ).stdout

    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "src", project / "src")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", project, cwd=tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
            call(*git, *step, cwd=project)
        wanted = f"git+{project.as_uri()}"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wanted)

    def package_files(folder):
        return {p.relative_to(folder) for p in folder.glob("shotfit/**/*.*") if p.suffix != ".pyc"}

    assert package_files(site) == package_files(ROOT / "src")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import shotfit; print(shotfit)", **outside)
    assert "fitted" in call(site / "bin/shotfit", "demo", "--backbone", siglip, **outside)
