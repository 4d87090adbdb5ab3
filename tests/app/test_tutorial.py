"""The tutorial, followed in a browser on tiny pictures."""

import re
from types import SimpleNamespace

import tiny
from tutorial import TUTORIAL, Reader, lay_out, started


def test_the_tutorial_leads_from_a_folder_to_a_tagged_catalogue(enter, siglip, tmp_path):
    truth, screens = lay_out(tiny.write_folder(tmp_path / "classes", shots=90), tmp_path), []
    with started(tmp_path, "--backbone", siglip) as printed:
        page = enter(SimpleNamespace(address=printed[0]))
        reader = Reader(page, truth, tmp_path, lambda _: screens.append(page.content()))
        sentence, (header, *rows) = reader.follow(search="red")

    assert printed[1].endswith("archive.shotfit-project.")
    assert printed[1].partition(" in /")[0] in TUTORIAL
    assert printed[2] in TUTORIAL
    bold = [" ".join(name.split()) for name in re.findall(r"\*\*(.*?)\*\*", TUTORIAL, re.S)]
    assert len(bold) > 10
    assert [name for name in bold if name not in "".join(screens)] == []
    assert re.search(re.sub(r"\d+", r"\\d+", re.escape(sentence)), TUTORIAL.replace("\n> ", " "))
    assert f"| {' | '.join(header)} |" in TUTORIAL
    assert {file: label for file, _, label, *_ in rows} == truth
    assert {f.name: f.parent.name for f in tmp_path.glob("archive sorted/*/*")} == truth
    assert {f.stem for f in tmp_path.glob("archive/*.xmp")} == set(truth)
