"""shotfit bench"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import complain, percent, print_table
from shotfit.common.errors import ShotfitError, unknown

if TYPE_CHECKING:
    from shotfit.bench.planning.grid import Planner, Run
    from shotfit.bench.records import Folder, Record

_PROTOCOLS = "few-shot, base-to-novel, cross-dataset, domain-shift, class-incremental or test-time."


def run(
    protocol: Annotated[str, Argument(metavar="PROTOCOL", help=_PROTOCOLS)],
    data: Annotated[
        list[str],
        Option("--data", metavar="DATA", help="Labelled images, or a name under --root. Repeats."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For results, models, tables and plots.")],
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="A method, or module:Class. Repeats.")
    ] = None,
    model: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A saved model to score. Repeats.")
    ] = None,
    adapt: Annotated[
        list[str] | None, Option(metavar="NAME", help="An adaptation, or none. Repeats.")
    ] = None,
    seeds: Annotated[str, Option(metavar="1,2,3", help="A run for each.")] = "1,2,3",
    shots: Annotated[
        str | None, Option(metavar="1,4,all", help="By default 16, or 1,2,4,8,16 for few-shot.")
    ] = None,
    settings: flags.Settings = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="A run for each value. Repeats.")
    ] = None,
    recipe: flags.Recipe = "fast",
    template: flags.Template = None,
    backbone: Annotated[
        str | None, Option(metavar="ID", help="By default SigLIP, or a saved model's own.")
    ] = None,
    root: Annotated[
        Path | None, Option(metavar="DIR", help="The folder of the papers' datasets.")
    ] = None,
    split: Annotated[str, Option(metavar="test|val", help="The images to score.")] = "test",
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Score a fixed sample of this many.")
    ] = None,
    by_epoch: Annotated[
        bool, Option("--by-epoch", help="Also score base and novel as the first seed trains.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the data and estimate the time; write nothing.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the runs over a Ray cluster, or local.")
    ] = None,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
    compare: Annotated[
        list[str] | None,
        Option(
            metavar="ROW", help="A row to set against each other; by default the best. Repeats."
        ),
    ] = None,
    analyse: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Also measure the models: compute, separation or words. Repeats."
        ),
    ] = None,
) -> None:
    """Run one of the papers' protocols, and write its tables and plots."""
    from shotfit.bench.analyses.registry import MEASURES
    from shotfit.bench.planning.catalogue import ungrouped
    from shotfit.bench.planning.grid import Grid, Planner
    from shotfit.bench.planning.protocols import protocol_named
    from shotfit.bench.planning.sources import Reader
    from shotfit.bench.planning.variants import variants
    from shotfit.bench.records import Folder
    from shotfit.bench.reporting.report import check_compared, report
    from shotfit.bench.running import queue
    from shotfit.bench.running.measuring import measure_all

    chosen = protocol_named(protocol)
    methods = method or ([] if model else [chosen.method])
    split_name = _one_of("split", split, "test", "val")
    measures = [_one_of("analysis", name, *MEASURES) for name in analyse or ()]
    grid = Grid(
        chosen,
        list(dict.fromkeys(ungrouped(data) if root else data)),
        Reader(root, split_name, limit, images, flags.column_pair(columns), encoding),
        list(variants(methods, model or [], adapt or [], settings or [], sweep or [])),
        shots=chosen.shots if shots is None else _numbers("--shots", shots, 1, "all"),
        seeds=_numbers("--seeds", seeds, 0),
        recipe=_one_of("recipe", recipe, "fast", "paper"),
        templates=template or (),
        by_epoch=by_epoch,
        backbone=backbone,
        device=device,
        precision=precision,
    )
    planner, folder = Planner(grid), Folder(out.resolve())
    runs = planner.runs()
    check_compared(compare or (), runs, folder)
    left = queue.waiting(runs, folder)
    if dry_run:
        _print_forecast(planner, runs, left, folder)
        return

    folder.prepare()
    queue.recognise(runs, folder)
    if done := len(runs) - len(left):
        complain(f"{done} of the {len(runs)} runs are done already.")
    for number, record in enumerate(queue.run_all(left, folder, cache=not no_cache, ray=ray), 1):
        complain(f"Run {number} of {len(left)}: {_described(record)}")
    unmeasured = list(measure_all(measures, runs, folder))
    tables, kept = report(runs, folder, compare or ()), folder.records()
    failed = [kept[run.id] for run in runs if kept[run.id].status != "ok"]
    if len(failed) == len(runs):
        raise ShotfitError(f"Every run failed. The first: {failed[0].error}")
    wrote = f"Wrote {out / 'results.csv'}. The other tables and the plots are beside it."
    print(*(table.markdown() for table in tables), wrote, sep="\n")
    if partly_read := sum(bool(kept[run.id].unreadable) for run in runs):
        complain(f"Done, but {partly_read} of the runs could not read every image.")
    if failed:
        complain(f"Done, but {len(failed)} of the runs failed. Running it again retries them.")
    for record, name, cause in unmeasured:
        complain(f"Cannot measure {name} for {_named(record)}: {cause}")
    if failed or partly_read or unmeasured:
        raise typer.Exit(3)


def _named(record: "Record") -> str:
    from shotfit.bench.reporting.summary import variant_name

    shots = f", {record.shots}-shot" if record.shots and record.parameters != 0 else ""
    return f"{variant_name(record)} on {Path(record.data).name}{shots}, seed {record.seed}"


def _described(record: "Record") -> str:
    what = _named(record)
    if record.status != "ok":
        return f"{what}, failed: {record.error}"
    if record.base is None:
        return f"{what}: {percent(record.accuracy)}"
    return f"{what}: base {percent(record.base)}, novel {percent(record.novel)}"


def _print_forecast(
    planner: "Planner", runs: "list[Run]", left: "list[Run]", folder: "Folder"
) -> None:
    from shotfit.bench.running.forecast import seconds_for
    from shotfit.bench.running.runner import check_classes

    for source in planner.sources:
        source.check_files()
    for each in left:
        check_classes(each)
    seconds = seconds_for(left, folder)
    print_table(
        (
            (s.place, len(s.classes), len(s.train), len(s.val), len(s.scored))
            for s in planner.sources
        ),
        header=("Data", "Classes", "Train", "Val", "Scored"),
    )
    time = f"{seconds / 3600:.2f} hours ({seconds / 60:.0f} min)"
    print(f"\n{len(left)} of the {len(runs)} runs are left. They will take about {time} here.")


def _numbers(flag: str, text: str, least: int, *words: str) -> list[Any]:
    items = [item.strip().lower() for item in text.split(",")]
    for item in items:
        if item not in words and not (item.isdecimal() and len(item) < 10 and int(item) >= least):
            also = "".join(f" or {word}" for word in words)
            raise ShotfitError(f"{flag} takes whole numbers from {least}{also}, not '{item}'.")
    return list(dict.fromkeys(item if item in words else int(item) for item in items))


def _one_of(kind: str, name: str, *choices: str) -> Any:
    if name not in choices:
        raise unknown(kind, name, choices)
    return name
