"""The parts of the keyword model, each against a plain way of working it out."""

import numpy as np
import pytest
import torch
from support import close
from torch.nn import functional as F

from shotfit.backbones import load_backbone
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Keywords
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.features.matrix import Layout, Matrix
from shotfit.features.pictures import Pictures
from shotfit.fitting.keywords import learn_keywords
from shotfit.methods import Auto
from shotfit.methods.keywords import Answers, answers, model, ridge
from shotfit.methods.keywords.calibration import Prior, best_lines, calibrate
from shotfit.scoring.keywords import score_keywords

SHARES = np.array([0.4, 0.2, 0.05])


def chance(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def archive(clip):
    """Made-up features in which each keyword is a direction, and the true keywords."""
    backbone, random = load_backbone(str(clip), device="cpu"), np.random.default_rng(0)
    matrix = Matrix(layout := Layout.of(Encoder(backbone, None, Encoding.of(backbone).usual_taps)))
    truth = random.random((800, 3)) < SHARES
    rows = truth @ random.normal(size=(3, layout.length))
    rows = 5 + 4 * rows / layout.length**0.5 + random.normal(size=rows.shape)
    digests = [number.to_bytes(8) for number in range(len(rows))]
    matrix.add(dict(zip(digests, rows, strict=True)))
    return backbone, Pictures.within(matrix, list(map(str, range(len(rows)))), digests), truth


def scored(archive, asked, positives_only=False):
    backbone, pictures, truth = *archive[:2], archive[2][:, : asked.shape[1]]
    labelled = {
        at: Keywords(
            *(frozenset(np.flatnonzero(cells).tolist()) for cells in (own & truth[at], own)),
            positives_only,
        )
        for at, own in enumerate(asked)
    }
    classes = [Class(number, "") for number in range(asked.shape[1])]
    return score_keywords(learn_keywords(backbone, pictures, classes, labelled), pictures)


@pytest.mark.parametrize("most_rows", [100, 12])
def test_a_left_out_score_is_that_of_a_fit_without_the_picture(monkeypatch, most_rows):
    monkeypatch.setattr(ridge, "_MOST_ROWS", most_rows)
    x, has, is_used = chance(20, 6) - 0.5, chance(20, 3, seed=1) < 0.2, chance(20, 3, seed=2) < 0.8
    is_used[:, 1], targets = is_used[:, 0], has.float() - 0.3
    dual, left_out = ridge.ridge(x @ x.T, targets, is_used.float(), has)
    assert torch.equal(dual != 0, is_used) == (most_rows == 100)
    assert torch.equal((dual != 0) & (has | ~is_used), has & is_used)
    for picture, keyword in np.ndindex(20, 3):
        rows = (dual[:, keyword] != 0) & (torch.arange(20) != picture)
        own = x[rows].T @ x[rows] + 0.5 * torch.eye(6)
        weight = torch.linalg.solve(own, x[rows].T @ targets[rows, keyword])
        close(left_out[picture, keyword], x[picture] @ weight)


def test_calibration_ends_where_the_posterior_is_flat():
    scores, asked = 4 * chance(60, 3, 2) - 2, chance(60, 3, seed=1) < 0.8
    has = chance(60, 3, seed=2) < scores.sum(-1).sigmoid()
    asked[:, 0], has[:, 0], asked[:, 2] = True, False, False
    prior = Prior(torch.tensor([0.5, 2.0]), torch.tensor([1.0, 2.0]), torch.tensor([0.5, 1.5]))
    given = Answers(has & asked, ~has & asked, torch.zeros_like(has), torch.ones(60))
    shared, own = (t.requires_grad_() for t in calibrate(scores, given, prior))
    logits = (scores * own).sum(-1)[asked]
    loss = F.binary_cross_entropy_with_logits(logits, has[asked].float(), reduction="sum")
    loss -= torch.distributions.Normal(shared, prior.own_spread).log_prob(own).sum()
    loss -= torch.distributions.Normal(prior.mean, prior.shared_spread).log_prob(shared).sum()
    assert max(grad.abs().max() for grad in torch.autograd.grad(loss, (shared, own))) < 0.05
    close(own[2].detach(), shared.detach())


def test_a_line_is_half_the_best_expected_f1():
    # Giving the first two is best, at 2 x 1.7 / (2 + 2). The others cannot be guessed.
    chances = torch.tensor([[0.9, 0.3, 0.8, *[0] * 7], [0.01] * 10, [0.3] * 10])
    close(best_lines(chances.T), [0.425, 0.25, 0.45])


def test_a_sample_keeps_the_rare_answers_and_the_true_shares(monkeypatch):
    monkeypatch.setattr(answers, "_MOST_PICTURES", 300)
    has = chance(5000, 2) < torch.tensor([0.5, 0.01])
    places, some = Answers(has, ~has, torch.zeros_like(has), torch.ones(5000)).sample(seed=0)
    assert len(set(places.tolist())) == 300
    assert some.has[:, 1].sum() == has[:, 1].sum()
    shares = some.weights @ some.has.float() / some.weights.sum()
    assert shares.tolist() == pytest.approx(has.float().mean(0).tolist(), rel=0.15)


@pytest.mark.parametrize("way", ["all", "added later", "positives only", "one keyword"])
def test_what_was_not_asked_is_not_taken_as_absent(archive, way):
    truth = archive[2]
    asked = np.ones((300, 1 if way == "one keyword" else 3), bool)
    if way == "added later":
        asked[:220, 0] = False
    if way == "positives only":
        asked = truth[:300] & (chance(300, 3).numpy() < 0.5)
    scores, truth = scored(archive, asked, way == "positives only"), truth[300:, : asked.shape[1]]
    slack = 2 if way == "positives only" else 1  # Those cannot show how common a keyword is.
    shares = pytest.approx(truth.mean(0), rel=0.2 * slack, abs=0.02 * slack)
    assert scores.probabilities[300:].mean(0) == shares
    assert ((scores.given[300:] != truth).mean(0) < 0.12 * slack).all()


def test_a_wall_of_the_likeliest_does_not_make_a_keyword_rare(archive):
    truth, asked = archive[2][:, 0], np.zeros((800, 3), bool)
    asked[:20] = True
    before = scored(archive, asked)
    asked[np.argsort(-before.probabilities[:, 0])[:40], 0] = True
    found = [(scores.given[:, 0] & truth).sum() for scores in (before, scored(archive, asked))]
    assert found[1] > 0.9 * found[0] > 0.5 * truth.sum()


@pytest.mark.parametrize("count", [0, 1, 2])
def test_hardly_any_labels_leave_it_unsure(archive, count):
    chances = scored(archive, np.ones((count, 3), bool)).probabilities[count:]
    assert ((chances > 0.01) & (chances < 0.9)).all()


def test_a_hierarchy_is_read_by_its_last_level(archive):
    names = ["Places|France|Paris", "Places|Texas|Paris", "Animals|heron", "sea"]
    model = Auto(multi_label=True).build(archive[0], names, ["{}"])
    assert model.names == ("Paris, France", "Paris, Texas", "heron", "sea")


def test_only_names_in_little_doubt_are_held_to_and_only_against_few_pictures():
    prior = Prior(torch.ones(4), torch.ones(4), torch.ones(4))

    def spread(sureness, pictures):
        by_name = torch.tensor([[sureness], [1 - sureness]])
        given = Answers.of([Keywords(frozenset(), frozenset([0]))] * pictures, 1)
        return float(model._wary(prior, by_name, given).shared_spread[0])

    assert spread(0.6, 0) == 1
    close(spread(0.9, 0), (4 * 0.9 * 0.1 / 0.7) ** 3)
    assert spread(0.9, 500) > 0.95
