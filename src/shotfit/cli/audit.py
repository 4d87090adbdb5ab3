"""shotfit audit"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import percent, print_json, print_table
from shotfit.cli.steps import print_next
from shotfit.common.errors import ShotfitError, listed, unknown, warn

if TYPE_CHECKING:
    from shotfit.archive.audit import Audit
    from shotfit.common.labels import Label
    from shotfit.predictions.rows import Row
    from shotfit.project import Field

_COUNT, _TARGET = 200, 0.95
_WORTH_OFFERING = 0.5


def run(
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="The table that predict wrote, or a project.")
    ],
    count: Annotated[int, Option(metavar="N", min=1, help="How many pictures to check.")] = _COUNT,
    seed: flags.Seed = 0,
    answers: Annotated[
        list[Path] | None,
        Option(
            metavar="DATA", help="Your labels for the sample, such as answers.csv. Can be repeated."
        ),
    ] = None,
    target: Annotated[
        float | None,
        Option(metavar="P", help="How right the labels must be; by default 0.95, or 95 in 100."),
    ] = None,
    tries: Annotated[
        int, Option(metavar="N", min=1, help="How many audits of these pictures this one makes.")
    ] = 1,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Gets the sample; with --answers, every row, ok only where that is assured.",
        ),
    ] = None,
    field: flags.Field = None,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    as_json: flags.Json = False,
) -> None:
    """Check a random sample, to learn how right the labels are.

    Run it twice. With -o it draws the pictures for you to label. With --answers, and the same
    --count and --seed, it says how right the model is and which labels you can rely on.

    A project's check needs no count: it stops by itself, and keeps track of its tries.
    """
    from shotfit.archive.audit import answers_in, audit, draw_sample
    from shotfit.archive.audit.assuring import not_assured
    from shotfit.archive.audit.sampling import as_drawn
    from shotfit.archive.predictions import open_predictions
    from shotfit.datasets.projects import is_project
    from shotfit.outputs import check_output
    from shotfit.predictions.rows import AUDITED, SAMPLED, read_stamped_rows
    from shotfit.tabular.text import loose

    check_output(output, predictions, *(answers or ()))
    if is_project(predictions):
        from shotfit.project import Project

        if (count, seed, tries) != (_COUNT, 0, 1):
            raise ShotfitError("A project's check takes no --count, --seed or --tries.")
        with Project(predictions) as project:
            names = [own.name for own in project.fields()]
            if field and loose(field) not in map(loose, names):
                raise unknown("field", field, names)
            chosen = project.field(field)
            if answers:
                reading = images, columns, encoding, project.folders
                labels = flags.read_known(
                    answers, *reading, multi_label=chosen.multiple, classes=chosen.classes
                )
                chosen.take_labels(labels)
            _check(chosen, target, output, bool(answers), as_json)
        return
    if field:
        raise ShotfitError(f"--field chooses a field of a project, and {predictions} is none.")
    if not (answers or output):
        raise ShotfitError("Give -o SAMPLE to draw the pictures to check, then --answers DATA.")
    target = _TARGET if target is None else target
    opened = open_predictions(predictions, images, encoding)
    if opened.multi_label:
        raise ShotfitError(
            f"{predictions} holds keywords, and the audit of a table takes one label a picture. "
            "Check keywords in a project ('shotfit teach'), or score them with 'shotfit evaluate'."
        )
    if opened.made_by == SAMPLED:
        raise ShotfitError(f"{predictions} is a sample. Give the predictions it was drawn from.")
    # Nobody can check a picture that is not there, so the promise leaves it out.
    if gone := opened.absent():
        warn(f"The audit leaves out {listed(sorted(gone))}, which cannot be found.")
    rows = [row for row in opened.every_row if row.path not in gone]
    found_in = ["--images", images] if images else []

    if not answers:
        sample = opened.relocated(draw_sample(rows, count, seed))
        _write(output, _offering(sample, [label for row in rows for label in row.labels]), SAMPLED)
        if as_json:
            print_json({"sample": [row.path for row in sample], "count": count, "seed": seed})
            return
        print(f"Wrote {output}: {len(sample):,} pictures, drawn at random.")
        terms = ["--target", target] * (target != _TARGET) + ["--count", count, "--seed", seed]
        terms += ["--tries", tries] * (tries > 1)
        again = ["audit", predictions, *found_in, *terms, "--answers", "answers.csv"]
        print_next(
            {
                "label every one of them": ["review", output, *found_in, "-o", "check.html"],
                "get the verdict, from that page's download": [*again, "-o", "assured.csv"],
            }
        )
        return

    near = [*opened.files.values()]
    data = flags.read_data(answers, "test", images, columns, encoding, near=near, guesses=True)
    known = {row.path for row in rows if row.status == "known"}
    guesses = read_stamped_rows(predictions, encoding, as_guessed=True)
    typed = {row.path: row for row, _ in guesses if row.path in known and row.status != "known"}
    asked = [*(row.path for row in draw_sample(rows, count, seed)), *typed]
    given = answers_in(data.one_each(), {path: opened.files[path] for path in asked})
    rows = as_drawn(rows, {path: typed[path] for path in typed.keys() & given}, count, seed)
    found = audit(rows, given, count, seed, target, tries)
    if output:
        absent = (not_assured(row) for row in opened.every_row if row.path in gone)
        _write(output, [*absent, *opened.relocated(found.rows)], opened.made_by + AUDITED)
    if as_json:
        print_json(found.figures())
        return
    _print_audit(found)
    if output:
        print(f"Wrote {output}: {found.assured:,} ok, {found.known:,} known.")

    if output and found.assured:
        print_next(
            {
                "copy the pictures into folders": ["sort", output, *found_in, "-o", "sorted"],
                "add the labels to your catalogue": (
                    ["tag", output, *found_in, "--table", "CATALOGUE.xlsx", "-o", "tagged.xlsx"]
                ),
            }
        )
    elif found.assured:
        print("To save the labels that you can rely on, run this again with: -o assured.csv")


def _check(
    field: "Field", target: float | None, output: Path | None, has_answers: bool, as_json: bool
) -> None:
    """Take a project's check one step on, and say where the work stands."""
    from shotfit.predictions.rows import SAMPLED

    field.project.whole()
    last, sample = field.checks.progress(), []
    shown = (last and last.lower_target) or 0
    if target and last and target < last.target and (last.passed is None or target <= shown):
        field.checks.lower(target)
    if output and has_answers:
        field.save_table(output)
    elif output:
        check, rows = field.check(target), {row.path: row for row in field.rows()}
        if sample := [rows[path] for path in check.ask(check.progress.expected_more)]:
            _write(output, sample, SAMPLED, field.multiple)
    summary, advice, last = field.summary(), field.detailed_advice(), field.checks.progress()
    if as_json:
        print_json(asdict(summary) | {"advice": asdict(advice), "sample": [r.path for r in sample]})
        return
    if sample:
        print(f"Wrote {output}: {len(sample):,} pictures, drawn at random.")
    else:
        if findings := [own for own in summary.findings if own.verdict != "not assured"]:
            cells = ((own.label, f"{own.assured:,}", own.sentence) for own in findings)
            print_table(cells, header=("Class", "Assured", "In the checks"))
            print()
        print(field.checks.sentence(field.project.whole()), advice.sentence, sep="\n")
        if last and last.lower_target and last.lower_target >= _WORTH_OFFERING:
            print(f"The same answers would pass with --target {last.lower_target:g}.")
        if output and has_answers:
            print(f"Wrote {output}: {summary.assured:,} pictures are ok.")
    again: list[object] = ["audit", field.project.path]
    again += ["--field", field.name] if len(field.project.fields()) > 1 else []
    if sample:
        verdict = [*again, "--answers", "answers.csv", "-o", "assured.csv"]
        page = ["review", output, "-o", "check.html"]
        print_next({"label every one of them": page, "go on, from that page's download": verdict})
    elif advice.step == "check":
        print_next({"draw the pictures to check": [*again, "-o", "sample.csv"]})


def _offering(sample: Sequence["Row"], labels: Iterable["Label"]) -> list["Row"]:
    """With the classes that no row names spread over them as last choices, for `review` to list."""
    named = {label for row in sample for label in (*row.labels, *dict(row.alternatives))}
    rest = [(label, 0.0) for label in dict.fromkeys(labels) if label not in named]
    return [
        replace(row, alternatives=(*row.alternatives, *rest[at :: len(sample)]))
        for at, row in enumerate(sample)
    ]


def _write(path: Path | None, rows: Sequence["Row"], model: str, multi_label: bool = False) -> None:
    from shotfit.predictions.writer import open_rows

    top = 1 + max(len(row.alternatives) for row in rows)
    with open_rows(path, model=model, top=top, identify=False, multi_label=multi_label) as writer:
        for row in rows:
            writer.write(row)


def _print_audit(found: "Audit") -> None:
    print(
        f"The model was right on {found.right:,} of the {found.checked:,} pictures that you "
        f"checked ({percent(found.accuracy)}).\nOf all its {found.guesses:,} guesses, "
        f"{_range(found.interval)} are very likely right.\n"
    )
    print_table(
        (
            (
                f"{line.confidence:.6f}",  # as in the rows; the surest lines lie close
                f"{line.rows:,} ({line.share:.0%})",
                f"{line.right:,} of {line.checked:,}",
                _range(line.interval),
            )
            for line in found.lines
        ),
        header=("Least confidence", "Guesses", "Right in your checks", "Very likely right"),
    )
    print("", found.sentence(), *found.advice(), sep="\n")
    if found.assured:
        times = f"{round(10 * (1 - found.assurance))} in 10"
        print(f"{found.assurance:.0%} assurance means that luck misleads at most {times} owners.")


def _range(interval: tuple[float, float]) -> str:
    """In whole percent, rounded outwards so that it never says more than is known."""
    low, high = (round(100 * share, 9) for share in interval)
    return f"{math.floor(low)}% to {math.ceil(high)}%"
