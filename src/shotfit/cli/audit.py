"""shotfit audit"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import percent, print_json, print_table
from shotfit.cli.steps import print_next
from shotfit.common.errors import ShotfitError, listed, warn

if TYPE_CHECKING:
    from shotfit.archive.audit import Audit
    from shotfit.predictions.rows import Row

_TARGET = 0.95


def run(
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="The table that predict wrote.")
    ],
    count: Annotated[int, Option(metavar="N", min=1, help="How many pictures to check.")] = 200,
    seed: flags.Seed = 0,
    answers: Annotated[
        list[Path] | None,
        Option(
            metavar="DATA", help="Your labels for the sample, such as answers.csv. Can be repeated."
        ),
    ] = None,
    target: Annotated[
        float, Option(metavar="P", help="How right the labels must be: 0.95 is 95 in 100.")
    ] = _TARGET,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Gets the sample; with --answers, every row, ok only where that is assured.",
        ),
    ] = None,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = "utf-8",
    as_json: flags.Json = False,
) -> None:
    """Check a random sample, to learn how right the labels are.

    Run it twice. With -o it draws the pictures for you to label. With --answers, and the same
    --count and --seed, it says how right the model is and which labels you can rely on.
    """
    from shotfit.archive.audit import answers_in, audit, draw_sample
    from shotfit.archive.audit.assuring import not_assured
    from shotfit.archive.audit.sampling import as_drawn
    from shotfit.archive.predictions import open_predictions
    from shotfit.outputs import check_output
    from shotfit.predictions.rows import SAMPLED, read_stamped_rows

    if not (answers or output):
        raise ShotfitError("Give -o SAMPLE to draw the pictures to check, then --answers DATA.")
    check_output(output, predictions, *(answers or ()))
    opened = open_predictions(predictions, images, encoding)
    if opened.made_by == SAMPLED:
        raise ShotfitError(f"{predictions} is a sample. Give the predictions it was drawn from.")
    # Nobody can check a picture that is not there, so the promise leaves it out.
    if gone := opened.absent():
        warn(f"The audit leaves out {listed(sorted(gone))}, which cannot be found.")
    rows = [row for row in opened.every_row if row.path not in gone]
    found_in = ["--images", images] if images else []

    if not answers:
        _write(output, sample := opened.relocated(draw_sample(rows, count, seed)), SAMPLED)
        if as_json:
            print_json({"sample": [row.path for row in sample], "count": count, "seed": seed})
            return
        print(f"Wrote {output}: {len(sample):,} pictures, drawn at random.")
        terms = ["--target", target] * (target != _TARGET) + ["--count", count, "--seed", seed]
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
    given = answers_in(data, {path: opened.files[path] for path in asked})
    rows = as_drawn(rows, {path: typed[path] for path in typed.keys() & given}, count, seed)
    found = audit(rows, given, count, seed, target)
    if output:
        absent = (not_assured(row) for row in opened.every_row if row.path in gone)
        _write(output, [*absent, *opened.relocated(found.rows)], opened.made_by)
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


def _write(path: Path | None, rows: Sequence["Row"], model: str) -> None:
    from shotfit.predictions.writer import open_rows

    top = 1 + max(len(row.alternatives) for row in rows)
    with open_rows(path, model=model, top=top, identify=False) as writer:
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
        print("90% assurance means that an unlucky sample misleads at most one audit in ten.")


def _range(interval: tuple[float, float]) -> str:
    """In whole percent, rounded outwards so that it never says more than is known."""
    low, high = (round(100 * share, 9) for share in interval)
    return f"{math.floor(low)}% to {math.ceil(high)}%"
