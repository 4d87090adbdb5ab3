"""A whole benchmark: the runs that are left to do, and then the tables and plots."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from shotfit.bench.grid import Run
from shotfit.bench.records import Folder, Record, make_folder
from shotfit.bench.running import execute
from shotfit.bench.summary import Study, studies
from shotfit.bench.tables import Table, cost_table, score_tables
from shotfit.data.row_formats import storable
from shotfit.errors import ShotfitError, warn
from shotfit.files import write_atomically


def waiting(runs: Sequence[Run], folder: Folder) -> list[Run]:
    """Those not done yet. A failed run is tried again."""
    done = {run for run, record in folder.records().items() if record.status == "ok"}
    return [run for run in runs if run.id not in done]


def run_all(
    runs: Sequence[Run], folder: Folder, *, cache: bool, ray: str | None = None
) -> Iterator[Record]:
    """Each record as it comes, with results.csv kept up to date."""
    records = folder.records()
    for record in _on_ray(runs, folder, cache, ray) if ray else _here(runs, folder, cache, True):
        records[record.run] = record
        folder.write_results(list(records.values()))
        yield record


def report(runs: Sequence[Run], folder: Folder) -> list[Table]:
    """Rewrite the protocol's tables and plots from all its runs so far, and give these runs'."""
    records = folder.records()
    folder.write_results(list(records.values()))
    # These runs come last, to stand in the tables over others of theirs from edited code.
    own = [replace(records.pop(run.id), swept=run.facts["swept"]) for run in runs]
    protocol = runs[0].facts["protocol"]
    every = studies(run for run in [*records.values(), *own] if run.protocol == protocol)
    scores = [list(score_tables(study)) for study in every]
    _write(folder, protocol, [table for tables in scores for table in tables])
    _write(folder, f"{protocol}-cost", [cost_table(study) for study in every])
    _plot(folder, protocol, every)
    ids = {run.id for run in runs}
    return [
        table
        for study, tables in zip(every, scores, strict=True)
        if any(record.run in ids for record in study.records)
        for table in tables
    ]


def _here(runs: Iterable[Run], folder: Folder, cache: bool, progress: bool) -> Iterator[Record]:
    return (execute(run, folder, cache, progress) for run in runs)


def _on_ray(runs: Sequence[Run], folder: Folder, cache: bool, address: str) -> Iterator[Record]:
    from shotfit.cluster import connect

    # Runs that share a model go to one worker, so that it is trained once.
    jobs = defaultdict(list)
    for run in runs:
        jobs[run.model_id].append(run)
    if jobs:
        with connect(address) as cluster:
            for records in cluster.map(partial(_job, folder, cache), jobs.values()):
                yield from records


def _job(folder: Folder, cache: bool, runs: Sequence[Run]) -> list[Record]:
    if not (folder.path / "runs").is_dir():
        raise ShotfitError(f"A worker cannot see {folder.path}. Give an --out that all share.")
    return list(_here(runs, folder, cache, progress=False))


def _write(folder: Folder, name: str, tables: Sequence[Table]) -> None:
    for suffix, render in ("md", Table.markdown), ("tex", Table.latex):
        write_atomically(folder.path / f"{name}.{suffix}", storable("\n".join(map(render, tables))))


def _plot(folder: Folder, protocol: str, every: Sequence[Study]) -> None:
    if not find_spec("matplotlib"):
        warn('Plots need the bench extra: pip install ".[bench]" in shotfit\'s folder, then rerun.')
        return
    from shotfit.bench.plots import draw

    make_folder(plots := folder.path / "plots")
    for number, study in enumerate(every, 1):
        prefix = f"{protocol}-{number}" if number > 1 else protocol
        for name, png in draw(study, folder):
            write_atomically(plots / f"{prefix}-{name}.png", png)
