"""shotfit sort"""

from pathlib import Path
from typing import Annotated

from typer import Option

from shotfit.cli import flags
from shotfit.cli.output import finish, print_line, print_table, tally


def run(
    predictions: flags.Predictions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to fill, or to update.")
    ],
    link: Annotated[bool, Option("--link", help="Make links, which take no room.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say where each image would go, and write nothing.")
    ] = False,
    field: Annotated[
        str, Option(metavar="NAME", help="The field that you tag these labels as.")
    ] = "label",
    images: flags.Images = None,
    encoding: flags.Encoding = None,
) -> None:
    """Copy pictures into a folder for each class.

    Those that the model is unsure of go into a folder called unsure. The originals stay as they
    are. Run it again after corrections or an interruption, to bring the folder up to date.
    """
    from shotfit.archive.predictions import open_predictions
    from shotfit.archive.sorting import sort_images
    from shotfit.common.progress import counting
    from shotfit.images.walking import common_folders, identity

    opened = open_predictions(predictions, images, encoding)
    # Whole paths do not show which folders were predicted. The table may lie beside several.
    table = predictions.absolute().parent
    is_beside = all(table in Path(file).parents[1:] for file in opened.files.values())
    archive = common_folders(opened.files.values(), [Path(), *[table] * is_beside])
    with counting("Sorting") as progress:
        result = sort_images(
            [row for row in opened.every_row if row.path in opened.files],
            output,
            files=opened.files,
            archive=archive,
            field=field,
            link=link,
            dry_run=dry_run,
            progress=progress,
        )

    pictures, companions = result.pictures, result.companions
    pictures["unreadable"] += len(result.errors) + len(opened.changed)
    if dry_run:
        for (path, original, place, _), outcome in sorted(result.outcomes.items()):
            if outcome in ("filed", "moved"):
                has_moved = identity(path) != identity(str(original))
                print_line(f"{original if has_moved else path} -> {output / place}")
        for place in result.removed:
            print_line(f"{output / place} would be removed")

    print_table(sorted(result.folders.items()), header=("Folder", "Images"))
    print(f"\n{'Would sort' if dry_run else 'Sorted'} into {output}: {tally(pictures)}.")
    if companions:
        print(f"Their sidecars, RAW twins and movies: {tally(companions)}.")
    if result.removed:
        print(f"Copies that the labels no longer ask for: {len(result.removed):,} removed.")
    if dry_run:
        print("To do it, run this again without --dry-run.")
    finish(pictures["unreadable"] + companions["unreadable"])
