"""shotfit review"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import finish
from shotfit.cli.steps import print_next


def run(
    predictions: Annotated[
        Path,
        Argument(metavar="PREDICTIONS", help="A table from predict, suggest, search or audit."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PAGE", help="The .html file to write.")
    ],
    limit: Annotated[
        int, Option(metavar="N", min=1, help="The most pictures that the page holds.")
    ] = 1000,
    images: flags.Images = None,
    encoding: flags.Encoding = None,
) -> None:
    """Make a page for confirming and correcting labels.

    The page is one file with the pictures inside, so you can send it to a colleague. Its Download
    button saves the decisions as a table.
    """
    from shotfit.archive.predictions import open_predictions
    from shotfit.pages.page import check_page
    from shotfit.pages.review import write_review
    from shotfit.predictions.rows import SAMPLED

    check_page(output, predictions)
    opened = open_predictions(predictions, images, encoding)
    shown, lost = write_review(output, opened, predictions.name, limit)
    print(f"Wrote {output}, with {shown:,} of {len(opened.rows):,} images. Open it in a browser.")
    if opened.made_by == SAMPLED:
        print("Label them all, press Download, and give that file to 'shotfit audit' as --answers.")
    else:
        purpose = "learn from the page's download (put any earlier labels before it)"
        keywords = ["--multi-label"] if opened.multi_label else []
        print_next({purpose: ["fit", "corrections.csv", *keywords, "-o", "corrected.shotfit"]})
    finish(lost)
