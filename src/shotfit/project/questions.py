"""Which pictures to ask about next, in one field or in all of them at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.predictions.rows import Row
from shotfit.project import rows
from shotfit.project.gallery import Gallery

if TYPE_CHECKING:
    from shotfit.project.field import Field


def askable(field: "Field", gallery: Gallery, or_assured: bool = False) -> NDArray[np.bool_]:
    """The pictures that are left, or else the open check's, or else, if wanted, the assured.

    Confirming those lowers the promise, so no screen deals them out.
    """
    tiers = _tiers(field, gallery)[: 2 + or_assured]
    return next(filter(np.any, tiers), tiers[0])


def suggested(field: "Field", count: int) -> list[str]:
    _check_count(count)

    def choose(gallery: Gallery) -> list[str]:
        changed = gallery.present(field.changed(gallery))[:count]
        settled = np.flatnonzero(~askable(field, gallery, or_assured=True))
        passed = np.append(settled, np.array(changed, np.intp))
        others = field.learner.model().worth_asking(count - len(changed), passed)
        return [gallery.ids[at] for at in changed + others]

    return field.project.checked(choose)


def for_all(fields: Sequence["Field"], count: int) -> list[str]:
    """Each field that has pictures left chooses its share, unlike those that others have chosen."""
    _check_count(count)
    models = [(field, field.learner.model_to_ask_by()) for field in fields]
    wanting = [(own, left) for f, own in models if (left := _tiers(f, own.gallery)[0]).any()]
    shares: list[list[str]] = []
    # A field with few pictures left goes first, so that the others make up for it.
    for turn, (model, is_left) in enumerate(sorted(wanting, key=lambda pair: pair[1].sum())):
        gallery, chosen = model.gallery, [picture for share in shares for picture in share]
        share = int(np.ceil((count - len(chosen)) / (len(wanting) - turn)))
        places = model.worth_asking(share, np.flatnonzero(~is_left), gallery.present(chosen))
        shares.append([gallery.ids[at] for at in places])
    return [share[rank] for rank in range(count) for share in shares if rank < len(share)]


def rows_for(field: "Field", pictures: Sequence[str], keeps_labels: bool = False) -> list[Row]:
    """With the model's guesses, as far as they may be shown."""
    model = field.learner.model()
    gallery, positions = model.gallery, list(map(model.gallery.position, pictures))
    made = rows.decided if keeps_labels else rows.guessed
    labels, looks = field.snapshot(model, positions, model.guesses(positions))
    return [rows.of_file(gallery, look.path, made(labels, look)) for look in looks]


def _tiers(field: "Field", gallery: Gallery) -> list[NDArray[np.bool_]]:
    is_open, checks = gallery.is_inside.copy(), field.checks
    in_cloud = filter(None, field.project.library.in_cloud.values())
    is_open[gallery.present([*field.labels.decided, *checks.awaited(), *in_cloud])] = False
    is_left, is_shown = is_open.copy(), np.ones(len(gallery), bool)
    is_shown[gallery.present(checks.hidden())] = False
    for promise in checks.promises(gallery):
        is_left[promise.positions] = False
    return [is_left & is_shown, is_left, is_open]


def _check_count(count: int) -> None:
    if count < 1:
        raise ShotfitError(f"Cannot suggest {count} pictures. Ask for at least one.")
