"""Finding the same picture in several files: candidates by features first, then their pixels."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor
from torch.nn.functional import normalize

from shotfit.common.errors import UnreadableImageError, warn
from shotfit.common.progress import track
from shotfit.common.streams import prefetched
from shotfit.features.pictures import Pictures
from shotfit.matching.copies import ALIGNED, SKETCH, Comparer
from shotfit.matching.framing import framings, grey_square
from shotfit.matching.neighbours import close_pairs
from shotfit.matching.overlay import outline, overlay

__all__ = ["find_duplicates"]

_CANDIDATES = 4  # for each picture by its features, and as many by its outline
_BATCH = 128
_PROMISING = 0.75  # the correlation of their detail that two sketches need


def find_duplicates(pictures: Pictures, *, progress: bool = False) -> list[list[str]]:
    """The groups of files that show one picture: resized, saved again or scanned again.

    Other pictures of the same subject are not grouped. It reads every file, and takes time in
    proportion to n log n. A file that can no longer be read is passed over, with a warning.

    Args:
        pictures: From `shotfit.features.pictures.Pictures.of(paths, encoder)`.
        progress: Whether to show progress bars on a terminal.

    Returns:
        Two paths or more for each group. Groups and their paths are sorted.
    """
    files = defaultdict(list)
    for path, digest in sorted(zip(pictures.paths, pictures.digests, strict=True)):
        files[digest].append(path)
    identical = list(files.values())
    paths = [names[0] for names in identical]
    groups = DisjointSet(range(len(paths)))

    comparer = Comparer(paths)
    for (a, ours), (b, theirs), warp in _candidates(pictures, paths, progress):
        if not groups.connected(a, b) and comparer.is_copy(a, b, warp, (ours, theirs)):
            groups.merge(a, b)
    found = (sorted(name for at in group for name in identical[at]) for group in groups.subsets())
    return sorted(group for group in found if len(group) > 1)


def _candidates(
    pictures: Pictures, paths: Sequence[str], progress: bool
) -> Iterator[tuple[tuple[int, int], tuple[int, int], Tensor]]:
    """Pairs that pass a first look, each as (place in `paths`, framing), and their warp."""
    owners, sketches = _sketched(paths, progress)
    if len(owners) < 2:
        return
    sketches_of = defaultdict(list)
    for number, (owner, _) in enumerate(owners):
        sketches_of[owner].append(number)

    # Features see past a shift or a crop. Outlines see past the noise that changes a plain
    # picture's features.
    positions = [pictures.positions[path] for path in paths]
    chunks = (positions[at : at + _BATCH] for at in range(0, len(paths), _BATCH))
    features = torch.cat(
        [normalize(pictures.features(chunk, tapped=False).pooled) for chunk in chunks]
    )
    outlines = torch.cat([outline(batch) for batch in sketches.split(_BATCH)])
    pairs = {(a, b) for a, b in close_pairs(outlines, _CANDIDATES).tolist()}
    for first, second in close_pairs(features, _CANDIDATES).tolist():
        pairs.update(itertools.product(sketches_of[first], sketches_of[second]))

    batches = torch.tensor(sorted(pairs)).split(_BATCH)
    for batch in track(batches, "Comparing", len(batches), progress):
        firsts, seconds = sketches[batch.T]
        warps, correlation, *_ = overlay(firsts, seconds, [(16, 6), (SKETCH, 3)])
        is_promising = correlation > _PROMISING
        for (a, b), warp in zip(batch[is_promising].tolist(), warps[is_promising], strict=True):
            yield owners[a], owners[b], warp


def _sketched(paths: Sequence[str], progress: bool) -> tuple[list[tuple[int, int]], Tensor]:
    def sketch(path: str) -> list[Tensor] | UnreadableImageError:
        try:
            return [grey_square(picture, SKETCH) for picture in framings(path, ALIGNED)]
        except UnreadableImageError as error:
            return error

    owners: list[tuple[int, int]] = []
    sketches = torch.empty(2 * len(paths), SKETCH, SKETCH, dtype=torch.float16)
    results = track(prefetched(sketch, paths, 16), "Reading", len(paths), progress)
    for owner, result in enumerate(results):
        if isinstance(result, UnreadableImageError):
            warn(str(result))
            continue
        for framing, pixels in enumerate(result):
            sketches[len(owners)] = pixels
            owners.append((owner, framing))
    return owners, sketches[: len(owners)]
