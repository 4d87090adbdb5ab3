"""Finding a checkpoint's files: in a local folder, in the download cache, or on the hub."""

import errno
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils.tqdm import tqdm

from shotfit.common.errors import ShotfitError, flag, in_app

_TOKENIZERS = ("tokenizer.json", "spiece.model", "tokenizer.model", "vocab.json")
_SMALL_FILES = ("*.json", "*.model", "merges.txt")
_DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)
_FROM_A_FOLDER = "use a copy of the model: press Settings, then “From a folder”"
_FULL_DISK = ("No space left on device", "not enough space on the disk")

_report: ContextVar[Callable[[int], None]] = ContextVar("report", default=lambda _: None)


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> None:
        super().update(n)
        _report.get()(int(n or 0))


@contextmanager
def reporting_downloads(report: Callable[[int], None]) -> Iterator[None]:
    """Call `report` with the bytes of each part that arrives. A ShotfitError from it cancels."""
    # The hub's native downloader cannot be stopped from Python, so plain HTTP takes its place.
    was_disabled, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    token = _report.set(report)
    try:
        yield
    finally:
        _report.reset(token)
        constants.HF_HUB_DISABLE_XET = was_disabled


@dataclass(frozen=True)
class Layout:
    """The names that one format gives its files."""

    config: str
    weights: tuple[str, ...]  # the preferred one first
    needs_tokenizer: bool = False


def weight_files(folder: Path, layout: Layout) -> list[Path]:
    """The files that should hold the weights, whole or in shards."""
    for name in layout.weights:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = json.loads(index.read_bytes())["weight_map"].values()
            return [folder / shard for shard in sorted(set(shards))]
    raise FileNotFoundError(f"it has no {' or '.join(layout.weights)}")


def has_tokenizer(folder: Path) -> bool:
    return any((folder / file).is_file() for file in _TOKENIZERS)


def is_whole(folder: Path, layout: Layout) -> bool:
    """Whether a download has finished. The hub gives a file its name only once all of it is in."""
    with suppress(FileNotFoundError):
        files = [folder / layout.config, *weight_files(folder, layout)]
        return all(map(Path.is_file, files)) and (
            has_tokenizer(folder) or not layout.needs_tokenizer
        )
    return False


def cache_folder(name: str) -> Path:
    with _explained(name):
        huggingface_hub.hf_hub_url(name, "")  # refuses what cannot be an id
    return Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"))


def cached_copies(name: str, revision: str | None) -> list[Path]:
    """Downloads that may serve, finished or not, found without touching the network.

    One that was fetched by its commit is not listed under any branch, so without a revision the
    main branch's comes first, and then the newest.
    """
    store = cache_folder(name)
    branch = store / "refs" / (revision or "main")
    wanted = (
        store / "snapshots" / (branch.read_text().strip() if branch.is_file() else revision or "")
    )
    if revision:
        return [wanted]
    return sorted(
        store.glob("snapshots/*"), key=lambda copy: (copy != wanted, -copy.stat().st_mtime)
    )


def download_config(name: str, revision: str | None, layout: Layout) -> Path | None:
    """The folder with only the config, so that an unsupported model is refused before its weights.

    None if the repository has no such file.
    """
    with _explained(name), suppress(errors.RemoteEntryNotFoundError):
        return Path(huggingface_hub.hf_hub_download(name, layout.config, revision=revision)).parent
    return None


def download_rest(name: str, revision: str, layout: Layout) -> None:
    with _explained(name):
        files = huggingface_hub.list_repo_files(name, revision=revision)
    small = [file for file in files if any(fnmatch(file, pattern) for pattern in _SMALL_FILES)]
    forms = ([f for f in files if fnmatch(f, w.replace(".", "*."))] for w in layout.weights)
    # The weights come last, so that a folder that has them has everything.
    with _explained(name, has_begun=True):
        for file in *small, *next(filter(None, forms), []):
            huggingface_hub.hf_hub_download(name, file, revision=revision, tqdm_class=_Bar)


def one_file(name: str, file: str) -> Path:
    """From any download that has it, or else from the hub."""
    for copy in cached_copies(name, None):
        if (copy / file).is_file():
            return copy / file
    with _explained(name):
        return Path(huggingface_hub.hf_hub_download(name, file))


def _known_cause(name: str, error: BaseException) -> str | None:
    """Why a download failed and what to do, if the hub refused it or the disk did."""
    chain = list(_chain(error))

    def has(*kinds: type) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    def status(*codes: int) -> bool:
        answers = (link.response for link in chain if isinstance(link, errors.HfHubHTTPError))
        return any(answer.status_code in codes for answer in answers)

    model = in_app("the model", f"backbone '{name}'")
    elsewhere = in_app(_FROM_A_FOLDER, "set HF_HOME to a folder on another disk")
    if has(errors.GatedRepoError):  # a kind of RepositoryNotFoundError
        return (
            f"Backbone '{name}' is gated. Accept its terms on its page of the hub, then sign in "
            "with 'hf auth login' or set HF_TOKEN."
        )
    if has(errors.HFValidationError, errors.RepositoryNotFoundError):
        return (
            f"Backbone '{name}' is neither a local folder nor a model that the hub offers you. "
            "Check the spelling; an id looks like google/siglip-base-patch16-224. For a private "
            "model, sign in with 'hf auth login'."
        )
    if has(errors.RevisionNotFoundError):
        return (
            f"The hub no longer has the wanted revision of backbone '{name}'. Give a copy of it "
            f"as {flag('backbone')}."
        )
    if any(map(_is_full_disk, chain)):
        return (
            f"Cannot download {model}: the disk that holds {constants.HF_HUB_CACHE} is "
            f"full. Free some space, or {elsewhere}."
        )
    if any(isinstance(link, OSError) and link.filename and link.errno in _DENIED for link in chain):
        return (
            f"Cannot download {model}: {constants.HF_HUB_CACHE} cannot be written to. "
            f"Change its permissions, or {elsewhere}."
        )
    if has(errors.OfflineModeIsEnabled):
        return (
            f"Backbone '{name}' is not downloaded, and HF_HUB_OFFLINE forbids fetching it. Unset "
            f"that, {_other_sources()}"
        )
    if status(401, 403):
        return (
            f"Cannot download {model}: the hub, or a proxy, refuses access. "
            + in_app("Try again on another network", "Sign in again with 'hf auth login'")
            + f", {_other_sources()}"
        )
    if status(429, *range(500, 600)):
        return (
            f"Cannot download {model}: the hub is busy or failing. Try again later, "
            f"{_other_sources()}"
        )
    return None


@contextmanager
def _explained(name: str, *, has_begun: bool = False) -> Iterator[None]:
    try:
        yield
    except ShotfitError:
        raise
    except Exception as error:  # the HTTP client's own errors share no base with the hub's
        lost = (
            f"The download of the pretrained model '{name}' was cut off, and no part of it will "
            "be used. Check the network and try again"
            if has_begun
            else f"The pretrained model '{name}' has yet to be downloaded, and the Hugging Face "
            f"hub cannot be reached. Connect to the network{in_app(' and try again', '')}"
        )
        raise ShotfitError(_known_cause(name, error) or f"{lost}, {_other_sources()}") from error


def _other_sources() -> str:
    mirror = f"set HF_ENDPOINT to a mirror, or give a local folder as {flag('backbone')}."
    return in_app(f"or {_FROM_A_FOLDER}.", mirror)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it: the hub wraps most in one that says only 'not found'."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_full_disk(error: BaseException) -> bool:
    """The hub's native downloader gives only the system's words."""
    has_code = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return has_code or any(words in str(error) for words in _FULL_DISK)
