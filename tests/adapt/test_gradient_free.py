"""ZERO, TDA and StatA on made-up features, against their formulas."""

import math
import types

import numpy as np
import pytest
import torch
from support import close

from shotfit.adapt import TDA, StatA, Zero
from shotfit.methods import ZeroShot
from shotfit.training.contract import unit


def adapter_for(adaptation, anchors, scale=12.0):
    predictor = types.SimpleNamespace(
        logits=lambda features: scale * features @ anchors.T,
        class_features=anchors,
        classes=range(len(anchors)),
        method=ZeroShot(),
        model=types.SimpleNamespace(pooled=unit),
        backbone=types.SimpleNamespace(width=anchors.shape[1], device="cpu"),
    )
    return adaptation.adapter_class()(adaptation, predictor)


def clusters(seed, count=60):
    torch.manual_seed(seed)
    anchors = unit(torch.randn(4, 16))
    return anchors, unit(anchors[torch.randint(3, (count,))] + 0.4 * torch.randn(count, 16))


@pytest.mark.parametrize(
    ("views", "keep", "shares"),
    [
        ([[1, 0, 0]], 0.3, [1, 0, 0]),
        ([[0, 0, 1], [9, 0, 0], [8, 0, 0], [0, 7, 0]], 0.75, [2 / 3, 1 / 3, 0]),
    ],
)
def test_zero_counts_the_votes_of_the_surest_views(views, keep, shares):
    adapter = adapter_for(Zero(keep=keep), torch.eye(3), scale=1)
    close(adapter.probabilities(torch.tensor([views]).float(), None)[0], shares)


@pytest.mark.parametrize(
    ("rest", "winner"),
    [
        ([[0, 0, 5], [0, 4, 0], [3, 0, 0]], 1),  # the surest discarded vote for a tied class
        ([[0, 2, 5], [0, 2, 4], [0, 2, 3]], 1),  # failing that, the mean probability
    ],
)
def test_zero_breaks_ties(rest, winner):
    adapter = adapter_for(Zero(keep=0.4), torch.eye(3), scale=1)
    shares = adapter.probabilities(torch.tensor([[[9, 0, 0], [0, 8, 0], *rest]]).float(), None)[0]
    assert shares.argmax() == winner
    close(shares, [0.5, 0.5, 0], 1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_tda_follows_its_formula(seed):
    anchors, images = clusters(seed)
    adapter = adapter_for(TDA(), anchors)
    positive, negative = ({c: [] for c in range(4)} for _ in range(2))
    for f in images:
        z = 12 * anchors @ f
        p, guess = z.softmax(0), int(z.argmax())
        doubt = float(-(p * p.log()).sum())
        positive[guess] = sorted([*positive[guess], (doubt, f)], key=lambda item: item[0])[:3]
        if 0.2 < doubt / math.log2(4) < 0.5:
            negative[guess] = sorted([*negative[guess], (doubt, f, p)], key=lambda item: item[0])[
                :2
            ]
        for c in range(4):
            z[c] += 2 * sum(torch.exp(-5 * (1 - f @ key)) for _, key in positive[c])
            z -= 0.117 * sum(torch.exp(-(1 - f @ key)) * (q > 0.03) for _, key, q in negative[c])
        close(adapter.probabilities(f[None, None], None)[0], z.softmax(0))
    assert any(negative.values())


def test_tda_with_no_weights_is_the_base_model():
    anchors, images = clusters(0, count=10)
    adapter = adapter_for(TDA(positive_weight=0, negative_weight=0), anchors)
    rows = [adapter.probabilities(f[None, None], None) for f in images]
    close(torch.cat(rows), (12 * images @ anchors.T).softmax(1))


def plain_stata(f, w):
    prior = torch.from_numpy(12 * f @ w.T).softmax(1).numpy()
    cosines = f @ f.T - 9 * np.eye(len(f))
    graph = np.where(cosines >= np.sort(cosines, 1)[:, -3:-2], cosines, 0)
    initial = (prior[:, :, None] * (f[:, None] - w) ** 2).sum((0, 1)) / len(f)
    q, means, variances = prior, w.copy(), np.tile(initial, (len(w), 1))
    for _ in range(11):
        likelihood = -0.5 * ((f[:, None] - means) ** 2 / variances).sum(2)
        for _ in range(5):
            q = prior * np.exp(likelihood / 50 + (graph + graph.T) @ q / 6)
            q /= q.sum(1, keepdims=True)
        for c in range(len(w)):
            count = (q.argmax(1) == c).sum()
            beta, centre = count / (count + 1), q[:, c] @ f
            mean = beta * centre / np.linalg.norm(centre) + (1 - beta) * w[c]
            means[c] = mean / np.linalg.norm(mean)
            own = q[:, c] @ (f - means[c]) ** 2 / q[:, c].sum()
            variances[c] = beta * own + (1 - beta) * (initial + (w[c] - means[c]) ** 2)
    return q


@pytest.mark.parametrize("seed", range(3))
def test_stata_follows_its_formula(seed):
    anchors, images = clusters(seed)
    shares = adapter_for(StatA(divisor=50), anchors).probabilities(images[:, None], None)
    close(shares, plain_stata(images.double().numpy(), anchors.double().numpy()))


@pytest.mark.parametrize("count", [1, 2])
def test_stata_is_finite_on_very_few_images(count):
    anchors, images = clusters(0, count)
    close(adapter_for(StatA(), anchors).probabilities(images[:, None], None).sum(1), [1] * count)


def test_a_class_that_wins_no_image_stays_at_its_anchor():
    anchors, images = clusters(0, count=5)
    shares = torch.tensor([[0.4, 0.2, 0.2, 0.2]] * 5)
    means, _ = adapter_for(StatA(), anchors).refit(images, shares, torch.ones(16))
    close(means[1:], anchors[1:])
