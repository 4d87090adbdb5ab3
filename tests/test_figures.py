"""The manual's figures are those of the committed results, and a result names what made it."""

import importlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EMPTY = "<!-- figure: size -->\n<!-- end -->\n"
WRITTEN = """<!-- figure: size -->
| Set | Pictures |
|---|---|
| pets | 296 |

That is all.

<small>Measured on Z80 by `python count.py data/` at abc1234.</small>

<!-- end -->
"""


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("figures")


def size(results):
    yield "Set", "Pictures"
    yield "pets", results.row("count", set="pets")["pictures"]
    yield "That is all."


@pytest.fixture
def manual(tmp_path):
    """A checkout with one result, which the README and one page show."""
    rows = [{"hardware": "Z80"}, {"set": "pets", "pictures": 296}, {"set": "pacs", "pictures": 7}]
    source = {"command": "python count.py data/", "commit": "abc1234", "processor": "Z80"}
    (tmp_path / "benchmarks/results").mkdir(parents=True)
    (tmp_path / "benchmarks/results/count.json").write_text(json.dumps(source | {"rows": rows}))
    (tmp_path / "docs").mkdir()
    for page in "README.md", "docs/a.md":
        (tmp_path / page).write_text(WRITTEN)
    return tmp_path


def test_the_manual_shows_the_committed_results(figures):
    stale, problems = figures.review(ROOT, figures.blocks())
    assert not problems
    assert not list(stale), "Run `python benchmarks/figures.py pages`."


@pytest.mark.parametrize("text", [EMPTY, WRITTEN.replace("296", "297")], ids=["empty", "edited"])
def test_a_page_that_differs_from_its_result_is_rewritten(figures, manual, text):
    (page := manual / "docs/a.md").write_text(f"Before\n{text}After")
    assert figures.review(manual, {"size": size}) == ({page: f"Before\n{WRITTEN}After"}, [])


@pytest.mark.parametrize(
    ("file", "text", "problem"),
    [
        ("docs/b.md", WRITTEN, "size stands 2 times."),
        ("docs/b.md", EMPTY.replace("size", "other"), "other is on a page, but is no function"),
        ("docs/b.md", f"<!-- figure: size -->\nProse.\n{EMPTY}", "b.md has a figure without its"),
        ("docs/b.md", "It gets 92.9 right.", "b.md has '92.9' outside a block."),
        ("benchmarks/results/old.json", "{}", "No page uses old.json."),
    ],
    ids=["twice", "unknown", "unclosed", "typed", "unused"],
)
def test_what_is_out_of_place_is_named(figures, manual, file, text, problem):
    (manual / file).write_text(text)
    stale, (found,) = figures.review(manual, {"size": size})
    assert found.startswith(problem)
    assert not stale


@pytest.mark.skipif(not (shutil.which("git") and shutil.which("tar")), reason="needs git and tar")
def test_a_result_is_of_the_commit_that_it_names(figures, manual, monkeypatch):
    def git(*arguments):
        author = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=0"]
        return subprocess.check_output(["git", "-C", manual, *author, *arguments], text=True)

    monkeypatch.setattr(figures, "processor", lambda: "Z80")  # which would import torch
    (manual / "src").mkdir()
    (manual / "src/shotfit.py").write_text("PICTURES = 1")
    script = "import shotfit, sys; print('Hello\\n{\"n\": %d}' % shotfit.PICTURES); sys.argv[1]"
    (manual / "count.py").write_text(script)
    git("init"), git("add", "."), git("commit", "-m", "Count")
    (manual / "src/shotfit.py").write_text("PICTURES = 2")

    figures.measure("count", ["count.py", "data/"], {}, manual)
    for arguments in ["count.py"], ["count.py", str(manual)]:  # one fails, and one names a path
        with pytest.raises(SystemExit):
            figures.measure("count", arguments, {}, manual)
    result = json.loads((manual / "benchmarks/results/count.json").read_text())
    assert (result["command"], result["rows"]) == ("python count.py data/", [{"n": 1}])
    assert git("rev-parse", "HEAD").startswith(result["commit"])


def test_a_figure_that_is_typed_by_hand_is_found(figures):
    settings = "At least 95% of 2,000, at 0.6, on Python 3.11 or torch 12.1.3, with `lr=12.5`."
    assert not figures.typed(settings + WRITTEN.replace("296", "92.9"))
    measured = "92.9 ± 1 or 4.5%, 3 points more, 13 times as fast: 9 images a second, in 2 s."
    expected = ["92.9", "± 1", "4.5%", "3 points", "13 times as fast", "9 images a second", "2 s"]
    assert figures.typed(measured) == expected
