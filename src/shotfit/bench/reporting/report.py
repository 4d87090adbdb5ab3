"""Rewriting a benchmark folder's tables and plots."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from shotfit.bench.analyses import scores
from shotfit.bench.analyses.registry import ANALYSES
from shotfit.bench.planning.grid import Run
from shotfit.bench.records import Folder, Record, as_csv
from shotfit.bench.reporting import latex
from shotfit.bench.reporting.plots import Plot
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import studies, variant_name
from shotfit.bench.reporting.tables import Sheet, Table
from shotfit.common.errors import unknown, warn
from shotfit.tabular.writing import storable


def check_compared(compared: Sequence[str], runs: Sequence[Run], folder: Folder) -> None:
    """Refuse a mistyped row before the work, rather than after."""
    protocol = runs[0].facts["protocol"]
    earlier = [record for record in folder.records().values() if record.protocol == protocol]
    rows = dict.fromkeys(map(variant_name, [*earlier, *(Record(**run.facts) for run in runs)]))
    for name in compared:
        if name not in rows:
            raise unknown("row to compare", name, rows)


def report(runs: Sequence[Run], folder: Folder, compared: Sequence[str] = ()) -> list[Table]:
    """Rewrite the protocol's tables and plots from all its runs so far, and give these runs'."""
    records = folder.records()
    folder.write_results(list(records.values()))
    # These runs come last, to stand in the tables over others of theirs from edited code.
    own = [replace(records.pop(run.id), swept=run.facts["swept"]) for run in runs]
    protocol = runs[0].facts["protocol"]
    every = [
        Results(study, folder, compared)
        for study in studies(run for run in [*records.values(), *own] if run.protocol == protocol)
    ]
    plots = []
    for name, analyse in ANALYSES.items():
        made = [
            (number, each) for number, results in enumerate(every, 1) for each in analyse(results)
        ]
        _write(folder, f"{protocol}-{name}".rstrip("-"), [each for _, each in made])
        for number, each in made:
            if isinstance(each, Plot):
                prefix = f"{protocol}-{number}" if number > 1 else protocol
                plots.append(replace(each, name=f"{prefix}-{each.name}"))
    _draw(folder, plots)
    ids = {run.id for run in runs}
    return [
        table
        for results in every
        if any(record.run in ids for record in results.study.records)
        for table in scores.accuracy(results)
    ]


def _write(folder: Folder, name: str, made: Sequence[object]) -> None:
    if tables := [each for each in made if isinstance(each, Table) and each.rows]:
        markdown = "\n".join(table.markdown() for table in tables)
        folder.publish(f"{name}.md", storable(markdown))
        folder.publish(f"{name}.tex", storable(latex.document(tables)))
    if rows := [row for each in made if isinstance(each, Sheet) for row in each.rows]:
        folder.publish(f"{name}.csv", as_csv(list(rows[0]), rows))


def _draw(folder: Folder, plots: Sequence[Plot]) -> None:
    if not find_spec("matplotlib"):
        warn('Plots need the bench extra: pip install ".[bench]" in shotfit\'s folder, then rerun.')
        return
    from shotfit.bench.reporting.drawing import files

    for plot in plots:
        for name, content in files(plot):
            folder.publish(f"plots/{name}", content)
