from pathlib import Path

import pytest
from browsing import glance


@pytest.fixture
def review(run, visit, predicted):
    """Opens the page of these rows, as the command named by `stamp` would have written them."""

    def review(rows, stamp="", *flags):
        header, *lines = Path(predicted(rows)).read_text("utf-8").splitlines()
        stamped = [f"{header},model", *(f"{line},{stamp}" for line in lines)]
        Path("labels.csv").write_text("\n".join(stamped), "utf-8")
        run("review", "labels.csv", "-o", "review.html", *flags)
        glance(page := visit("review.html"))
        return page

    return review
