"""A new sidecar carries what its picture had, as ExifTool and darktable see the two."""

import json
import re
import shutil
import sqlite3
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image, TiffImagePlugin

from shotfit import ShotfitWarning
from shotfit.archive.tagging import read_keywords, tag_sidecars
from shotfit.predictions.rows import Row

WRITTEN = {
    "XMP:Rating": "4",
    "XMP:Label": "Red",
    "XMP-digiKam:ColorLabel": "3",
    "XMP:Subject": "Paris",
    "XMP:HierarchicalSubject": "Places|Paris",
    "IPTC:CodedCharacterSet": "UTF8",
    "IPTC:Keywords": "窗花",
    "IPTC:Caption-Abstract": "Café <1> & 2",
    "IPTC:City": "Xi'an",
    "IPTC:DateCreated": "1931:05:02",
    "EXIF:Copyright": "© Town archive",
    "EXIF:Artist": "A. Owner",
    "EXIF:XPKeywords": "one;two",
    "EXIF:UserComment": "été",
    "EXIF:DateTimeOriginal": "2020:01:02 03:04:05",
    "EXIF:OffsetTimeOriginal": "+08:00",
    "EXIF:ExposureTime": "0.004",
    "EXIF:GPSLatitude": "33.5",
    "EXIF:GPSLatitudeRef": "S",
    "EXIF:GPSLongitude": "70.125",
    "EXIF:GPSLongitudeRef": "W",
}
SHOWN = {
    "Rating": 4,
    "Label": "Red",
    "ColorLabel": 3,
    "Subject": ["Paris", "窗花", "one", "two", "bird"],
    "HierarchicalSubject": ["Places|Paris", "窗花", "one", "two", "motif|bird"],
    "TagsList": ["Places/Paris", "窗花", "one", "two", "motif/bird"],
    "Description": "Café <1> & 2",
    "City": "Xi'an",
    "DateCreated": "1931:05:02",
    "Rights": "© Town archive",
    "Creator": "A. Owner",
    "UserComment": "été",
    "DateTimeOriginal": "2020:01:02 03:04:05+08:00",
    "ExposureTime": 0.004,
    "GPSLatitude": -33.5,
    "GPSLongitude": -70.125,
}


@pytest.fixture
def described(exiftool, tmp_path, monkeypatch):
    """Makes pictures with all that metadata. Arguments go in a file, as Windows has no UTF-8."""
    monkeypatch.chdir(tmp_path)

    def described(*names):
        for name in names:
            Image.new("RGB", (64, 64), "grey").save(name)
        Path("tags.txt").write_text("\n".join(f"-{k}={v}" for k, v in WRITTEN.items()), "utf-8")
        exiftool("-overwrite_original", "-n", "-@", "tags.txt", *names)

    return described


def tag(*names):
    return tag_sidecars(
        [Row(name, "bird", 1, "ok") for name in names], field="motif", unedited=True
    )


def test_exiftool_finds_in_each_sidecar_what_its_picture_has(described, exiftool):
    described("a.jpg", "b.png", "c.tif")
    jpeg, tiff = Path("a.jpg").read_bytes(), Path("c.tif").read_bytes()
    # RAW files with no sensor data: a TIFF, one with a mark of its own, and a wrapped preview.
    Path("d.NEF").write_bytes(tiff)
    Path("e.ORF").write_bytes(b"IIRO" + tiff[4:])
    Path("f.RAF").write_bytes(
        b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">II", 92, len(jpeg)) + jpeg
    )
    pictures = ["a.jpg", "b.png", "c.tif", "d.NEF", "e.ORF", "f.RAF"]
    own = ("Places|Paris", "窗花", "one", "two")
    assert read_keywords(pictures) == dict.fromkeys(pictures, own)
    assert (tag(*pictures).written, tag(*pictures).written) == (9, 0)
    for tags in json.loads(exiftool("-j", "-n", "-validate", "-XMP:all", *Path().glob("*.xmp"))):
        assert {name: tags.get(name) for name in SHOWN} == SHOWN, tags["SourceFile"]
        assert tags["Validate"] == "0 0 0"


def test_a_picture_that_exiv2_cannot_read_is_tagged_unless_that_would_hide_metadata(
    described, exiftool, capfd
):
    described("a.jpg", "b.gif", "c.pdf", "d.tif")
    with Image.open("d.tif") as small:
        tags = TiffImagePlugin.ImageFileDirectory_v2()
        tags[700], tags[33432] = small.tag_v2[700], "© Town archive".encode()
    Image.new("RGB", (8, 8)).save("big.tif", big_tiff=True, tiffinfo=tags)
    jpeg = Path("a.jpg").read_bytes()
    Path("cut.jpg").write_bytes(jpeg[: jpeg.index(b"\xff\xdb") + 9])
    bare = {"e.NEF": b"II*\0" + b"\xee" * 99, "f.CR3": b"pixels", "g.jpg": b"", "窗.jpg": jpeg[:30]}
    for name, content in bare.items():
        Path(name).write_bytes(content)
    with pytest.warns(ShotfitWarning, match="would hide the metadata of cut.jpg"):
        done = tag("b.gif", "c.pdf", "big.tif", "cut.jpg", *bare)
    assert (done.tagged, list(done.failed), capfd.readouterr().err) == (7, ["cut.jpg"], "")
    found = json.loads(exiftool("-j", "-n", "b.gif.xmp", "c.pdf.xmp", "big.tif.xmp"))
    assert [(each["Rating"], each["Subject"]) for each in found] == [(4, ["Paris", "bird"])] * 3
    assert found[2]["Rights"] == "© Town archive"
    Path("cut.jpg").unlink()  # Windows would refuse if it were still open.


def test_old_text_and_a_cameras_blanks(exiftool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exif = Image.Exif()
    exif.update({270: "   ", 306: "0000:00:00 00:00:00", 33432: b"\xa9 Ana\x92s"})
    exif[0x8825] = {1: "", 2: (1.0, 2.0, 3.0), 7: (9.0, 5.0, 0.0), 29: "2020:01:02"}
    exif[0x9C9F] = "été\0".encode("utf-16-le")  # the subject, in Windows' Explorer
    Image.new("RGB", (8, 8)).save("a.jpg", exif=exif)
    tag("a.jpg")
    (tags,) = json.loads(exiftool("-j", "-validate", "-XMP:all", "a.jpg.xmp"))
    assert (tags["Rights"], tags["Description"]) == ("© Ana\u2019s", "été")
    assert re.fullmatch(r"2020:01:02 09:05:00[.0]*Z", tags["GPSDateTime"])
    assert not tags.keys() & {"ModifyDate", "GPSLatitude"}
    assert tags["Validate"] == "OK"


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="there is no darktable on PATH")
def test_darktable_imports_the_keyword_and_all_that_the_picture_had(described):
    described("a.jpg")
    tag("a.jpg")
    own = ["--configdir", "darktable", "--cachedir", "darktable", "--library", "library.db"]
    command = ["darktable-cli", "a.jpg", "out.jpg", "--core", "--disable-opencl", *own]
    subprocess.run(command, capture_output=True, check=True)
    with closing(sqlite3.connect("library.db")) as library:
        library.execute("ATTACH 'darktable/data.db' AS data")

        def found(query):
            return {value for (value,) in library.execute(query)}

        tags = found("SELECT name FROM data.tags JOIN tagged_images ON id = tagid")
        assert {"motif|bird", "Places|Paris", "窗花"} <= tags
        assert not tags & {"bird", "motif", "Paris"}
        assert found("SELECT flags & 7 FROM images") == {4}
        assert found("SELECT latitude FROM images") == {-33.5}
        assert found("SELECT color FROM color_labels") == {0}
        texts = found("SELECT value FROM meta_data")
        assert {"© Town archive", "Café <1> & 2", "A. Owner"} <= texts
