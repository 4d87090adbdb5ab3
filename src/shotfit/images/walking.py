"""Listing folders the same way on every platform, without junk and without link loops."""

import functools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from shotfit.common.errors import either, in_app, warn
from shotfit.common.files import StrPath
from shotfit.images.cloud import is_in_cloud, real_name
from shotfit.images.formats import has_image_suffix, is_image
from shotfit.images.libraries import lacking_originals, previews_in

# Recycle bins, snapshots and thumbnails. Plain words such as "trash" may be somebody's classes.
_JUNK = re.compile(
    r"__macosx|__pycache__|lost\+found|found\.\d{3}|dfsrprivate"
    r"|system volume information|network trash folder|temporary items|(?-i:RECYCLER)"
    r"|[#@$~_]+(recycle[dr]?|recycle[ ._-]?bin|(recently-)?snapshots?|snapsht)"
    r"|@(eadir|__thumb|tmp|sharebin|sharesnap|transcode|syno\w+|gmt-[\d.-]+)"
    r"|.*\.shotfit-project-files",  # of a project that lies inside its archive
    re.IGNORECASE,
)
# Notes, tables, sidecars and shotfit's own files: nobody expects a row for these.
_NOT_PICTURES = re.compile(
    r"|txt|md|rst|log|db|ini|csv|tsv|xls[xmb]?|ods|jsonl?|xml|ya?ml|toml|html|py|ipynb|xmp|aae"
    r"|shotfit(-project)?|partial|state|sqlite|lock|thm"
)
_MOST_KINDS = 12
# What ExifTool, editors and browsers leave beside a file. Each holds a picture, or part of one.
_BACKUP = re.compile(
    r".*\.[a-z]\w{1,4}(_original|_exiftool_tmp|~|\.~\d+~|\.(bak|orig|old|te?mp|part|crdownload))",
    re.IGNORECASE | re.DOTALL,
)

SORT_RECORD = ".shotfit-sort.csv"  # in each folder that `sort` has filled


def listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """The subfolders and the files of a folder, each sorted by name.

    A cloud drive's placeholder is given as the file that it stands for, which does not exist yet.
    """
    folders, files = _names_in(folder)
    return [folder / name for name in folders], [folder / name for name in files]


def _names_in(folder: Path) -> tuple[list[str], list[str]]:
    try:
        with os.scandir(folder) as scan:
            entries = {real_name(entry.name): _is_folder(entry) for entry in scan}
    except OSError as error:
        warn(f"Skipped the folder {folder}: {error.strerror}.")
        return [], []
    folders: list[str] = []
    files: list[str] = []
    for name in sorted(entries, key=lambda name: (unicodedata.normalize("NFC", name), name)):
        is_backup = not entries[name] and _BACKUP.fullmatch(name)
        if not (name.startswith(".") or _JUNK.fullmatch(name) or is_backup):
            (folders if entries[name] else files).append(name)
    previews = previews_in(folder, folders, files)
    return (
        [name for name in folders if name not in previews],
        [name for name in files if name not in previews],
    )


def files_under(folder: Path, inside: Path | None = None, quietly: bool = False) -> Iterator[Path]:
    """A folder's files, then those of its subfolders. Links never lead back up to `inside`."""
    return (Path(file) for _, files in _walk(folder, inside, quietly) for file in files)


def _walk(folder: Path, inside: Path | None, quietly: bool) -> Iterator[tuple[Path, list[str]]]:
    visited = set()
    pending = [(folder, [inside.resolve()] if inside else [])]
    while pending:
        current, above = pending.pop()
        real = current.resolve()
        if real in visited or any(parent.is_relative_to(real) for parent in above):
            continue
        visited.add(real)
        if current != folder and os.path.lexists(current / SORT_RECORD):
            if not quietly:
                warn(
                    f"Skipped {current}, which 'shotfit sort' filled with copies. To make them "
                    f"part of {folder}, delete its {SORT_RECORD}."
                )
            continue
        folders, files = _names_in(current)
        start = str(current / "_")[:-1]  # as pathlib joins, which is slow for each file
        yield current, [start + name for name in files]
        pending += [(current / name, [*above, real]) for name in reversed(folders)]


def images_under(folder: Path, inside: Path | None = None) -> Iterator[Path]:
    """The pictures that are on the disk. A `Sieve` also tells what was left out."""
    return Sieve().images(files_under(folder, inside))


def common_folders(files: Iterable[str], above: Iterable[Path] = ()) -> list[Path]:
    """The archive, as far as its files show it: the nearest folder that holds them all.

    Where that is the home folder, one of `above`, or holds one of those, it is no archive, and the
    files of each of its subfolders are taken apart.
    """
    too_wide = {_home(), *map(_whole, above)}
    too_wide |= {parent for folder in too_wide for parent in folder.parents}
    groups = defaultdict(list)
    for name in {os.path.dirname(file) for file in files}:  # noqa: PTH120 (far quicker)
        folder = _whole(name)
        within = (each for each in (*folder.parents[-2::-1], folder) if each not in too_wide)
        if top := next(within, None):
            groups[top].append(folder)
    return sorted(Path(os.path.commonpath(folders)) for folders in groups.values())


def short_names(files: Iterable[str], archive: Iterable[str]) -> dict[str, str]:
    """Paths that are fit to show others: from the working folder, or else from the archive."""
    here, archives, names = Path.cwd(), common_folders(archive), {}
    starts = [here] if here.name and here not in _home().parents else []
    for file in files:
        whole = _whole(file)
        above = (folder.parent for folder in archives if whole.is_relative_to(folder))
        start = next(filter(whole.is_relative_to, (*starts, *above)), whole.parent)
        names[file] = whole.relative_to(start).as_posix()
    return names


def starts_of(found: Iterable[tuple[str, str]]) -> Counter[Path]:
    """Of (relative path, file) pairs, how many lead from each folder."""
    pairs = ((PureWindowsPath(name).parts, Path(file).parts) for name, file in found)
    return Counter(Path(*file[: -len(name)]) for name, file in pairs if file[-len(name) :] == name)


def _home() -> Path:
    return _whole(os.path.expanduser("~"))  # noqa: PTH111 (pathlib raises if there is none)


def _whole(path: StrPath) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (pathlib would keep "..")


class Sieve:
    """Keeps the pictures that are on the disk, and counts what else it meets.

    Attributes:
        in_cloud: The pictures that a cloud drive would have to download. None has been opened.
    """

    def __init__(self) -> None:
        self.in_cloud: list[Path] = []
        self._passed_over: Counter[str] = Counter()
        self._lacking: dict[Path, int] = {}

    def under(self, folder: Path, inside: Path | None = None) -> Iterator[Path]:
        """The pictures of a folder at any depth, in the order of `files_under`."""
        return map(Path, self.names_under(folder, inside))

    def names_under(self, folder: Path, inside: Path | None = None) -> Iterator[str]:
        """The same paths as text, which is several times as quick."""
        for current, files in _walk(folder, inside, quietly=False):
            if count := lacking_originals(current):
                self._lacking[current] = count
            yield from filter(self._keeps, files)

    def images(self, files: Iterable[Path]) -> Iterator[Path]:
        return (file for file in files if self._keeps(str(file)))

    def _keeps(self, file: str) -> bool:
        if is_in_cloud(file) and has_image_suffix(file):
            self.in_cloud.append(Path(file))
        elif is_image(file):
            return True
        else:
            self._passed_over[Path(file).suffix.lower()] += 1
        return False

    def summary(self) -> str:
        """Sentences for the user; none if nothing but notes and the like was passed over."""
        lacking = (
            f"{library.name} has only a preview of {count:,} of its items, so they are left out: "
            "in the settings of Photos, under iCloud, choose 'Download Originals to this Mac'."
            for library, count in self._lacking.items()
        )
        return " ".join(filter(None, (self._of_cloud(), *lacking, self._of_other_kinds())))

    def _of_cloud(self) -> str:
        if not (count := len(self.in_cloud)):
            return ""
        first = self.in_cloud[0]
        drive = "a cloud drive" if first.exists() else "iCloud"
        by_hand = (
            "To use them, right-click their folder and choose 'Always keep on this device' or "
            f"'Download Now'{either(', or give predict or search --download', '')}."
        )
        return (
            f"{count:,} {'pictures are' if count > 1 else 'picture is'} in {drive} and not on this "
            f"disk, and so left out ({first}{', and others' * (count > 1)}). "
            + in_app("Press “Fetch them”, in Settings.", by_hand)
        )

    def _of_other_kinds(self) -> str:
        if all(_NOT_PICTURES.fullmatch(suffix[1:]) for suffix in self._passed_over):
            return ""
        kinds = [
            f"{n:,} {kind or 'with no extension'}" for kind, n in self._passed_over.most_common()
        ]
        rest = f", and {len(kinds) - _MOST_KINDS} more kinds" if len(kinds) > _MOST_KINDS else ""
        shown = ", ".join(kinds[:_MOST_KINDS])
        return f"Passed over files that are not read as pictures: {shown}{rest}."


def identity(path: str) -> str:
    """The same for every path and link that leads to one file."""
    try:
        return os.path.normcase(os.path.realpath(path))
    except ValueError:  # A name that this system cannot hold leads to no file.
        return path


def respelled(start: Path, name: str) -> str:
    """As this system has the path, which another may have written with other slashes or accents."""
    slashed = name.replace("\\", "/")
    forms = (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    spellings = [str(start / each) for each in dict.fromkeys((name, slashed, *forms))]
    return next(filter(os.path.lexists, spellings if spellings[1:] else ()), spellings[0])


def identities(files: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each file with its `identity`, following the links of each folder only once."""

    @functools.lru_cache(maxsize=64)
    def of_folder(start: str) -> str:
        return os.path.join(identity(start), "")  # noqa: PTH118 (it is to end in a slash)

    for file in files:
        name = os.path.basename(file)  # noqa: PTH119
        if os.path.islink(file):  # noqa: PTH114 (a Path for each file of an archive costs seconds)
            yield file, identity(file)
        else:
            yield file, of_folder(file.removesuffix(name)) + os.path.normcase(name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that points to itself.
        return False
