"""All of `shotfit predict` but the tower: SigLIP's shapes, with a tower that costs nothing.

DATA holds ucmerced. The first part sets a first `predict` beside Pillow's decoding and resizing of
the same JPEGs. The second times a whole second `predict` process over an unchanged archive. Times
are the processor's, of all threads.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from common import in_own_process, report
from PIL import Image

import shotfit
from shotfit.cli import app

SIZES = ((256, 256), 800), ((640, 480), 320), ((4000, 3000), 16)  # with the number of files


def free_tower():
    from shotfit.backbones import Backbone

    noise = torch.randn(4096, 5 * 768)

    def encode(backbone, pixels, taps=(), **_):
        return noise[torch.randint(len(noise), [len(pixels)]), : backbone.width * (1 + len(taps))]

    return patch.object(Backbone, "encode_images", encode)


def write_archive(data, folder, count, size):
    """JPEGs that differ in their last bytes, which no decoder reads."""
    originals = []
    for path in sorted((data / "ucmerced/test").glob("*/*"))[::100]:
        content = io.BytesIO()
        Image.open(path).convert("RGB").resize(size).save(content, "JPEG", quality=92)
        originals.append(content.getvalue())
    for number in range(count):
        (box := folder / f"box{number // 1000}").mkdir(parents=True, exist_ok=True)
        (box / f"{number}.jpg").write_bytes(originals[number % len(originals)] + b"%d" % number)
    return folder


def predict(model, archive):
    with contextlib.redirect_stdout(io.StringIO()):
        command = ["predict", model, archive, "-o", archive.with_suffix(".csv")]
        app(list(map(str, command)), standalone_mode=False)


def decode_and_resize(archive):
    for file in archive.glob("*/*"):
        Image.open(file).resize((224, 224))


def seconds_of(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def first_passes(data, scratch, files):
    model = scratch / "model"
    with free_tower():
        shotfit.Classifier().fit(data / "ucmerced/train").save(model)
        archive = write_archive(data, scratch / "archive", files, (64, 64))
        # This pass only fills the cache, so it need decode nothing.
        with patch("shotfit.features.encoder.render", lambda *_: np.zeros((1, 1, 1, 3), np.uint8)):
            predict(model, archive)
        os.environ["SHOTFIT_CACHE"] = str(scratch / "another cache")
        for size, count in SIZES:
            archive = write_archive(data, scratch / f"side{size[0]}", count, size)
            report(
                size=size,
                pillow_ms=1000 * seconds_of(decode_and_resize, archive) / count,
                shotfit_ms=1000 * seconds_of(predict, model, archive) / count,
            )


def second_pass(scratch, folders):
    files = sum(1 for folder in folders for _ in folder.iterdir())
    command = ["predict", scratch / "model", *folders, "-o", scratch / f"again-{files}.csv"]
    child = subprocess.Popen([sys.executable, "-m", "shotfit", *command], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert not child.returncode
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    report(files=files, seconds=usage.ru_utime + usage.ru_stime, peak_gb=gigabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", type=int, default=100_000, help="in the archive")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["SHOTFIT_CACHE"] = str((scratch := Path(name)) / "cache")
        # A child's peak memory begins at its parent's, so this process does no heavy work.
        in_own_process(first_passes, arguments.data, scratch, arguments.files)
        boxes = sorted((scratch / "archive").iterdir())
        for some in boxes[:1], boxes:
            second_pass(scratch, some)
