"""The manual's measured figures, from a script to a committed result to a page.

    python benchmarks/figures.py measure --data FOLDER NAME benchmarks/SCRIPT.py data/ ...
    python benchmarks/figures.py pages

`measure` runs a script in a fresh copy of the last commit, where `data/` is FOLDER, and stores the
rows that it reports in results/NAME.json. `pages` rewrites whatever stands between
`<!-- figure: FILE.FUNCTION -->` and `<!-- end -->` with that function of blocks/FILE.py.
"""

import argparse
import importlib
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"<!-- figure: (\S+) -->.*?<!-- end -->", re.S)
NOT_PROSE = re.compile(rf"{BLOCK.pattern}|```.*?```|`[^`]*`|\$\$.*?\$\$|\]\(.*?\)", re.S)
# What looks measured. Limits and settings are whole numbers or small ones, and so pass.
MEASURED = re.compile(
    r"""±[ ]?\d | \d\.\d+%  # a spread, or a precise share
    | (?<![\w./=-])\d\d\.\d\d?(?![\w.]*\w)  # an accuracy, but no version or section
    | \d+[ ](?:times[ ]as[ ]fast | points\b | (?:\w+[ ])?a[ ]second | m?s\b)""",
    re.X,
)


def measure(name, arguments, folders, root=ROOT):
    """Running a copy of the commit ensures that the result names the code that made it."""
    if any(Path(argument).is_absolute() for argument in arguments):
        sys.exit("A result's command has no absolute path. Give the folder with --data.")
    git = ["git", "-C", root]
    commit = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    print(f"Running commit {commit}, without any change that is not committed.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as copy:
        archive = subprocess.check_output([*git, "archive", commit])
        subprocess.run(["tar", "-x", "-C", copy], input=archive, check=True)
        for link, folder in folders.items():
            Path(copy, link).symlink_to(folder.resolve(strict=True))
        rows = reported(arguments, copy)
    result = {
        "command": shlex.join(["python", *arguments]),
        "commit": commit,
        "processor": processor(),
        "threads": int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count()),
    }
    lines = ",\n".join(f"  {json.dumps(row)}" for row in rows)  # a row a line, for short diffs
    text = f'{json.dumps(result)[:-1]}, "rows": [\n{lines}\n]}}\n'
    (folder := root / "benchmarks" / "results").mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text(text, "utf-8", newline="\n")


def reported(arguments, copy):
    """The lines of JSON that a script prints, as `common.report` does."""
    rows, environment = [], os.environ | {"PYTHONPATH": str(Path(copy, "src"))}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=copy, env=environment, stdout=subprocess.PIPE, text=True
    ) as script:
        for line in script.stdout:
            print(line, end="", flush=True)
            if line.startswith("{"):
                rows.append(json.loads(line))
    if script.returncode or not rows:
        sys.exit(f"{arguments[0]} failed or reported nothing, so nothing is stored.")
    return rows


def processor():
    import torch

    return torch.cpu.get_capabilities()["cpu_name"]


class Results:
    """The committed results. It notes which a block reads, so that the page can cite them."""

    def __init__(self, folder):
        self.folder, self.names, self.sources = folder, set(), {}

    def __getitem__(self, name):
        """All of results/NAME.json: command, commit, processor, threads and rows."""
        result = json.loads((self.folder / f"{name}.json").read_text("utf-8"))
        self.names.add(name)
        self.cite(result["command"], result["commit"], result["processor"])
        return result

    def rows(self, name, /, **wanted):
        """The rows that have these values. A value of `...` stands for any."""
        return [
            row
            for row in self[name]["rows"]
            if all(key in row and value in (..., row[key]) for key, value in wanted.items())
        ]

    def row(self, name, /, **wanted):
        (row,) = self.rows(name, **wanted)
        return row

    def cite(self, command, commit, processor):
        self.sources[command, commit, processor] = None

    def citation(self):
        by_processor = defaultdict(lambda: defaultdict(list))
        for command, commit, processor in self.sources:
            by_processor[processor][command].append(commit)
        return " ".join(
            f"Measured on {processor} by "
            + "; ".join(f"`{command}` at {', '.join(at)}" for command, at in commands.items())
            + "."
            for processor, commands in by_processor.items()
        )


def blocks():
    """Each public function of blocks/, by the name that a page gives it."""
    found = {}
    for file in sorted(ROOT.glob("benchmarks/blocks/[!_]*.py")):
        module = importlib.import_module(f"blocks.{file.stem}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                found[f"{file.stem}.{name}"] = function
    return found


def markdown(block, results):
    """A block yields a tuple for each row of a table, and a string for each paragraph."""
    parts = []
    for is_text, items in groupby(block(results), lambda item: isinstance(item, str)):
        if is_text:
            parts += items
        else:
            header, *rows = items
            lines = [
                f"| {' | '.join(map(str, row))} |".replace("  ", " ") for row in (header, *rows)
            ]
            parts.append("\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]))
    if results.sources:
        parts.append(f"<small>{results.citation()}</small>")
    return "\n\n".join(parts)


def typed(text):
    """The figures that look measured, and stand outside a block."""
    return MEASURED.findall(NOT_PROSE.sub("", text))


def review(root, known):
    """What each page that differs from its results should say, and what else is wrong."""
    folder, readme = root / "benchmarks" / "results", root / "README.md"
    stale, problems, used, places = {}, [], set(), Counter()

    def written(found):
        name, results = found[1], Results(folder)
        if name not in known:
            problems.append(f"{name} is on a page, but is no function of benchmarks/blocks/.")
            return found[0]
        try:
            text = markdown(known[name], results)
        except FileNotFoundError as error:
            problems.append(f"{name} needs {Path(error.filename).name}, which is not measured.")
            return found[0]
        finally:
            used.update(results.names)
        return f"<!-- figure: {name} -->\n{text}\n\n<!-- end -->"

    for page in readme, *sorted(root.glob("docs/**/*.md")):
        text = page.read_text("utf-8")
        if text.count("<!-- figure:") != len(names := BLOCK.findall(text)):
            problems.append(f"{page.name} has a figure without its <!-- end -->.")
            continue
        problems += [f"{page.name} has '{figure}' outside a block." for figure in typed(text)]
        # The README may repeat a figure of the manual.
        places.update((name, page == readme) for name in names)
        if (new := BLOCK.sub(written, text)) != text:
            stale[page] = new
    problems += [f"{name} stands {n} times." for (name, _), n in places.items() if n > 1]
    unused = known.keys() - {name for name, _ in places}
    unused |= {file.name for file in folder.glob("*.json") if file.stem not in used}
    return stale, problems + [f"No page uses {name}." for name in sorted(unused)]


def main():
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=plain)
    commands = parser.add_subparsers(dest="command", required=True)
    pages = commands.add_parser("pages")
    pages.add_argument("only", nargs="*", type=Path, help="the pages to rewrite, if not all")
    measuring = commands.add_parser("measure")
    measuring.add_argument("--data", type=Path, help="what the script finds at data/")
    measuring.add_argument("--datasets", type=Path, help="the papers' datasets, at datasets/")
    measuring.add_argument("--release", type=Path, help="another release's src/, at release/")
    measuring.add_argument("name")
    measuring.add_argument("script")
    measuring.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if given.command == "measure":
        links = "data", "datasets", "release"
        folders = {link: folder for link in links if (folder := vars(given)[link])}
        return measure(given.name, [given.script, *given.arguments], folders)
    stale, problems = review(ROOT, blocks())
    for page, text in stale.items():
        if not given.only or any(map(page.samefile, given.only)):
            page.write_text(text, "utf-8", newline="\n")
            print(f"Rewrote {page.relative_to(ROOT)}")
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main())
