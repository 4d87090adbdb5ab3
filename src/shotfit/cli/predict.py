"""shotfit predict"""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shotfit.cli import flags
from shotfit.cli.output import complain, finish, tally
from shotfit.cli.steps import print_next
from shotfit.common.defaults import MIN_CONFIDENCE
from shotfit.common.errors import ShotfitError
from shotfit.common.files import only_writer

if TYPE_CHECKING:
    from shotfit.predictions.rows import Row


def run(
    model: flags.Model,
    inputs: flags.Inputs,
    output: flags.Rows = None,
    classes: flags.Choices = None,
    top: Annotated[int, Option(metavar="K", min=1, help="Give the K likeliest labels.")] = 1,
    min_confidence: flags.MinConfidence = MIN_CONFIDENCE,
    known: flags.Known = None,
    field: flags.Field = None,
    resume: Annotated[bool, Option("--resume", help="Label only what -o still lacks.")] = False,
    adapt: flags.Adapt = None,
    settings: flags.Settings = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps what --adapt has learned between runs.")
    ] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Take images in a random order.")] = False,
    seed: flags.Seed = 0,
    ray: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Share the work on a Ray cluster: local, auto or HOST:PORT."
        ),
    ] = None,
    backbone: flags.BackboneCopy = None,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
    download: flags.Download = False,
) -> None:
    """Label pictures with a saved model.

    Each gets a row with its label, a confidence from 0 to 1, and a status: ok, unsure (the label
    is only a best guess), known (the label is yours) or error (the file could not be read).
    """
    from shotfit.archive.known import check_resumable, check_still_readable, known_rows, with_known
    from shotfit.common.ordering import shuffled
    from shotfit.datasets.sources import find_images
    from shotfit.outputs import check_output
    from shotfit.predictions.checkpoints import check_in_step, write_in_step
    from shotfit.predictions.untouched import earlier_rows
    from shotfit.predictions.writer import open_rows

    read = [model, classes, *inputs, *(known or ())]
    check_output(output, *read, state)
    check_output(state, *read)
    paths = find_images(inputs, download=download)

    with _importing_torch():
        from shotfit.features.cache import FeatureCache
        from shotfit.saving.models import identity
        from shotfit.stream import Stream

    adaptation = flags.open_adaptation(adapt, settings)
    scope = adaptation.scope if adaptation else "image"
    if state and scope != "online":
        raise ShotfitError("--state needs an online adaptation: dynaprompt, tda or online tpt.")
    if (ray or (resume and not state)) and scope != "image":
        flag = "--ray" if ray else "--resume"
        raise ShotfitError(
            f"With {adapt} an image's label depends on the others, so {flag} would not give the "
            f"rows of one unbroken run. Run it again without {flag}."
        )
    # With Ray the device is the workers', and this machine may not have it.
    own_device = "cpu" if ray else device
    predictor = flags.open_model(model, classes, encoding, backbone, own_device, precision)
    multi_label, reading = predictor.multi_label, (images, columns, encoding, inputs, not no_cache)
    labelled = flags.read_known(known, *reading, multi_label, field, predictor.labels)
    earlier = earlier_rows(output, encoding)
    given = known_rows(paths, earlier, labelled, predictor.classes, not no_cache, multi_label)
    made_by = identity(predictor, min_confidence, adaptation)
    top = min(top, len(predictor.classes) + multi_label)
    if not no_cache:
        parts = predictor.encoder(None).encoding.parts("plain", predictor.model.taps)
        FeatureCache().note_model(made_by, parts)
    statuses: Counter[str] = Counter()

    with ExitStack() as stack:
        if state:
            stack.enter_context(only_writer(state))
        saved = state if state and state.exists() else None
        stream = Stream(predictor, adaptation, state=saved, cache=not no_cache, progress=True)
        writer = stack.enter_context(
            open_rows(output, model=made_by, top=top, resume=resume, multi_label=multi_label)
        )
        if state:
            check_in_step(writer.done, state)
        writer.done.update(paths, not no_cache)
        check_resumable(given, writer.done)
        failed = list(writer.done.errors(paths))
        for row in failed:
            _unreadable(row)

        order = shuffled(paths, seed) if shuffle else paths
        waiting = [image for image in order if image not in writer.done]
        unknown = [image for image in waiting if image not in given]
        if ray:
            from shotfit.distributed import connect
            from shotfit.distributed.labelling import Labeller, packed

            cluster = stack.enter_context(connect(ray))
            labeller = Labeller(
                packed(predictor), adaptation, top, min_confidence, device, precision, not no_cache
            )
            rows = labeller.rows(cluster, unknown)
        else:
            rows = stream.rows(unknown, top, min_confidence)

        def write(row: "Row") -> None:
            writer.write(row)
            statuses[row.status] += 1
            if row.status == "error":
                failed.append(row)
                _unreadable(row)

        rows = with_known(waiting, given, rows)
        if state:
            write_in_step(rows, write, stream.save, state)
        else:
            for row in rows:
                write(row)
        if output:
            check_still_readable(output, failed, encoding)
    if state:
        state.touch()  # Rows that only moved are written after it, and are in step with it.
    if output:
        print(f"Wrote {output}: {tally(statuses) or 'no new images'}.")
        audit = {"learn how right the labels are": ["audit", output, "-o", "sample.csv"]}
        print_next(
            {
                "correct the doubtful ones": ["review", output, "-o", "review.html"],
                **({} if multi_label else audit),
                "copy the pictures into folders": ["sort", output, "-o", "sorted"],
            }
        )
    finish(len(failed))


@contextmanager
def _importing_torch() -> Iterator[None]:
    """Its objects last as long as the process, and each full collection would go through them."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _unreadable(row: "Row") -> None:
    complain(f"Warning: Cannot read {row.path}: {row.error}")
