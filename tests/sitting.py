"""An archive of coloured pictures, and a user who knows their colours."""

import contextlib
import io
import time
from pathlib import Path

import tiny
from PIL import PngImagePlugin

from shotfit import Project


def write_archive(folder, each=20, seed=0):
    """One flat folder. The files' names are the only record of their classes."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (image, label) in enumerate(zip(*tiny.pictures(each, seed), strict=True)):
        image.save(folder / f"{label}-{seed}{number:03}.png")
    return folder


def colour(path):
    return Path(path).name.partition("-")[0]


def opened(folders, backbone, path=None, **settings):
    return Project(path, folders, backbone=backbone, device="cpu", precision="fp32", **settings)


def files(field):
    """A file of each picture, by id, in order of path."""
    gallery = field.project.whole()
    return dict(sorted(zip(gallery.ids, gallery.pictures.paths, strict=True), key=lambda p: p[1]))


def teach(field, each=4):
    """Label the first few unlabelled pictures of each colour, and return those labels by name."""
    labels = {}
    for picture, path in files(field).items():
        if list(labels.values()).count(colour(path)) < each and picture not in field.labels.labels:
            labels[path] = colour(path)
    field.label(labels)
    if field.project.worker:  # A page opened before there is a model starts with the groups.
        field.learner.model()
    return {Path(path).name: label for path, label in labels.items()}


def answer(check, truth=colour):
    while paths := check.ask():
        check.answer({path: truth(path) for path in paths})
    return check


def having(status, field):
    """The label of each row with this status, by its file's name."""
    return {Path(row.path).name: row.label for row in field.rows() if row.status == status}


def known(field):
    return having("known", field)


def class_id(field, label):
    return next(id for id, own in field.labels.classes.items() if own.label == label)


def add_comment(file, words="seen at dusk"):
    content = file.read_bytes()
    if file.suffix == ".jpg":
        segment = b"\xff\xfe" + (2 + len(words)).to_bytes(2) + words.encode()
        file.write_bytes(content[:2] + segment + content[2:])
    else:
        PngImagePlugin.putchunk(chunk := io.BytesIO(), b"tEXt", b"Comment\0" + words.encode())
        file.write_bytes(content[:33] + chunk.getvalue() + content[33:])  # after the header


def renumber(paths):
    """Each file takes the name of the next."""
    ring = [paths[-1].with_name("spare"), *reversed(paths)]
    for new, old in zip(ring, [*ring[1:], ring[0]], strict=True):
        for _ in range(100):
            with contextlib.suppress(PermissionError):  # Windows, while the file is being read
                old.rename(new)
                break
            time.sleep(0.05)


def contents(project):
    """As JSON, what must outlast a release: each field's classes, labels and promise."""

    def of(field):
        rows = [row for row in field.rows() if row.status != "unsure"]
        promises = field.checks.promises(project.whole())
        return {
            "classes": field.classes,
            "rows": {Path(r.path).name: f"{r.status} {r.reason} {sorted(r.labels)}" for r in rows},
            "most mistakes": [int(promise.most_wrong) for promise in promises],
        }

    return {field.name: of(field) for field in project.fields()}
