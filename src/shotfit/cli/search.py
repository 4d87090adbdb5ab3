"""shotfit search"""

import codecs
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import complain, finish
from shotfit.cli.steps import print_next
from shotfit.common.defaults import BACKBONE
from shotfit.common.errors import ShotfitError, warn

if TYPE_CHECKING:
    from shotfit.features.encoder import Encoder
    from shotfit.features.pictures import Pictures


def run(
    folder: Annotated[str, Argument(metavar="DIR", help="A folder to search at any depth.")],
    text: Annotated[
        str | None, Option("--text", metavar="TEXT", help="What the pictures show.")
    ] = None,
    like: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="A picture of that kind. Can be repeated.")
    ] = None,
    duplicates: Annotated[
        bool, Option("--duplicates", help="Find pictures that are there twice, even scanned again.")
    ] = False,
    output: flags.Rows = None,
    top: Annotated[int, Option(metavar="K", min=1, help="How many matches to give.")] = 50,
    backbone: flags.Backbone = BACKBONE,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
    download: flags.Download = False,
) -> None:
    """Find pictures by words or by example, or find copies.

    It needs no labels and no model. Give one of --text, --like and --duplicates.
    """
    from shotfit.datasets.sources import find_images
    from shotfit.outputs import check_output
    from shotfit.predictions.rows import SEARCHED
    from shotfit.predictions.writer import open_rows
    from shotfit.tabular.text import tidy

    text = tidy(text or "")
    if bool(text) + bool(like) + duplicates != 1:
        raise ShotfitError("Give one thing to look for: --text TEXT, --like IMAGE or --duplicates.")
    check_output(output, *(like or ()))
    images = find_images(folder, download=download)
    open_encoder = partial(_open_encoder, backbone, device, precision, no_cache)
    if duplicates:
        _write_duplicates(images, open_encoder, output)
        return

    with open_rows(output, model=SEARCHED) as writer:
        from shotfit.archive.search import file_query, matches, text_query

        encoder = open_encoder()
        query = file_query(encoder, like) if like else text_query(encoder.backbone, text)
        pictures = _pictures(images, encoder)
        rows = matches(pictures, query, f"like {like[0].stem}" if like else text, top)
        for row in rows:
            writer.write(row)
    if output:
        print(f"Wrote {output}: the best {len(rows):,} of {len(images):,} images.")
        print_next({"look at them": ["review", output, "-o", "found.html"]})
    finish(len(pictures.unreadable))


def _write_duplicates(
    images: list[str], open_encoder: Callable[[], "Encoder"], output: Path | None
) -> None:
    from shotfit.outputs import write_output
    from shotfit.predictions.untouched import is_duplicates
    from shotfit.tabular.writing import Csv, format_of

    form = (format_of(output) if output else Csv)(["path", "group"])

    from shotfit.archive.duplicates import find_duplicates

    if not (pictures := _pictures(images, open_encoder())):
        raise ShotfitError("None of the images could be read, so there is nothing to search.")
    groups = find_duplicates(pictures, progress=True)
    content = form.header + b"".join(
        form.encode({"path": path, "group": number})
        for number, group in enumerate(groups, 1)
        for path in group
    )
    copies = sum(map(len, groups))
    summary = f"{copies:,} of {len(images):,} images have a copy, in {len(groups):,} groups."
    if output:
        write_output(output, content, is_duplicates)
        print(f"Wrote {output}: {summary} Nothing was deleted.")
    else:
        sys.stdout.buffer.write(content.removeprefix(codecs.BOM_UTF8))
        sys.stdout.buffer.flush()
        complain(summary)
    finish(len(pictures.unreadable))


def _open_encoder(backbone: str, device: str | None, precision: str, no_cache: bool) -> "Encoder":
    from shotfit.backbones import load_backbone
    from shotfit.features.cache import FeatureCache
    from shotfit.features.encoder import Encoder
    from shotfit.features.encoding import Encoding

    loaded = load_backbone(backbone, device=device, precision=precision)
    # Keeping the default method's layers too spares a later predict from encoding again.
    spare_taps = Encoding.of(loaded).usual_taps
    return Encoder(loaded, None if no_cache else FeatureCache(), spare_taps=spare_taps)


def _pictures(images: list[str], encoder: "Encoder") -> "Pictures":
    from shotfit.features.pictures import Pictures

    pictures = Pictures.of(images, encoder, progress=True)
    for path, reason in pictures.unreadable.items():
        warn(f"Cannot read {path}: {reason}")
    return pictures
