"""Whether `fit`'s estimate holds when its images come in bursts, and what is joined without any.

python benchmarks/bursts.py --estimate data/eurosat
python benchmarks/bursts.py data/eurosat/test data/products/images
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from common import hardware, report
from PIL import Image, ImageEnhance, ImageOps

from shotfit import Classifier
from shotfit.datasets.sources import find_images
from shotfit.matching.bursts import bursts
from shotfit.methods import Auto


def write_bursts(train, folder, shots, frames, chance):
    """Each frame is shifted by up to 8%, turned by up to 2 degrees, and 10% lighter or darker."""
    for own in sorted(train.iterdir()):
        (folder / own.name).mkdir()
        for path in chance.choice(find_images(own), shots, replace=False):
            whole = ImageOps.fit(Image.open(path).convert("RGB"), (256, 256))
            for left, top in chance.integers(4, 24, (frames, 2)).tolist():
                frame = whole.rotate(chance.uniform(-2, 2), Image.BICUBIC)
                frame = frame.crop((left, top, left + 228, top + 228))
                frame = ImageEnhance.Brightness(frame).enhance(chance.uniform(0.9, 1.1))
                frame.save(folder / own.name / f"{chance.bytes(6).hex()}.jpg", quality=90)


def estimate(data, shots, frames, seed):
    """No name or time gives a burst away."""
    with tempfile.TemporaryDirectory() as scratch:
        write_bursts(data / "train", Path(scratch), shots, frames, np.random.default_rng(seed))
        classifier = Classifier(method=Auto(views=1), progress=False)
        with mock.patch("shotfit.fitting.intake.bursts_of", lambda own, *_: range(len(own))):
            apart = classifier.fit(scratch).report_
        together = classifier.fit(scratch).report_
    report(
        seed=seed,
        frames=together.images,
        bursts_found=together.independent,
        frames_apart=[apart.estimated_accuracy, *apart.interval],
        frames_together=[together.estimated_accuracy, *together.interval],
        accuracy=classifier.evaluate(data / "test").accuracy,
    )


def joined(folder):
    files = find_images(folder)
    start = time.process_time()
    firsts = bursts(files, [Path(file).parent for file in files])
    names = [Path(file).name for file in files]
    report(
        folder=folder,
        images=len(files),
        cpu_seconds=time.process_time() - start,
        joined=[(names[first], names[at]) for at, first in enumerate(firsts) if first != at],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="of images that are no bursts")
    parser.add_argument("--estimate", type=Path, help="a folder with train and test")
    parser.add_argument("--shots", type=int, default=2, help="bursts for each class")
    parser.add_argument("--frames", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    print(hardware())
    for folder in given.folders:
        joined(folder)
    for seed in range(given.seeds if given.estimate else 0):
        estimate(given.estimate, given.shots, given.frames, seed)


if __name__ == "__main__":
    main()
