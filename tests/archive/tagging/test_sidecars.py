import json
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from shotfit import ShotfitError, ShotfitWarning
from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import raws_without_sidecars, read_keywords, tag_sidecars, xmp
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


def read(exiftool):
    return json.loads(exiftool("-j", "-struct", "-XMP:all", "-warning", "-validate", "a.jpg.xmp"))[
        0
    ]


@pytest.mark.parametrize("label", ["cat", "剪纸 <&> \"'", "=1+1", "b/c, d", "]]>"])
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
        (listed("lr:hierarchicalSubject", "y|x") + listed("d:subject", "y", "x"), ["y", "x"]),
    ],
)
def test_runs_replace_only_our_keyword_and_at_last_leave_every_byte_as_it_was(inside, own):
    Path("a.jpg.xmp").write_bytes(before := packet(inside))
    Path("a.jpg.xmp").chmod(0o640)
    mode = Path("a.jpg.xmp").stat().st_mode
    for label, written in ("cat", 1), ("cat", 0), ("dog", 1):
        assert tag(label).written == written
        assert subjects() == [*own, label]
        text = Path("a.jpg.xmp").read_text("utf-8")
        assert text.count(f"li>{label}<") == 3
        assert text.count('about="uuid:1"') == text.count("about=")
    assert tag("dog", "unsure").cleared == 1
    assert Path("a.jpg.xmp").read_bytes() == before
    assert Path("a.jpg.xmp").stat().st_mode == mode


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
        (["a.NEF", "a.dng", "a.xmp"], "a.NEF", ["a.xmp"]),
        (["a.NEF", "a.dng", "a.xmp"], "a.dng", ["a.dng.xmp"]),
        (["a.jpg.xmp", "a_01.jpg.xmp"], "a.jpg", ["a.jpg.xmp", "a_01.jpg.xmp"]),
        (["a_02.jpg.xmp"], "a.jpg", ["a.jpg.xmp", "a_02.jpg.xmp"]),
        (["a_01.jpg", "a_01.jpg.xmp", "a_0001.jpg.xmp"], "a.jpg", ["a.jpg.xmp"]),
        (["a.jpg.xmp", "a.jpg.webp"], "a.jpg.webp", ["a.jpg.webp.xmp"]),
    ],
)
def test_each_picture_gets_the_sidecars_that_are_its_own(beside, name, tagged):
    for other in beside:
        Path(other).write_bytes(packet("") if "xmp" in other.lower() else b"pixels")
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


def of(*labels, status="ok", name="a.jpg"):
    return [Row.of_keywords(name, [(label, 1.0) for label in labels], status)]


def lists(path="a.jpg.xmp"):
    """The flat list, Lightroom's and digiKam's."""
    tree = ElementTree.parse(path)
    kinds = "subject", "hierarchicalSubject", "TagsList"
    return [sorted(li.text for li in tree.iterfind(f".//{{*}}{kind}/*/*")) for kind in kinds]


def test_each_program_finds_one_hierarchy_in_the_field_that_it_documents(exiftool):
    Path("a.jpg.xmp").write_bytes(packet(listed("d:subject", "mine")))
    done = tag_sidecars({"label": of("Places|France|Paris"), "band": of("AC/DC", "Yes")})
    assert (done.tagged, done.written) == (1, 1)
    tags = read(exiftool)
    assert tags["Subject"] == ["mine", "Paris", "AC/DC", "Yes"]
    assert tags["HierarchicalSubject"] == ["mine", "Places|France|Paris", "band|AC/DC", "band|Yes"]
    assert tags["TagsList"] == ["mine", "Places/France/Paris", "band/AC\\DC", "band/Yes"]


@pytest.mark.parametrize("seed", range(12))
def test_any_exports_leave_each_fields_last_labels_and_all_the_owners(seed):
    chance, words = random.Random(seed), ["cat", "dog", "pets|cat", "a|b|c", "motif", "b"]
    mine = chance.sample(["cat", "b", "own"], chance.randrange(3))
    before = packet(listed("d:subject", *mine) if mine else "")
    if has_sidecar := seed % 2:
        Path("a.jpg.xmp").write_bytes(before)
    else:
        Image.new("RGB", (8, 8)).save("a.jpg", xmp=before)
    fields = {"label": [], "motif": [], "pets": []}
    for _ in range(12):
        name = chance.choice(list(fields))
        fields[name] = chance.sample(words, chance.randrange(3))
        tag_sidecars(of(*fields[name]), field=name)
        assert tag_sidecars(of(*fields[name]), field=name).written == 0
        ours = {w if f == "label" else f"{f}|{w}" for f, own in fields.items() for w in own}
        if whole := sorted({*mine, *ours}) * bool(ours):
            flat, lightroom, digikam = lists()
            assert flat == sorted({word.split("|")[-1] for word in whole})
            assert lightroom == whole
            assert digikam == sorted(word.replace("|", "/") for word in whole)
        assert read_keywords(["a.jpg"]).get("a.jpg", ()) == tuple(mine)
    tag_sidecars({name: of() for name in fields})
    assert Path("a.jpg.xmp").read_bytes() == before if has_sidecar else names() == ["a.jpg"]


def test_a_renamed_field_takes_its_old_group_away():
    tag_sidecars({"label": of("cat"), "place": of("Rome")})
    tag_sidecars(of("dog"), field="animal", renamed={"label": "animal", "town": "place"})
    assert lists()[1] == ["animal|dog", "place|Rome"]


FORMAT_2 = xmp.EMPTY.replace(
    b"</rdf:RDF>",
    f'<rdf:Description rdf:about="" xmlns:dc="{DC}" xmlns:shotfit="urn:shotfit:xmp:1/">'
    "<shotfit:Keyword>cat</shotfit:Keyword><dc:subject><rdf:Bag><rdf:li>cat</rdf:li></rdf:Bag>"
    "</dc:subject></rdf:Description></rdf:RDF>".encode(),
)


@pytest.mark.parametrize("mine", [[], ["added since"]])
def test_a_sidecar_of_format_2_is_brought_up_to_date(mine):
    Image.new("RGB", (8, 8)).save("a.jpg", xmp=packet(""))
    added = "".join(f"<rdf:li>{word}</rdf:li>" for word in mine).encode()
    Path("a.jpg.xmp").write_bytes(FORMAT_2.replace(b"<rdf:Bag>", b"<rdf:Bag>" + added))
    assert read_keywords(["a.jpg"]).get("a.jpg", ()) == tuple(mine)
    tag_sidecars(of("bird"), field="motif")
    assert lists()[1] == [*mine, "cat", "motif|bird"]
    tag("dog")
    assert lists()[1] == [*mine, "dog", "motif|bird"]
    assert mine or b"Rating='4'" in Path("a.jpg.xmp").read_bytes()


def test_a_sidecar_that_is_ours_alone_keeps_up_with_its_picture():
    tag("cat")
    Image.new("RGB", (8, 8)).save("a.jpg", xmp=packet(listed("d:subject", "cat", "mine")))
    assert [tag("dog").written, tag("dog").written] == [1, 0]
    assert subjects() == ["mine", "dog"]
    assert b"Rating='4'" in Path("a.jpg.xmp").read_bytes()
    tag("dog", "unsure")  # It stays, or the guess that was copied into the picture would show.
    assert subjects() == ["mine"]


def test_a_sidecar_that_a_renaming_left_behind_goes_only_if_it_is_ours_alone():
    for name in "b.jpg", "c.jpg":
        shutil.copy("a.jpg", name)
    Path("b.jpg.xmp").write_bytes(packet(""))
    tag_sidecars({"label": of("x") + of("x", name="b.jpg"), "other": of("y", name="c.jpg")})
    for name in "abc":
        Path(f"{name}.jpg").rename(f"new {name}.jpg")
    tag("cat", name="new a.jpg")
    assert [n for n in names() if "xmp" in n] == ["b.jpg.xmp", "c.jpg.xmp", "new a.jpg.xmp"]


def test_a_sidecar_that_was_left_behind_goes_when_each_of_its_fields_has_been_tagged():
    tag_sidecars({"place": of("Rome"), "motif": of("bird")})
    Path("a.jpg").rename("b.jpg")
    tag_sidecars(of("Rome", name="b.jpg"), field="place")
    assert lists()[1] == ["motif|bird"]
    tag_sidecars(of("bird", name="b.jpg"), field="motif")
    assert names() == ["b.jpg", "b.jpg.xmp"]


def test_a_second_field_without_its_name_is_not_taken_for_corrections_in_silence(tmp_path_factory):
    tag_sidecars(of("cat", "dog"))
    out = tmp_path_factory.mktemp("sorted")
    sort_images(of("old", "red"), out)
    assert (out / "red/a.jpg.xmp").read_bytes() == Path("a.jpg.xmp").read_bytes()
    with pytest.warns(ShotfitWarning, match="such as 'cat', 'dog'.* field='motif'"):
        tag_sidecars(of("old", "red"))


def test_no_sidecar_stands_in_for_lightrooms_edits_unless_there_are_none():
    for name in "a.CR2", "b.NEF", "c.dng":
        shutil.copy("a.jpg", name)
    Path("b.xmp").write_bytes(packet(""))
    assert raws_without_sidecars(names()) == ["a.CR2"]
    with pytest.warns(ShotfitWarning, match="Save Metadata to Files"):
        assert tag("cat", name="a.CR2").withheld == ["a.CR2"]
    assert (subjects("a.CR2.xmp"), Path("a.xmp").exists()) == (["cat"], False)
    assert tag_sidecars(of("cat", name="a.CR2"), unedited=True).withheld == []
    assert subjects("a.xmp") == ["cat"]


@pytest.mark.parametrize("way", ["My.photoslibrary/originals/1", "link"])
def test_nothing_is_written_in_a_photos_library(way):
    (inner := Path("My.photoslibrary/originals/1")).mkdir(parents=True)
    shutil.copy("a.jpg", inner)
    if way == "link":
        Path(way).symlink_to(inner)
    with pytest.raises(ShotfitError, match=r"My\.photoslibrary belongs to a photo program"):
        tag("cat", name=f"{way}/a.jpg")
    with pytest.warns(ShotfitWarning, match="nothing is written in it"):
        done = tag_sidecars(of("cat") + of("cat", name=f"{way}/a.jpg"))
    assert (done.tagged, list(done.failed)) == (1, [f"{way}/a.jpg"])
    assert list(inner.iterdir()) == [inner / "a.jpg"]


def test_what_cannot_be_written_is_named_with_its_cause(monkeypatch):
    def open_elsewhere(draft, target):
        if target.name == "a.jpg.xmp":
            raise PermissionError(13, "Access is denied")
        draft.rename(target)

    shutil.copy("a.jpg", long := "n" * 250 + ".jpg")
    shutil.copy("a.jpg", "big.jpg")
    with Path("big.jpg.xmp").open("wb") as file:
        file.truncate(50_000_000)
    shutil.copy("a.jpg", "cloud.jpg")
    Path(".cloud.jpg.xmp.icloud").touch()
    Image.new("RGB", (8, 8)).save("cut.jpg", xmp=packet("")[:-9])
    monkeypatch.setattr(Path, "replace", open_elsewhere)
    causes = {"a.jpg": "Close any program", long: "too long", "big.jpg": "32 MB"}
    causes |= {"cloud.jpg": "in the cloud", "cut.jpg": "would hide the metadata"}
    with pytest.warns(ShotfitWarning):
        failed = tag_sidecars([Row(name, "cat", 1, "ok") for name in causes]).failed
    assert [name for name, cause in causes.items() if cause not in failed[name]] == []


def test_tagging_reports_progress_and_can_be_stopped():
    def stop(*step):
        raise KeyboardInterrupt(step)

    shutil.copy("a.jpg", "b.jpg")
    with pytest.raises(KeyboardInterrupt, match=r"\(1, 2\)"):
        tag_sidecars(of("cat") + of("cat", name="b.jpg"), progress=stop)
    assert names() == ["a.jpg", "a.jpg.xmp", "b.jpg"]


def test_the_owners_keywords_are_read_as_hierarchies_each_once():
    flat = listed("d:subject", "Places", "France", "Paris", "sun", "Bob")
    trees = listed("lr:hierarchicalSubject", "Places|France|Paris", "Places")
    trees += listed("dk:TagsList", "People/Bob", "Places/France/Paris", kind="Seq")
    Image.new("RGB", (8, 8)).save("a.jpg", xmp=packet(flat + trees))
    assert read_keywords(["a.jpg"]) == {"a.jpg": ("Places|France|Paris", "People|Bob", "sun")}
    Path("a.xmp").write_bytes(packet(listed("d:subject", "only this")))
    assert read_keywords(["a.jpg"]) == {"a.jpg": ("only this",)}
    Path("a.xmp").write_text("notes")
    with pytest.warns(ShotfitWarning, match="Cannot read the keywords of 'a.jpg'"):
        assert read_keywords(["a.jpg"]) == {}


def test_labels_that_a_person_gave_come_back_in_their_own_field():
    known = {name: of(word, status="known") for name, word in [("motif", "bird"), ("age", "old")]}
    tag_sidecars(known | {"label": of("cat")})
    assert read_keywords(["a.jpg"]) == {"a.jpg": ("age|old", "motif|bird")}
    assert read_keywords(["a.jpg"], field="motif") == {"a.jpg": ("bird",)}


def test_a_guess_is_no_label_however_programs_pass_it_on(exiftool):
    tag_sidecars(of("Paris, France"), field="place")
    earlier = listed("lr:hierarchicalSubject", "place|Paris", "France", "mine")
    earlier += listed("d:subject", "place", "Paris", "France", "mine")
    Path("a_01.jpg.xmp").write_bytes(packet(earlier))  # as darktable writes it from its database
    assert read_keywords(["a.jpg"]) == {"a.jpg": ("mine",)}
    Path("a_01.jpg.xmp").unlink()
    tag_sidecars(of("Rome"), field="place")
    written_back = "-Subject=Paris", "-Subject=place", "-HierarchicalSubject=place|Paris, France"
    exiftool("-overwrite_original", *written_back, "-Subject=mine", "a.jpg.xmp")
    assert read_keywords(["a.jpg"]) == {"a.jpg": ("mine",)}
    Image.new("RGB", (8, 8)).save("export.jpg", xmp=Path("a.jpg.xmp").read_bytes())
    assert read_keywords(["export.jpg"]) == {"export.jpg": ("mine",)}


def test_a_further_edit_that_has_our_keyword_but_no_record_is_corrected_too():
    tag("cat")
    Path("a_01.jpg.xmp").write_bytes(packet(listed("d:subject", "cat", "mine")))
    tag("dog")
    assert subjects("a_01.jpg.xmp") == ["mine", "dog"]
