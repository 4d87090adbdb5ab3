"""The report that is handed to others."""

from collections import Counter
from datetime import UTC, datetime

import pypdfium2
import pytest
from browsing import texts, violations
from sitting import answer, having, opened, teach, write_archive

from shotfit import ShotfitError, ShotfitWarning

MARKUP = "</td><i>窗花 & co"


@pytest.fixture
def field(tmp_path, siglip, monkeypatch):
    monkeypatch.setenv("SHOTFIT_CACHE", str(tmp_path / "cache"))
    with opened(write_archive(tmp_path / "archive"), siglip, user="Ana <b>") as project:
        teach(project.field())
        yield project.field()


def test_it_says_what_the_rows_hold_on_one_printed_page(field, visit, tmp_path):
    check = answer(field.check(0.8))
    with field.edit() as draft:
        draft.rename("red", MARKUP)
    field.save_report(report := tmp_path / "report.html")
    page = visit(report)
    mine, assured = (Counter(having(status, field).values()) for status in ("known", "ok"))
    promise = " ".join(page.inner_text("#promise").split())
    assert assured.total() > 0
    assert f"{mine.total()} by hand, and {assured.total()} by the model" in promise
    assert "at least 80% are right" in promise
    assert "is at most 10%" in promise
    cells = texts(page, "#classes tbody :is(th, td):nth-child(-n+3)")
    assert cells == [str(x) for c in (MARKUP, "blue", "green") for x in (c, mine[c], assured[c])]
    asked, today = check.progress.answered, datetime.now(UTC).date().isoformat()
    _, who, target, _, right, outcome = (cell.strip() for cell in texts(page, "#checks td"))
    assert (who, target, right) == (f"Ana <b> ({asked})", "80%", f"{asked} of {asked}")
    assert (outcome, today[:4] in page.inner_text("#checks td")) == ("Passed", True)
    assert str(tmp_path) not in report.read_text("utf-8")
    assert violations(page) == []
    assert len(pypdfium2.PdfDocument(page.pdf(format="A4"))) == 1


def test_without_a_check_it_promises_nothing_and_it_replaces_only_a_report(field, tmp_path):
    (report := tmp_path / "report.html").write_text("my own")
    with pytest.warns(ShotfitWarning):
        field.save_report(report)
    field.save_report(report)
    assert [f.read_text("utf-8") for f in tmp_path.glob("*report*") if f != report] == ["my own"]
    assert "nothing is promised" in report.read_text("utf-8")
    assert "the 48 pictures still to do" in report.read_text("utf-8")
    with pytest.raises(ShotfitError, match="End its name in"):
        field.save_report(field.project.path)
