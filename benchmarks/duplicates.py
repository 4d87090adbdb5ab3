"""How many copies `search --duplicates` finds, among copies that are made from real images.

python benchmarks/duplicates.py data/caltech101/test data/eurosat-new/test
"""

import argparse
import io
import itertools
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import default_encoder, report
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from shotfit.archive.duplicates import find_duplicates
from shotfit.datasets.sources import find_images
from shotfit.features.pictures import Pictures


def resized(image, chance):
    scale = chance.uniform(0.4, 0.8)
    return image.resize([max(32, round(scale * side)) for side in image.size], Image.LANCZOS)


def recompressed(image, chance):
    image.save(file := io.BytesIO(), "JPEG", quality=int(chance.integers(30, 70)))
    return Image.open(file)


def rescanned(image, chance):
    """Turned by up to 3 degrees, shifted by up to 3%, with other light, colour, blur and noise."""
    paper = (int(chance.choice([15, 245])),) * 3
    shift = tuple(chance.uniform(-0.03, 0.03, 2) * image.size)
    image = image.rotate(chance.uniform(-3, 3), Image.BICUBIC, translate=shift, fillcolor=paper)
    for change in ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color:
        image = change(image).enhance(chance.uniform(0.8, 1.2))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.5))) * chance.uniform(0.93, 1.07, 3)
    return Image.fromarray((pixels + chance.normal(0, 3, pixels.shape)).clip(0, 255).astype("u1"))


def bordered(image, chance):
    """Rescanned with a margin of 3% to 10% on each side."""
    margins = tuple(int(m) for m in chance.uniform(0.03, 0.1, 4) * min(image.size))
    return rescanned(ImageOps.expand(image, margins, (245,) * 3), chance)


def cropped(image, chance):
    """Rescanned with up to 6% lost on each side."""
    margins = tuple(int(m) for m in chance.uniform(0, 0.06, 4) * min(image.size))
    return ImageOps.crop(rescanned(image, chance), margins)


KINDS = [resized, recompressed, rescanned, bordered, cropped]


def make_copies(originals, count, folder):
    """The original and the kind of each copy, by its path."""
    chance, copies = np.random.default_rng(0), {}
    chosen = chance.choice(originals, count, replace=False).tolist()
    for number, (original, kind) in enumerate(zip(chosen, itertools.cycle(KINDS))):
        path = str(folder / f"{number}.jpg")
        kind(Image.open(original).convert("RGB"), chance).save(path, quality=90)
        copies[path] = original, kind.__name__
    return copies


def measure(folder, count, encoder):
    originals = find_images(folder)
    with tempfile.TemporaryDirectory() as scratch:
        copies = make_copies(originals, count, Path(scratch))
        pictures = Pictures.of([*originals, *copies], encoder)
        groups = find_duplicates(pictures)
    pairs = {frozenset(pair) for group in groups for pair in itertools.combinations(group, 2)}
    made = {frozenset([copy, original]): kind for copy, (original, kind) in copies.items()}
    sources = ({copies.get(path, [path])[0] for path in pair} for pair in pairs - set(made))
    report(
        set=Path(folder).parent.name,
        images=len(originals),
        copies=count,
        found=Counter(kind for pair, kind in made.items() if pair in pairs),
        other_pairs=sorted(sorted(os.path.relpath(p, folder) for p in pair) for pair in sources),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--copies", type=int, default=60)
    given = parser.parse_args()
    encoder = default_encoder()
    for folder in given.folders:
        measure(folder, given.copies, encoder)


if __name__ == "__main__":
    main()
