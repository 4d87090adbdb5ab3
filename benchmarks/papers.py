"""Takes the runs of a bench folder into papers/*.csv, from which figures.py writes their tables.

python benchmarks/papers.py record paper/ COMMIT
"""

import csv
import sys
from pathlib import Path

import torch
from blocks.papers import HALVES, KEY, LEADS, RUNS

from shotfit.backbones.open_clip import OPENAI
from shotfit.bench.records import Folder
from shotfit.bench.reporting.leads import lead
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import studies, variant_name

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


if __name__ == "__main__":
    if sys.argv[1:2] != ["record"] or len(sys.argv) != 4:
        sys.exit(__doc__)
    record(*sys.argv[2:])
