import random
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from shotfit.images import identity
from shotfit.images.identity import picture_hash

PARSED = ["jpg", "png", "webp", "tif", "avif", "heic", "jp2", "jxl"]


def save(path, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (40, 48, 3), np.uint8)
    if path.suffix == ".jxl":
        path.write_bytes(imagecodecs.jpegxl_encode(pixels))
    else:
        Image.fromarray(pixels).save(path)
    return path


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_exiftool_changes_no_hash_and_common_formats_are_not_decoded(tmp_path, monkeypatch):
    files = [save(tmp_path / f"a.{kind}") for kind in [*PARSED, "gif"]]
    before = [(picture_hash(file), file.read_bytes()) for file in files]
    edits = "-XMP:Subject=heron", "-Comment=seen at dusk", "-Artist=me", "-IPTC:Keywords=bird"
    subprocess.run(["exiftool", "-m", "-q", "-overwrite_original", *edits, *files], check=True)
    for file, (hash, content) in zip(files, before, strict=True):
        assert file.read_bytes() != content, file
        assert picture_hash(file) == hash, file
    monkeypatch.delattr(identity, "decode")
    assert [picture_hash(file) for file in files[:-1]] == [hash for hash, _ in before[:-1]]


def test_comments_and_trailers_change_no_hash(tmp_path):
    jpeg, png = save(tmp_path / "a.jpg"), save(tmp_path / "a.png")
    before = picture_hash(jpeg), picture_hash(png)
    content = jpeg.read_bytes()
    jpeg.write_bytes(content[:2] + b"\xff\xfe\0\6\xff\xda\xff\xd9" + content[2:] + b"trailer")
    (notes := PngImagePlugin.PngInfo()).add_text("Comment", "dusk")
    Image.open(png).copy().save(png, pnginfo=notes)
    assert (picture_hash(jpeg), picture_hash(png)) == before


def test_other_pixels_give_another_hash(tmp_path):
    kinds = [*PARSED, "gif", "ppm", "pdf"]
    files = [save(tmp_path / f"{seed}.{kind}", seed) for kind in kinds for seed in (0, 1)]
    assert len({picture_hash(file) for file in files} - {None}) == len(files)


@pytest.mark.filterwarnings("ignore")  # Pillow warns of each flaw
@pytest.mark.parametrize("kind", PARSED)
def test_a_damaged_file_has_a_hash_and_a_missing_one_has_none(tmp_path, kind):
    content, draw = save(file := tmp_path / f"a.{kind}").read_bytes(), random.Random(0)
    for _ in range(20):
        damaged = bytearray(content[: draw.randrange(20, len(content))])
        damaged[draw.randrange(min(len(damaged), 400))] = draw.choice([0, 1, 255])
        file.write_bytes(damaged)
        assert len(picture_hash(file)) == 32
    assert picture_hash(tmp_path / "gone.jpg") is picture_hash(tmp_path) is None
