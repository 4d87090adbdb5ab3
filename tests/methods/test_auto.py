import numpy as np
import pytest
import torch
from support import ANSWERS, IMAGES, LABELS, QUERIES, close, fitted, model_of
from tiny import COLOURS, picture, pictures

import shotfit
from shotfit.methods import Auto
from shotfit.methods.auto.blending import blend_weights
from shotfit.methods.auto.discriminant import Discriminant
from shotfit.methods.auto.familiarity import Familiarity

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
    emphasis = random.uniform(0.5, 3, width)
    plain = torch.tensor(rows / emphasis).float()
    fit = Discriminant(plain, torch.tensor(targets), torch.tensor(emphasis).float())
    weight, bias = fit.linear()
    query = random.normal(size=width)
    close(
        weight.double() @ torch.tensor(query / emphasis) + bias,
        naive_scores(rows, targets, fit.ridge, query),
    )
    for picture_rows in [0, 1], [4, 5], [10, 11, 12, 13]:
        rest, first = np.delete(np.arange(24), picture_rows), picture_rows[0]
        (scores,) = fit.left_out([plain[picture_rows]], [targets[first]])
        close(scores, naive_scores(rows[rest], targets[rest], fit.ridge, rows[first]))


def test_blending_turns_up_what_helps_and_turns_down_noise():
    generator = torch.Generator().manual_seed(0)
    targets = torch.arange(300) % 3
    noise = torch.randn(2, 300, 3, generator=generator)
    scores = torch.stack([torch.eye(3)[targets] + 0.3 * noise[0], noise[1]])
    helpful, useless = blend_weights(scores, targets, torch.ones(2))
    assert useless < 0.7 < 2 < helpful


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


@pytest.mark.parametrize(
    ("names_help", "image", "text", "label", "is_sure"),
    [
        (True, [1, 0, 0], [0, 9], 0, True),  # familiar, so the fit decides
        (True, [0, 0, 1], [0, 9], 1, True),  # strange, but it matches a text
        (True, [0, 0, 1], [-5, 1], 1, False),  # strange, and none of the classes
        (False, [0, 0, 1], [0, 9], 0, False),  # strange, and the names mean nothing
    ],
)
def test_what_a_strange_image_gets(names_help, image, text, label, is_sure):
    familiarity, targets = Familiarity(), torch.tensor([0, 1, 0, 1])
    known_text = 9 * torch.eye(2)[targets if names_help else [0] * 4]
    familiarity.fit(torch.eye(3)[targets], known_text, targets, torch.arange(4))
    given = (torch.tensor([row]).float() for row in (image, [9, 0], text))
    (probabilities,) = familiarity(*given).exp()
    assert (probabilities.argmax(), probabilities.max() > 0.6) == (label, is_sure)
    close(probabilities.sum(), 1)


def test_copies_of_a_picture_do_not_vouch_for_each_other(clip):
    """With random labels nothing can be learned, however often each picture is repeated."""
    images = [picture((128, 128, 128), seed) for seed in range(60)]
    copies = [image.resize((96, 80)) for image in images]
    twice = fitted("auto", clip, images + copies, ["red", "green", "blue"] * 40)
    assert twice.report_.estimated_accuracy < 0.55
    assert (
        model_of(twice).weight.abs().max()
        < 2
        * model_of(fitted("auto", clip, images, ["red", "green", "blue"] * 20)).weight.abs().max()
    )


def test_unlabelled_images_improve_a_one_shot_fit(clip):
    def accuracy(seed, *, unlabelled):
        def draw(count, start):
            shades = [(124, 128, 132), (132, 128, 124)] * count
            return [picture(s, start + n) for n, s in enumerate(shades)], ["sea", "plum"] * count

        classifier = shotfit.Classifier(backbone=clip, precision="fp32")
        archive = draw(60, 1000)
        classifier.fit(*draw(1, 2 * seed), unlabelled=archive[0] if unlabelled else None)
        return classifier.evaluate(*archive).accuracy

    assert (
        sum(accuracy(seed, unlabelled=True) - accuracy(seed, unlabelled=False) for seed in range(3))
        > 0
    )


def test_the_model_does_not_grow_with_the_images(clip, monkeypatch):
    monkeypatch.setattr("shotfit.methods.auto.method._MOST_SAMPLED", 9)
    states = [model_of(fitted("auto", clip, *pictures(shots))).state_dict() for shots in (4, 12)]
    assert len({sum(tensor.numel() for tensor in state.values()) for state in states}) == 1
