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
    from shotfit.datasets.dataset import Dataset
    from shotfit.datasets.splits import Split
    from shotfit.fitting.report import FitReport, KeywordReport


def run(
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA...", help="Folders of class folders, tables or split files."),
    ] = None,
    *,
    output: flags.Output,
    multi_label: flags.MultiLabel = False,
    field: flags.Field = None,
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
    from shotfit.datasets.projects import is_project
    from shotfit.outputs import check_output

    if not (data or classes):
        raise ShotfitError("Give a folder of class folders, or --classes for a zero-shot model.")
    check_output(output, *(data or ()), classes, val, unlabelled)
    cache = not no_cache
    described = read_classes(classes, encoding) if classes else None
    names = [known.label for known in described or ()]

    def read(paths: list[Path], split: "Split", guesses: bool = False) -> "Dataset":
        chosen = (
            field if split == "train" or (paths[0].is_file() and is_project(paths[0])) else None
        )
        more = {"guesses": guesses, "cache": cache, "multi_label": multi_label, "field": chosen}
        return flags.read_data(paths, split, images, columns, encoding, classes=names, **more)

    train = read(data, "train", guesses) if data else None
    multi_label = multi_label or (train is not None and train.keywords is not None)
    held_out = read([val], "val") if val else None

    from shotfit.classifier import Classifier
    from shotfit.fitting.checkpoint import until_done
    from shotfit.fitting.report import KeywordReport
    from shotfit.fitting.request import for_keywords
    from shotfit.methods.registry import METHODS

    chosen = METHODS.parse(method, settings or [])
    unchecked_recipe: Any = recipe  # fit names the nearest real one
    classifier = Classifier(
        for_keywords(chosen) if multi_label else chosen,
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
        kind = "keywords" if isinstance(report, KeywordReport) else "classes"
        print(f"Saved {output}: {name}, {len(labels)} {kind}, {report.images} images.")
        if isinstance(report, KeywordReport):
            print_keyword_report(report)
        else:
            print_report(report, name)
        known = known_again(data or (), images, columns, encoding)
        known += ["--field", field] if known and field else []
        print_next(
            {"label your archive": ["predict", output, "FOLDER", *known, "-o", "labels.csv"]}
        )
    finish(len(report.unreadable))


def print_keyword_report(report: "KeywordReport") -> None:
    if not (report.estimate and report.names_alone and report.interval):
        print(f"There is no estimate of how right it is: {report.basis}.")
        return
    tested = f"{report.estimate.images} images that it had not learned"
    print(f"\nWhat to expect, from testing on {tested} ({report.basis}):")
    print_table(
        (
            (f"  {name}", *map(percent, (found.precision, found.recall, found.micro_f1)))
            for name, found in (
                ("names alone", report.names_alone),
                ("this model", report.estimate),
            )
        ),
        header=("", "Right, of those given", "Found, of the true ones", "F1"),
    )
    low, high = report.interval
    print(f"Its F1 is very likely {low:.1%} to {high:.1%} (a 95% interval).")
    if report.caveat:
        print(report.caveat)
    if report.unscored:
        print(f"It leaves out {listed(report.unscored)}, with no image to test on.")
    scores = report.estimate.per_class
    if weak := sorted((s.f1, str(label)) for label, s in scores.items() if s.f1 < 1)[:3]:
        print("Weakest keywords: " + ", ".join(f"{label} ({f1:.0%})" for f1, label in weak))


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
    if report.independent < report.held_out:
        print(
            f"Copies, and frames of one burst, were tested together, so those {report.held_out} "
            f"images count as {report.independent}."
        )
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
