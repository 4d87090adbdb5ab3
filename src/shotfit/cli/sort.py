"""shotfit sort"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from shotfit.cli import flags
from shotfit.cli.output import finish, print_line, print_table, tally


def run(
    predictions: flags.Predictions,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder to fill.")],
    link: Annotated[bool, Option("--link", help="Make links, which take no room.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say where each image would go, and write nothing.")
    ] = False,
    images: flags.Images = None,
    encoding: flags.Encoding = None,
) -> None:
    """Copy pictures into a folder for each class.

    Those that the model is unsure of go into a folder called unsure. The originals stay as they
    are. If it is interrupted, run it again.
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
            link=link,
            dry_run=dry_run,
            progress=progress,
        )

    pictures: Counter[str] = Counter(unreadable=len(result.errors) + len(opened.changed))
    companions: Counter[str] = Counter()
    folders: Counter[str] = Counter()
    for (path, original, place, is_companion), outcome in result.outcomes.items():
        (companions if is_companion else pictures)[outcome] += 1
        folders[place.partition("/")[0]] += outcome != "unreadable" and not is_companion
        if dry_run and outcome == "filed":
            has_moved = identity(path) != identity(str(original))
            print_line(f"{original if has_moved else path} -> {output / place}")

    print_table(sorted(folders.items()), header=("Folder", "Images"))
    print(f"\n{'Would sort' if dry_run else 'Sorted'} into {output}: {tally(pictures)}.")
    if companions:
        print(f"Their sidecars, RAW twins and movies: {tally(companions)}.")
    if dry_run:
        print("To do it, run this again without --dry-run.")
    finish(pictures["unreadable"] + companions["unreadable"])
