import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest

from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.predictions.rows import Row, read_rows
from shotfit.predictions.writer import open_rows

ROWS = [
    Row("剪纸/1.jpg", "窗花", 0.75, "ok", alternatives=(("007", 0.25),)),
    Row('=a,"b"\n\r.png', "-x", 0.5, "unsure", alternatives=(("'@y", 0.125),), reason="like none"),
    Row(" c.png", None, None, "error", "the file is empty."),
    Row("'d.png", "+1", 1.0, "known"),
]


@pytest.fixture(params=["p.csv", "p.jsonl"])
def path(request, tmp_path):
    return tmp_path / request.param


def run(path, rows=ROWS, model="m1", top=2, resume=False):
    with open_rows(path, model=model, top=top, resume=resume) as writer:
        for row in rows:
            if row.path not in writer.done:
                writer.write(row)


def interrupted(rows):
    yield from rows
    raise KeyboardInterrupt


def test_rows_come_back_unchanged(path):
    run(path)
    assert list(read_rows(path)) == ROWS


def test_csv_is_safe_to_open_in_excel(tmp_path):
    run(tmp_path / "p.csv", [Row("=1.png", "窗花", 1 / 3, "ok", alternatives=((-1, 0.25),))])
    assert (tmp_path / "p.csv").read_bytes().decode() == (
        "\ufeffpath,label,confidence,status,error,label_2,confidence_2,model,reason,fingerprint,guess\n"
        "'=1.png,窗花,0.333333,ok,,-1,0.25,m1,,,窗花\n"
    )


@pytest.mark.parametrize("sign", "=+-@")
def test_a_name_like_a_formula_stays_text(tmp_path, sign):
    run(tmp_path / "p.csv", rows := [Row(f"{sign}a.png", f"{sign}1", 1.0, "ok")], top=1)
    assert f"\n'{sign}a.png,'{sign}1," in (tmp_path / "p.csv").read_text("utf-8")
    assert list(read_rows(tmp_path / "p.csv")) == rows


def test_json_lines_keep_numbers(tmp_path):
    run(tmp_path / "p.jsonl", [Row("a", np.int64(0), np.float32(0.5), "ok")], top=1)
    record = {
        "path": "a",
        "label": 0,
        "confidence": 0.5,
        "status": "ok",
        "error": "",
        "model": "m1",
        "reason": "",
        "fingerprint": "",
        "guess": 0,
    }
    assert json.loads((tmp_path / "p.jsonl").read_text()) == record
    assert list(read_rows(tmp_path / "p.jsonl")) == [Row("a", 0, 0.5, "ok")]


def test_standard_output(capsys):
    run(None, ROWS[:1], top=1)
    assert capsys.readouterr().out == (
        "path,label,confidence,status,error,model,reason,fingerprint,guess\n"
        "剪纸/1.jpg,窗花,0.75,ok,,m1,,,窗花\n"
    )


def test_rows_that_a_spreadsheet_saved(tmp_path):
    (tmp_path / "p.csv").write_bytes(b"path;label;confidence;status;error\r\na;cat;0,5;ok;\r\n")
    assert list(read_rows(tmp_path / "p.csv")) == [Row("a", "cat", 0.5, "ok")]


def test_each_row_is_written_at_once(path):
    with open_rows(path, model="m1", top=2) as writer:
        writer.write(ROWS[0])
        assert list(read_rows(path)) == ROWS[:1]


def test_resuming_after_a_kill_at_any_byte(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Hundreds of them would be slow.
    run(path)
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        run(path, resume=True)
        assert path.read_bytes() == whole, length


def test_resuming_knows_a_path_however_it_is_spelled(path):
    run(path, [Row(name, "cat", 1.0, "ok") for name in ["./a.png", "\udcff.png"]], resume=True)
    with open_rows(path, model="m1", top=2, resume=True) as writer:
        assert str(Path.cwd() / "a.png") in writer.done
        assert "\udcff.png" in writer.done
        assert "b.png" not in writer.done


@pytest.mark.parametrize(
    ("change", "message"), [({"model": "m2"}, "another model"), ({"top": 1}, "--top")]
)
def test_another_run_is_not_resumed(path, change, message):
    run(path)
    before = path.read_bytes()
    with pytest.raises(ShotfitError, match=message):
        run(path, resume=True, **change)
    assert path.read_bytes() == before


def test_an_audits_table_of_an_earlier_release_is_not_resumed(path):
    run(path, [ROWS[0], Row("b.png", "cat", 0.7, "unsure", reason="not assured")])
    with pytest.raises(ShotfitError, match="an audit wrote it"):
        run(path, resume=True)


@pytest.mark.parametrize("content", [b"my notes", b"image,label\na.png,cat\n", b"\xfe\n"])
def test_a_foreign_file_is_not_resumed(path, content):
    path.write_bytes(content)
    with pytest.raises(ShotfitError, match="Cannot resume"):
        run(path, resume=True)
    assert path.read_bytes() == content


def test_a_stray_quote_does_not_cut_off_the_rows_after_it(tmp_path):
    path = tmp_path / "p.csv"
    run(path, [ROWS[0], ROWS[3]])
    path.write_bytes(path.read_bytes().replace(b"0.75", b'"0.75'))
    with pytest.raises(ShotfitError, match="Cannot resume"):
        run(path, resume=True)


def test_an_earlier_file_survives_until_its_replacement_is_finished(path):
    run(path, ROWS[:1], model="m0")
    earlier = path.read_bytes()
    with pytest.warns(ShotfitWarning, match="unchanged"), pytest.raises(KeyboardInterrupt):
        run(path, interrupted(ROWS[:2]))
    assert path.read_bytes() == earlier
    with open_rows(path, model="m1", top=2, resume=True) as writer:
        assert len(writer.done) == 2
    assert list(read_rows(path)) == ROWS[:2]
    assert list(path.parent.iterdir()) == [path]


def test_a_run_that_fails_at_once_leaves_nothing(path):
    with pytest.raises(KeyboardInterrupt):
        run(path, interrupted([]))
    assert not list(path.parent.iterdir())


def test_a_full_disk_advises_resuming(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ShotfitError, match=r"No space left.*--resume"):
        run(path)


@pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
def test_a_disk_that_fills_in_mid_row_damages_nothing(path):
    resource = pytest.importorskip("resource")
    run(path)
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("earlier")
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - 10, limits[1]))
    try:
        with pytest.raises(ShotfitError, match="--resume"):
            run(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "earlier"
    run(path, resume=True)
    assert path.read_bytes() == whole


@pytest.mark.parametrize(("name", "message"), [("p.xlsx", "jsonl"), ("gone/p.csv", "no folder")])
def test_a_bad_place_is_refused_before_any_row(tmp_path, name, message):
    with pytest.raises(ShotfitError, match=message):
        run(tmp_path / name, interrupted([]))


def test_standard_output_cannot_be_resumed():
    with pytest.raises(ShotfitError, match="-o"):
        run(None, resume=True)
