"""What each built-in method and adaptation computes, on tiny models and under each recipe.

A test holds the code to the record. After a change that is meant to alter results, run
`python tests/revisions.py`. It records them anew and counts up the revisions of what changed, so
that its finished benchmark runs are done again.
"""

import json
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tiny
import torch
from every_method import EVERY, brief
from support import QUERIES

from shotfit import ShotfitWarning
from shotfit.adapt import TDA, TPT, DynaPrompt
from shotfit.adapt.registry import ADAPTATIONS
from shotfit.backbones import load_backbone
from shotfit.bench.planning import identities
from shotfit.common.options import identifying
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.templates import DEFAULT
from shotfit.features.encoder import Encoder
from shotfit.fitting.fit import fit_unassessed
from shotfit.fitting.intake import Intake
from shotfit.fitting.request import Request
from shotfit.methods import Tip, ZeroShot
from shotfit.methods.auto import tuning
from shotfit.stream import Stream
from shotfit.training.loop import Trained
from shotfit.training.task import Images, Task

RECORD = Path(__file__).parent / "saved" / "computed.json"
ADAPTING = {name: kind() for name, kind in ADAPTATIONS.items()} | {
    "tpt-online": TPT(online=True),
    "dynaprompt-code": DynaPrompt(version="code"),
    "tda-views": TDA(views=4),
}
IDEAS = EVERY | ADAPTING
RECIPES = "fast", "paper"

_SIZES = (3, 1), (10, 4), (200, 16)  # classes and shots, by which recipes settle their options


class Trial:
    """One recipe, on the family of backbone that it is meant for."""

    def __init__(self, recipe, clip, siglip):
        folder = clip if recipe == "paper" else siglip
        backbone = load_backbone(str(folder), device="cpu", precision="fp32")
        self.recipe = recipe
        self.encoder = Encoder(backbone.like_torchvision if recipe == "paper" else backbone)
        self.zero_shot, _ = self._fitted(ZeroShot())

    def computed(self, name):
        """A digest of its settled options, and numbers that any other computation would alter."""
        idea = IDEAS[name]
        if name in ADAPTING:
            few = replace(idea, views=4) if getattr(idea, "views", 1) > 1 else idea
            stream, epochs = Stream(self.zero_shot, few, cache=False), []
            chances = stream.predict_proba(QUERIES[::2])[1:]
        else:
            predictor, epochs = self._fitted(brief(idea))
            chances = Stream(predictor, cache=False).predict_proba(QUERIES[::4])
        numbers = [*np.sqrt(chances).flat, *(x for e in epochs for x in (e.loss, np.log(e.lr)))]
        return [identities.digest(self._settled(idea)), *(round(float(x), 5) for x in numbers)]

    def _fitted(self, method):
        # With eight pictures a class, auto has its second opinion.
        data = Dataset.of(*tiny.pictures(2 if isinstance(method, Trained) else 8))
        request, epochs = Request(method, data, (), (DEFAULT,), self.recipe, seed=1), []
        quiet = warnings.catch_warnings(action="ignore", category=ShotfitWarning)
        with quiet, patch.object(tuning, "_STEPS", 3):
            intake = Intake(self.encoder, progress=False)
            return fit_unassessed(request, intake, callbacks=[epochs.append])[0], epochs

    def _settled(self, idea):
        """A brief fit on a few pictures does not show how long a real one would be."""
        if getattr(idea, "tune", False):  # whose length is no option
            return [identifying(idea), tuning._STEPS]
        if isinstance(idea, Tip):  # It would search for these on the pictures.
            idea = idea.filled({"alpha": 1.0, "beta": 1.0})
        tasks = (self._task(*size) for size in _SIZES) if isinstance(idea, Trained) else ()
        return [
            {key: f"{v:.3g}" if isinstance(v, float) else v for key, v in identifying(own).items()}
            for own in (idea, *(idea.filled(idea.defaults(task)) for task in tasks))
        ]

    def _task(self, classes, shots):
        numbers = torch.arange(classes * shots)
        images = Images([""] * len(numbers), numbers % classes, numbers, self.encoder)
        return Task(self.encoder.backbone, ("sea",) * classes, (DEFAULT,), self.recipe, images)


def agree(one, other):
    """Within what another processor's rounding makes of a few steps."""
    is_alike = one[0] == other[0] and len(one) == len(other)
    return is_alike and np.allclose(one[1:], other[1:], rtol=0, atol=2e-4)


def to_revise(changed):
    """The classes of the ideas with these names, and each base whose every idea is among them.

    By those bases, the change also reaches other people's methods.
    """
    lines = {name: identities.own_classes(idea) for name, idea in IDEAS.items()}
    unchanged = {kind for name in IDEAS.keys() - changed for kind in lines[name]}
    bases = {kind for name in changed for kind in lines[name]} - unchanged
    return bases | {type(IDEAS[name]).__name__ for name in changed}


def record(clip, siglip):
    old, new = json.loads(RECORD.read_bytes()), {}
    revisions = json.loads(identities.REVISIONS_FILE.read_bytes())
    for recipe in RECIPES:
        trial, changed = Trial(recipe, clip, siglip), set()
        for name in IDEAS:
            now = trial.computed(name)
            before = old.get(key := f"{name} {recipe}", now)
            if not agree(before, now):
                print(f"{key} has changed, so its finished runs will be done again.")
                changed.add(name)
            new[key] = now if name in changed else before  # or small changes could add up unseen
        counts = Counter(revisions[recipe]) + Counter(to_revise(changed))
        revisions[recipe] = dict(sorted(counts.items()))
    identities.REVISIONS_FILE.write_bytes(json.dumps(revisions, indent=2).encode() + b"\n")
    lines = ",\n".join(f'  "{key}": {json.dumps(numbers)}' for key, numbers in new.items())
    RECORD.write_bytes(f"{{\n{lines}\n}}\n".encode())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        record(tiny.write_clip(Path(scratch, "clip")), tiny.write_siglip(Path(scratch, "siglip")))
