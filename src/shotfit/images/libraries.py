"""The folders in which photo programs keep each photograph beside previews of it."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from shotfit.common.files import StrPath

# Photos, iPhoto, Aperture, Lightroom and Capture One. Only `_ORIGINALS` are their owner's files.
_BUNDLE = re.compile(
    r".+\.((migrated)?(photos?|ap)library|lrlibrary|cocatalog)|iphoto library", re.IGNORECASE
)
_ORIGINALS = {"originals", "masters"}
# A bundle that has lost its extension still has one of these beside its originals.
_DATABASES = (
    "database/Photos.sqlite",
    "database/photos.db",
    "AlbumData.xml",
    "Aperture.aplib",
    "Managed Catalog.mcat",
)
_IMMICH = {"thumbs", "encoded-video", "upload"}
# Where a folder has all of the first names, the second hold only what a program has made.
_LAYOUTS: tuple[tuple[set[str], set[str]], ...] = (
    (_IMMICH, {"thumbs", "encoded-video", "profile"}),
    ({"thumbs", "encoded-video", "library"}, {"thumbs", "encoded-video", "profile"}),  # Immich
    ({"cache", "sidecar", "config"}, {"cache", "sidecar"}),  # PhotoPrism
    ({"original", "square_thumbnails"}, {"fullsize", "thumbnails", "square_thumbnails"}),  # Omeka
    ({"clip", "thmbnl"}, {"thmbnl"}),  # Sony's cards
    ({"files", "files_versions"}, {"files_versions", "files_trashbin"}),  # Nextcloud
    ({"files", "files_trashbin"}, {"files_trashbin"}),
)
# Lightroom, Luminar, Mylio, ACDSee and Nextcloud; Synology's, outside its own folder.
_PREVIEWS = re.compile(
    r".+\.(lrdata|lrcat-data)|previewcache|cachedocuments|generated images\.bundle"
    r"|\[originals\]|appdata_oc[a-z0-9]{10}|syno(photo|file)[_:]thumb_\w+\.\w+",
    re.IGNORECASE,
)
_OMEKA_SIZES = {"large", "medium", "square"}
_THUMBNAILS = re.compile(r"_?(thumb(nail)?s?|previews?)", re.IGNORECASE)
_ASSET = re.compile(r"[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}")  # how Photos names its files


def library_of(path: StrPath) -> Path | None:
    """The library that holds this file, if only its own program may write there."""
    real = Path(os.path.realpath(path))
    return next((at for at in (real, *real.parents) if _is_bundle(at) or _is_immich(at)), None)


def previews_in(folder: Path, folders: Collection[str], files: Collection[str]) -> set[str]:
    """Of the names in a folder, those that hold a program's previews and other renderings."""
    present = {name.lower() for name in folders}
    if _is_bundle(folder, could_be_renamed=bool(present & _ORIGINALS)):
        return {*files, *(name for name in folders if name.lower() not in _ORIGINALS)}
    made = {name for needed, names in _LAYOUTS if needed <= present for name in names}
    if present >= {"original", *_OMEKA_SIZES} and _is_omeka_s(folder):
        made |= _OMEKA_SIZES
    return {
        *filter(_PREVIEWS.fullmatch, (*folders, *files)),
        *(name for name in folders if name.lower() in made),
        *(
            name
            for name in filter(_THUMBNAILS.fullmatch, folders)
            if _mirrors(folder / name, files)
        ),
        *_second_originals(files),
    }


def lacking_originals(folder: Path) -> int:
    """If it is a library of Apple's Photos, how many of its items have only a preview there."""
    if not _is_bundle(folder, could_be_renamed=False):
        return 0
    previews, originals = (
        {found[0] for file in (folder / part).rglob("*") if (found := _ASSET.match(file.name))}
        for part in ("resources/derivatives", "originals")
    )
    return len(previews - originals)


def _is_bundle(folder: Path, could_be_renamed: bool = True) -> bool:
    if _BUNDLE.fullmatch(folder.name):
        return True
    return could_be_renamed and any(os.path.lexists(folder / file) for file in _DATABASES)


def _is_immich(folder: Path) -> bool:
    return all(os.path.lexists(folder / name) for name in _IMMICH)


def _is_omeka_s(folder: Path) -> bool:
    """It gives all sizes of a picture one random name. Classes may be called "large" too."""
    names = (file.name for file in (folder / "large").glob("[0-9a-f]" * 40 + ".jpg"))
    return any(all((folder / size / name).exists() for size in _OMEKA_SIZES) for name in names)


def _mirrors(folder: Path, files: Collection[str]) -> bool:
    """Whether all that it holds is named after these files. Otherwise "thumbs" may be a class."""
    stems = {name.partition(".")[0] for name in files}
    try:
        names = {file.name.partition(".")[0] for file in folder.iterdir()}
    except OSError:
        return False
    return bool(stems) and names - {"", "Thumbs"} <= stems


def _second_originals(files: Collection[str]) -> list[str]:
    """Photos keeps the RAW file of a pair as ASSET_4, beside the JPEG that is ASSET."""
    parts = {name: _ASSET.split(name, 1)[-1] for name in files if _ASSET.match(name)}
    firsts = {name.removesuffix(rest) for name, rest in parts.items() if rest.startswith(".")}
    return [
        name
        for name, rest in parts.items()
        if rest.startswith("_4.") and name.removesuffix(rest) in firsts
    ]
