"""Record a tiny project in a new format version: python tests/record_project.py"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import tiny
from sitting import answer, colour, contents, files, opened, write_archive

from shotfit.datasets.projects import FORMAT


def keywords(path):
    return {"red": ["red", "Mood|warm"], "green": ["green"], "blue": []}[colour(path)]


saved = Path(__file__).parent / "saved" / f"project-{FORMAT}"
saved.mkdir()  # a released format is never recorded again
with tempfile.TemporaryDirectory() as scratch:
    archive = write_archive(Path(scratch, "archive"), each=12)
    with opened(archive, tiny.write_siglip(Path(scratch, "siglip")), user="owner") as project:
        fields = {project.field(): colour, project.field("topics", multiple=True): keywords}
        for field, truth in fields.items():
            field.label({path: truth(path) for path in [*files(field).values()][::3]})
            assert answer(field.check(0.5), truth).passed
        with field.edit() as draft:
            draft.add_classes(["never asked"])
        field.save_table(table := saved / "topics.csv")
        table.write_bytes(table.read_bytes().replace(os.fsencode(scratch + os.sep), b""))
        expected = contents(project)
    shutil.copytree(archive, saved / "archive")
    shutil.copy(project.path, saved)
(saved / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
