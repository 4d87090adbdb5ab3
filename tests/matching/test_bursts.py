"""Frames of a burst are one piece of evidence, and pictures that only look alike are not."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance
from scenes import at_night, on_a_stand, scene

from shotfit import Classifier, ShotfitWarning
from shotfit.archive import choosing, suggest
from shotfit.matching.bursts import bursts
from shotfit.training.metrics import accuracy_interval


def frames(seed, count):
    """The camera moves by up to a seventh of the picture."""
    whole, chance = scene(seed), np.random.default_rng(seed)
    for left, top in chance.integers(4, 26, (count, 2)).tolist():
        frame = whole.rotate(chance.uniform(-2, 2), Image.BICUBIC)
        frame = frame.crop((left, top, left + 150, top + 150)).resize((64, 64))
        yield ImageEnhance.Brightness(frame).enhance(chance.uniform(0.9, 1.1))


def passing(site, step):
    """A fixed camera, with something moving before it."""
    frame = scene(site).resize((64, 64))
    frame.paste(scene(99).resize((14, 14)), (18 + 5 * step, 25))
    return frame


def saved(folder, images, times=None, camera=lambda _: "one"):
    for number, image in enumerate(images):
        exif = Image.Exif()
        if times:
            exif[ExifTags.Base.Model] = camera(number)
            taken = {ExifTags.Base.DateTimeOriginal: f"2021:06:01 {times[number]}"}
            exif[ExifTags.IFD.Exif] = taken
        image.save(folder / f"IMG_{number + 8}.jpg", exif=exif, quality=90)
    return [folder / f"IMG_{number + 8}.jpg" for number in range(len(images))]


def test_frames_are_joined_in_any_order_and_nothing_else_is():
    images = [(seed, frame) for seed in range(8) for frame in frames(seed, 1 + seed % 4)]
    seeds, mixed = zip(
        *(images[at] for at in np.random.default_rng(0).permutation(20)), strict=True
    )
    assert bursts(["gone.jpg", *mixed]) == [0, *(1 + seeds.index(seed) for seed in seeds)]


def test_a_moving_subject_is_joined_by_the_times_of_one_camera(tmp_path):
    images = [passing(0, step) for step in range(4)]
    times = "10:00:59", "10:01:01", "10:05:00", "10:05:00"
    assert bursts(saved(tmp_path, images, times)) == [0, 0, 2, 2]
    assert bursts(saved(tmp_path, images, times), "abaa") == [0, 1, 2, 2]
    assert bursts(saved(tmp_path, images, times, camera=str)) == [0, 1, 2, 3]
    assert bursts(saved(tmp_path, images, ["00:00:00"] * 4)) == [0, 1, 2, 3]


def test_without_times_a_scene_joins_frames_only_if_a_few_of_one_label_show_it(tmp_path):
    files = saved(tmp_path, [passing(site, step) for site in range(2) for step in range(3)])
    assert bursts(files, "aaaaaa") == [0, 0, 0, 3, 3, 3]
    assert bursts(files, "aaaaab") == [0, 0, 0, 3, 4, 5]
    assert bursts(files, "aaabbb") == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", [on_a_stand, at_night])
def test_look_alikes_are_apart_but_a_copy_among_them_is_found(kind, tmp_path):
    images = [kind(seed) for seed in range(3)]
    files = saved(tmp_path, [*images, images[1].resize((200, 200), Image.LANCZOS)])
    assert bursts(files, "aaab") == [0, 1, 2, 1]


@pytest.mark.parametrize("suffix", ["tif", "pdf", "gif"])
def test_documents_are_copies_only_if_every_page_is(suffix, tmp_path):
    cover, *pages = (scene(seed).resize((64, 48)) for seed in range(3))
    contents = [pages[0]], [pages[1]], [], pages, [pages[0].point(lambda level: level + 1)]
    files = [tmp_path / f"{name}.{suffix}" for name in "abcde"]
    for file, later in zip(files, contents, strict=True):
        cover.copy().save(file, save_all=True, append_images=[page.copy() for page in later])
    assert bursts(files) == [0, 1, 2, 3, 0]


def test_a_fit_tests_on_whole_bursts_and_suggest_offers_one_frame_of_each(
    siglip, tmp_path, monkeypatch
):
    for seed in range(6):
        (folder := tmp_path / ("red", "blue")[seed % 2]).mkdir(exist_ok=True)
        for number, frame in enumerate(frames(seed, 3)):
            frame.save(folder / f"{seed}{'abc'[number]}.png")
    classifier = Classifier(method="zeroshot", backbone=str(siglip), progress=False)
    report = classifier.fit(tmp_path).report_
    assert (report.held_out, report.independent) == (18, 6)
    assert report.interval == pytest.approx(
        accuracy_interval(report.estimated_accuracy, 6), abs=1e-5
    )
    with pytest.warns(ShotfitWarning, match="2 of the validation images"):
        classifier.fit(tmp_path, val=([*frames(0, 5)][3:], ["red", "red"]))

    monkeypatch.setattr(choosing, "_MOST_FRAMES", 18)  # Random features put no frames near.
    monkeypatch.setattr(choosing, "_FRAMES_COSINE", -1)
    rows = suggest.suggestions(tmp_path, count=8, backbone=siglip, progress=False)
    assert sorted(Path(row.path).name[0] for row in rows[:6]) == list("012345")
    assert len(rows) == 8
