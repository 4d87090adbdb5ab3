"""A project's own features: of which kind they are, and where they are kept.

They lie beside the project, in a file for each kind, so no fit can mix two kinds, and the cache
holds nothing that a project needs.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.common.files import cannot_write
from shotfit.features.cache import FeatureCache, key_of
from shotfit.features.matrix import Layout, Matrix
from shotfit.project.database import Database

if TYPE_CHECKING:
    from shotfit.backbones import Backbone
    from shotfit.features.encoder import Encoder


class Store:
    """The features of one sitting.

    Attributes:
        matrix: The rows. Until `open` it is None, or the one that `recall` has found.
        encoder: What reads more pictures, once it is open.
    """

    def __init__(
        self, database: Database, backbone: str, device: str | None, precision: str
    ) -> None:
        self.matrix: Matrix | None = None
        self.encoder: Encoder | None = None
        self._database, self._name = database, backbone
        self._device, self._precision = device, precision

    def recall(self) -> Matrix | None:
        """The rows of the last sitting, unless others are asked for. It needs no backbone."""
        settings = self._database.settings
        is_same = self._precision in ("auto", settings.get("precision"))
        if is_same and settings.get("backbone") == self._name and "kind" in settings:
            self._use(settings["kind"], Layout(*settings["layout"]))
        return self.matrix

    def open(self) -> None:
        """Load the backbone. That it gives the recalled kind of features is known only now."""
        from shotfit.features.encoder import Encoder
        from shotfit.features.encoding import Encoding

        (backbone := self._backbone()).keep_each_text()
        encoding = Encoding.of(backbone)
        layout = Layout.of(Encoder(backbone, None, taps := encoding.usual_taps))
        # A sitting on a machine that lacks the project's precision does not change that.
        settings = self._database.settings
        stays = self._precision == "auto" and "kind" in settings
        self._database.set(
            backbone=self._name,
            revision=backbone.revision,
            precision=settings["precision"] if stays else backbone.precision,
            kind=encoding.kind,
            layout=[layout.length, layout.width, list(taps)],
        )
        cache = _OwnFirst(self._use(encoding.kind, layout), encoding.part())
        cache.note_project(self._database.path)
        self.encoder = Encoder(backbone, cache, taps)

    def _backbone(self) -> "Backbone":
        """The same weights as before, whatever the hub has by now, and the same arithmetic."""
        from shotfit.backbones import load_backbone

        settings = self._database.settings
        revision = settings.get("revision") if settings.get("backbone") == self._name else None
        load = partial(load_backbone, self._name, revision=revision, device=self._device)
        usual, had = load(precision=self._precision), settings.get("precision")
        is_format_1 = "kind" not in settings  # which had int8 only where that was faster
        if self._precision == "auto" and had and (usual.is_int8 or not is_format_1):
            with suppress(ShotfitError):  # This machine cannot, and so reads the pictures again.
                return usual if had == usual.precision else load(precision=had)
        return usual

    def _use(self, kind: str, layout: Layout) -> Matrix:
        name = hashlib.sha256(f"{kind} {list(layout.taps)}".encode()).hexdigest()[:16]
        path = self._database.folder() / f"features-{name}.bin"
        if self.matrix is None or self.matrix.path != path:
            try:
                if not path.exists():
                    path.touch(self._database.path.stat().st_mode & 0o666)
            except OSError as error:
                raise cannot_write(path, error) from error
            self.matrix = Matrix(layout, path)
        return self.matrix


class _OwnFirst(FeatureCache):
    """The cache, behind the project's own rows and any that version 0.2 kept for a project.

    So a file that has been moved, copied or touched is hashed, but is not encoded again.
    """

    def __init__(self, matrix: Matrix, encoding: str) -> None:
        super().__init__()
        name = key_of(repr(tuple(matrix.layout.taps)).encode(), encoding).hex()[:16]
        self._matrix, self._indexes = matrix, list(self.path.parent.glob(f"teach/*/{name}.sqlite"))

    def find_parts(
        self, digests: Iterable[bytes], parts: Sequence[str]
    ) -> dict[bytes, list[bytes]]:
        matrix, wanted = self._matrix, set(digests)
        own = [digest for digest in wanted if digest in matrix.places]
        rows = dict(zip(own, matrix.read([matrix.places[digest] for digest in own]), strict=True))
        for index in self._indexes:
            rows |= _from_format_1(index, wanted - rows.keys(), matrix.layout.length)
        found = {digest: [row.astype(np.float32).tobytes()] for digest, row in rows.items()}
        return found | super().find_parts(wanted - rows.keys(), parts)


def _from_format_1(
    index: Path, digests: Iterable[bytes], length: int
) -> dict[bytes, NDArray[np.float16]]:
    """Version 0.2 had a table of each digest's place, and beside it the bare rows."""
    rows, query = {}, "SELECT place FROM pictures WHERE digest = ?"
    with (
        suppress(sqlite3.Error, OSError),  # What cannot be read is encoded again.
        index.with_suffix(".f16").open("rb") as file,
        closing(sqlite3.connect(index)) as table,
    ):
        for digest in digests:
            for (place,) in table.execute(query, (digest,)):
                file.seek(2 * length * place)
                if len(content := file.read(2 * length)) == 2 * length:
                    rows[digest] = np.frombuffer(content, np.float16)
    return rows
