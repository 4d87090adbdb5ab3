"""The manual's examples run, on tiny backbones and images, and whatever it names exists."""

import ast
import csv
import doctest
import json
import os
import pkgutil
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import openpyxl
import pytest
import tiny
import torch
import typer
from markdown_it import MarkdownIt
from miniature_datasets import write_datasets
from sweeps import slow

import shotfit
from shotfit.cli import app
from shotfit.common.defaults import VERSION
from shotfit.datasets.catalogues import tagged_as
from shotfit.datasets.classes import read_classes
from shotfit.datasets.layout import open_catalogues

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOK = ROOT / "docs/research.ipynb"  # whose code test_notebook.py runs
SOURCES = sorted(ROOT.glob("src/**/*.py"))

# In a console block only shotfit's lines run, and not those that change the user's own account.
EXAMPLES = "sh", "python", "console", "csv"
NOT_EXAMPLES = "text", "mermaid", "powershell", "{include}", "{toctree}"
INSTALLS = "shortcut", "--install-completion"
OTHER_PROGRAMS_FLAGS = {"--torch-backend"}

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


def tokens(page):
    text = page.read_text("utf-8")
    if page == NOTEBOOK:
        cells = (cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown")
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return MarkdownIt().parse(text)


def blocks(page):
    """The language and text of each example, and the output that is shown straight after it."""
    found = tokens(page)
    return [
        (block.info, block.content, after.content if after and after.info == "text" else "")
        for block, after in zip(found, [*found[1:], None], strict=True)
        if block.type == "fence" and block.info in EXAMPLES
    ]


def commands(language, text):
    """The lines of a shell's block that are to be run."""
    lines = [line.removeprefix("$ ") for line in text.splitlines()]
    if language == "sh":
        return lines
    ours = (line for line in lines if line.startswith("shotfit "))
    return [line for line in ours if line.split()[1] not in INSTALLS]


def code_in(page):
    """All that a page sets as code: in its sentences and tables, and each command of its blocks."""
    for token in tokens(page):
        yield from (child.content for child in token.children or () if child.type == "code_inline")
        if token.info in ("sh", "console", "powershell"):
            yield from re.split(r"\n|&&|; ", re.sub(r" # .*", "", token.content))


def outline(printed):
    """What does not depend on the pictures: the first word, and the commands to run next."""
    printed = printed.replace("\r\n", "\n")
    return printed.split()[0].strip("0123456789"), re.findall(r"^To .*\n.*", printed, re.M)


def is_outline_of(shown, printed):
    """A line of dots stands for whatever was left out."""
    if "\n...\n" in shown:
        return outline(shown)[0] == outline(printed)[0]
    return outline(shown) == outline(printed)


def answer_the_sample():
    """As a reader does on check.html."""
    with Path("sample.csv").open(encoding="utf-8-sig") as file:
        paths = [Path(row["path"]) for row in csv.DictReader(file)]
    Path("answers.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in paths))


def open_taught_project():
    """Only the few pages that need one spend the time."""
    project = shotfit.Project("archive.shotfit-project", folders=["archive"])
    project.update()
    project.field().take_labels("labelled")
    return project


@pytest.fixture(scope="module")
def desk(tmp_path_factory, siglip):
    """A folder with all that the pages speak of."""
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
    shutil.copytree(folder / "archive", folder / "My pictures")
    for name, picture in ("photo", "red/08"), ("a", "red/09"), ("b", "blue/00"):
        shutil.copy(folder / f"archive/{picture}.png", folder / f"{name}.jpg")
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
    # `teach` opens its project, and ends. tests/app/test_tutorial.py goes through its screens.
    monkeypatch.setattr("shotfit.app.server.Server.run", lambda _: None)
    monkeypatch.setattr("shotfit.app.instance.open_browser", lambda _: None)

    def shell(line):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "shotfit"
        # Whole tables take too long; tests/bench runs each protocol.
        is_table = arguments[0] == "bench" and "labelled/" not in arguments
        if "--ray" in arguments and os.name == "nt" and "WINEPREFIX" in os.environ:
            pytest.skip("Wine lacks the console signal by which Ray stops its processes")
        if "answers.csv" in arguments:
            answer_the_sample()
        if "archive.shotfit-project" in arguments and arguments[0] != "teach":
            open_taught_project().close()
        return run(*arguments, *["--dry-run"] * is_table)

    yield shell
    for name in "mine", "mine.shift":
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "page",
    # Tracing a whole tower is slow, and test_export.py runs that page's example on a shallow one.
    [slow(page) if page.name == "export.md" else page for page in filter(blocks, PAGES)],
    ids=lambda page: page.name,
)
def test_the_examples_run(shell, page):
    if saved := re.search(r"Save it as `(.*?)`", page.read_text("utf-8")):
        Path(saved[1]).parent.mkdir()
        Path(saved[1]).write_text(blocks(page)[0][1])
    for language, text, shown in blocks(page):
        if language == "python":
            exec(text, {"__name__": "__main__"})
        elif language == "csv":
            (table := Path("shown.csv")).write_text(text, "utf-8")
            assert read_classes(table) if "description" in text else open_catalogues(table)
        else:
            if "--resume" in text:  # The desk's labels.csv is from no model.
                Path("labels.csv").unlink(missing_ok=True)
            printed = "".join(shell(line).out for line in commands(language, text))
            assert not shown or is_outline_of(shown, printed)


def test_the_docstrings_examples_run(shell, monkeypatch):
    from shotfit import callbacks, extend, methods
    from shotfit.archive.suggest import suggestions

    # On two backbones this is slow, and tests/methods/test_contract.py does it.
    monkeypatch.setattr(extend, "check_contract", lambda idea: None)
    with open_taught_project() as project, project.field().edit() as draft:
        draft.add_classes(["harbor", "harbour"])
    names = {"shotfit": shotfit, "torch": torch, "suggestions": suggestions}
    for module in shotfit, callbacks, extend, methods:
        names |= {name: getattr(module, name) for name in module.__all__}
    names |= {"classifier": shotfit.load("birds.shotfit"), "input": lambda path: "red"}
    ran = 0
    for source in (file for file in SOURCES if b">>>" in file.read_bytes()):
        for node in ast.walk(ast.parse(source.read_bytes())):
            is_documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            docstring = (is_documented and ast.get_docstring(node)) or ""
            code = "".join(each.source for each in doctest.DocTestParser().get_examples(docstring))
            with ExitStack() as stack:
                given = {}
                if ".edit()" in code:
                    project = stack.enter_context(shotfit.Project("archive.shotfit-project"))
                    given = {"project": project, "field": project.field()}
                exec(compile(code, f"an example in {source}", "exec"), names | given)
            ran += bool(code)
    assert ran > 10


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
def test_no_block_escapes_by_its_language(page):
    fences = (token for token in tokens(page) if token.type in ("fence", "code_block"))
    assert {token.info.partition(" ")[0] for token in fences} <= {*EXAMPLES, *NOT_EXAMPLES}


@pytest.fixture(scope="module")
def flags():
    """Those of each command and of each script, by its name. Under "" are all of them."""

    def flags_of(command):
        return {"--help", *(flag for each in command.params for flag in each.opts)}

    root = typer.main.get_command(app)
    found = {name: flags_of(root) | flags_of(command) for name, command in root.commands.items()}
    quoted = {
        script.relative_to(ROOT).as_posix(): re.findall(r'"(--[\w-]+)"', script.read_text("utf-8"))
        for script in [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tests/*.py")]
    }
    scripts = {name: {"--help", *own} for name, own in quoted.items() if "/test_" not in name}
    found |= {name: own | scripts["benchmarks/common.py"] for name, own in scripts.items()}
    return found | {"": OTHER_PROGRAMS_FLAGS.union(*found.values())}


def faults_in(code, flags):
    """What this piece of code names, and the product lacks."""
    words = re.sub(
        r"^\$ |^(& \S*\\|\S*/bin/)(?=shotfit)|(?<=shotfit)\"", "", code.strip()
    ).split() or [""]
    first, second = [*words, ""][:2]
    program = first if first in flags else "" if first.startswith("--") else None
    if first == "shotfit" and re.fullmatch(r"[a-z][a-z-]*", second) and not tagged_as(code)[0]:
        program = second
    elif first == "shotfit" or (first == "python" and second.endswith(".py")):
        program = second * (first == "python")
    if program is not None and program not in flags:
        yield program
    elif program is not None:
        yield from {*re.findall(r"(?<!\S)--[a-z][\w-]*", code)} - flags[program]

    if first == "make" and second and f"\n{second}:" not in (ROOT / "Makefile").read_text("utf-8"):
        yield second
    for variable in re.findall(r"SHOTFIT_[A-Z_]+", code):
        readers = ROOT.glob("tests/*/*.py") if "_TEST_" in variable else SOURCES
        if not any(f'"{variable}"'.encode() in source.read_bytes() for source in readers):
            yield variable
    if name := re.match(r"shotfit(\.\w+)+", code):
        try:
            pkgutil.resolve_name(name[0])
        except (AttributeError, ImportError):
            yield name[0]


@pytest.mark.parametrize("page", [*PAGES, NOTEBOOK], ids=lambda page: page.name)
def test_every_command_flag_and_name_exists(page, flags):
    assert [(code, fault) for code in code_in(page) for fault in faults_in(code, flags)] == []


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("teach --no-cache", "--no-cache"),
        ("$ shotfit sort labels.csv --resume", "--resume"),
        ("~/.local/bin/shotfit label-all", "label-all"),
        ("--cache DIR", "--cache"),
        ("python benchmarks/gone.py data/", "benchmarks/gone.py"),
        ("make tea", "tea"),
        ("SHOTFIT_HOME=/data", "SHOTFIT_HOME"),
        ("shotfit.archive.teaching", "shotfit.archive.teaching"),
    ],
)
def test_what_does_not_exist_is_noticed(code, fault, flags):
    assert list(faults_in(code, flags)) == [fault]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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
