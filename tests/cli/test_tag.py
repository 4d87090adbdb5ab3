import bisect
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from killing import dies

ROWS = [
    ("archive/a.png", "猫", 0.9, "ok"),
    ("archive/b.png", "dog", 0.3, "unsure"),
    ("archive/c.png", "", "", "error"),
]
TABLE = ("--table", "list.csv", "-o", "out.csv")


def test_images_and_encoding_are_the_catalogues(run, predicted):
    Path(predicted(ROWS)).write_text(Path("labels.csv").read_text("utf-8"), "utf-8-sig")
    Path("list.csv").write_text("编号\na\nb\nc\n", "gb18030")
    own = "--images", "archive", "--encoding", "gb18030", "--columns", "编号"
    said = run("tag", "labels.csv", *TABLE, *own, "--xmp").out
    assert "1 rows have a label, 2 have only a status" in said
    assert "1 of 3 pictures have their label" in said
    lines = Path("out.csv").read_text("gb18030").splitlines()
    assert lines[1:] == ["a,猫,0.9,ok,猫", "b,,,unsure,", "c,,,error,"]
    assert [path.name for path in Path("archive").glob("*.xmp")] == ["a.png.xmp"]


def test_refusals(run, predicted):
    Path("list.csv").write_text("image\na\n")
    run("audit", predicted(ROWS), "-o", "sample.csv")
    for arguments, message in [
        (("labels.csv",), "Say where"),
        (("labels.csv", "--table", "list.csv"), "Say where"),
        (("labels.csv", "--table", "list.csv", "-o", "list.csv"), "also reads it"),
        (("labels.csv", "--table", "list.csv", "-o", "out.xlsx"), "End its name in .csv"),
        (("sample.csv", "--xmp"), "for you to look at"),
    ]:
        assert message in run("tag", *arguments, code=2).err
    Path("archive/a.png.xmp").write_text("notes")
    assert "a.png.xmp is left alone" in run("tag", "labels.csv", "--xmp", code=3).err


def files(folder):
    """Without hidden drafts, which a kill may leave."""
    found = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_killed_anywhere_and_run_again_it_loses_and_doubles_nothing(run, predicted, monkeypatch):
    chance, home = random.Random(0), Path.cwd()
    Path("start").mkdir()
    monkeypatch.chdir("start")
    names = [f"archive/{number}.png" for number in range(6)]
    predicted([(name, "old", 0.9, "ok") for name in names[:4]], "old.csv")
    predicted([(name, "new", 0.9, "unsure" if at < 2 else "ok") for at, name in enumerate(names)])
    Path("archive/1.png.xmp").write_text(
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><!-- mine --></r:RDF>'
    )
    shutil.copy("archive/1.png.xmp", "archive/2.xmp")
    Path("list.csv").write_text("image\n" + "\n".join(names))
    run("tag", "old.csv", *TABLE, "--xmp")
    command = ["tag", "labels.csv", *TABLE, "--xmp"]
    assert not dies(shutil.copytree(home / "start", home / "whole"), command, 10**6)
    before, after = files(home / "start"), files(home / "whole")
    assert b"mine" in after["archive/2.xmp"]

    def finishes(calls):
        return not dies(shutil.copytree(home / "start", home / f"{calls}+"), command, calls)

    midway, calls = set(), bisect.bisect_left(range(256), True, key=finishes)
    for trial in range(20):
        folder = shutil.copytree(home / "start", home / str(trial))
        for _ in range(2):
            dies(folder, command, chance.randrange(calls))
            now = files(folder)
            assert all(content in (before.get(n), after.get(n)) for n, content in now.items())
            midway.add(frozenset(now.items()))
        monkeypatch.chdir(folder)
        run(*command)
        assert files(folder) == after
        assert not [*folder.rglob(".*")]
    assert len(midway) > 4  # The kills fell at many stages.


def test_it_never_imports_torch(run, predicted):
    Path("list.csv").write_text("image\na\n")
    command = [sys.executable, "-X", "importtime", "-m", "shotfit", "tag", predicted(ROWS)]
    done = subprocess.run([*command, *TABLE, "--xmp"], capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert {"PIL", "torch"} & imported == {"PIL"}


def test_a_typed_question_mark_is_no_keyword_and_no_folder(run, predicted):
    predicted([("in/a.png", "cat", 0.9, "ok"), ("in/b.png", "?", 1, "known")])
    assert "Skipped '?'" in run("tag", "labels.csv", "--xmp").err
    assert [file.name for file in Path("in").glob("*.xmp")] == ["a.png.xmp"]
    run("sort", "labels.csv", "-o", "sorted")
    assert Path("sorted/unsure/b.png").exists()
