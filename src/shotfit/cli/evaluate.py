"""shotfit evaluate"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import finish, percent, print_json, print_table
from shotfit.cli.steps import print_next
from shotfit.common.defaults import MIN_CONFIDENCE
from shotfit.common.errors import ShotfitError

if TYPE_CHECKING:
    from shotfit.predictions.evaluation import Evaluation
    from shotfit.predictions.keyword_evaluation import KeywordEvaluation


def run(
    model: flags.Model,
    data: Annotated[
        Path,
        Argument(metavar="DATA", help="Labelled pictures: a folder of class folders, or a table."),
    ],
    field: flags.Field = None,
    classes: flags.Choices = None,
    report: Annotated[
        Path | None, Option(metavar="PAGE", help="Also write an .html page, with the mistakes.")
    ] = None,
    min_confidence: flags.MinConfidence = MIN_CONFIDENCE,
    adapt: flags.Adapt = None,
    settings: flags.Settings = None,
    seed: flags.Seed = 0,
    backbone: flags.BackboneCopy = None,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
    as_json: flags.Json = False,
) -> None:
    """Score a model on pictures whose labels you know.

    Give pictures that it has not learned from. If you have none, use 'shotfit audit'.
    """
    from shotfit.pages.page import check_page

    if report:
        check_page(report, model, data, classes)

    from shotfit.pages.report import write_report
    from shotfit.predictions.evaluation import evaluation
    from shotfit.predictions.keyword_evaluation import KeywordEvaluation
    from shotfit.saving.models import is_multi_label
    from shotfit.stream import Stream

    if (multi_label := is_multi_label(model)) and report:
        raise ShotfitError(
            "--report shows which class was taken for which, so it cannot show keywords. Leave it "
            "out. To see the pictures, use 'shotfit predict' and then 'shotfit review'."
        )
    reading = {"cache": not no_cache, "multi_label": multi_label, "field": field}
    test = flags.read_data([data], "test", images, columns, encoding, **reading)
    adaptation = flags.open_adaptation(adapt, settings)
    predictor = flags.open_model(model, classes, encoding, backbone, device, precision)
    stream = Stream(predictor, adaptation, cache=not no_cache, progress=True)
    result: Evaluation | KeywordEvaluation
    if report:
        answers = stream.answers(test, min_confidence, seed)
        result = evaluation(answers)
        write_report(report, answers, f"{model.name} on {data.resolve().name}")
    else:
        result = stream.evaluate(test, min_confidence=min_confidence, seed=seed)
    if as_json:
        print_json(asdict(result))
    else:
        if isinstance(result, KeywordEvaluation):
            print_keywords(result)
        else:
            print_evaluation(result)
        if report:
            print(f"\nWrote {report}. Open it in a browser to see the mistakes.")
        print_next({"label other pictures": ["predict", model, "FOLDER", "-o", "labels.csv"]})
    finish(len(result.unreadable))


def print_keywords(result: "KeywordEvaluation") -> None:
    ranking = "how well each keyword's pictures come first"
    print_table(
        [
            ("Images", result.images, ""),
            ("Precision", percent(result.precision), "of the keywords given are right"),
            ("Recall", percent(result.recall), "of the true keywords are given"),
            ("Micro F1", percent(result.micro_f1), "is high only if both are"),
            ("Macro F1", percent(result.macro_f1), "the mean of the keywords' F1, below"),
            ("Mean average precision", percent(result.mean_average_precision), ranking),
            ("Accuracy", percent(result.accuracy), "got all their keywords, and no other"),
            (
                "Calibration error",
                f"{result.ece:.3f}",
                "the usual gap from confidence to precision",
            ),
        ]
    )
    print()
    print_table(
        (
            (label, s.images, *map(percent, (s.precision, s.recall, s.f1, s.average_precision)))
            for label, s in result.per_class.items()
        ),
        header=("Keyword", "Images", "Precision", "Recall", "F1", "Average precision"),
    )


def print_evaluation(result: "Evaluation") -> None:
    print_table(
        [
            ("Images", result.images, ""),
            ("Accuracy", percent(result.accuracy), "got the right label"),
            ("Rows that are ok", percent(result.ok_share), "got a label that the model is sure of"),
            ("Their accuracy", percent(result.ok_accuracy), "of those are right"),
            ("Macro F1", percent(result.macro_f1), "the mean of the classes' F1, below"),
            ("Calibration error", f"{result.ece:.3f}", "the usual gap from confidence to accuracy"),
        ]
    )
    print()
    print_table(
        (
            (label, score.images, *map(percent, (score.accuracy, score.precision, score.f1)))
            for label, score in result.per_class.items()
        ),
        header=("Class", "Images", "Accuracy", "Precision", "F1"),
    )
    print(
        "Accuracy is the share of a class's pictures that got its label. Precision is how often\n"
        "that label was right when given. F1 is high only if both are."
    )
    if result.confusions:
        print()
        print_table(
            ((wrong.label, wrong.predicted, wrong.images) for wrong in result.confusions[:5]),
            header=("Class", "Taken for", "Images"),
        )
