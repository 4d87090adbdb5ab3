"""A project keeps its features, of one kind, and goes on from them while its backbone loads."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import tiny
from sitting import add_comment, colour, known, opened, teach
from support import spy

from shotfit import Project, ShotfitError, ShotfitWarning
from shotfit.app import browsing, views
from shotfit.app.overview import overview
from shotfit.backbones import Backbone, load_backbone
from shotfit.backbones.kernels import best_kernel
from shotfit.features.cache import key_of
from shotfit.features.encoding import Encoding
from shotfit.project.features import Store


@pytest.fixture
def cost(monkeypatch):
    """The precision of each picture that a sitting encodes, with an empty cache."""
    encoded = spy(monkeypatch, Backbone, "encode_images")

    def cost(path, folders=None, **settings):
        encoded.clear()
        with Project(path, folders, device="cpu", **settings) as project:
            project.update()
        shutil.rmtree(os.environ["SHOTFIT_CACHE"])
        return [backbone.precision for backbone, pixels in encoded for _ in pixels]

    return cost


def test_they_go_along_with_it_and_are_made_again_if_left_behind(small, siglip, cost, tmp_path):
    assert len(cost(path := tmp_path / "own", small, backbone=siglip, precision="fp32")) == 12
    (far := tmp_path / "far").mkdir()
    for folder in "archive", "own-files":
        shutil.copytree(tmp_path / folder, far / folder)
    assert cost(shutil.copy(path, far)) == []
    shutil.rmtree(far / "own-files")
    assert len(cost(far / "own")) == 12


def test_it_goes_on_in_its_precision_and_never_mixes_two(
    small, siglip, cost, tmp_path, monkeypatch
):
    path = tmp_path / "own"
    for number, precision in enumerate(["bf16", "fp32"]):  # One of them is not this machine's own.
        assert cost(path, small, backbone=siglip, precision=precision) == [precision] * (
            12 + number
        )
        tiny.picture((9, 9, 9), 90 + number).save(small / f"new-{number}.png")
        assert cost(path) == [precision]
    assert cost(path, precision="bf16") == ["bf16"]

    def without_bf16(name, precision, **settings):
        if precision == "bf16":
            raise ShotfitError("Not here.")
        return load_backbone(name, precision="fp32", **settings)

    monkeypatch.setattr("shotfit.backbones.load_backbone", without_bf16)
    tiny.picture((9, 9, 9), 99).save(small / "last.png")
    assert cost(path) == ["fp32"]
    monkeypatch.setattr("shotfit.backbones.load_backbone", load_backbone)
    assert cost(path) == ["bf16"]


@pytest.mark.skipif(not best_kernel(), reason="needs int8")
def test_a_new_default_leaves_it_in_int8_and_so_does_a_processor_with_bf16(
    siglip, cost, tmp_path, monkeypatch
):
    def newer(name, precision, **settings):
        return load_backbone(name, precision=precision.replace("auto", "int8-merged"), **settings)

    monkeypatch.setattr("shotfit.backbones.load_backbone", newer)
    monkeypatch.setattr("shotfit.backbones.hardware.has_bf16", lambda _: False)
    desk = shutil.copytree(Path(__file__).parents[1] / "saved" / "project-1", tmp_path / "saved")
    path = desk / "archive.shotfit-project"
    assert cost(path, desk / "archive", backbone=siglip) == ["int8"] * 9
    monkeypatch.setattr("shotfit.backbones.hardware.has_bf16", lambda _: True)
    assert cost(path) == []


def test_inside_the_archive_they_are_not_taken_for_its_files(small, siglip):
    with pytest.warns(ShotfitWarning, match="inside"):
        project = opened(small, siglip, small / "own.shotfit-project")
    with project:
        project.update()
        assert [notice.kind for notice in project.notices()] == ["inside"]


def test_rows_of_files_that_have_changed_do_not_pile_up(small, siglip, cost, tmp_path):
    sizes = []
    for words in "ab":
        for file in small.iterdir():
            add_comment(file, words)
        cost(tmp_path / "own", small, backbone=siglip, precision="fp32")
        sizes += [file.stat().st_size for file in tmp_path.glob("own-files/features-*")]
    assert sizes == sizes[:1] * 2


def test_the_index_that_the_last_release_kept_is_taken_over(small, siglip, cost, tmp_path):
    with opened(small, siglip) as project:
        pictures = project.whole().pictures
        rows, encoding = pictures.features(slice(None)).rows, Encoding.of(project.library.backbone)
    shutil.rmtree(cache := os.environ["SHOTFIT_CACHE"])
    name = key_of(repr(encoding.usual_taps).encode(), encoding.part()).hex()[:16]
    (folder := Path(cache, "teach", "0123456789abcdef")).mkdir(parents=True)
    (folder / f"{name}.f16").write_bytes(rows.half().numpy().tobytes()[:-2])
    with closing(sqlite3.connect(folder / f"{name}.sqlite")) as index, index:
        index.execute("CREATE TABLE pictures (digest BLOB PRIMARY KEY, size INT, place INT UNIQUE)")
        index.executemany("INSERT INTO pictures VALUES (?2, 0, ?1)", enumerate(pictures.digests))
    assert len(cost(tmp_path / "new", small, backbone=siglip, precision="fp32")) == 1  # cut short
    with opened(small, siglip, tmp_path / "new") as project:
        assert project.whole().pictures.features(slice(11)).rows.equal(rows[:11])


@pytest.fixture
def _large(monkeypatch):
    monkeypatch.setattr("shotfit.archive.choosing._LARGE", 10)


@pytest.fixture
def starting(archive, siglip, monkeypatch, _large):
    """A sitting of the app whose backbone is still loading, until the block ends."""

    @contextmanager
    def starting():
        is_held, may_go_on, load = threading.Event(), threading.Event(), Store.open
        with monkeypatch.context() as slow, opened(archive, siglip) as project:
            slow.setattr(Store, "open", lambda own: [is_held.set(), may_go_on.wait(), load(own)])
            project.start()
            assert is_held.wait(60)
            try:
                yield project, may_go_on.set
            finally:
                may_go_on.set()

    return starting


def test_the_screens_go_on_from_the_last_sitting_but_no_row_does(starting, archive, siglip, test):
    (archive / "blue-0019.png").rename(away := archive.parent / "away.png")
    shutil.copy(away, archive / "gone.png")
    with opened(archive, siglip) as project:
        field, topics = project.field(), project.field("topics", multiple=True)
        field.take_labels(test)  # which lie outside
        topics.label({archive / "red-0040.png": ["warm"], archive / "blue-0000.png": ["cold"]})
        (archive / "gone.png").unlink()
        project.rows()
        before = [(views.questions(own), own.counts()) for own in (field, topics)]
    with starting() as (project, go_on):
        now = overview(project)
        for own, shown, (cards, counts) in zip(
            project.fields(), now["fields"], before, strict=True
        ):
            assert (shown["is_usable"], shown["has_model"], shown["counts"]) == (True, True, counts)
            assert [card.id for card in views.questions(own)] == [card.id for card in cards]
        field, cards = project.field(), before[0][0]
        assert browsing.browse(field).total == 59
        with field.edit() as draft:
            draft.label({card.id: colour(card.path) for card in cards})
        assert not {card.id for card in views.questions(field)} & {card.id for card in cards}
        with pytest.raises(ShotfitError, match="not been read"):
            field.rows()
        go_on()
        project.worker.wait()
        assert (len(known(field)), len(field.learner.scored.labelled)) == (12, 21)


@pytest.mark.parametrize("change", ["files", "classes", "damage", "small"])
def test_they_wait_if_what_was_stored_no_longer_holds(
    change, starting, archive, siglip, monkeypatch
):
    with opened(archive, siglip) as project:
        teach(field := project.field())
        field.rows()
        if change == "classes":
            with field.edit() as draft:
                draft.remove("red")
    if change == "small":
        monkeypatch.setattr("shotfit.archive.choosing._LARGE", 60)
    if change == "files":
        (archive / "red-0059.png").unlink()
    if change == "damage":
        content = (stored := project.database.side / "guesses-1.npz").read_bytes()
        stored.write_bytes(content[:3000] + bytes([content[3000] ^ 1]) + content[3001:])
    with starting() as (project, _):
        assert not overview(project)["is_usable"]


@pytest.mark.usefixtures("_large")
def test_the_first_screen_needs_no_torch(few):
    teach(few, each=1)
    few.rows()
    few.project.close()
    code = (
        "import sys, shotfit; from shotfit.app import overview, server, views;"
        "shotfit.archive.choosing._LARGE = 10;"
        "field = (project := shotfit.Project(sys.argv[1])).field();"
        "project.library.recall(); field.learner.recall(); overview.overview(project);"
        "print(len(views.questions(field)), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, few.project.path])
    assert printed.split() == [b"9", b"False"]


def test_a_large_archive_has_the_files_looked_at_that_it_offers(field, monkeypatch):
    monkeypatch.setattr("shotfit.project.library._sample", lambda _: ())
    teach(field)
    Path(gone := field.suggest(1)[0].path).unlink()
    assert gone not in [row.path for row in field.suggest(1)]
    Path(gone := field.check(0.5).ask()[0]).unlink()
    assert gone not in field.check().ask()
