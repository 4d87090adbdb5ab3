"""The manual's tables of our figures beside the papers', made from committed results.

    python benchmarks/papers.py record paper/ COMMIT    takes in the runs of a bench folder
    python benchmarks/papers.py pages                   rewrites the tables from papers/*.csv

A table stands between two comments that name it. A test fails if one differs from the results.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev

import torch

from shotfit.backbones.open_clip import OPENAI
from shotfit.bench.records import Folder
from shotfit.bench.reporting import published
from shotfit.bench.reporting.leads import lead
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import studies, variant_name

ROOT = Path(__file__).parents[1]
RUNS, LEADS, RERUNS = (
    ROOT / "benchmarks" / "papers" / f"{name}.csv" for name in ("runs", "leads", "reruns")
)
PAGES = [ROOT / "README.md", ROOT / "docs" / "benchmarks.md", *ROOT.glob("docs/papers/*.md")]

DATA = {"eurosat": "EuroSAT", "caltech101": "Caltech101", "flowers102": "Flowers102"}
METHODS = {
    "zeroshot": "Zero-shot",
    "coop": "CoOp",
    "cocoop": "CoCoOp",
    "maple": "MaPLe",
    "promptsrc": "PromptSRC",
    "cvte": "C-VTE",
    "auto": "`auto`",
}
ADAPTED = {
    "zeroshot": "Zero-shot",
    "zeroshot + tpt": "TPT",
    "zeroshot + dynaprompt version=paper": "DynaPrompt, as in its paper",
    "zeroshot + dynaprompt version=code": "DynaPrompt, as in its code",
}
HALVES = "base", "novel"
KEY = "protocol", "data", "row", "recipe", "limit", "seed"
FIGURES = "accuracy", *HALVES, "images", "fit_seconds", "test_seconds", "precision"


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


def record(out, commit):
    """Runs that are there already keep their commit and processor."""
    folder = Folder(Path(out))
    records = [
        run
        for run in folder.records().values()
        if (run.status, run.backbone, run.split) == ("ok", OPENAI["ViT-B-16"], "test")
        and run.official
    ]
    rows = {tuple(row[key] for key in KEY): row for row in read(RUNS)}
    earlier = {row["run"]: row for row in rows.values()}
    machine = {"commit": commit, "processor": torch.cpu.get_capabilities()["cpu_name"]}
    for run in records:
        facts = vars(run) | {"row": variant_name(run)}
        row = {key: _text(facts[key]) for key in (*KEY, *FIGURES, "run")} | machine
        rows[tuple(row[key] for key in KEY)] = earlier.get(run.run, row)
    write(RUNS, [rows[key] for key in sorted(rows)])
    leads = []
    for study in studies(run for run in records if run.protocol == "test-time"):
        results = Results(study, folder, ["zeroshot", "zeroshot + tpt"])
        for pair in results.pairs:
            if found := lead(results, pair, ["flowers102"], "accuracy"):
                limit = _text(study.records[0].limit)
                figures = {"lead": _text(found.share), "margin": _text(found.margin)}
                leads.append({"pair": pair.name, "limit": limit, **figures})
    if leads:
        write(LEADS, leads)


def _text(value):
    return "" if value is None else str(round(value, 5) if isinstance(value, float) else value)


def runs_of(protocol, data, row, recipe="paper"):
    """Each seed's run, on the largest part of the test set that any has."""
    by_limit = defaultdict(list)
    for run in read(RUNS):
        if tuple(run[key] for key in KEY[:4]) == (protocol, data, row, recipe):
            by_limit[int(run["limit"] or sys.maxsize)].append(run)
    return by_limit[max(by_limit)] if by_limit else []


def ours(runs, score):
    if not runs:
        return "not run"
    values = [100 * float(run[score]) for run in runs]
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def extent(runs):
    if not runs:
        return ""
    images = f"{int(runs[0]['images']):,}"
    seeds = f"{len(runs)} seeds" if len(runs) > 1 else "1 seed"
    return f"{seeds}, a sample of {images} images" if runs[0]["limit"] else f"{seeds}, all {images}"


def theirs(protocol, method, data, score):
    wanted = {"protocol": protocol, "method": method, "dataset": data, "metric": score}
    for row in read(Path(published.__file__).with_suffix(".csv")):
        is_main = row["backbone"] == "ViT-B/16" and row["setting"] in ("", "backbone study")
        if is_main and wanted.items() <= row.items() and row["shots"] in ("", "0", "16"):
            return row["value"]
    return ""


def reruns(method, data, half):
    for row in read(RERUNS):
        if (row["method"], row["data"], row["classes"]) == (method, data, half):
            return " to ".join(dict.fromkeys([row["least"], row["most"]]))
    return ""


def base_to_novel(*methods):
    has_reruns = methods != ("zeroshot",)
    sources = ["Paper", "Reruns"] if has_reruns else ["Paper"]
    yield "Method", "Data", "Base", *sources, "Novel", *sources, "Ours is from"
    for method in methods:
        for data in DATA:
            runs, cells = runs_of("base-to-novel", data, method), []
            for half in HALVES:
                cells += [ours(runs, half), theirs("base-to-novel", method, data, half)]
                cells += [reruns(method, data, half)] * has_reruns
            yield METHODS[method], DATA[data], *cells, extent(runs)


def headline():
    yield "EuroSAT, 16 shots", "Base", "Paper", "Novel", "Paper", "Ours is from"
    for method in "zeroshot", "cocoop", "maple", "promptsrc":
        runs, cells = runs_of("base-to-novel", "eurosat", method), []
        for half in HALVES:
            cells += [ours(runs, half), theirs("base-to-novel", method, "eurosat", half)]
        yield METHODS[method], *cells, extent(runs)


def sixteen_shots(rows, rival):
    yield "Method", "Data", "Accuracy", f"{METHODS[rival]}'s paper", "Ours is from"
    for row, title in rows.items():
        for data in DATA:
            if figure := theirs("few-shot", rival, data, "accuracy"):
                runs = runs_of("few-shot", data, row)
                yield title, DATA[data], ours(runs, "accuracy"), figure, extent(runs)


def recipes():
    """Both on the same seeds."""
    yield "EuroSAT", "Recipe", "Base", "Novel", "From"
    for method in "coop", "maple", "promptsrc":
        seeds = {run["seed"] for run in runs_of("base-to-novel", "eurosat", method, "fast")}
        for recipe in "paper", "fast":
            every = runs_of("base-to-novel", "eurosat", method, recipe)
            runs = [run for run in every if run["seed"] in seeds or not seeds]
            scores = [ours(runs, half) for half in HALVES]
            yield METHODS[method], f"`{recipe}`", *scores, extent(runs)


def test_time():
    yield "Flowers102", "Accuracy", "Lead over zero-shot", "Lead over TPT", "From"
    limit = next((run["limit"] for run in runs_of("test-time", "flowers102", "zeroshot + tpt")), "")
    leads = {row["pair"]: row for row in read(LEADS) if row["limit"] == limit}
    for row, title in ADAPTED.items():
        runs, cells = runs_of("test-time", "flowers102", row), []
        for other in "zeroshot", "zeroshot + tpt":
            found = leads.get(f"{other} over {row}")
            gain, margin = (
                (100 * float(found[key]) for key in ("lead", "margin")) if found else (0, 0)
            )
            gain = 0 - gain  # the file has the other's lead over this row
            cells.append(
                f"{gain:+.1f} ({gain - margin:+.1f} to {gain + margin:+.1f})" * bool(found)
            )
        yield title, ours(runs, "accuracy"), *cells, extent(runs)


TABLES = {
    "headline": headline,
    "zeroshot": lambda: base_to_novel("zeroshot"),
    "cocoop": lambda: base_to_novel("cocoop", "coop"),
    "maple": lambda: base_to_novel("maple"),
    "promptsrc": lambda: base_to_novel("promptsrc"),
    "cvte": lambda: sixteen_shots({"cvte": "C-VTE", "coop": "CoOp"}, "cvte"),
    "auto": lambda: sixteen_shots({"auto": "`auto`"}, "promptsrc"),
    "recipes": recipes,
    "dynaprompt": test_time,
}


def with_tables(text):
    def table(found):
        header, *rows = (f"| {' | '.join(row)} |".replace("  ", " ") for row in TABLES[found[1]]())
        lines = [header, "|---" * (header.count("|") - 1) + "|", *rows]
        return f"<!-- papers: {found[1]} -->\n" + "\n".join(lines) + "\n\n<!-- end -->"

    return re.sub(r"<!-- papers: (\w+) -->.*?<!-- end -->", table, text, flags=re.S)


if __name__ == "__main__":
    if sys.argv[1:2] == ["record"] and len(sys.argv) == 4:
        record(*sys.argv[2:])
    elif sys.argv[1:] != ["pages"]:
        sys.exit(__doc__)
    for page in PAGES:
        page.write_text(with_tables(page.read_text("utf-8")), "utf-8")
