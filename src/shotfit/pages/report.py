"""The page that shows how far a model can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean

from shotfit.archive.doubt import sureness
from shotfit.images.walking import short_names
from shotfit.pages.page import write_page
from shotfit.pages.pictures import thumbnails
from shotfit.predictions.evaluation import Answer, evaluation

_MATRIX_CLASSES, _MISTAKES = 30, 60
_CONFUSIONS, _PICTURES_A_CONFUSION = 40, 8
_BINS = 15  # as in the calibration error
_LINES = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.0)


def write_report(path: Path, answers: Sequence[Answer], title: str) -> None:
    paths = [row.path for _, row in answers]
    names = short_names(paths, paths)
    whole = {name: file for file, name in names.items()}
    answers = [Answer(truth, replace(row, path=names[row.path])) for truth, row in answers]
    result = evaluation(answers)
    scored = [answer for answer in answers if answer.row.status != "error"]
    wrong = [answer for answer in scored if answer.row.label != answer.truth]
    wrong.sort(key=lambda answer: -sureness(answer.row))
    confusions = _confusions(wrong)
    examples = [one for same in confusions[:_CONFUSIONS] for one in same[:_PICTURES_A_CONFUSION]]
    files = list(dict.fromkeys(row.path for _, row in [*wrong[:_MISTAKES], *examples]))
    sources = zip(files, thumbnails([whole[name] for name in files]), strict=True)
    data = {
        "title": title,
        "result": asdict(result) | {"per_class": None},
        "line": min((sureness(row) for _, row in scored if row.status == "ok"), default=None),
        "lines": [_line(scored, confidence) for confidence in _LINES],
        "classes": [(str(label), asdict(score)) for label, score in result.per_class.items()],
        "matrix": _matrix(scored),
        "reliability": _reliability(scored),
        "confusions": [
            {"images": len(same), "mistakes": list(map(_mistake, same[:_PICTURES_A_CONFUSION]))}
            for same in confusions[:_CONFUSIONS]
        ],
        "kinds": len(confusions),
        "mistakes": list(map(_mistake, wrong[:_MISTAKES])),
        "sources": [(file, source) for file, source in sources if isinstance(source, str)],
    }
    write_page(path, "report", data)


def _line(answers: Sequence[Answer], confidence: float) -> dict[str, float | None]:
    above = [row.label == truth for truth, row in answers if sureness(row) >= confidence]
    return {
        "confidence": confidence,
        "images": len(above),
        "accuracy": fmean(above) if above else None,
    }


def _confusions(wrong: Sequence[Answer]) -> list[list[Answer]]:
    """The mistakes of each kind, the commonest kind first."""
    kinds = defaultdict(list)
    for answer in wrong:
        kinds[answer.truth, answer.row.label].append(answer)
    return sorted(kinds.values(), key=len, reverse=True)


def _mistake(answer: Answer) -> dict[str, object]:
    truth, row = answer
    return {
        "path": row.path,
        "truth": str(truth),
        "label": str(row.label),
        "confidence": row.confidence,
    }


def _matrix(answers: Sequence[Answer]) -> dict[str, object]:
    """Of many classes, only those that are in the most mistakes."""
    pairs = Counter((str(truth), str(row.label)) for truth, row in answers)
    images = Counter(str(truth) for truth, _ in answers)
    trouble = Counter(label for pair in pairs.elements() if pair[0] != pair[1] for label in pair)
    every = {label for pair in pairs for label in pair}
    labels = sorted(sorted(every, key=lambda label: (-trouble[label], label))[:_MATRIX_CLASSES])
    return {
        "labels": labels,
        "counts": [[pairs[truth, guess] for guess in labels] for truth in labels],
        "images": [images[label] for label in labels],
        "classes": len(every),
    }


def _reliability(answers: Sequence[Answer]) -> list[dict[str, float]]:
    bins = [
        [answer for answer in answers if place < sureness(answer.row) * _BINS <= place + 1]
        for place in range(_BINS)
    ]
    return [
        {
            "confidence": fmean(sureness(row) for _, row in members),
            "accuracy": fmean(row.label == truth for truth, row in members),
            "images": len(members),
        }
        for members in bins
        if members
    ]
