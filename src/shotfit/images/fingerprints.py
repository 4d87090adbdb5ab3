"""The short hash by which a table names a picture, and finding that picture once it has moved."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from shotfit.common.files import StrPath
from shotfit.common.streams import batches, prefetched
from shotfit.images.cloud import is_in_cloud
from shotfit.images.identity import picture_hash
from shotfit.images.stamps import AT_ONCE, Hashes, key_of_file, last_paths, look_up, remember
from shotfit.images.walking import common_folders, identities, images_under, starts_of

# The letter keeps a spreadsheet from taking one for a number.
FINGERPRINT = re.compile("p[0-9a-f]{16}")


def as_fingerprint(hashed: str | None) -> str:
    """From a `picture_hash`."""
    return f"p{hashed[:16]}" if hashed else ""


def fingerprints(files: Iterable[str], cache: bool = True) -> list[str]:
    """That of each file, or "" if it cannot be read. The cache spares opening an unchanged one."""
    return [mark for some in batches(files, AT_ONCE) for mark in _fingerprints(some, cache)]


def _fingerprints(files: Sequence[str], cache: bool) -> list[str]:
    keys = list(map(key_of_file, files))
    marks = [known.fingerprint for known in look_up(keys)] if cache else [""] * len(files)
    if new := {at: key for at, key in enumerate(keys) if key and not marks[at]}:
        hashes = prefetched(picture_hash, (files[at] for at in new), 32)
        for at, hashed in zip(new, hashes, strict=True):
            marks[at] = as_fingerprint(hashed)
    if cache:
        remember({key: Hashes(fingerprint=marks[at]) for at, key in new.items() if marks[at]})
    return marks


def last_starts(names: Sequence[str], marks: Sequence[str]) -> list[Path]:
    """The folders from which these relative paths have led to these pictures, the best first."""
    seen = zip(names, last_paths(marks), strict=False)
    starts = starts_of((name, path) for name, paths in seen for path in paths)
    return [start for start, _ in starts.most_common()]


def follow(
    files: Sequence[str], marks: Sequence[str], near: Iterable[StrPath], cache: bool = True
) -> list[str | None]:
    """For each file and the fingerprint that it had, the file that holds that picture now.

    One that has moved is sought among the files and folders `near`. If it is nowhere, it keeps its
    missing file, or gets None if another picture is in that. A file without a fingerprint, or
    one that is in the cloud, is taken at its word.
    """
    found: list[str | None] = list(files)
    marked = {at: file for at, file in enumerate(files) if marks[at]}
    lost: dict[str, list[int]] = defaultdict(list)
    for at, now in zip(list(marked), fingerprints(marked.values(), cache), strict=True):
        if now != marks[at] and (now or not is_in_cloud(marked[at])):
            lost[marks[at]].append(at)
            found[at] = None if now else marked[at]
            del marked[at]
    if not lost:
        return found

    taken = {real for _, real in identities(marked.values())}
    free = {real: file for file, real in identities(_images(near)) if real not in taken}
    # A picture mostly keeps its name, and then no other file need be read.
    names = {Path(files[at]).name for each in lost.values() for at in each}
    namesakes = [file for file in free.values() if Path(file).name in names]
    others = (file for file in free.values() if Path(file).name not in names)
    for some in namesakes, *batches(others, AT_ONCE):
        if not any(lost.values()):
            break
        holders = defaultdict(list)
        for file, mark in zip(some, fingerprints(some, cache), strict=True):
            holders[mark].append(file)
        for mark in holders.keys() & lost.keys():
            for at, file in _paired({at: files[at] for at in lost[mark]}, holders[mark]):
                found[at] = file
                lost[mark].remove(at)
    return found


def around(files: Sequence[str]) -> Iterator[StrPath]:
    """Where a picture is likely to be if it was one of these files, and has been renamed."""
    yield from common_folders(files)
    yield from files


def _images(places: Iterable[StrPath]) -> Iterator[str]:
    for place in places:
        if os.path.isdir(place):  # noqa: PTH112 (pathlib raises on a name that is too long)
            yield from map(str, images_under(Path(place)))
        else:
            yield os.fspath(place)


def _paired(old: Mapping[int, str], new: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Of identical files, each path gets the one whose own path ends most like it."""
    waiting, free = dict(old), dict.fromkeys(new)
    for depth in range(max(len(Path(file).parts) for file in free), -1, -1):
        ends = defaultdict(list)
        for file in reversed(free):
            ends[Path(file).parts[::-1][:depth]].append(file)
        for at, path in list(waiting.items()):
            if files := ends.get(Path(path).parts[::-1][:depth]):
                file = files.pop()
                del waiting[at], free[file]
                yield at, file
