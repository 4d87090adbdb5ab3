"""Whatever happens to a project and its files, it agrees with a plain dictionary.

SHOTFIT_TEST_MINUTES=60 runs it for that long, from the seed SHOTFIT_TEST_SEED.
"""

import copy
import csv
import io
import itertools
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import hypothesis
import pytest
import tiny
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sitting import add_comment, opened, renumber

from shotfit import ShotfitError
from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import tag_sidecars
from shotfit.predictions.rows import read_rows

NAMES = st.sampled_from(["red", "green", "blue", "sea", "窗花"])
ANY = st.integers(0, 999)  # stands for one of whatever there is to choose from
SOME_LABELS = st.dictionaries(ANY, NAMES, min_size=1, max_size=4)


def content(picture, suffix):
    image, file = tiny.picture([*tiny.COLOURS.values()][picture % 3], picture), io.BytesIO()
    image.save(file, {".jpg": "JPEG", ".png": "PNG"}[suffix])
    return file.getvalue()


def one_of(items, number):
    return sorted(items)[number % len(items)]


class Owner(RuleBasedStateMachine):
    """`files` says which picture each file holds, and `past[-1]` is all that has been decided."""

    def __init__(self, backbone):
        super().__init__()
        self.desk, self.backbone = Path(tempfile.mkdtemp()).resolve(), backbone
        self.numbers, self.files, self.table = itertools.count(1), {}, {}
        self.past = [{"classes": {}, "labels": {}, "imported": set(), "said": {}, "rows": {}}]
        self.past[0]["fields"] = {}  # of keywords, by name
        self.future, self.checks = [], 0
        (archive := self.desk / "archive").mkdir()
        self.archive = archive
        for suffix in [".jpg", ".png"] * 5:
            self.write(self.new_name(suffix))
        self.open()
        self.project.update()

    def teardown(self):
        self.project.close()
        shutil.rmtree(self.desk)

    def open(self):
        self.project = opened(self.archive, self.backbone)
        self.field = self.project.field()

    def new_name(self, suffix):
        number = next(self.numbers)
        return f"{'inner/' * (number % 5 == 0)}{number}{suffix}"

    def path(self, name):
        (self.archive / name).parent.mkdir(exist_ok=True)
        return self.archive / name

    def write(self, name):
        self.files[name] = picture = next(self.numbers)
        self.path(name).write_bytes(content(picture, Path(name).suffix))

    # The dictionary

    def draft(self):
        return copy.deepcopy(self.past[-1])

    def keep(self, state, even_if_the_same=False):
        if even_if_the_same or state != self.past[-1]:
            self.past, self.future = [*self.past, state], []

    def class_called(self, state, name, or_formerly=False):
        now = [id for id, names in state["classes"].items() if names[0] == name]
        before = [id for id, names in state["classes"].items() if or_formerly and name in names]
        if not (now or before):
            state["classes"][id := next(self.numbers)] = [name]
            return id
        return max(now or before)

    def labelled(self, labels):
        state = self.draft()
        for file, name in labels.items():
            state["labels"].pop(self.files[file], None)
            state["imported"].discard(self.files[file])
            if name:
                state["labels"][self.files[file]] = self.class_called(state, name)
        return state

    def imported(self, rows):
        """A row that was taken before, for another picture, is out of date."""
        state, labels = self.draft(), {}
        for file, name in rows.items():
            picture, (was, before) = self.files[file], state["rows"].get(file, (None, None))
            if was == picture or before != name or state["said"].get(picture) == name:
                labels[picture], state["rows"][file] = name, (picture, name)
        for picture, name in sorted(labels.items(), key=lambda pair: pair[1]):
            is_open = picture not in state["labels"] or picture in state["imported"]
            if state["said"].get(picture) != name and is_open:
                state["labels"][picture] = self.class_called(state, name, or_formerly=True)
                state["imported"].add(picture)
            state["said"][picture] = name
        return state

    def expected(self, state):
        names = {picture: state["classes"][id][0] for picture, id in state["labels"].items()}
        return {str(self.archive / file): names.get(own) for file, own in self.files.items()}

    def actual(self):
        return {r.path: r.label if r.status == "known" else None for r in self.field.rows()}

    def chosen(self, labels):
        """By file, and with no picture twice."""
        files = {one_of(self.files, number): name for number, name in labels.items()}
        return dict({self.files[file]: (file, name) for file, name in files.items()}.values())

    def give(self, labels, act=None):
        (act or self.field.label)({self.archive / file: name for file, name in labels.items()})
        self.keep(self.labelled(labels), any(labels.values()))

    # Decisions

    @rule(
        labels=st.dictionaries(ANY, NAMES | st.none(), min_size=1, max_size=4), moved=st.booleans()
    )
    def label(self, labels, moved):
        if moved:  # and the project has had no occasion to notice
            self.renumber_files(".png")
        self.give(self.chosen(labels))

    @precondition(lambda self: self.past[-1]["classes"])
    @rule(edit=st.sampled_from(["rename", "merge", "remove"]), one=ANY, other=ANY, name=NAMES)
    def edit_a_class(self, edit, one, other, name):
        classes, labels = (state := self.draft())["classes"], state["labels"]
        one, other = one_of(classes, one), one_of(classes, other)
        arguments = {"rename": [name], "merge": [classes[other][0]], "remove": []}[edit]
        is_taken = any(names[0] == name for id, names in classes.items() if id != one)
        if {"rename": is_taken, "merge": one == other, "remove": False}[edit]:
            with pytest.raises(ShotfitError), self.field.edit() as draft:
                getattr(draft, edit)(classes[one][0], *arguments)
            return
        with self.field.edit() as draft:
            getattr(draft, edit)(classes[one][0], *arguments)
        members = [picture for picture, id in labels.items() if id == one]
        if edit == "rename" and name != classes[one][0]:
            classes[one].insert(0, name)
        elif edit == "merge":
            classes[other] += classes.pop(one)
            labels.update(dict.fromkeys(members, other))
        elif edit == "remove":
            del classes[one]
            state["labels"] = {p: id for p, id in labels.items() if id != one}
            state["imported"] -= set(members)
        self.keep(state)

    @rule(times=st.integers(1, 3))
    def undo(self, times):
        for _ in range(times):
            assert bool(self.project.undo()) == (len(self.past) > 1)
            if len(self.past) > 1:
                self.future.append(self.past.pop())

    @rule()
    def redo(self):
        assert bool(self.project.redo()) == bool(self.future)
        if self.future:
            self.past.append(self.future.pop())

    @precondition(lambda self: len(set(self.expected(self.past[-1]).values()) - {None}) > 1)
    @precondition(lambda self: None in self.expected(self.past[-1]).values())
    @rule(is_agreeing=st.booleans(), most=st.integers(2, 4))
    def check(self, is_agreeing, most):
        try:
            check, self.checks = self.field.check(0.3), self.checks + 1
        except ShotfitError:
            assert not self.field.plans([0.3])  # All are like none of the classes.
            return
        guesses = {row.path: row.label for row in self.field.rows()}
        if paths := check.ask()[:most]:
            names = {path: guesses[path] if is_agreeing else "sea" for path in paths}
            relative = {Path(p).relative_to(self.archive).as_posix(): n for p, n in names.items()}
            self.give(relative, check.answer)

    @rule(edits=SOME_LABELS, again=st.booleans())
    def import_a_table(self, edits, again):
        self.table |= {self.files[file]: name for file, name in self.chosen(edits).items()}
        rows = {file: self.table[own] for file, own in self.files.items() if own in self.table}
        with (table := self.desk / "known.csv").open("w", encoding="utf-8", newline="") as file:
            lines = [(self.archive / name, label) for name, label in rows.items()]
            csv.writer(file).writerows([("image", "label"), *lines])
        self.field.take_labels(table)
        self.keep(self.imported(rows))
        if again and len(set(self.files.values())) == len(self.files):
            self.renumber_files(".png")
            self.field.take_labels(table)
            self.keep(self.imported(rows))

    # Fields of keywords: each has their names, each picture's answers, and which are labelled.

    @rule(edit=st.sampled_from(["add", "add", "rename", "remove"]), one=ANY, name=NAMES)
    def edit_a_field(self, edit, one, name):
        fields = (state := self.draft())["fields"]
        edit, old = (edit, one_of(fields, one)) if fields else ("add", None)
        is_taken = name in fields and (edit == "add" or (edit == "rename" and name != old))
        arguments = {"add": (name, True), "rename": (old, name), "remove": (old,)}[edit]
        refusal = pytest.raises(ShotfitError, match="already") if is_taken else nullcontext()
        with refusal, self.project.edit() as draft:
            getattr(draft, f"{edit}_field")(*arguments)
        if not is_taken:
            own = (set(), {}, set()) if edit == "add" else fields.pop(old)
            fields |= {} if edit == "remove" else {name: own}
            self.keep(state)

    @precondition(lambda self: self.past[-1]["fields"])
    @rule(one=ANY, lists=st.dictionaries(ANY, st.sets(NAMES), min_size=1, max_size=3), name=NAMES)
    def label_two_fields(self, one, lists, name):
        lists = self.chosen(lists)
        state = self.labelled(dict.fromkeys(lists, name))
        keywords, answers, whole = state["fields"][field := one_of(state["fields"], one)]
        self.project.label({self.archive / f: {"label": name, field: lists[f]} for f in lists})
        keywords.update(*lists.values())
        for file, has in lists.items():
            answers[self.files[file]] = {keyword: keyword in has for keyword in keywords}
            whole.add(self.files[file])
        self.keep(state, even_if_the_same=True)

    @precondition(lambda self: self.past[-1]["fields"])
    @rule(one=ANY, said=st.dictionaries(ANY, st.booleans(), min_size=1, max_size=4), name=NAMES)
    def answer_one_keyword(self, one, said, name):
        state, said = self.draft(), self.chosen(said)
        keywords, answers, whole = state["fields"][field := one_of(state["fields"], one)]
        self.project.field(field).answer(name, {self.archive / f: has for f, has in said.items()})
        keywords.add(name)
        for file, has in said.items():
            (own := answers.setdefault(self.files[file], {}))[name] = has
            whole.update([self.files[file]] * (own.keys() == keywords))
        self.keep(state, even_if_the_same=True)

    @precondition(lambda self: any(own[0] for own in self.past[-1]["fields"].values()))
    @rule(one=ANY, old=ANY, into=ANY)
    def merge_or_remove_a_keyword(self, one, old, into):
        fields = (state := self.draft())["fields"]
        field = one_of([name for name in fields if fields[name][0]], one)
        keywords, answers, _ = fields[field]
        old, into = one_of(keywords, old), one_of(keywords, into)
        with self.project.field(field).edit() as draft:
            draft.remove(old) if old == into else draft.merge(old, into)
        keywords.remove(old)
        for own in answers.values():
            if own.pop(old, None) and old != into:
                own[into] = True
        self.keep(state)

    # Files

    @rule(suffix=st.sampled_from([".jpg", ".png"]))
    def renumber_files(self, suffix):
        if len(names := sorted(name for name in self.files if name.endswith(suffix))) > 1:
            renumber([self.archive / name for name in names])
            self.files |= dict(zip([*names[1:], names[0]], map(self.files.get, names), strict=True))

    @rule(file=ANY, change=st.sampled_from(["move", "copy", "comment", "replace", "delete", "add"]))
    def change_a_file(self, file, change):
        old = one_of(self.files, file)
        new = self.new_name(Path(old).suffix)
        if change in ("move", "copy"):
            shutil.copy(self.path(old), self.path(new))
            self.files[new] = self.files[old]
        if change == "move" or (change == "delete" and len(self.files) > 6):
            self.path(old).unlink()
            del self.files[old]
        elif change == "comment":
            add_comment(self.path(old), new)
        elif change in ("replace", "add"):
            self.write(old if change == "replace" else new)
        if change in ("copy", "add"):  # Only this finds files that are simply new.
            self.project.update()

    # Exports

    @rule(unchecked=st.booleans())
    def export_and_take_back(self, unchecked):
        rows, out = self.field.rows(unchecked), self.desk / f"out-{next(self.numbers)}"
        self.field.save_table(table := out.with_suffix(".csv"), unchecked)
        facts = [[(r.path, r.label, r.status) for r in own] for own in (read_rows(table), rows)]
        assert facts[0] == facts[1]
        sort_images(rows, out, archive=[self.archive])
        filed = [(f.parent.name, f.read_bytes()) for f in out.glob("*/*") if f.suffix != ".xmp"]
        folders = [r.label if r.has_class or r.status == "known" else "unsure" for r in rows]
        wanted = [(name, Path(r.path).read_bytes()) for name, r in zip(folders, rows, strict=True)]
        assert sorted(filed) == sorted(wanted)
        tag_sidecars(rows)
        for row in rows:
            sidecar = Path(f"{row.path}.xmp")
            assert sidecar.exists() == row.has_class
            assert not row.has_class or f">{row.label}<" in sidecar.read_text("utf-8")
        # What comes back is only what the owner gave.
        if any(row.label for row in rows):
            self.field.take_labels(table)
            mine = self.expected(self.past[-1])
            names = {file: mine[str(self.archive / file)] for file in self.files}
            self.keep(self.imported({file: name for file, name in names.items() if name}))

    # Sittings

    @rule(how=st.sampled_from(["as it is", "renamed", "copied", "without the cache"]))
    def reopen(self, how):
        self.project.close()
        new = self.desk / f"place {next(self.numbers)}"
        if how == "renamed":
            self.archive = self.archive.rename(self.archive.with_name(new.name))
        elif how == "copied":
            self.archive = shutil.copytree(self.archive, new / self.archive.name)
            shutil.copy(self.project.path, new)
        elif how == "without the cache":
            shutil.rmtree(os.environ["SHOTFIT_CACHE"])
        self.open()

    @rule(labels=SOME_LABELS, statement=st.integers(0, 120), moved=st.booleans())
    def kill(self, labels, statement, moved):
        """The disk is put back as it was at some statement in the midst of labelling."""
        path, disk, count, connect = self.project.path, {}, itertools.count(), sqlite3.connect
        parts = path, Path(f"{path}-journal")

        def note(_):
            if next(count) == statement:
                disk.update({part: part.read_bytes() for part in parts if part.exists()})

        def traced(name, **settings):
            connection = connect(name, **settings)
            connection.set_trace_callback(note if name == path else None)
            return connection

        if moved:
            self.renumber_files(".jpg")
        before = self.past, self.future
        with mock.patch("sqlite3.connect", traced):
            self.give(self.chosen(labels))
        step = self.project.history.neighbours()[0]
        self.project.database._release()
        for part, bytes in disk.items():
            part.write_bytes(bytes)
        self.open()
        if self.project.history.neighbours()[0] != step:
            assert disk, "A step was lost after its call had returned."
            self.past, self.future = before

    @invariant()
    def each_label_is_on_its_picture_and_no_guess_is_one(self):
        state = self.past[-1]
        assert self.actual() == self.expected(state)
        assert sorted(self.field.classes) == sorted(own[0] for own in state["classes"].values())
        fields = {own.name: own.labels for own in self.project.fields()[1:]}
        assert fields.keys() == state["fields"].keys()
        ids = self.project.pictures_at(self.archive / file for file in self.files)
        for name, (keywords, answers, whole) in state["fields"].items():
            labels = fields[name]
            assert {own.label for own in labels.classes.values()} == keywords
            for id, picture in zip(ids, self.files.values(), strict=True):
                said = {labels.name(key): has for key, has in labels.answers(id).items()}
                assert (said, id in labels.taught) == (answers.get(picture, {}), picture in whole)
        assert self.checks or "ok" not in {row.status for row in self.field.rows()}


@pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
def test_a_project_agrees_with_a_dictionary(siglip):
    end = time.monotonic() + 60 * float(os.environ.get("SHOTFIT_TEST_MINUTES", 0))
    for seed in itertools.count(int(os.environ.get("SHOTFIT_TEST_SEED", 0))):
        print(f"SHOTFIT_TEST_SEED={seed}")
        run_state_machine_as_test(
            hypothesis.seed(seed)(lambda: Owner(siglip)),
            settings=hypothesis.settings(
                max_examples=4,
                stateful_step_count=40,
                deadline=None,
                database=None,
                phases=[hypothesis.Phase.generate],  # Shrinking would take hours.
                suppress_health_check=list(hypothesis.HealthCheck),
            ),
        )
        if time.monotonic() > end:
            break
