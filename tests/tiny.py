"""Tiny backbones and images: those of the contract suite, and folders of them."""

from shotfit.extend.miniatures import (
    COLOURS,
    TEXT,
    VISION,
    WORDS,
    picture,
    pictures,
    write_clip,
    write_siglip,
)

__all__ = [
    "COLOURS",
    "TEXT",
    "VISION",
    "WORDS",
    "picture",
    "pictures",
    "write_clip",
    "write_folder",
    "write_siglip",
]


def write_folder(folder, shots, seed=0):
    for number, (image, label) in enumerate(zip(*pictures(shots, seed), strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        image.save(folder / label / f"{number:02}.png")
    return folder
