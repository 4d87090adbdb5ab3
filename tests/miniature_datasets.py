"""The papers' datasets in their layouts, with one image a class."""

import json

from tiny import picture

NAMES = ["sea lake", "red", "gold", "blue"]  # not in alphabetical order
SYNSETS = ["n01", "n02", "n10", "n11"]

# Written out from the authors' instructions: the folder, then the images and the listing in it.
SPLIT_FILES = {
    "caltech101": ("caltech-101", "101_ObjectCategories", "Caltech101"),
    "pets": ("oxford_pets", "images", "OxfordPets"),
    "cars": ("stanford_cars", "", "StanfordCars"),
    "flowers102": ("oxford_flowers", "jpg", "OxfordFlowers"),
    "food101": ("food-101", "images", "Food101"),
    "sun397": ("sun397", "SUN397", "SUN397"),
    "dtd": ("dtd", "images", "DescribableTextures"),
    "eurosat": ("eurosat", "2750", "EuroSAT"),
    "ucf101": ("ucf101", "UCF-101-midframes", "UCF101"),
}
SYNSET_FOLDERS = {
    "imagenet": ("imagenet", "images/train", "images/val"),
    "imagenet-v2": ("imagenetv2", "imagenetv2-matched-frequency-format-val"),
    "imagenet-sketch": ("imagenet-sketch", "images"),
    "imagenet-a": ("imagenet-adversarial", "imagenet-a"),
    "imagenet-r": ("imagenet-rendition", "imagenet-r"),
}


def put(path, number):
    """An image whose name ends in its class's number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    picture((60 * number, 90, 90), sum(map(ord, str(path.parts[-3:])))).save(path, "JPEG")


def write_datasets(root):
    splits = "train", "val", "test"
    for folder, images, name in SPLIT_FILES.values():
        entries = {s: [[f"c/{s}{n}.jpg", n, NAMES[n]] for n in (3, 0, 2, 1)] for s in splits}
        for file, number, _ in (entry for split in entries.values() for entry in split):
            put(root / folder / images / file, number)
        (root / folder / f"split_zhou_{name}.json").write_text(json.dumps(entries))
    for name, (folder, *parents) in SYNSET_FOLDERS.items():
        for parent in parents:
            for number, synset in enumerate(SYNSETS):
                own = str(number) if name == "imagenet-v2" else synset
                put(root / folder / parent / own / f"{number}.jpg", number)
            (root / folder / parent / "README.txt").write_text("notes")
        lines = [f"{synset} {name}" for synset, name in zip(SYNSETS, NAMES, strict=True)]
        (root / folder / "classnames.txt").write_text("\r\n".join(lines))
    for split in splits:
        for number in range(4):
            put(root / f"fgvc_aircraft/images/{split}{number}.jpg", number)
        lines = [f"{split}{number} {name}" for number, name in enumerate(NAMES)]
        (root / f"fgvc_aircraft/images_variant_{split}.txt").write_text("\n".join(lines[::-1]))
    (root / "fgvc_aircraft/variants.txt").write_text("\n".join(NAMES) + "\n")
    return root
