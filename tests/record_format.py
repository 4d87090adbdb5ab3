"""Record a tiny model of every method in a new format version: python tests/record_format.py"""

import contextlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import released
import tiny
from support import QUERIES, fitted

from shotfit.adapt import DynaPrompt
from shotfit.bench.records import Folder
from shotfit.cli import main
from shotfit.methods.registry import METHODS
from shotfit.saving.models import MODEL_FILE

SMALL = {"mmrl": {"width": 4}, "skip": {"block": 3}}


def every_method():
    for name, kind in METHODS.items():
        options = {"epochs": 2} if "epochs" in kind.option_names() else {}
        yield name, kind(**options, **SMALL.get(name, {}))
    yield "auto-tuned", METHODS["auto"](tune=True)
    yield "auto-keywords", METHODS["auto"](multi_label=True)


folder = Path(__file__).parent / "saved" / f"format-{MODEL_FILE.version}"
folder.mkdir(parents=True)  # a released format is never recorded again
scores = {}
with tempfile.TemporaryDirectory() as backbone:
    tiny.write_clip(Path(backbone))
    for name, method in every_method():
        # With eight pictures a class, auto has its second opinion.
        classifier = fitted(method, backbone, *tiny.pictures(8) if name == "auto" else ())
        classifier._predictor.backbone.name = "tiny-clip"
        classifier.save(folder / f"{name}.shotfit")
        scores[name] = classifier.predict_proba(QUERIES[::2]).round(5).tolist()
        if name == "coop":
            stream = classifier.adapt(DynaPrompt(views=4))
            stream.predict_proba(QUERIES[1:])
            stream.save(folder / "dynaprompt.state")
            scores["dynaprompt"] = stream.predict_proba(QUERIES[:1]).round(5).tolist()

results = Folder(folder / "bench")
with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(SystemExit):
    data = tiny.write_folder(Path(scratch, "data"), shots=4)
    flags = ["--data", data, "--backbone", tiny.write_clip(Path(scratch, "clip")), "--out", scratch]
    try:
        main(["bench", "few-shot", *map(str, flags), "--adapt=tda", "--shots=1", "--seeds=1"])
    finally:
        for record in Folder(Path(scratch)).records().values():
            results.keep(replace(record, data="colours", backbone="tiny-clip"))
        results.write_results(list(results.records().values()))

lines = ",\n".join(f'  "{name}": {json.dumps(rows)}' for name, rows in scores.items())
(folder / "scores.json").write_text(f"{{\n{lines}\n}}\n")
promised = {"flags": released.flags(), "names": released.names(), "code": released.code_digests()}
blocks = [
    f'  "{part}": {{\n'
    + ",\n".join(f'    "{k}": {json.dumps(v)}' for k, v in each.items())
    + "\n  }"
    for part, each in promised.items()
]
(folder / "release.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n")
