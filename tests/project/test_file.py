"""The project's file: its lock, its backups, its permissions, and failures that lose nothing."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from sitting import known, opened, teach

from shotfit import Project, ShotfitError, ShotfitWarning
from shotfit.datasets.projects import backups, is_project
from shotfit.datasets.sources import read_dataset
from shotfit.project import database

A, B = "blue-0000.png", "blue-0001.png"


@pytest.fixture(autouse=True)
def _in_the_archive(small, monkeypatch):
    monkeypatch.chdir(small)


def test_a_second_user_with_another_cache_is_refused_until_the_first_has_closed(few, tmp_path):
    code = "import sys, shotfit; shotfit.Project(sys.argv[1]); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, few.project.path]
    other = {"env": os.environ | {"SHOTFIT_CACHE": str(tmp_path / "other")}, "text": True}
    assert "already open" in subprocess.run(command, capture_output=True, **other).stderr
    few.project.close()
    subprocess.run(command, check=True, **other)
    with pytest.raises(ShotfitError, match="closed"):
        few.label({A: "heron"})


def test_even_where_locks_fail_two_writers_do_not_rename_each_others_classes(
    few, small, siglip, monkeypatch
):
    few.project.update()
    claim = database._claim
    monkeypatch.setattr(database, "_claim", lambda path: claim(path.with_name("another")))
    with opened(small, siglip) as second:
        few.label({A: "heron"})
        second.field().label({B: "wren"})
        assert known(few) == known(second.field()) == {A: "heron", B: "wren"}


def test_a_backup_put_over_an_open_project_is_gone_on_from(few, tmp_path):
    labels = teach(few, each=1)
    shutil.copy(few.project.path, tmp_path / "copy")
    few.label({B: "wren"})
    shutil.copy(tmp_path / "copy", few.project.path)
    assert known(few) == labels
    few.label({B: "owl"})
    assert (known(few), max(few.labels.classes)) == (labels | {B: "owl"}, 5)  # wren's was 4
    assert (few.project.undo(), few.project.undo()) == (
        "Labelled 1 picture “owl”",
        "Labelled 3 pictures",
    )


def test_a_damaged_file_is_left_as_it_is_and_the_last_good_backup_is_offered(small, siglip):
    for number in range(8):
        with opened(small, siglip) as project:
            project.field().label({A: f"class {min(number, 6)}"} if number < 7 else {})
    path, content = project.path, project.path.read_bytes()
    assert len(backups(path)) == 5
    backups(path)[0].write_bytes(content[:-1])
    for spoiled in [
        b"",
        *(content[:-cut] for cut in (1, 100, 4000, 4096, len(content) // 2)),
        content[:8192] + b"\x77" * 9000 + content[17192:],
        b"image,label\n",
        content[:68] + b"else" + content[72:],
    ]:
        path.write_bytes(spoiled)
        for given in None, path:
            with pytest.raises(ShotfitError, match="damaged") as caught:
                opened(small, siglip, given)
        assert path.read_bytes() == spoiled
    path.write_bytes(content[:-100])
    with pytest.raises(ShotfitError, match="cut short"):
        read_dataset(path, "train")
    shutil.copy(re.search("copy (.*) over it", str(caught.value))[1], path)
    with opened(small, siglip) as project:
        assert known(project.field()) == {A: "class 5"}
    path.unlink()
    with pytest.warns(ShotfitWarning, match="earlier one") as told:
        opened(small, siglip).close()
    earlier = Path(re.search("copy (.*) over it", str(told[0].message))[1])
    assert (earlier.is_file(), earlier in backups(path)) == (True, False)  # so never rotated away


def test_a_newer_or_missing_project_is_refused(few, tmp_path):
    content = few.project.path.read_bytes()
    (newer := tmp_path / "newer").write_bytes(content[:60] + (3).to_bytes(4) + content[64:])
    for path, message in (newer, "newer shotfit"), (tmp_path / "absent", "no project"):
        with pytest.raises(ShotfitError, match=message):
            Project(path)
    others = [tmp_path, tmp_path / "absent", A, "a\0"]
    assert (is_project(newer), any(map(is_project, others))) == (True, False)


def test_a_full_disk_loses_nothing_and_the_step_can_be_taken_again(few, monkeypatch):
    few.label({A: "cat"})
    many, connect = [f"class {n}" for n in range(400)], sqlite3.connect

    def without_room(*arguments, **settings):
        (database := connect(*arguments, **settings)).execute("PRAGMA max_page_count = 1")
        return database

    with monkeypatch.context() as disk:
        disk.setattr(sqlite3, "connect", without_room)
        with pytest.raises(ShotfitError, match="disk is full"), few.edit() as draft:
            draft.add_classes(many)
    assert few.classes == ["cat"]
    with few.edit() as draft:
        draft.add_classes(many)
    assert few.classes == ["cat", *many]


def test_a_project_whose_drive_has_gone_is_not_made_anew(few):
    few.project.update()
    away = few.project.path.rename(few.project.path.with_name("away"))
    with pytest.raises(ShotfitError, match="drive connected"):
        few.label({A: "cat"})
    assert not few.project.path.exists()
    away.rename(few.project.path)
    few.label({A: "cat"})
    assert known(few) == {A: "cat"}


@pytest.mark.skipif(os.name == "nt", reason="a new file has its folder's permissions there")
@pytest.mark.parametrize(("archive_mode", "mode"), [(0o700, 0o600), (0o750, 0o640), (0o755, 0o644)])
def test_only_those_who_can_see_the_pictures_can_read_the_project(
    small, siglip, monkeypatch, archive_mode, mode
):
    real, umask = Path.stat, os.umask(0o022)

    def stat(path, **settings):  # pytest's own folders are private
        facts = real(path, **settings)
        return os.stat_result((facts[0] | 0o55, *facts[1:])) if path in small.parents else facts

    monkeypatch.setattr(Path, "stat", stat)
    (small / A).chmod(0o644)
    small.chmod(archive_mode)
    try:
        with opened(small, siglip) as project:
            project.field().label({A: "cat"})
    finally:
        os.umask(umask)
    assert {file.stat().st_mode & 0o777 for file in (project.path, *backups(project.path))} == {
        mode
    }


def test_what_a_kill_leaves_is_cleared_away(few, small, siglip, tmp_path):
    (few.project.database.folder() / "scratch-1").mkdir()
    few.project.close()
    opened(small, siglip).close()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["archive", few.project.path.name]
