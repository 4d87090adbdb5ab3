"""A label stays with its picture, and a project with its pictures."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tiny
from PIL import Image, ImageEnhance
from scenes import at_night, on_a_stand, scene
from sitting import add_comment, colour, known, opened, renumber, teach, write_archive
from support import spy

from shotfit import Project, ShotfitError, ShotfitWarning
from shotfit.backbones import Backbone
from shotfit.datasets.sources import read_dataset
from shotfit.images.copies import thumbnail
from shotfit.project.pictures import _is_retouched

A, B = "blue-0000.png", "red-0008.png"


@pytest.fixture
def taught(small, siglip):
    """The labels of a project that has been closed."""
    with opened(small, siglip) as project:
        return teach(project.field(), each=1)


def in_project(path):
    data = read_dataset(path, "train")
    return {Path(i): data.classes[t].label for i, t in zip(data.images, data.targets, strict=True)}


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_keywords_written_by_exiftool_detach_nothing(small, siglip):
    for file in sorted(small.iterdir()):
        Image.open(file).save(file.with_suffix(".jpg"))
        file.unlink()
    with opened(small, siglip) as project:
        labels = teach(field := project.field(), each=2)
        subprocess.run(["exiftool", "-q", "-XMP:Subject=x", "-Comment=y", small], check=True)
        assert {path.name: label for path, label in in_project(project.path).items()} == labels
        assert (known(field), len(field.rows())) == (labels, 12)
        assert not field.changed(project.whole())


def test_renumbering_while_it_is_open_moves_no_label_and_shows_no_neighbour(few, small):
    teach(few, each=4)
    paths, library = sorted(small.iterdir()), few.project.library
    (first,) = few.project.pictures_at(paths[:1])
    renumber(paths)
    with pytest.raises(ShotfitError, match="moved or changed"):
        library.file_of(first)
    few.label({paths[0]: "gold"})  # which was the last of the red ones
    assert list(known(few).values()) == ["gold", *map(colour, paths[:-1])]
    assert library.file_of(first) == str(paths[1])


def test_files_that_swap_while_they_are_being_read_are_not_confused(few, small, monkeypatch):
    paths, original = sorted(small.iterdir()), Backbone.encode_images

    def swapping(*arguments, **settings):
        monkeypatch.setattr(Backbone, "encode_images", original)
        renumber(paths)
        return original(*arguments, **settings)

    monkeypatch.setattr(Backbone, "encode_images", swapping)
    truth = dict(zip([*paths[1:], paths[0]], map(colour, paths), strict=True))
    few.label({path: truth[path] for path in paths[1::2]})
    assert {Path(row.path): row.label for row in few.rows()} == truth


def test_only_new_pixels_are_encoded_and_the_cache_is_not_needed(
    taught, small, siglip, monkeypatch
):
    (small / "inner").mkdir()
    (small / A).rename(small / "inner" / A)
    tiny.picture((9, 9, 9), 99).save(small / "new.png")
    (small / "cut.png").write_bytes(b"\x89PNG")
    encoded = spy(monkeypatch, Backbone, "encode_images")
    for expected in 1, 0:
        with opened(small, siglip) as project:
            rows = project.field().rows()
            assert known(project.field()) == taught
        assert [Path(row.path).name for row in rows if row.status == "error"] == ["cut.png"]
        assert sum(len(pixels) for _, pixels in encoded) == expected
        shutil.rmtree(os.environ["SHOTFIT_CACHE"])
        encoded.clear()


def test_a_retouched_picture_keeps_its_label_and_another_in_its_file_does_not(
    taught, small, siglip
):
    before = (small / B).read_bytes()
    ImageEnhance.Brightness(Image.open(small / A)).enhance(1.1).rotate(180).save(small / A)
    tiny.picture(tiny.COLOURS["red"], 99).save(small / B)
    with opened(small, siglip) as project:
        field = project.field()
        assert known(field) == {name: label for name, label in taught.items() if name != B}
        assert {Path(row.path).name for row in field.suggest(2)} == {A, B}
        field.label({small / A: "blue", small / B: "gold"})
        assert not field.changed(project.whole())
        (small / "back.png").write_bytes(before)
        project.update()
        assert known(field) == taught | {B: "gold", "back.png": "red"}


def test_a_renamed_archive_finds_its_project_and_other_pictures_do_not(taught, small, siglip):
    add_comment(small / A)
    photos = small.rename(small.with_name("photos"))
    with (
        pytest.raises(ShotfitError, match="new folder"),
        Project(f"{small}.shotfit-project") as own,
    ):
        own.update()
    write_archive(small, each=4, seed=1)
    with pytest.raises(ShotfitError, match="project of other pictures"):
        opened(small, siglip)
    with opened(photos, siglip) as project:
        assert (project.folders, known(project.field())) == ([photos], taught)


def test_an_archive_that_has_moved_far_is_told_of_its_project(taught, small, siglip, tmp_path):
    (far := tmp_path / "far").mkdir()
    photos = small.rename(far / "photos")
    with pytest.raises(ShotfitError, match="None of the pictures"):
        in_project(path := tmp_path / "archive.shotfit-project")
    assert len(read_dataset(path, "train", images=far)) == 3
    with pytest.warns(ShotfitWarning, match="archive.shotfit-project has work"):
        opened(photos, siglip).close()
    with opened(photos, siglip, path) as project:
        assert (project.folders, known(project.field())) == ([photos], taught)


def test_folders_in_any_order_have_one_project_until_one_is_forgotten(small, siglip, tmp_path):
    other = write_archive(tmp_path / "elsewhere" / "b", each=1, seed=1)
    with opened([small, other], siglip) as project:
        labels = teach(project.field(), each=5)
    for folders in [other, small], [other]:
        with opened(folders, siglip) as project:
            assert known(project.field()) == labels
    away = other.rename(tmp_path / "away")
    with pytest.warns(ShotfitWarning, match="Going on without"), Project(project.path) as project:
        assert len(known(project.field())) == 12
    away.rename(other)
    with Project(project.path, precision="fp32") as project:
        project.forget(other)
        assert (project.folders, len(project.field().rows())) == ([small], 12)


@pytest.mark.parametrize("is_given", [True, False])
def test_a_copied_archive_and_project_use_only_the_copy(taught, small, siglip, tmp_path, is_given):
    copy = shutil.copytree(small, tmp_path / "copy" / "archive")
    path = shutil.copy(tmp_path / "archive.shotfit-project", copy.parent)
    assert in_project(path) == {copy / name: label for name, label in taught.items()}
    with opened([copy] * is_given, siglip, path) as project:
        assert known(project.field()) == taught
        assert {Path(file).parent for file in project.whole().held} == {copy}


def test_a_vanished_drive_loses_nothing(few, small):
    labels = teach(few, each=1)
    away = small.rename(small.with_name("away"))
    small.mkdir()
    with pytest.raises(ShotfitError, match="drive connected"):
        few.rows()
    small.rmdir()
    away.rename(small)
    assert known(few) == labels


def test_another_object_on_the_same_stand_is_not_taken_for_a_retouched_picture():
    def is_retouched(first, second):
        return _is_retouched(*(thumbnail(own).tobytes() for own in (first, second)))

    assert is_retouched(scene(0), ImageEnhance.Brightness(scene(0)).enhance(1.1))
    assert not any(is_retouched(kind(0), kind(1)) for kind in (on_a_stand, at_night))
