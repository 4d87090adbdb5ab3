import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge as OracleRidge
from support import ANSWERS, IMAGES, LABELS, QUERIES, close, fitted, model_of
from tiny import COLOURS, picture, pictures

import shotfit
from shotfit.features.value import Features
from shotfit.methods import Auto
from shotfit.methods.auto import kernel
from shotfit.methods.auto.blending import blend_weights, candidates, prior_weights
from shotfit.methods.auto.discriminant import Discriminant
from shotfit.methods.auto.evidence import Evidence, layers_of
from shotfit.methods.auto.kernel import KernelRidge
from shotfit.methods.auto.strangers import Familiarity
from shotfit.training.contract import unit

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


def naive_scores(rows, targets, ridge, query):
    means = np.stack([rows[targets == c].mean(0) for c in range(3)])
    residuals, centre = rows - means[targets], means.mean(0)
    inverse = np.linalg.inv(residuals.T @ residuals + ridge * np.eye(rows.shape[1]))
    lengths = np.sqrt(np.diag((means - centre) @ inverse @ (means - centre).T))
    return (means - centre) @ inverse @ (query - centre) / lengths / lengths.mean()


@pytest.mark.parametrize("width", [5, 60], ids=["more rows", "more features"])
@pytest.mark.parametrize("seed", range(3))
def test_the_closed_form_equals_refitting_without_the_picture(seed, width):
    random = np.random.default_rng(seed)
    targets = np.repeat([0, 1, 2], [4, 6, 14])
    rows = random.normal(size=(24, width)) + random.normal(size=(3, width))[targets]
    plain = torch.tensor(rows).float()
    fit = Discriminant(plain, torch.tensor(targets))
    weight, bias = fit.linear()
    query = random.normal(size=width)
    close(
        weight.double() @ torch.tensor(query) + bias, naive_scores(rows, targets, fit.ridge, query)
    )
    for together in np.array([[0, 1], [4, 5]]), np.array([[10, 11, 12, 13]]):
        scores = fit.left_out(plain[together], torch.tensor(targets[together[:, 0]]))
        for own, score in zip(together, scores, strict=True):
            rest = np.delete(np.arange(24), own)
            close(score, naive_scores(rows[rest], targets[rest], fit.ridge, rows[own[0]]))


def clusters(count, seed=0, classes=3, noise=1.0):
    """Features of two views and one tap, their classes, and each class's true direction."""
    centres = torch.randn(classes, 64, generator=torch.Generator().manual_seed(99))
    draw, targets = torch.Generator().manual_seed(seed), torch.arange(count) % classes
    pictures = centres[targets, None] + noise * torch.randn(count, 1, 64, generator=draw)
    views = pictures + 0.2 * torch.randn(count, 2, 64, generator=draw)
    return Features(views, 32, (1,)), targets, unit(centres[:, :32])


def evidence_of(features, targets, texts, is_none=(False,) * 3):
    return Evidence(
        features, targets, torch.arange(len(targets)), torch.tensor(is_none), 10 * texts
    )


def test_a_left_out_picture_meets_the_texts_as_a_new_one_would():
    features, targets, texts = clusters(12)
    whole = evidence_of(features, targets, texts)
    for place, held in enumerate(whole._held.tolist()):
        rest = torch.arange(12) != held
        refit = evidence_of(features[rest], targets[rest], texts)
        naive = refit._text_scores(unit(features[held, :1].pooled))[0, 0]
        scores = whole._held_scores[-2, place]
        close(scores - scores.mean(), naive - naive.mean())


def blended(useful, wrong=0):
    draw, targets = torch.Generator().manual_seed(0), torch.arange(90) % 3
    scores = 0.1 * torch.randn(4, 90, 3, generator=draw)
    scores[useful] += 0.5 * torch.eye(3)[targets]
    targets[:wrong] = (targets[:wrong] + 1) % 3
    grid, log_prior = candidates(2, 3, skill=1, plain_skill=0)
    return blend_weights(scores, targets, grid, log_prior), prior_weights(grid)


def test_blending_favours_the_layer_that_helps():
    (early, prior), (late, _) = blended(useful=0), blended(useful=1)
    assert early[0] > 2 * early[1]
    assert late[1] > 2 * late[0]
    assert blended(useful=3)[0][:2].sum() < prior[:2].sum() / 2  # when neither does


def test_one_wrong_label_in_thirty_leaves_the_confidence(clip):
    images, labels = pictures(10)
    labels[0] = "red"
    classifier = fitted("auto", clip, images, labels)
    assert classifier.predict_proba(pictures(10, seed=1)[0]).max(1).min() > 0.9
    assert [(suspect.label, suspect.looks_like) for suspect in classifier.report_.suspects] == [
        ("red", "blue")
    ]


def test_names_count_as_far_as_they_fit_the_pictures():
    features, targets, texts = clusters(6, noise=1.5)
    right, wrong = (evidence_of(features, targets, t).weights for t in (texts, texts.roll(1, 0)))
    assert right[-2] > 5 * wrong[-2]
    assert right[-1] > 0 == wrong[-1]


@pytest.mark.parametrize("method", [Auto(), Auto(middle_layers=False), Auto(views=1)], ids=repr)
@pytest.mark.parametrize("kept", [[0, 4, 8], [0, 4, 5, 6, 7, 8, 9]], ids=["one shot", "unequal"])
def test_it_learns_from_very_few_images(either, method, kept):
    few = fitted(method, either, [IMAGES[i] for i in kept], [LABELS[i] for i in kept])
    assert list(few.predict(QUERIES)) == ANSWERS


def test_it_learns_classes_whose_names_cannot_be_read(siglip):
    names = {"blue": "剪纸", "green": "窗花", "red": "年画"}
    with pytest.warns(shotfit.ShotfitWarning, match="cannot be read"):
        classifier = fitted("auto", siglip, IMAGES, [names[label] for label in LABELS])
    assert list(classifier.predict(QUERIES)) == [names[label] for label in ANSWERS]


def test_a_class_without_images_is_the_same_at_fit_time_or_later(clip):
    at_once = fitted("auto", clip, classes=["gold"])
    later = fitted("auto", clip).with_classes(["gold", *COLOURS])
    close(at_once.predict_proba(QUERIES), later.predict_proba(QUERIES))
    assert list(later.predict(QUERIES)) == ANSWERS


def test_each_sign_marks_a_stranger():
    features, targets, _ = clusters(60, noise=0.3)
    pooled, subjects = unit(features.pooled), torch.eye(32)[:1]
    familiarity = Familiarity(scale=100)
    familiarity.fit(pooled, targets, torch.arange(60), subjects)
    members = unit(clusters(30, seed=1, noise=0.3)[0].pooled[:, 0])
    far, described = -unit(members.mean(0, True)), unit(familiarity.means + 0.5 * subjects)
    familiar = [familiarity(x)[0] for x in (members, far, described)]
    assert familiar[0].mean() > 0.9
    assert familiar[1].max() == 0
    assert familiar[2].min() == 0
    fitting = [familiarity(subjects, cosine * subjects)[1].item() for cosine in (0.9, 1.01)]
    assert fitting == [0, 1]


def test_a_picture_that_the_names_fit_worse_than_any_class_is_a_stranger():
    axes = torch.eye(8)
    noise = 0.1 * torch.randn(40, 1, 8, generator=torch.Generator().manual_seed(0))
    targets = torch.arange(40) % 2
    familiarity = Familiarity(scale=100)
    pooled = unit(axes[targets, None] + 0.4 * axes[7] + noise)
    familiarity.fit(pooled, targets, torch.arange(40), axes[7:])
    worse = unit(axes[:1] + 1.1 * axes[2] + 0.8 * axes[7])
    assert familiarity(worse)[0] == 1
    assert familiarity(worse, 0.4 * axes[:2])[0] < 0.5
    assert (
        familiarity(familiarity.means, 0 * axes[:2])[0].min() == 1
    )  # nor need names mean anything


def test_a_picture_unlike_every_class_says_so_unless_asked_for_a_guess(clip):
    shades = [(40, 60, 210), (90, 60, 210)] * 6
    images = [picture(shade, seed) for seed, shade in enumerate(shades)]
    classifier = fitted("auto", clip, images, ["sea", "plum"] * 6)
    stranger = picture((250, 250, 0), 0)
    rows = classifier.label([picture(shades[0], 99), stranger])
    assert [(row.status, row.reason) for row in rows] == [("ok", ""), ("unsure", "like none")]
    assert next(classifier.label(stranger, min_confidence=0)).status == "ok"


@pytest.mark.parametrize("classes", [["green"], ["green", "red"]])
def test_none_of_these_is_a_mixed_bag(clip, classes):
    """They lie all around green, so that as one round class they would be taken for it."""
    around = [(50, 190, 190), (170, 190, 70), (50, 90, 70), (230, 230, 230)]
    images = [picture(colour, seed) for colour in around for seed in range(2)]
    own = [(image, label) for image, label in zip(IMAGES, LABELS, strict=True) if label in classes]
    images, labels = zip(*own, *((image, "None_of_these") for image in images), strict=True)
    classifier = fitted("auto", clip, images, labels)
    rows = list(classifier.label([picture(colour, 9) for colour in around]))
    assert {(row.status, row.reason, row.has_class) for row in rows} == {
        ("unsure", "like none", False)
    }
    assert [(row.label, row.status) for row in classifier.label(QUERIES[2:4])] == [
        ("green", "ok")
    ] * 2
    close(classifier.predict_proba(QUERIES).sum(1), np.ones(6))


def test_copies_of_a_picture_do_not_vouch_for_each_other(clip):
    """With random labels nothing can be learned, however often each picture is repeated."""
    images = [picture((128, 128, 128), seed) for seed in range(60)]
    copies = [image.resize((96, 80)) for image in images]
    twice = fitted("auto", clip, images + copies, ["red", "green", "blue"] * 40)
    assert twice.report_.estimated_accuracy < 0.55
    others = [picture((128, 128, 128), seed) for seed in range(60, 90)]
    assert twice.predict_proba(others).max(1).mean() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_pictures_add_accuracy_but_no_confidence(seed):
    features, targets, texts = clusters(6, seed, noise=3)
    pool, truth, _ = clusters(600, seed + 10, noise=3)
    evidence = evidence_of(features, targets, 0 * texts)

    def probabilities():
        joined = torch.cat([pool.tapped[1], unit(pool.pooled)], -1)[:, 0]
        return torch.nn.functional.linear(joined, *evidence.linear()).softmax(1)

    before = probabilities()
    evidence.learn_from(pool[:, 0], rounds=5)
    after = probabilities()
    assert (after.argmax(1) == truth).sum() > (before.argmax(1) == truth).sum() + 30
    assert after.amax(1).mean() < before.amax(1).mean() + 0.02


def test_labelled_pictures_among_the_unlabelled_change_nothing(clip):
    classifier = shotfit.Classifier(backbone=clip, precision="fp32")
    plain = classifier.fit(IMAGES, LABELS, unlabelled=QUERIES).predict_proba(QUERIES)
    mixed = classifier.fit(IMAGES, LABELS, unlabelled=[*QUERIES, *(i.copy() for i in IMAGES)])
    assert mixed._predictor.training["unlabelled_images"] == len(QUERIES)
    close(mixed.predict_proba(QUERIES), plain)


def test_the_model_grows_only_by_a_few_numbers_for_each_of_a_thousand_pictures():
    def size(count):
        features, targets, texts = clusters(count)
        return sum(
            map(torch.numel, evidence_of(features, targets, 0 * texts).second_opinion().buffers())
        )

    assert size(1500) == size(1000) == size(100) + 900 * (32 + 3)


def test_the_second_opinion_is_kernel_ridge_regression(monkeypatch):
    """With every direction kept, its kernel is exp(cosine - 1)."""
    monkeypatch.setattr(kernel, "calibration", lambda *_: torch.tensor(1.0))
    features, targets, _ = clusters(30)
    layers, opinion = layers_of(features[:, 0]), KernelRidge()
    opinion.fit([x[:24] for x in layers], targets[:24], torch.zeros(24, 3), torch.ones(24) > 0, 1)
    described = opinion._described(layers)
    close(described.norm(dim=1), torch.ones(30))
    # A new picture's cosines to the anchors lie wholly in their span.
    similar = (described @ described[:24].T - 1).exp()
    oracle = OracleRidge(alpha=0.05, kernel="precomputed").fit(
        similar[:24], torch.eye(3)[targets[:24]]
    )
    ours = opinion(torch.zeros(30, 3), layers, torch.ones(3) > 0)
    close(ours, 4 * (oracle.predict(similar) - 0.08 * np.log(8)), 2e-3)


def test_classes_that_no_plane_parts_need_the_second_opinion():
    """Each has two looks, on opposite sides of their common mean."""
    looks, numbers, _ = clusters(240, classes=2, noise=0.3)
    signs = 1 - 2 * (torch.arange(240) // 2 % 2)
    features = Features(signs[:, None, None] * looks.rows, 32, (1,))
    evidence = evidence_of(features[:40], numbers[:40], torch.zeros(2, 32), (False, False))
    layers = layers_of(features[40:, 0])
    first = torch.nn.functional.linear(torch.cat(layers, 1), *evidence.linear())
    both = evidence.second_opinion()(first, layers, torch.ones(2) > 0)
    accuracies = [(logits.argmax(1) == numbers[40:]).float().mean() for logits in (first, both)]
    assert accuracies[0] < 0.7 < 0.95 < accuracies[1]


def test_the_second_opinion_is_saved_and_follows_the_classes(clip, tmp_path):
    classifier = fitted("auto", clip, *pictures(8))
    classifier.save(tmp_path / "model")
    loaded = shotfit.load(tmp_path / "model", precision="fp32")
    assert model_of(loaded).opinion
    close(loaded.predict_proba(QUERIES), classifier.predict_proba(QUERIES))
    assert list(loaded.with_classes(["amber", *COLOURS]).predict(QUERIES)) == ANSWERS


def test_few_pictures_or_copies_of_few_get_no_second_opinion():
    features, targets, texts = clusters(12)
    assert evidence_of(features, targets, 0 * texts).second_opinion() is None
    thrice = torch.arange(12).repeat(3)
    copied = Evidence(features[thrice], targets[thrice], thrice, torch.zeros(3) > 0, 0 * texts)
    assert copied.second_opinion() is None
