"""Our figures beside the papers', from papers/*.csv, which papers.py records."""

import csv
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import mean, stdev

ROOT = Path(__file__).parents[2]
RUNS, LEADS, RERUNS = (
    ROOT / "benchmarks" / "papers" / f"{name}.csv" for name in ("runs", "leads", "reruns")
)
PUBLISHED = ROOT / "src" / "shotfit" / "bench" / "reporting" / "published.csv"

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


def _read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _runs_of(results, protocol, data, row, recipe="paper"):
    """Each seed's run, on the largest part of the test set that any has."""
    by_limit = defaultdict(list)
    for run in _read(RUNS):
        if tuple(run[key] for key in KEY[:4]) == (protocol, data, row, recipe):
            by_limit[int(run["limit"] or sys.maxsize)].append(run)
    runs = by_limit[max(by_limit)] if by_limit else []
    for run in runs:
        results.cite(f"shotfit bench {protocol}", run["commit"], run["processor"])
    return runs


def _ours(runs, score):
    if not runs:
        return "not run"
    values = [100 * float(run[score]) for run in runs]
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def _extent(runs):
    if not runs:
        return ""
    images = f"{int(runs[0]['images']):,}"
    seeds = f"{len(runs)} seeds" if len(runs) > 1 else "1 seed"
    return f"{seeds}, a sample of {images} images" if runs[0]["limit"] else f"{seeds}, all {images}"


def _theirs(protocol, method, data, score):
    wanted = {"protocol": protocol, "method": method, "dataset": data, "metric": score}
    for row in _read(PUBLISHED):
        is_main = row["backbone"] == "ViT-B/16" and row["setting"] in ("", "backbone study")
        if is_main and wanted.items() <= row.items() and row["shots"] in ("", "0", "16"):
            return row["value"]
    return ""


def _reruns(method, data, half):
    for row in _read(RERUNS):
        if (row["method"], row["data"], row["classes"]) == (method, data, half):
            return " to ".join(dict.fromkeys([row["least"], row["most"]]))
    return ""


def _base_to_novel(results, *methods):
    has_reruns = methods != ("zeroshot",)
    sources = ["Paper", "Reruns"] if has_reruns else ["Paper"]
    yield "Method", "Data", "Base", *sources, "Novel", *sources, "Ours is from"
    for method in methods:
        for data in DATA:
            runs, cells = _runs_of(results, "base-to-novel", data, method), []
            for half in HALVES:
                cells += [_ours(runs, half), _theirs("base-to-novel", method, data, half)]
                cells += [_reruns(method, data, half)] * has_reruns
            yield METHODS[method], DATA[data], *cells, _extent(runs)


def headline(results):
    yield "EuroSAT, 16 shots", "Base", "Paper", "Novel", "Paper", "Ours is from"
    for method in "zeroshot", "cocoop", "maple", "promptsrc":
        runs, cells = _runs_of(results, "base-to-novel", "eurosat", method), []
        for half in HALVES:
            cells += [_ours(runs, half), _theirs("base-to-novel", method, "eurosat", half)]
        yield METHODS[method], *cells, _extent(runs)


def _sixteen_shots(results, title, beside, datasets=DATA, recipe="paper"):
    """`beside` gives, for each of our methods, the method whose published figure stands by it."""
    yield "Method", "Data", "Accuracy", title, "Ours is from"
    for method, published in beside.items():
        for data in datasets:
            runs = _runs_of(results, "few-shot", data, method, recipe)
            figure = _theirs("few-shot", published, data, "accuracy")
            yield METHODS[method], DATA[data], _ours(runs, "accuracy"), figure, _extent(runs)


def recipes(results):
    """Wherever `fast` has run, with `paper` on the same seeds. A fit's time is the quickest's."""
    yield "Method", "Data", "Recipe", "Base", "Novel", "Fit", "From"
    for method, data in product(("coop", "maple", "promptsrc"), DATA):
        fast = _runs_of(results, "base-to-novel", data, method, "fast")
        if not (seeds := {run["seed"] for run in fast}):
            continue
        paper = _runs_of(results, "base-to-novel", data, method)
        for recipe, every in ("paper", paper), ("fast", fast):
            runs = [run for run in every if run["seed"] in seeds]
            scores = [_ours(runs, half) for half in HALVES]
            minutes = [float(run["fit_seconds"]) / 60 for run in runs]
            time = f"{min(minutes):.1f} min" if runs else ""
            yield METHODS[method], DATA[data], f"`{recipe}`", *scores, time, _extent(runs)


def dynaprompt(results):
    yield "Flowers102", "Accuracy", "Lead over zero-shot", "Lead over TPT", "From"
    limit = next(
        (run["limit"] for run in _runs_of(results, "test-time", "flowers102", "zeroshot + tpt")), ""
    )
    leads = {row["pair"]: row for row in _read(LEADS) if row["limit"] == limit}
    for row, title in ADAPTED.items():
        runs, cells = _runs_of(results, "test-time", "flowers102", row), []
        for other in "zeroshot", "zeroshot + tpt":
            found = leads.get(f"{other} over {row}")
            gain, margin = (
                (100 * float(found[key]) for key in ("lead", "margin")) if found else (0, 0)
            )
            gain = 0 - gain  # the file has the other's lead over this row
            cells.append(
                f"{gain:+.1f} ({gain - margin:+.1f} to {gain + margin:+.1f})" * bool(found)
            )
        yield title, _ours(runs, "accuracy"), *cells, _extent(runs)


def zeroshot(results):
    return _base_to_novel(results, "zeroshot")


def cocoop(results):
    return _base_to_novel(results, "cocoop", "coop")


def maple(results):
    return _base_to_novel(results, "maple")


def promptsrc(results):
    return _base_to_novel(results, "promptsrc")


def cvte(results):
    return _sixteen_shots(
        results, "Paper", {"cvte": "cvte", "coop": "coop"}, ["eurosat", "caltech101"]
    )


def auto(results):
    return _sixteen_shots(results, "PromptSRC's paper", {"auto": "promptsrc"})


def fast(results):
    methods = {name: name for name in ("coop", "maple", "promptsrc")}
    return _sixteen_shots(results, "Published", methods, ["eurosat"], "fast")


def checkpoints(results):
    yield "File", "Backbone", "Zero-shot", "Imported"
    for row in results.rows("checkpoints"):
        scores = (f"{100 * row[side]:.1f}" for side in ("zero_shot", "imported"))
        yield row["method"], row["backbone"], *scores
