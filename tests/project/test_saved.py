"""The projects that record_project.py saved open whole. Those of format 1 have their own tests."""

import json
import shutil
from pathlib import Path

import pytest
from sitting import contents, opened

from shotfit.datasets.projects import FORMAT
from shotfit.predictions.rows import read_rows

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_it_has_its_fields_labels_promises_and_history(version, tmp_path, siglip):
    desk = shutil.copytree(SAVED / f"project-{version}", tmp_path / "saved")
    expected = json.loads((desk / "expected.json").read_text("utf-8"))
    with opened(desk / "archive", siglip) as project:
        assert contents(project) == expected
        assert "Added 1 keyword" in project.undo()
    rows = [row for row in read_rows(desk / "topics.csv") if row.status != "unsure"]
    table = {Path(r.path).name: f"{r.status} {r.reason} {sorted(r.labels)}" for r in rows}
    assert table == expected["topics"]["rows"]
