"""shotfit teach"""

import time
import warnings
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import complain
from shotfit.common.defaults import MULTILINGUAL_BACKBONE
from shotfit.common.errors import ShotfitError, ShotfitWarning, Wording

if TYPE_CHECKING:
    from shotfit.app.home import Opening
    from shotfit.app.server import Server

_CLOSING = 30  # seconds that an app which is quitting may still hold its projects


def run(
    folders: Annotated[
        list[str] | None,
        Argument(
            metavar="[DIR]...", help="Folders of pictures. Without any, a page asks for them."
        ),
    ] = None,
    project: Annotated[
        str | None,
        Option(metavar="FILE", help="Keeps your work. By default it lies beside the first folder."),
    ] = None,
    known: flags.Known = None,
    classes: Annotated[
        str | None, Option(metavar="FILE", help="Class names to start with, one a line.")
    ] = None,
    field: Annotated[
        str | None,
        Option(metavar="NAME", help="The field that --known and --classes go into, or make."),
    ] = None,
    multi_label: flags.MultiLabel = False,
    forget: Annotated[
        list[str] | None,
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
    into folders, or put the labels in your catalogue. The pictures stay on this computer. If the
    app is running already, that one is opened.
    """
    from shotfit.app import instance
    from shotfit.app.home import Opening
    from shotfit.app.server import Server

    if (known or classes or field or forget or multi_label) and not (folders or project):
        raise ShotfitError("Give the folder of pictures too, as in: shotfit teach FOLDER")
    opening = Opening(
        folders=folders or [],
        project=project,
        forget=forget or [],
        user=user,
        backbone=backbone,
        device=device,
        precision=precision,
        field=field,
        multi_label=multi_label,
        known=list(map(str, known or ())),
        classes=classes,
        images=str(images) if images else None,
        columns=flags.column_pair(columns),
        encoding=encoding,
    )
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server(port)))
        give_up = time.monotonic() + _CLOSING
        while (running := stack.enter_context(instance.claim(server.address))) and not port:
            if _hand_over(running, opening, no_browser):
                return
            if time.monotonic() > give_up:
                break
            time.sleep(0.5)
        stack.callback(server.close)  # before the claim is given up
        stack.callback(instance.remove_redirects, server.port)
        _serve(server, opening, no_browser)


def _hand_over(running: str, opening: "Opening", no_browser: bool) -> bool:
    from shotfit.app import instance

    if (answer := instance.hand_over(running, opening.anywhere().model_dump())) is None:
        return False
    print(address := running + answer["place"], flush=True)
    for note in answer["notes"]:
        complain(f"Warning: {note}")
    complain(
        "shotfit was running already, at that address. To stop it, press Quit on its home page."
    )
    if not no_browser:
        instance.open_browser(address).join(10)
    return True


def _serve(server: "Server", opening: "Opening", no_browser: bool) -> None:
    from shotfit.app.instance import open_browser

    said = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        """Its user may have no terminal, so the page shows it too."""
        if isinstance(message, ShotfitWarning):
            server.home.note(str(message))
            if str(message) not in said:
                said.add(str(message))
                complain(f"Warning: {message}")

    warnings.simplefilter("always", ShotfitWarning)  # `main` puts both of these back.
    warnings.showwarning = show
    server.home.defaults = opening.model_dump(include={"user", "backbone", "device", "precision"})
    saved = ""
    if opening.folders or opening.project:
        saved = f" Your work is saved in {server.home.open(opening).project.path}."
        del server.home.defaults["backbone"]
    Wording.is_app = True
    print(server.address, flush=True)
    complain(f"Open that address in a browser.{saved}")
    complain("Press Ctrl+C here to stop. To go on later, run the same command again.")
    if not no_browser:
        open_browser(server.address)
    server.run()
