"""What other programs leave in an archive: libraries, thumbnails, cloud files and sidecars."""

import os
import sys
from pathlib import Path, PurePath
from types import SimpleNamespace

import pytest
from PIL import Image

from shotfit import ShotfitWarning
from shotfit.common.errors import UnreadableImageError
from shotfit.common.files import stamp_of
from shotfit.datasets.sources import find_images
from shotfit.images import cloud
from shotfit.images.companions import companions, name_beside
from shotfit.images.decoding import decode
from shotfit.images.fingerprints import fingerprints, follow
from shotfit.images.identity import picture_hash
from shotfit.images.libraries import library_of
from shotfit.images.walking import Sieve, images_under

ASSET, OTHER = "A1C0FFEE-0000-4000-8000-000000000000", "B2C0FFEE-0000-4000-8000-000000000000"


def write(folder, *names):
    """A JPEG under each name, whatever it promises."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (9 * number, 0, 0)).save(folder / name, "JPEG")
    return [folder / name for name in names]


LIBRARIES = {  # the photograph, and what the program has made of it
    "Mine.photoslibrary": (
        f"originals/A/{ASSET}.jpeg",
        f"originals/A/{ASSET}_4.cr2",
        f"resources/derivatives/A/{ASSET}_1_105_c.jpeg",
        f"resources/renders/A/{ASSET}_1_201_a.jpeg",
        "scopes/cloudsharing/data/1.jpg",
    ),
    "no extension": ("originals/A/a.jpeg", "resources/a.jpeg", "database/Photos.sqlite"),
    "iPhoto Library": ("Originals/2006/a.jpg", "Modified/2006/a.jpg", "Data/2006/a.jpg"),
    "Old.migratedphotolibrary": ("Masters/a.jpg", "Previews/a.jpg", "Thumbnails/a_1024.jpg"),
    "Work.APLIBRARY": ("Masters/a.jpg", "Previews/a.jpg"),
    "Work.cocatalog": ("Originals/a.jpg", "Cache/Previews/a.jpg"),
    "immich": (
        "upload/u/a.jpg",
        "thumbs/u/a-preview.jpeg",
        "encoded-video/.immich",
        "profile/a.jpg",
    ),
}
FOLDERS = {
    "Lightroom": ("a.jpg", "Cat Smart Previews.lrdata/0/a.dng", "Cat.lrcat-data/1.jpg"),
    "Capture One": ("CaptureOne/a.jpg", "CaptureOne/CaptureOne/Cache/Thumbnails/a.jpg.[1].cot"),
    "Synology": ("a.jpg", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "a/SYNOPHOTO_THUMB_XL.jpg"),
    "cameras": ("a.JPG", "a.THM", "MVI_2.thm", "MISC/DJI_1.SCR", "M4/CLIP/.c", "M4/THMBNL/c.JPG"),
    "Omeka": ("original/a.jpg", "fullsize/a.jpg", "square_thumbnails/a.jpg", "thumbnails/a.jpg"),
    "Omeka S": [f"{size}/{'5e' * 20}.jpg" for size in ("original", "large", "medium", "square")],
    "a gallery": ("a.tif", "Thumbs/a.tif.jpg", "previews/a.jpg"),
}


@pytest.mark.parametrize("name", LIBRARIES | FOLDERS)
def test_a_photograph_is_found_once_however_many_previews_it_has(name, tmp_path):
    photograph, *_ = write(tmp_path / name, *(LIBRARIES | FOLDERS)[name])
    assert list(images_under(tmp_path)) == list(images_under(tmp_path / name)) == [photograph]
    assert library_of(photograph) == ((tmp_path / name).resolve() if name in LIBRARIES else None)


def test_folders_that_only_have_such_names_are_kept(tmp_path):
    names = (
        "1.jpg",
        "Masters/2.jpg",
        "cache/3.jpg",
        "originals/4.jpg",
        "thumbs/1.jpg",
        "thumbs/5.jpg",
    )
    files = write(tmp_path, *names)
    assert list(images_under(tmp_path)) == files


def test_classes_that_are_named_like_omekas_sizes_are_kept(tmp_path):
    sizes = "large", "medium", "original", "square"
    names = (f"{size}/{n}.jpg" for at, size in enumerate(sizes) for n in (str(at) * 40, "a"))
    files = write(tmp_path, *names)
    assert list(images_under(tmp_path)) == files


def test_a_library_whose_originals_are_in_icloud_says_so(tmp_path):
    previews = (
        f"resources/derivatives/{at}{id}_c.jpeg" for at in ("", "m/") for id in (ASSET, OTHER)
    )
    write(tmp_path / "Mine.photoslibrary", f"originals/A/{ASSET}.jpeg", *previews)
    with pytest.warns(ShotfitWarning, match="only a preview of 1 of its items"):
        assert len(find_images(tmp_path)) == 1


def test_icloud_placeholders_are_counted_under_their_real_names(tmp_path):
    here, *_ = write(tmp_path, "a.jpg", ".a.jpg.icloud", ".b.HEIC.icloud", "c/.c.jpg.icloud")
    write(tmp_path, ".notes.txt.icloud")
    sieve = Sieve()
    assert list(sieve.under(tmp_path)) == [here]
    assert sieve.in_cloud == [tmp_path / "b.HEIC", tmp_path / "c/c.jpg"]
    assert sieve.summary().startswith("2 pictures are in iCloud and not on this disk")
    with pytest.raises(UnreadableImageError, match="in a cloud drive"):
        decode(tmp_path / "b.HEIC")
    if sys.platform != "darwin":
        assert "only the Mac" in cloud.download(sieve.in_cloud)[str(tmp_path / "b.HEIC")]


@pytest.mark.parametrize(
    "mark",
    [*({"st_file_attributes": 0x20 | bit} for bit in (2**12, 2**18, 2**22)), {"st_flags": 2**30}],
)
def test_a_file_that_would_be_downloaded_is_opened_only_if_asked(mark, tmp_path, monkeypatch):
    here, *away = write(tmp_path, "a.jpg", "away.jpg", "away.pdf", "away.tif", "away.scan")
    marks, opened, plain_open = fingerprints([str(away[0])], cache=False), [], Path.open

    def stat(path):
        os.stat(path)  # noqa: PTH116
        return SimpleNamespace(**(mark if "away" in Path(path).name else {}))

    monkeypatch.setattr(cloud, "os", SimpleNamespace(stat=stat, path=os.path))
    monkeypatch.setattr(Path, "open", lambda f, *a: opened.append(f) or plain_open(f, *a))
    with pytest.warns(ShotfitWarning, match="3 pictures are in a cloud drive.*1 .scan"):
        assert find_images(tmp_path) == [str(here)]
    with pytest.raises(UnreadableImageError, match="in a cloud drive"):
        decode(away[0])
    assert picture_hash(away[0]) is None
    assert follow([str(away[0])], marks, [tmp_path], cache=False) == [str(away[0])]
    assert opened == []
    with pytest.warns(ShotfitWarning, match="^Passed over"):
        assert find_images(tmp_path, download=True) == list(map(str, [here, *away[:3]]))
    assert decode(away[0]).size == (8, 8)


def test_a_stamp_shows_another_picture_of_the_same_size_and_date(tmp_path):
    (file := tmp_path / "a").write_bytes(b"one")
    while not (before := stamp_of(file)).is_settled():
        pass
    file.write_bytes(b"two")
    os.utime(file, ns=(before.modified, before.modified))
    after = stamp_of(file)
    assert after._replace(changed=before.changed) == before
    assert 0 < after.changed - before.changed < 60 * 10**9


LONG = "Screenshot_20240101-101010_A rather long name of an app"
COMPANIONS = {
    "a.jpg": ["a.CR2", "a.CR2.xmp", "a.MOV", "a.jpg.xmp", "a.xmp", "a_01.jpg.xmp", "a_02.CR2.xmp"],
    "a_03.jpg": ["a_03.jpg.xmp"],
    "b.jpg": ["b.jpg.supplemental-metadata.json"],
    "b(1).jpg": ["b.jpg.supplemental-metadata(1).json"],
    "b(2).jpg": ["b.jpg(2).json"],
    "c(1).jpg": ["c(1).jpg.suppl.json"],
    "PXL_1.MP.jpg": ["PXL_1.MP", "PXL_1.MP.jpg.supplemental-met.json"],
    f"{LONG}.png": [f"{LONG[:46]}.json"],
    "IMG_7.HEIC": ["IMG_7.AAE", "IMG_7.THM", "IMG_O7.AAE"],
    "d.jpg": [],
    "d.png": [],
}


def test_each_companion_goes_with_its_own_picture_whatever_that_is_renamed_to(tmp_path):
    def found(folder, layout):
        folder.mkdir()
        for name in (name for picture, others in layout.items() for name in (picture, *others)):
            (folder / name).touch()
        each = companions([folder / name for name in layout])
        return {picture.name: sorted(f.name for f in each[picture]) for picture in each}

    assert found(tmp_path / "before", COMPANIONS) == COMPANIONS
    renamed = {}
    for number, (name, others) in enumerate(COMPANIONS.items()):
        new = f"new {number}{PurePath(name).suffix}"
        renamed[new] = sorted(name_beside(PurePath(f), PurePath(name), new) for f in others)
    assert found(tmp_path / "after", renamed) == renamed
    assert "new 0_02.CR2.xmp" in renamed["new 0.jpg"]
    assert renamed["new 6.jpg"][0] == "new 6.MP"
