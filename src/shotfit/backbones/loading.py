"""From a backbone's name to its checkpoint, in whichever format it has."""

from pathlib import Path

from shotfit.backbones import hub, huggingface, open_clip
from shotfit.backbones.checkpoint import DAMAGE, Checkpoint
from shotfit.common.errors import ShotfitError


def load_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Open a local folder, a hub id, or open_clip:ARCHITECTURE/WEIGHTS."""
    remedy = "Fetch it again."
    try:
        if name.startswith(open_clip.PREFIX):
            if not (published := open_clip.hub_id(name)):
                return open_clip.read_file(name)
            name = published
        if (folder := Path(name).expanduser()).is_dir():
            return _read(str(folder.resolve()), None, folder)
        remedy = f"Delete {hub.cache_folder(name)}, and it will be downloaded again."
        folder = _finished_download(name, revision) or _download(name, revision)
        return _read(name, folder.name, folder)
    except DAMAGE as error:
        raise ShotfitError(
            f"Backbone '{name}' is incomplete or damaged ({error}). {remedy}"
        ) from error


def _is_open_clip(folder: Path) -> bool:
    """Where there are both formats, transformers' is read."""
    return (folder / open_clip.LAYOUT.config).is_file() and not huggingface.describes(folder)


def _read(name: str, revision: str | None, folder: Path) -> Checkpoint:
    return (open_clip.read if _is_open_clip(folder) else huggingface.read)(name, revision, folder)


def _finished_download(name: str, revision: str | None) -> Path | None:
    for folder in hub.cached_copies(name, revision):
        if hub.is_whole(folder, open_clip.LAYOUT if _is_open_clip(folder) else huggingface.LAYOUT):
            return folder
    return None


def _download(name: str, revision: str | None) -> Path:
    folder = hub.download_config(name, revision, huggingface.LAYOUT)
    if folder and huggingface.describes(folder):
        huggingface.checked_config(name, folder)
        hub.download_rest(name, folder.name, huggingface.LAYOUT)
    elif folder := hub.download_config(name, revision, open_clip.LAYOUT):
        open_clip.checked_config(name, folder)
        hub.download_rest(name, folder.name, open_clip.LAYOUT)
    else:
        raise ShotfitError(
            f"Backbone '{name}' has no config.json of transformers, and no open_clip_config.json. "
            "Give a CLIP or SigLIP in one of those formats."
        )
    return folder
