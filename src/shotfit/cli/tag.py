"""shotfit tag"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from shotfit.cli import flags
from shotfit.cli.output import complain
from shotfit.common.errors import ShotfitError


def run(
    predictions: flags.Predictions,
    table: Annotated[
        Path | None, Option(metavar="CATALOGUE", help="Your xlsx or CSV, to copy with the labels.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The copy of the catalogue.")
    ] = None,
    xmp: Annotated[
        bool, Option("--xmp", help="Write keywords in small files beside the pictures.")
    ] = False,
    field: Annotated[
        str, Option(metavar="NAME", help="Names the columns or keyword group, leaving any others.")
    ] = "label",
    unedited: Annotated[
        bool, Option("--unedited", help="Your RAW files have no edits in Lightroom's catalogue.")
    ] = False,
    images: flags.Images = None,
    columns: Annotated[
        str | None, Option(metavar="IMAGE", help="The heading of the catalogue's file names.")
    ] = None,
    encoding: flags.Encoding = None,
) -> None:
    """Put the labels in a copy of your catalogue, or in keywords.

    The keywords are for Lightroom, digiKam, darktable and Immich. A picture that the model is
    unsure of gets no label. Your catalogue and your pictures stay as they are.
    """
    from shotfit.archive.predictions import open_predictions
    from shotfit.archive.tagging import HOW_TO_SEE, tag_sidecars, tag_table
    from shotfit.common.progress import counting
    from shotfit.outputs import check_output
    from shotfit.predictions.rows import SAMPLED, SEARCHED, SUGGESTED

    if not (table or xmp) or bool(table) != bool(output):
        raise ShotfitError("Say where the labels go: --table CATALOGUE -o FILE, or --xmp.")
    check_output(output, predictions, table)
    opened = open_predictions(predictions, images, encoding)
    rows = [row for row in opened.every_row if row.path in opened.files]
    failed = len(opened.changed)
    # These rows are questions. As answers they would take away the labels of an earlier run.
    is_questions = opened.made_by in (SAMPLED, SEARCHED, SUGGESTED)
    if is_questions and not (rows := [row for row in rows if row.status == "known"]):
        raise ShotfitError(
            f"{predictions} holds pictures that '{opened.made_by}' chose for you to look at. "
            "Give the predictions, or the table that the review page downloads."
        )

    if table and output:
        column = columns and columns.partition(",")[0]  # Other commands take IMAGE,LABEL.
        with counting("Tagging rows") as progress:
            copy = tag_table(
                rows,
                table,
                output,
                field=field,
                files=opened.files,
                images=images,
                column=column,
                encoding=encoding,
                progress=progress,
            )
        print(
            f"Wrote {output}: {copy.labelled:,} rows have a label, {copy.unlabelled:,} have only "
            f"a status, and {len(copy.unmatched):,} have no prediction."
        )
        if copy.absent:
            print(
                f"{len(copy.absent):,} predicted pictures are not in it, such as {copy.absent[0]}."
            )
    if xmp:
        with counting("Tagging pictures") as progress:
            pictures = opened.relocated(rows)
            done = tag_sidecars(pictures, field=field, unedited=unedited, progress=progress)
        cleared = f", and {done.cleared:,} lost an earlier one" if done.cleared else ""
        print(
            f"{done.tagged:,} of {len(rows):,} pictures have their label as a keyword{cleared}. "
            f"{done.written:,} XMP files changed."
        )
        if done.written:
            print(HOW_TO_SEE)
        if done.withheld:
            print(
                f"Lightroom will not see the keywords of {len(done.withheld):,} RAW files. Save "
                "their metadata from it and tag again, or give --unedited if you have no edits."
            )
        failed += len(done.failed)
    if failed:
        complain(f"Done, but {failed:,} of the pictures could not be tagged.")
        raise typer.Exit(3)
