"""Another group's CoOp and CoCoOp files, imported, beside zero-shot on the same backbone.

DATA holds checkpoints/ and ucmerced/. Both files were trained on its first ten classes.
"""

import argparse
import tempfile
from pathlib import Path

from common import report

import shotfit
from shotfit.cli import app

FILES = {"coop-model.pth.tar-100": ("CoOp", 32), "cocoop-model.pth.tar-10": ("CoCoOp", 16)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    test = data / "ucmerced/test"
    names = sorted(folder.name for folder in test.iterdir())
    for file, (method, patch) in FILES.items():
        backbone = f"timm/vit_base_patch{patch}_clip_224.openai"
        with tempfile.TemporaryDirectory() as scratch:
            (classes := Path(scratch, "classes.txt")).write_text("\n".join(names))
            model, checkpoint = Path(scratch, "model"), data / "checkpoints" / file
            command = (
                "import",
                checkpoint,
                "--classes",
                classes,
                "--backbone",
                backbone,
                "-o",
                model,
            )
            app([*map(str, command)], standalone_mode=False)
            imported = shotfit.load(model).evaluate(test)
        plain = shotfit.Classifier(backbone=backbone, classes=names, recipe="paper").fit()
        report(
            method=method,
            backbone=f"ViT-B/{patch}",
            zero_shot=plain.evaluate(test).accuracy,
            imported=imported.accuracy,
        )
