"""Lays out two samples of pictures that none of shotfit's defaults was chosen on.

    python benchmarks/new_samples.py datasets/ data/

It reads CoOp's splits of EuroSAT and Caltech101, and writes data/eurosat-new and data/caltech101.
Caltech101 has no keywords, so its pictures get those of their class, which are model-labelled.
"""

import argparse
import csv
import json
import random
import shutil
from collections import Counter
from pathlib import Path

# Each sample's split file and images, and for each part its split and the pictures a class.
SAMPLES = {
    "eurosat-new": (
        "eurosat/split_zhou_EuroSAT.json",
        "eurosat/2750",
        {"train": ("train", 16), "test": ("val", 100)},
    ),
    "caltech101": (
        "caltech-101/split_zhou_Caltech101.json",
        "caltech-101/101_ObjectCategories",
        {"train": ("val", 4), "test": ("test", 10)},
    ),
}
ANIMALS = {
    "bird": "emu flamingo flamingo_head ibis pigeon rooster",
    "insect": "ant butterfly dragonfly mayfly",
    "mammal": "beaver cougar_body cougar_face dalmatian dolphin elephant garfield gerenuk hedgehog "
    "kangaroo leopard llama okapi panda platypus rhino snoopy wild_cat",
    "reptile": "brontosaurus crocodile crocodile_head hawksbill stegosaurus",
}
KEYWORDS = ANIMALS | {
    "animal": " ".join(ANIMALS.values())
    + " bass crab crayfish lobster nautilus octopus scorpion sea_horse starfish tick trilobite",
    "boat": "ferry ketch schooner",
    "building": "minaret pagoda pyramid",
    "flower": "lotus sunflower water_lilly",
    "musical instrument": "accordion electric_guitar euphonium grand_piano mandolin saxophone",
    "plant": "bonsai joshua_tree lotus sunflower water_lilly",
    "vehicle": "airplane car_side ferry helicopter ketch motorbike schooner",
}


def copy_sample(entries, images, folder, count, used):
    taken = Counter()
    for file, _, label in random.Random(0).sample(entries, len(entries)):
        if taken[label] < count and Path(file).name not in used:
            taken[label] += 1
            (folder / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(images / file, folder / label)


def write_keywords(folder):
    with (folder / "keywords.csv").open("w", encoding="utf-8", newline="") as file:
        (table := csv.writer(file)).writerow(["path", "keywords"])
        for path in sorted(folder.glob("test/*/*")):
            own = [name for name, labels in KEYWORDS.items() if path.parent.name in labels.split()]
            table.writerow([path.relative_to(folder).as_posix(), "; ".join(own)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("data", type=Path, help="whose eurosat is left out of the new sample")
    given = parser.parse_args()
    used = {path.name for path in given.data.glob("eurosat/*/*/*")}
    for name, (split_file, images, parts) in SAMPLES.items():
        splits = json.loads((given.datasets / split_file).read_text("utf-8"))
        for part, (split, count) in parts.items():
            folder = given.data / name / part
            copy_sample(splits[split], given.datasets / images, folder, count, used)
    write_keywords(given.data / "caltech101")


if __name__ == "__main__":
    main()
