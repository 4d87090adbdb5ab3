"""What a method has made of the class texts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from shotfit.bench.planning.grid import Run
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.tables import Table
from shotfit.methods.prompted import PromptedModel
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import unit

_NEAREST = 5
_COLUMNS = "block", "vector", "word", "distance"


def separation(results: Results) -> Iterator[Table]:
    """How far apart the class texts' features lie, as in MaPLe's Table 11."""
    rows = [
        [title, row["classes"], f"{float(row['cosine']):.3f}", f"{float(row['distance']):.3f}"]
        for title, run in results.kept("separation.csv")
        for row in results.folder.read(run.run, "separation.csv", "classes", "cosine", "distance")
    ]
    title = (
        f"Means over all pairs of the text tower's unit class features: {results.study.conditions}"
    )
    yield Table(title, ["Model", "Classes", "Cosine", "Euclidean distance"], rows, words=(0, 1))


@torch.no_grad()
def measure_separation(predictor: Predictor, run: Run) -> list[dict[str, Any]]:
    """Nothing for a method that has no texts, or other features of them for each image."""
    if not predictor.method.traits.reads_text or predictor.method.traits.text_per_image:
        return []
    rows = []
    for name, part in run.parts.items():
        distances = torch.pdist(unit(predictor.with_classes(part.classes).class_features).cpu())
        cosines = 1 - distances.square() / 2
        means = {"cosine": cosines.mean().item(), "distance": distances.mean().item()}
        rows.append({"classes": name if len(run.parts) > 1 else "all", **means})
    return rows


def words(results: Results) -> Iterator[Table]:
    """The tokens whose embeddings lie nearest to each learned text prompt vector."""
    for title, run in results.kept("words.csv"):
        nearest = defaultdict(list)
        for row in results.folder.read(run.run, "words.csv", *_COLUMNS):
            cell = f"{row['word']} ({float(row['distance']):.2f})"
            nearest[row["block"], row["vector"]].append(cell)
        yield Table(
            f"{title}, nearest tokens and their Euclidean distances: {results.study.conditions}",
            ["Block", "Vector", "Tokens"],
            [[*place, ", ".join(cells)] for place, cells in nearest.items()],
            words=(2,),
        )


@torch.no_grad()
def measure_words(predictor: Predictor, run: Run) -> list[dict[str, Any]]:
    """Nothing for a method without a context that all classes share."""
    model, backbone = predictor.model, predictor.backbone
    if not isinstance(model, PromptedModel) or "vectors" in model.per_class:
        return []
    tokens = backbone.tokenizer.vocabulary()
    embeddings = backbone.embed(list(range(len(tokens))))
    deep = model.deep_text()
    rows = []
    for block, prompt in enumerate([model.own_context(), *(() if deep is None else deep)]):
        distances, numbers = torch.cdist(prompt, embeddings).topk(_NEAREST, largest=False)
        for vector, found in enumerate(zip(numbers.tolist(), distances.tolist(), strict=True), 1):
            rows += [
                dict(zip(_COLUMNS, (block, vector, _spelled(tokens[n]), distance), strict=True))
                for n, distance in zip(*found, strict=True)
            ]
    return rows


def _spelled(token: str) -> str:
    """Without the mark that SigLIP puts before a word, or CLIP after one."""
    return token.removeprefix("▁").removesuffix("</w>") or token
