"""shotfit demo"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from shotfit.cli import flags
from shotfit.cli.output import percent, print_table
from shotfit.cli.steps import print_next
from shotfit.common.defaults import BACKBONE


def run(
    folder: Annotated[
        Path, Argument(metavar="[DIR]", help="Where to put the images and the model.")
    ] = Path("shotfit-demo"),
    backbone: flags.Backbone = BACKBONE,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
) -> None:
    """Try shotfit on handwritten digits that come with it."""
    from shotfit.classifier import Classifier
    from shotfit.datasets.digits import SHOTS, TEMPLATE, write_digits

    write_digits(folder)
    model, test = folder / "digits.shotfit", folder / "test"
    print(f"Wrote handwritten digits to {folder}. Learning from {SHOTS} of each...", flush=True)
    classifier = Classifier(
        backbone=backbone, template=TEMPLATE, device=device, precision=precision, cache=not no_cache
    )
    classifier.fit(folder / "train").save(model)
    fitted = classifier.evaluate(test)
    classifier.set_params(method="zeroshot", classes=classifier.classes_)
    zero_shot = classifier.fit().evaluate(test)

    print(f"\nRight answers on {fitted.images} other digits:")
    print_table(
        [
            ("  from the names alone (zero-shot)", percent(zero_shot.accuracy)),
            (f"  fitted to {SHOTS} examples of each", percent(fitted.accuracy)),
        ]
    )
    print(f"The model is saved as {model}.")
    print_next(
        {
            "label these digits yourself, in your browser": ["teach", test],
            "label your own pictures": ["teach", "FOLDER"],
        }
    )
