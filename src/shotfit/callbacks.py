"""What `Classifier.fit` tells a callback, and two callbacks that log it."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath, cannot_write, check_writable
from shotfit.fitting.epoch import Epoch
from shotfit.outputs import check_output, starts_with, write_output
from shotfit.tabular.writing import Csv

__all__ = ["CsvLog", "Epoch", "TensorBoardLog"]


class CsvLog:
    """Keeps a table with a row for each epoch so far. Each new fit replaces it.

    Args:
        path: The file. Its columns are `stage`, `epoch`, `step`, `seconds` and `Epoch.scalars()`.

    Example:
        >>> Classifier(KgCoOp(epochs=5)).fit("labelled/", val="test/", callback=CsvLog("log.csv"))
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        check_output(self.path)
        self._rows: list[dict[str, float]] = []

    def __call__(self, epoch: Epoch) -> None:
        if epoch.stage == epoch.epoch == 1:
            self._rows = []
        place = {key: getattr(epoch, key) for key in ("stage", "epoch", "step", "seconds")}
        self._rows.append(place | epoch.scalars())
        # It is written whole, since a later stage may bring new terms.
        form = Csv(list({column: None for row in self._rows for column in row}))
        is_log = partial(starts_with, Csv(list(place)).header.rstrip())
        write_output(self.path, form.header + b"".join(map(form.encode, self._rows)), is_log)


class TensorBoardLog:
    """Writes `Epoch.scalars()` by step, for `tensorboard --logdir`. It needs that extra.

    Args:
        folder: One run's folder, which is made if need be. A new fit hides the curves in it.

    Example:
        >>> Classifier(KgCoOp(epochs=5)).fit("labelled/", callback=TensorBoardLog("runs/kgcoop"))
    """

    def __init__(self, folder: StrPath) -> None:
        if not find_spec("tensorboard"):
            raise ShotfitError(
                "TensorBoard needs an extra: pip install '.[tensorboard]' in shotfit's folder."
            )
        self.folder = Path(folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder, error) from error
        check_writable(self.folder / "events")
        self._writer: Any = None

    def __call__(self, epoch: Epoch) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if epoch.stage == epoch.epoch == 1:
            if self._writer:
                self._writer.close()
            self._writer = SummaryWriter(self.folder, purge_step=0)
        for name, value in epoch.scalars().items():
            self._writer.add_scalar(name, value, epoch.step)
        self._writer.flush()
        if epoch.epoch == epoch.epochs:
            self._writer.close()  # It opens another file, if a stage follows.
