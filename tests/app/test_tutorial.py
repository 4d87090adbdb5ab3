"""The tutorial, followed in a browser on tiny pictures."""

import re

import tiny
from tutorial import FIELDS, TUTORIAL, Reader

OTHERS = {"red": ("dry", ["sand"]), "green": ("dry", ["trees"]), "blue": ("wet", ["sand", "sea"])}


def test_the_tutorial_leads_from_a_folder_to_a_tagged_catalogue(home, enter, tmp_path):
    files = tiny.write_folder(tmp_path / "classes", shots=90).glob("*/*")
    answers, screens = {f: (f.parent.name, *OTHERS[f.parent.name]) for f in files}, []
    page = enter(home)
    reader = Reader(page, answers, tmp_path, lambda _: screens.append(page.content()), FIELDS[:1])
    rows = reader.follow()

    bold = [" ".join(name.split()) for name in re.findall(r"\*\*(.*?)\*\*", TUTORIAL, re.S)]
    assert len(bold) > 20
    assert [name for name in bold if f">{name}<" not in "".join(screens)] == []
    promise = re.sub(r"\d+", r"\\d+", re.escape(reader.promises[FIELDS[0]]))
    assert re.search(promise, TUTORIAL.replace("\n> ", " "))
    assert {*re.findall(r"`(land use .*?)`", TUTORIAL)} < {*rows[0]}
    assert {row["land use (shotfit status)"] for row in rows} == {"known", "ok"}

    classes = {file: own[FIELDS[0]] for file, own in reader.truth.items()}
    for field in FIELDS[:2]:
        found = {row["file"]: row[f"{field} (shotfit label)"] for row in rows}
        assert found == {file: own[field] for file, own in reader.truth.items()}
    keywords = {row["file"]: {*row["features (shotfit label)"].split("; ")} for row in rows}
    assert keywords == {file: {*own["features"]} for file, own in reader.truth.items()}
    assert {f.name: f.parent.name for f in tmp_path.glob("archive by land use/*/*.png")} == classes
    assert {f.stem for f in tmp_path.glob("archive/*.xmp")} == set(classes)
    report = (tmp_path / "archive land use report.html").read_text("utf-8")
    assert "The archivist" in report
    assert "of 270 pictures" in report
