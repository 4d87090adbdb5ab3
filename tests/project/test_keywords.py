"""A field of keywords: what is not asked, its check and promise, and its ways in and out."""

import re
from pathlib import Path

import pytest
from sitting import answer, colour, files, opened

import shotfit
from shotfit import ShotfitError
from shotfit.archive.tagging import tag_sidecars
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset
from shotfit.predictions.rows import read_rows
from shotfit.project import Answered
from shotfit.project.keywords.advice import KeywordPlan

A, B, C, D = "blue-0000.png", "blue-0001.png", "green-0004.png", "red-0008.png"
E = "red-0009.png"
TRUTH = {"red": {"red", "warm"}, "green": {"green", "warm"}, "blue": set()}


def truth(path):
    return TRUTH[colour(path)]


def having(status, field):
    return {Path(r.path).name: set(r.labels) for r in field.rows() if r.status == status}


def said(field, path):
    (picture,) = field.project.pictures_at([path])
    return {field.labels.name(id): has for id, has in field.labels.answers(picture).items()}


@pytest.fixture
def topics(small, siglip, monkeypatch):
    monkeypatch.chdir(small)
    with opened(small, siglip) as project:
        yield project.field("topics", multiple=True)


@pytest.fixture
def taught(archive, siglip):
    with opened(archive, siglip) as project:
        field = project.field("topics", multiple=True)
        field.label({path: truth(path) for path in [*files(field).values()][::4]})
        yield field


def test_has_not_is_kept_apart_from_not_asked(topics, small):
    topics.label({A: ["sea"], B: []})
    topics.answer("Places|France", {C: False, D: True})
    topics.answer("Places | France|Paris", {A: True})
    assert said(topics, A) == {"sea": True, "Places|France": True, "Places|France|Paris": True}
    assert (said(topics, B), said(topics, C)) == ({"sea": False}, {"Places|France": False})
    rows = {Path(row.path).name: (row.status, row.reason) for row in topics.rows()}
    assert [rows[name] for name in (A, B, D)] == [("known", ""), *[("known", "partial")] * 2]
    counts = topics.counts()
    assert (rows[C][0], counts.mine, counts.none_of_these, counts.left) == ("unsure", 1, 1, 10)
    model = topics.learner.whole_model()
    unasked = {model.gallery.pictures.paths[at] for at in topics.unasked(model, 2)}
    assert {file.name for file in small.iterdir() if str(file) not in unasked} == {A, C, D}
    topics.skip([A, D])
    assert (topics.counts().skipped, said(topics, D)) == (1, {"Places|France": True})
    data = read_dataset(topics.project.path, "train")
    assert sorted((len(has), len(asked)) for has, asked, _ in data.keywords) == [
        (0, 1),
        (0, 1),
        (1, 1),
        (3, 3),
    ]
    for labels, message in ({A: "sea"}, "list of keywords"), ({A: ["a; b"]}, "semicolon"):
        with pytest.raises(ShotfitError, match=message):
            topics.label(labels)


def test_a_promise_is_about_the_keywords_given_and_lasts(taught, archive, tmp_path):
    check = answer(taught.check(0.7), lambda path: {*truth(path), "unseen"})
    assured, now = having("ok", taught), taught.summary()
    assert check.passed
    assert all(own <= truth(name) for name, own in assured.items())
    assert set() in assured.values()
    assert now.labels == sum(map(len, assured.values()))
    assert now.missing == pytest.approx(len(assured), rel=0.5)  # Each lacks "unseen".
    assert f"{now.labels} keywords, of which at least 70% are right" in check.sentence
    share, counts = now.missing / (now.missing + now.labels), now.counts
    assert f"{share:.0%} of those that they should have" in check.sentence
    assert check.sentence.endswith("does not cover “unseen”, which came later.")
    assert f"{counts.mine} by you, {counts.none_of_these} with no keyword, and" in check.sentence
    assert {own.label: own.unasked for own in now.findings}["unseen"] == 15 + len(assured)

    red, other = [name for name, own in assured.items() if own == TRUTH["red"]][:2]
    taught.answer("warm", {archive / red: False})
    taught.label({archive / other: ["red"]})
    after = taught.summary()
    assert (after.labels, after.most_wrong) == (now.labels - 3, now.most_wrong - 2)
    assert having("ok", taught)[red] == {"red"}
    assert sum(own.assured for own in after.findings) == after.labels
    taught.answer("red", {archive / red: True})
    before, confirmed = (
        {f.label: f for f in own}["red"] for own in (after.findings, taught.findings())
    )
    assert (confirmed.mine, confirmed.assured) == (before.mine + 1, before.assured - 1)
    with taught.edit() as draft:
        draft.merge("green", "warm")
        draft.rename("red", "红")
    assert set(map(frozenset, having("ok", taught).values())) == {
        frozenset(own) for own in ([], ["红"], ["warm"], ["红", "warm"])
    }
    rows = [(row.path, row.labels, row.status) for row in taught.rows()]
    taught.project.close()
    with opened(archive, None) as project:
        (field := project.field()).save_table(tmp_path / "labels.csv")
        assert [(r.path, r.labels, r.status) for r in read_rows(tmp_path / "labels.csv")] == rows
        field.save_model(tmp_path / "model")
        field.save_report(tmp_path / "report.html")
    assert re.search("at most .* keywords are wrong", (tmp_path / "report.html").read_text("utf-8"))
    assert sorted(shotfit.load(tmp_path / "model").classes_) == ["unseen", "warm", "红"]


def test_a_merge_neither_makes_up_a_correction_nor_forgets_one(taught, archive):
    def merge(old, into):
        with taught.edit() as draft:
            draft.merge(old, into)

    assert answer(taught.check(0.7), truth).passed
    bound, assured = taught.summary().most_wrong, having("ok", taught)
    reds = [name for name in assured if colour(name) == "red"]
    taught.answer("green", {archive / name: False for name in reds})  # which was never guessed
    merge("red", "green")
    assert taught.summary().most_wrong == bound
    taught.project.undo(), taught.project.undo()
    taught.answer("red", {archive / reds[0]: False})
    taught.answer("crimson", {archive / reds[1]: True})
    merge("red", "crimson")
    assert (taught.summary().most_wrong, having("ok", taught)[reds[0]]) == (bound - 1, {"warm"})
    assert said(taught, archive / reds[0]) == {}
    assert "came later" not in taught.summary().sentence
    taught.answer("crimson", {archive / reds[2]: False})
    assert taught.summary().most_wrong == bound - 2
    taught.answer("crimson", {archive / reds[2]: None})
    assert (taught.summary().most_wrong, having("ok", taught)[reds[2]]) == (
        bound - 1,
        {"warm", "crimson"},
    )


def test_the_advice_to_check_says_how_many_keywords_would_be_missing(taught, monkeypatch):
    def planned(model, is_wanted, target):
        return KeywordPlan(
            target, 45, 10, 1.0, True, target, 0.0, {0.95: 0.4, 0.9: 0.2}[target], 45
        )

    monkeypatch.setattr(taught, "_plan", planned)
    monkeypatch.setattr("shotfit.project.advice._LEAST_LABELS", 12)
    assert taught.detailed_advice().sentence.endswith(
        "roughly 40% of those that its pictures should have would be missing. "
        "At 90% that would be 20%."
    )


def test_another_project_gives_its_field_of_the_same_name(topics, small, siglip, tmp_path):
    topics.label({A: ["sea"]})
    topics.project.field("Motifs", multiple=True).label({B: ["bird", "fish"]})
    topics.project.close()
    with opened(small, siglip, tmp_path / "second") as project:
        (motifs := project.field("motifs", multiple=True)).take_labels(topics.project.path)
        assert having("known", motifs) == {B: {"bird", "fish"}}


def test_a_check_fails_on_wrong_keywords_which_no_merge_takes_back(taught):
    check = taught.check(0.8)
    assert taught.wall("warm") == []
    paths = [path for path in check.ask() if truth(path)][:1]
    check.answer({path: {"warm"} if path in paths else truth(path) for path in check.ask()})
    with taught.edit() as draft:
        draft.merge(colour(paths[0]), "warm")
    assert check.progress.answered - check.progress.right == 1
    assert (answer(check, lambda _: []).passed, having("ok", taught)) == (False, {})


def test_the_pictures_own_keywords_are_a_head_start_and_its_guesses_never(topics, small):
    topics.label({A: ["sea"], C: ["field"], D: ["field", "dusk"]})
    tag_sidecars({"topics": topics.rows(unchecked=True)})
    (small / f"{B}.xmp").write_text(
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-'
        'syntax-ns#"><rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject>'
        "<rdf:Bag><rdf:li>boat</rdf:li></rdf:Bag></dc:subject></rdf:Description></rdf:RDF>"
        "</x:xmpmeta>",
        "utf-8",
    )
    found = topics.project.own_keywords()
    assert {Path(image).name for image in found.images} <= {A, B, C, D}
    topics.take_labels(found)
    assert (said(topics, B), topics.counts().left) == ({"boat": True}, 9)


def test_a_catalogue_denies_no_keyword_that_was_not_asked(topics, tmp_path):
    topics.label({A: ["sea"]})
    topics.label({B: ["boat"]})
    topics.project.save_table(table := tmp_path / "all.csv")
    data = read_dataset(
        table, "train", columns=("file", "topics (shotfit label)"), multi_label=True
    )
    denied = [[data.classes[at].label for at in own.asked - own.has] for own in data.keywords]
    assert denied == [[], ["sea"]]


def test_a_table_given_again_brings_only_its_corrections(topics, small):
    def take(*lists):
        return topics.take_labels(Dataset.of_keywords([small / A, small / B, small / C], lists))

    assert take(["sea", "dusk"], ["sea"], ["moss"]).labels == 3
    topics.answer("dusk", {B: False})
    with topics.edit() as draft:
        draft.remove("moss")
    assert take(["sea"], ["sea", "dusk"], ["moss", "sea"]).labels == 2
    assert having("known", topics) == {A: {"sea"}, B: {"sea"}, C: {"sea"}}


def test_a_colleague_is_not_taken_to_deny_a_keyword_that_their_page_lacked(topics, tmp_path):
    topics.label({D: ["sea", "dusk", "sand"]})
    assert topics.save_page(tmp_path / "page.html") == 11
    with topics.edit() as draft:
        draft.add_classes(["moss", "beach"])  # Ana typed "moss" too, after she had answered for C.
        draft.merge("sand", "beach")
        draft.rename("dusk", "evening")
    topics.answer("boat", {A: True})
    topics.answer("sea", {B: False})
    (table := tmp_path / "answers.csv").write_text(
        "path,label,confidence,status,error,model,fingerprint,confidences,not asked,has not\n"
        + "".join(
            f"{row.path},{'sea' if name != E else 'sea; moss'},1,known,,review,{row.fingerprint},,"
            f"{'moss' * (name == C)},dusk; sand\n"
            for row in topics.rows()
            if (name := Path(row.path).name) in (A, B, C, E)
        ),
        "utf-8",
    )
    assert topics.take_answers(table, "Ana") == Answered(taken=3, disagreed=1)
    assert said(topics, C) == {"sea": True, "evening": False}
    assert said(topics, A) == {"sea": True, "evening": False, "moss": False, "boat": True}
    assert [(Path(own.path).name, own.answer) for own in topics.disagreements()] == [(B, "sea")]
    with pytest.raises(ShotfitError, match="Choose its field"):
        topics.project.field("other").take_answers(table, "Ana")


def test_a_model_is_saved_whole_though_a_keyword_goes_during_its_fit(taught, tmp_path, monkeypatch):
    fit = taught.learner.model

    def overtaken(*labels):
        model = fit(*labels)
        with taught.edit() as draft:
            draft.remove("warm")
        return model

    monkeypatch.setattr(taught.learner, "model", overtaken)
    taught.save_model(tmp_path / "model")
    assert sorted(shotfit.load(tmp_path / "model").classes_) == ["green", "red", "warm"]
