import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scenes import at_night, on_a_stand, scene
from torch.nn.functional import normalize

from shotfit import ShotfitWarning
from shotfit.archive.duplicates import find_duplicates
from shotfit.backbones import load_backbone
from shotfit.features.encoder import Encoder
from shotfit.features.pictures import Pictures
from shotfit.matching import neighbours


def rescanned(image, chance):
    margins = tuple(chance.integers(6, 18, 4).tolist())
    image = ImageOps.expand(image, margins, "white")
    image = image.rotate(chance.uniform(-3, 3), Image.BICUBIC, fillcolor="white")
    image = ImageEnhance.Brightness(image).enhance(chance.uniform(0.8, 1.1))
    pixels = np.asarray(image) * chance.uniform(0.93, 1.07, 3)
    return Image.fromarray((pixels + chance.normal(0, 4, pixels.shape)).clip(0, 255).astype("u1"))


@pytest.fixture(scope="module")
def encoder(siglip):
    return Encoder(load_backbone(str(siglip), device="cpu", precision="fp32"))


@pytest.fixture
def groups(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def groups(images):
        for name, image in images.items():
            image.save(name, quality=50)
        return find_duplicates(Pictures.of(list(images), encoder))

    return groups


def test_every_kind_of_copy_joins_its_original_and_nothing_else(groups):
    chance, images = np.random.default_rng(0), {}
    for seed in range(8):
        image = scene(seed)
        images |= {
            f"{seed} original.png": image,
            f"{seed} small.jpg": image.resize((100, 75)),
            f"{seed} cut.jpg": image.crop((9, 2, 236, 172)),
            f"{seed} scan.jpg": rescanned(image, chance),
        }
    expected = [sorted(name for name in images if name[0] == str(seed)) for seed in range(8)]
    images |= {f"other {seed}.png": scene(seed, fine_seed=99 + seed) for seed in range(8)}
    assert groups(images) == expected
    assert groups(dict(reversed(images.items()))) == expected


def test_one_form_filled_in_twice_is_two_pictures(groups):
    def card(name):
        draw = ImageDraw.Draw(image := Image.new("RGB", (480, 360), "ivory"))
        for line in range(7):
            draw.text(
                (30, 20 + 46 * line), f"{line} Accession of the museum", "black", font_size=24
            )
        draw.text((340, 150), name, "black", font_size=34)
        return image

    cards = {f"{name}.png": card(name) for name in ("Wang", "Li", "Zhao", "1962")}
    assert groups(cards | {"again.jpg": card("Li").rotate(1, fillcolor="ivory")}) == [
        ["Li.png", "again.jpg"]
    ]


def test_small_objects_and_night_frames_are_no_copies_even_if_the_stand_has_moved(groups):
    images = {
        f"{kind.__name__} {n}.png": kind(n) for kind in (on_a_stand, at_night) for n in (0, 1)
    }
    for n in 1, 2:
        moved = on_a_stand(n).rotate(n, Image.BICUBIC, translate=(3, -2), fillcolor=(225, 228, 230))
        images[f"moved {n}.png"] = moved
    assert groups(images) == [["moved 1.png", "on_a_stand 1.png"]]


def test_one_design_in_two_colours_is_two_pictures(groups):
    design = scene(0).convert("L")
    images = {f"{ink}.png": ImageOps.colorize(design, ink, "white") for ink in ("red", "blue")}
    assert groups(images) == []
    assert groups({"red.png": images["red.png"], "grey.png": design}) == [["grey.png", "red.png"]]


def test_plain_and_tiny_pictures_are_copies_only_if_their_files_are_the_same(groups):
    images = {f"{n}.png": Image.new("RGB", (1 + 9 * n, 1 + n), (n, 0, 90)) for n in range(6)}
    assert groups(images | {"same.png": images["3.png"]}) == [["3.png", "same.png"]]
    assert groups({"one.png": scene(0)}) == groups({}) == []


def test_a_file_that_has_gone_is_passed_over(encoder, tmp_path):
    paths = [str(tmp_path / f"{size}.png") for size in (100, 120, 140)]
    for path in paths:
        scene(0).resize((int(Path(path).stem), 90)).save(path)
    pictures = Pictures.of(paths, encoder)
    Path(paths[0]).unlink()
    with pytest.warns(ShotfitWarning, match=r"100\.png"):
        assert find_duplicates(pictures) == [paths[1:]]


def test_a_small_archives_neighbours_are_exact():
    vectors = torch.randn(200, 16, generator=torch.Generator().manual_seed(0))
    centred = normalize(vectors - vectors.mean(0))
    nearest = torch.cdist(centred, centred).argsort(1)[:, 1:4].tolist()
    expected = {tuple(sorted((a, b))) for a, others in enumerate(nearest) for b in others}
    assert set(map(tuple, neighbours.close_pairs(vectors, 3).tolist())) == expected


def test_a_large_archive_is_compared_in_small_parts_that_keep_close_pairs(monkeypatch):
    monkeypatch.setattr(neighbours, "_LEAF", 64)
    chance = torch.Generator().manual_seed(0)
    vectors = torch.randn(1000, 64, generator=chance).repeat(2, 1)
    vectors[1000:] += 0.15 * torch.randn(1000, 64, generator=chance)
    leaves = list(neighbours._leaves(vectors, torch.arange(2000), np.random.default_rng(0)))
    assert max(map(len, leaves)) <= 64
    assert sorted(torch.cat(leaves).tolist()) == list(range(2000))
    pairs = neighbours.close_pairs(vectors, 4).unique(dim=0)
    assert (pairs[:, 1] - pairs[:, 0] == 1000).sum() >= 995


def test_the_command_gives_a_row_for_each_picture_with_a_copy(run, siglip):
    Path("a").mkdir()
    for name, image in {"1": scene(1), "2": scene(2), "3": scene(3), "猫": scene(1)}.items():
        image.save(f"a/{name}.jpg", quality=70 + len(name.encode()))
    shutil.copy("a/3.jpg", "a/4.jpg")
    groups = {"1.jpg": 1, "猫.jpg": 1, "3.jpg": 2, "4.jpg": 2}
    expected = [(str(Path("a", name)), group) for name, group in groups.items()]
    search = "search", "a", "--duplicates", "--backbone", siglip
    printed = csv.DictReader(io.StringIO(run(*search).out))
    assert [(row["path"], int(row["group"])) for row in printed] == expected
    Path("a/bad.jpg").write_bytes(b"no")
    assert "4 of 6 images have a copy, in 2" in run(*search, "-o", "copies.jsonl", code=3).out
    lines = Path("copies.jsonl").read_text("utf-8").splitlines()
    assert [tuple(json.loads(line).values()) for line in lines] == expected
    assert "one thing" in run(*search, "--text", "cat", code=2).err
    assert ".csv or .jsonl" in run(*search, "-o", "copies.txt", code=2).err
