"""shotfit suggest"""

from typing import Annotated

from typer import Option

from shotfit.cli import flags
from shotfit.cli.output import complain, finish
from shotfit.cli.steps import print_next
from shotfit.common.defaults import BACKBONE, SUGGESTIONS


def run(
    inputs: flags.Inputs,
    known: flags.Known = None,
    count: Annotated[int, Option(metavar="N", min=1, help="How many pictures.")] = SUGGESTIONS,
    output: flags.Rows = None,
    multi_label: flags.MultiLabel = False,
    field: flags.Field = None,
    backbone: flags.Backbone = BACKBONE,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
) -> None:
    """List the pictures most worth labelling next.

    It needs no model, and can start from no labels.
    """
    from shotfit.outputs import check_output
    from shotfit.predictions.rows import SUGGESTED
    from shotfit.predictions.writer import open_rows

    check_output(output, *inputs, *(known or ()))
    reading = images, columns, encoding, inputs, not no_cache
    labelled = flags.read_known(known, *reading, multi_label or None, field)
    if multi_label := multi_label or labelled.keywords is not None:
        labelled = labelled.as_keywords()

    from shotfit.archive.suggest import GUESSES, suggestions

    with open_rows(output, model=SUGGESTED, top=GUESSES, multi_label=multi_label) as writer:
        rows = suggestions(
            inputs,
            labelled,
            count=count,
            backbone=backbone,
            device=device,
            precision=precision,
            cache=not no_cache,
        )
        for row in rows:
            if row.status == "error":
                complain(f"Warning: Cannot read {row.path}: {row.error}")
            else:
                writer.write(row)
    unreadable = sum(row.status == "error" for row in rows)
    if (found := len(rows) - unreadable) < count:
        complain(f"Only {found:,} distinct pictures are left to label.")
    if output and found:
        print(f"Wrote {output}: {found:,} pictures.")
        print_next({"label them": ["review", output, "-o", "review.html"]})
    finish(unreadable)
