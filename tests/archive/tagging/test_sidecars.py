import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from shotfit import ShotfitWarning
from shotfit.archive.tagging import tag_sidecars
from shotfit.predictions.rows import Row

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DC = "http://purl.org/dc/elements/1.1/"


def packet(inside, attributes=""):
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\r\n<!-- mine --><r:RDF xmlns:r="{RDF}">'
        f'<r:Description r:about="uuid:1" xmlns:d="{DC}" xmlns:xmp="http://ns.adobe.com/xap/1.0/" '
        'xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:dk="http://www.digikam.org/ns/1.0/" '
        f"xmp:Rating='4' xmp:Label=\"a&#xA;b > c\"{attributes}>{inside}</r:Description>"
        "</r:RDF></x:xmpmeta>"
    ).encode()


def listed(name, *words, kind="Bag"):
    items = "".join(f"<r:li>{word}</r:li>" for word in words)
    return f"<{name}><r:{kind}>{items}</r:{kind}></{name}>"


def subjects(path="a.jpg.xmp"):
    return [li.text for li in ElementTree.parse(path).iterfind(f".//{{{DC}}}subject/*/*")]


def tag(label, status="ok", name="a.jpg"):
    return tag_sidecars([Row(name, label, 0.9, status)])


def names():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture(autouse=True)
def _picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8)).save("a.jpg")


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("there is no exiftool on PATH")

    def exiftool(*arguments):
        return subprocess.run(["exiftool", *arguments], capture_output=True, check=True).stdout

    return exiftool


def read(exiftool):
    return json.loads(exiftool("-j", "-struct", "-XMP:all", "-warning", "-validate", "a.jpg.xmp"))[
        0
    ]


@pytest.mark.parametrize("label", ["cat", "剪纸 <&> \"'", "=1+1", "a|b/c, d", "]]>"])
def test_exiftool_reads_a_new_sidecar(exiftool, label):
    image = Path("a.jpg").read_bytes()
    assert tag(label).tagged == 1
    tags = read(exiftool)
    assert (tags["Subject"], tags["Validate"]) == ([label], "OK")
    assert Path("a.jpg").read_bytes() == image


def test_it_takes_turns_with_another_program(exiftool):
    exiftool("-Subject=mine", "-HierarchicalSubject=Places|Xi'an", "-Rating=3", "a.jpg.xmp")
    tag("cat")
    exiftool("-overwrite_original", "-api", "Compact=Shorthand", "-Subject+=later", "a.jpg.xmp")
    assert b"shotfit:Keyword=" in Path("a.jpg.xmp").read_bytes()
    tag("dog")
    tags = read(exiftool)
    assert tags["Subject"] == ["mine", "later", "dog"]
    assert (tags["HierarchicalSubject"], tags["Rating"]) == (["Places|Xi'an", "dog"], 3)


@pytest.mark.parametrize(
    ("inside", "own"),
    [
        ("", []),
        (listed("d:subject", "mine", "猫"), ["mine", "猫"]),
        (listed("d:subject", "x") + listed("dk:TagsList", "y/x", kind="Seq"), ["x"]),
        (listed("lr:hierarchicalSubject", "y|x"), []),
    ],
)
def test_runs_replace_only_our_keyword_and_at_last_leave_every_byte_as_it_was(inside, own):
    Path("a.jpg.xmp").write_bytes(before := packet(inside))
    Path("a.jpg.xmp").chmod(0o640)
    for label, written in ("cat", 1), ("cat", 0), ("dog", 1):
        assert tag(label).written == written
        assert subjects() == [*own, label]
        text = Path("a.jpg.xmp").read_text("utf-8")
        trees = inside.count("<dk:") + inside.count("<lr:")
        assert text.count(f"li>{label}<") == 1 + trees
        assert text.count('about="uuid:1"') == text.count("about=")
    assert tag("dog", "unsure").cleared == 1
    assert Path("a.jpg.xmp").read_bytes() == before
    assert Path("a.jpg.xmp").stat().st_mode & 0o777 == 0o640


def test_an_empty_list_is_filled_and_not_doubled():
    Path("a.jpg.xmp").write_bytes(packet("<d:subject><r:Bag/></d:subject>"))
    tag("cat")
    assert subjects() == ["cat"]
    assert Path("a.jpg.xmp").read_text().count("subject>") == 2


def test_a_keyword_that_the_owner_gave_too_stays_theirs():
    Path("a.jpg.xmp").write_bytes(packet(listed("d:subject", "cat")))
    tag("cat")
    assert subjects() == ["cat"]
    tag("dog")
    assert subjects() == ["cat", "dog"]


def test_an_error_changes_no_keyword():
    tag("cat")
    assert tag(None, "error").written == 0
    assert subjects() == ["cat"]


@pytest.mark.parametrize(("label", "status"), [("cat", "unsure"), ("None of these", "known")])
def test_a_row_without_a_class_gets_no_sidecar_and_loses_one_that_was_only_ours(label, status):
    assert tag(label, status).written == 0
    tag("cat")
    tag(label, status)
    assert names() == ["a.jpg"]


def test_a_new_sidecar_does_not_hide_the_keywords_within_the_image():
    Image.new("RGB", (8, 8)).save("a.jpg", xmp=packet(listed("d:subject", "within")))
    tag("cat")
    assert subjects() == ["within", "cat"]


@pytest.mark.parametrize(
    ("beside", "name", "tagged"),
    [
        ([], "a.jpg", ["a.jpg.xmp"]),
        (["a.XMP"], "a.jpg", ["a.XMP"]),
        (["a.xmp", "a.jpg.xmp"], "a.jpg", ["a.jpg.xmp", "a.xmp"]),
        (["a.xmp", "a.CR2"], "a.jpg", ["a.jpg.xmp"]),
        (["a.xmp", "a.png"], "a.jpg", ["a.jpg.xmp"]),
        (["a.CR2"], "a.CR2", ["a.CR2.xmp", "a.xmp"]),
        (["a.jpg.xmp", "a.jpg.webp"], "a.jpg.webp", ["a.jpg.webp.xmp"]),
    ],
)
def test_each_picture_gets_the_sidecars_that_are_its_own(beside, name, tagged):
    for other in beside:
        Path(other).write_bytes(packet(""))
    tag("cat", name=name)
    assert [name for name in names() if b">cat<" in Path(name).read_bytes()] == tagged


@pytest.mark.parametrize(
    "content",
    [
        packet("")[:-9],
        b"<html/>",
        packet("").decode().encode("utf-16"),
        packet("<d:subject>cat, dog</d:subject>"),
        packet("", ' d:subject="dog"'),
        b'<!DOCTYPE x [<!ENTITY a "b">]>' + packet(""),
    ],
)
def test_a_sidecar_that_cannot_be_changed_safely_is_left_and_the_rest_go_on(content):
    Path("a.jpg.xmp").write_bytes(content)
    shutil.copy("a.jpg", "b.jpg")
    with pytest.warns(ShotfitWarning, match=r"a\.jpg\.xmp is left alone|gone\.jpg is missing"):
        done = tag_sidecars([Row(f"{name}.jpg", "cat", 1, "ok") for name in ("a", "gone", "b")])
    assert (done.tagged, list(done.failed)) == (1, ["a.jpg", "gone.jpg"])
    assert Path("a.jpg.xmp").read_bytes() == content
    assert names() == ["a.jpg", "a.jpg.xmp", "b.jpg", "b.jpg.xmp"]


def test_a_read_only_sidecar_is_left():
    Path("a.jpg.xmp").write_bytes(packet(""))
    Path("a.jpg.xmp").chmod(0o444)
    with pytest.warns(ShotfitWarning, match="read-only"):
        tag("cat")
    assert subjects() == []
