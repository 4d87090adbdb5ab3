"""shotfit fit"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import finish, percent, print_json, print_table
from shotfit.cli.steps import known_again, print_next
from shotfit.common.defaults import BACKBONE
from shotfit.common.errors import ShotfitError, listed

if TYPE_CHECKING:
    from shotfit.fitting.report import FitReport


def run(
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA...", help="Folders of class folders, tables or split files."),
    ] = None,
    *,
    output: flags.Output,
    method: Annotated[str, Option(metavar="NAME", help="See 'shotfit methods'.")] = "auto",
    backbone: flags.Backbone = BACKBONE,
    shots: Annotated[
        int | None, Option(metavar="K", min=1, help="Use at most this many images a class.")
    ] = None,
    seed: flags.Seed = 0,
    template: flags.Template = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="Descriptions of classes, and further classes.")
    ] = None,
    recipe: flags.Recipe = "fast",
    settings: flags.Settings = None,
    val: Annotated[
        Path | None, Option(metavar="DATA", help="Other labelled images, to score the fit on.")
    ] = None,
    unlabelled: Annotated[
        Path | None,
        Option(metavar="DIR", help="Unlabelled images of the same kind, to learn from."),
    ] = None,
    guesses: Annotated[
        bool, Option("--guesses", help="Learn also from what 'shotfit sort' filed by a guess.")
    ] = False,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
    as_json: flags.Json = False,
) -> None:
    """Learn from labelled images, and save the model.

    If training is stopped, the same command goes on from its last epoch.
    """
    from shotfit.datasets.classes import read_classes
    from shotfit.outputs import check_output

    if not (data or classes):
        raise ShotfitError("Give a folder of class folders, or --classes for a zero-shot model.")
    check_output(output, *(data or ()), classes, val, unlabelled)
    reading, cache = (images, columns, encoding), not no_cache
    train = flags.read_data(data, "train", *reading, guesses=guesses, cache=cache) if data else None
    held_out = flags.read_data([val], "val", *reading, cache=cache) if val else None
    described = read_classes(classes, encoding) if classes else None

    from shotfit.classifier import Classifier
    from shotfit.fitting.checkpoint import until_done
    from shotfit.methods.registry import METHODS

    unchecked_recipe: Any = recipe  # fit names the nearest real one
    classifier = Classifier(
        METHODS.parse(method, settings or []),
        backbone=backbone,
        recipe=unchecked_recipe,
        template=template,
        classes=described,
        random_state=seed,
        device=device,
        precision=precision,
        cache=cache,
    )
    sample = train.sample(shots, seed) if train and shots else train
    with until_done(f"{output}.checkpoint") as checkpoint:  # It lasts until the model is saved.
        classifier.fit(sample, val=held_out, unlabelled=unlabelled, checkpoint=checkpoint)
        classifier.save(output)

    report, name, labels = classifier.report_, classifier.method_.name, classifier.classes_.tolist()
    if as_json:
        made = {"model": str(output), "method": name, "options": asdict(classifier.method_)}
        print_json(made | {"classes": labels} | asdict(report))
    else:
        print(f"Saved {output}: {name}, {len(labels)} classes, {report.images} images.")
        print_report(report, name)
        known = known_again(data or (), images, columns, encoding)
        print_next(
            {"label your archive": ["predict", output, "FOLDER", *known, "-o", "labels.csv"]}
        )
    finish(len(report.unreadable))


def print_report(report: "FitReport", method: str) -> None:
    if report.interval is None:
        print(f"There is no estimate of accuracy: {report.basis}.")
    else:
        low, high = report.interval
        tested = f"{report.held_out} images that it had not learned"
        print(f"\nAccuracy to expect, from testing on {tested} ({report.basis}):")
        likely = f"this model: very likely {low:.1%} to {high:.1%} (a 95% interval)"
        rows = {
            "zeroshot": (percent(report.zero_shot_accuracy), "from the class names alone"),
            "probe": (percent(report.probe_accuracy), "the usual simple way to learn"),
            method: (percent(report.estimated_accuracy), likely),
        }
        print_table((f"  {name}", *cells) for name, cells in rows.items() if cells[0] != "-")
    if report.interval and report.caveat:
        print(report.caveat)
    if report.interval and report.unscored:
        print(f"It leaves out {listed(report.unscored)}, with no image left to test on.")
    if report.weakest:
        weakest = ", ".join(f"{label} ({share:.0%})" for label, share in report.weakest.items())
        print(f"Weakest classes: {weakest}")
    for conflict in report.conflicts:
        print("\nThe same picture has different labels:")
        for path, label in zip(conflict.paths, conflict.labels, strict=True):
            print(f"  {path}: {label}")
    if report.suspects:
        print("\nThese may be mislabelled:")
    for suspect in report.suspects:
        print(f"  {suspect.path}: labelled {suspect.label}, looks like {suspect.looks_like}")
