"""shotfit teach"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import complain
from shotfit.common.defaults import MULTILINGUAL_BACKBONE


def run(
    folders: Annotated[
        list[str], Argument(metavar="DIR...", help="Folders of pictures, at any depth.")
    ],
    project: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keeps your work. By default it lies beside the first folder."),
    ] = None,
    known: flags.Known = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="Class names to start with, one a line.")
    ] = None,
    forget: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="A folder to take out of the project. Its labels are kept."),
    ] = None,
    user: Annotated[
        str | None,
        Option(metavar="NAME", help="Your name on labels and reports. By default, your login."),
    ] = None,
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The page's port. By default, any free one."),
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    backbone: Annotated[
        str | None,
        Option(
            metavar="ID",
            help="The pretrained model that reads the pictures. The project remembers it. For "
            f"class names that are not English, give {MULTILINGUAL_BACKBONE}.",
        ),
    ] = None,
    images: flags.Images = None,
    columns: flags.Columns = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
) -> None:
    """Label an archive in your browser, starting from nothing.

    You name a few pictures and correct its guesses, and it labels the rest. Then it can sort them
    into folders, or put the labels in your catalogue. The pictures stay on this computer.
    """
    from shotfit.app.server import Server
    from shotfit.datasets.classes import read_classes
    from shotfit.project import Project

    named = read_classes(classes, encoding) if classes else ()
    labels = flags.read_known(known, images, columns, encoding, folders)
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server(port)))
        opened = Project(
            project, folders, backbone=backbone, device=device, precision=precision, user=user
        )
        field = stack.enter_context(opened).field()
        for folder in forget or ():
            opened.forget(folder)
        print(server.address, flush=True)
        complain(f"Open that address in a browser. Your work is saved in {opened.path}.")
        complain("Press Ctrl+C here to stop. To go on later, run the same command again.")
        if not no_browser:
            server.open_browser(opened)
            stack.callback(server.close)  # first, so that its file goes before the project closes
        opened.start(field, lambda: field.take_labels(labels, named, once=True))
        server.run(field)
