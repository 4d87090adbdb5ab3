"""The report that an archive's owner hands to others."""

from pathlib import Path
from typing import TYPE_CHECKING

from shotfit.common.defaults import VERSION
from shotfit.project.colleagues import disagreements
from shotfit.project.findings import KEYWORD_METHOD, METHOD
from shotfit.project.labels import now

if TYPE_CHECKING:
    from shotfit.project.field import Field


def save_report(field: "Field", path: Path) -> None:
    from shotfit.pages.page import check_page, write_printable

    check_page(path)
    facts = {
        "title": field.project.title,
        "summary": field.summary(),
        "unreadable": len(field.project.library.unreadable),
        "disputed": len({own.path for own in disagreements(field)}),
        "method": KEYWORD_METHOD if field.multiple else METHOD,
        "multiple": field.multiple,
        "field": field.name * (len(field.project.fields()) > 1),
        "today": now(),
        "version": VERSION,
    }
    write_printable(path, "promise", facts)
