"""The runs that are left to do, done here or on Ray."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby

from shotfit.bench.planning.grid import Run
from shotfit.bench.records import Folder, Ids, Record
from shotfit.bench.running.runner import execute
from shotfit.bench.running.views import SharedViews
from shotfit.common.errors import ShotfitError


def waiting(runs: Sequence[Run], folder: Folder) -> list[Run]:
    """Those not done yet. A failed run is tried again."""
    done = {run for run, record in folder.records().items() if record.status == "ok"}
    return [run for run in runs if done.isdisjoint([run.id, run.former.run])]


def recognise(runs: Sequence[Run], folder: Folder) -> None:
    """Bring the folder up to date with these runs: their data's new place, and format 1's ids."""
    for run in runs:
        folder.rename(run.former, Ids(run.id, run.model_id))
    models = {run.former.model: run.model_id for run in runs}
    digests = {run.id: run.facts["data_digest"] for run in runs}
    places = {run.facts["data_digest"]: run.facts["data"] for run in runs}
    records = folder.records().values()
    moved = {each.data: places[each.data_digest] for each in records if each.data_digest in places}
    for record in records:
        current = replace(
            record,
            data=places.get(record.data_digest, record.data),
            data_digest=digests.get(record.run, record.data_digest),
            source=moved.get(record.source, record.source),
            model=models.get(record.model, record.model),
        )
        if current != record:
            folder.keep(current)


def run_all(
    runs: Sequence[Run], folder: Folder, *, cache: bool, ray: str | None = None
) -> Iterator[Record]:
    """Each record as it comes, with results.csv kept up to date."""
    records = folder.records()
    for record in _on_ray(runs, folder, cache, ray) if ray else _here(runs, folder, cache, True):
        records[record.run] = record
        folder.write_results(list(records.values()))
        yield record


def _here(runs: Iterable[Run], folder: Folder, cache: bool, progress: bool) -> Iterator[Record]:
    for _, same_data in groupby(runs, lambda run: run.facts["data"]):
        group = list(same_data)
        is_worth_sharing = cache and sum(bool(run.adaptation) for run in group) > 1
        with closing(SharedViews(folder.path)) as shared:
            for run in group:
                yield execute(run, folder, cache, progress, shared if is_worth_sharing else None)


def _on_ray(runs: Sequence[Run], folder: Folder, cache: bool, address: str) -> Iterator[Record]:
    from shotfit.distributed import connect

    # Runs that share a model go to one worker, so that it is trained once.
    jobs = defaultdict(list)
    for run in runs:
        jobs[run.model_id].append(run)
    if jobs:
        device = runs[0].engine.device  # one grid has one device
        with connect(address) as cluster:
            for records in cluster.map(partial(_job, folder, cache), jobs.values(), device):
                yield from records


def _job(folder: Folder, cache: bool, runs: Sequence[Run]) -> list[Record]:
    if not (folder.path / "runs").is_dir():
        raise ShotfitError(f"A worker cannot see {folder.path}. Give an --out that all share.")
    return list(_here(runs, folder, cache, progress=False))
