"""What new predictions must not replace: the user's own labels, and rows that were good."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.labels import is_none_of_these
from shotfit.datasets.classes import Class, match_labels
from shotfit.datasets.dataset import Dataset
from shotfit.images.decoding import name_of
from shotfit.images.fingerprints import fingerprints, follow
from shotfit.images.walking import identities, identity, respelled
from shotfit.predictions.resuming import Done
from shotfit.predictions.rows import Row, one_each
from shotfit.predictions.untouched import earlier_rows
from shotfit.tabular.tables import has_value
from shotfit.tabular.writing import as_file_name


def known_rows(
    images: Sequence[str],
    earlier: Iterable[Row],
    data: Dataset,
    classes: Sequence[Class],
    cache: bool,
    multi_label: bool = False,
) -> dict[str, Row]:
    """A row for each of `images` that the user has labelled: in `data`, or else in `earlier` rows.

    Its label is spelled as in `classes`, if it is there.
    """
    known = one_each(row for row in earlier if row.status == "known" and row.label is not None)
    kept = [
        row
        for row in known
        if all(has_value(str(label)) for label in row.labels)
        and (multi_label or row.keywords is None)
    ]
    places = [respelled(Path(), as_file_name(row.path)) for row in kept]
    pairs = zip(follow(places, [row.fingerprint for row in kept], images, cache), kept, strict=True)
    labels = {identity(file): (row.labels, row.reason != "partial") for file, row in pairs if file}
    data = data.as_keywords() if multi_label else data.one_each()
    given = {
        identity(name_of(image)): (data.labels_of(at), data.is_complete(at))
        for at, image in enumerate(data.images)
        if data.labels_of(at) or data.is_complete(at)
    }
    labels |= given
    files = {image: file for image, file in identities(images if labels else ()) if file in labels}
    if missing := [file for file in given if not os.path.lexists(file)]:
        warn(f"--known names images that are not there: {listed(missing)}.")
    if given and given.keys().isdisjoint(files.values()):
        warn("--known labels none of these images. It goes by the file, so a copy does not count.")
    names = list({str(label) for file in files.values() for label in labels[file][0]})
    matches = zip(names, match_labels(names, classes), strict=True)
    spelled = {name: name if at is None else classes[at].label for name, at in matches}

    def row_of(image: str, mark: str) -> Row:
        typed, is_complete = labels[files[image]]
        own = [spelled[str(label)] for label in typed]
        if not multi_label:
            return Row(image, own[0], 1.0, "known", fingerprint=mark)
        keywords = [(label, 1.0) for label in own if not is_none_of_these(label)]
        reason = "" if is_complete else "partial"
        return Row.of_keywords(image, keywords, "known", reason=reason, fingerprint=mark)

    return dict(zip(files, map(row_of, files, fingerprints(files, cache)), strict=True))


def check_still_readable(table: Path, failed: Iterable[Row], encoding: str | None) -> None:
    """Refuse to put errors in place of good rows, unless the files themselves have changed."""
    marks = {identity(row.path): row.fingerprint for row in failed}
    if lost := [
        row.path
        for row in earlier_rows(table if marks else None, encoding)
        if row.status != "error" and marks.get(identity(row.path)) in ("", row.fingerprint)
    ]:
        raise ShotfitError(
            f"{len(lost):,} pictures that have a row in {table} cannot be read now, such as "
            f"{lost[0]}. If their drive has dropped out, connect it and add --resume. Otherwise "
            "write to another file."
        )


def check_resumable(known: Mapping[str, Row], done: Done) -> None:
    if stale := [
        path for path, row in known.items() if path in done and not done.knows(path, row.label)
    ]:
        raise ShotfitError(
            f"Cannot resume: the rows of {listed(stale)} were written without the labels that "
            "you have given them since. Run it again without --resume."
        )


def with_known(
    images: Iterable[str], known: Mapping[str, Row], others: Iterable[Row]
) -> Iterator[Row]:
    """A row for each image in turn. `others` are the rows of those that are not known."""
    predicted = iter(others)
    for image in images:
        yield known[image] if image in known else next(predicted)
    yield from predicted  # none is left, but a progress bar must see its end
