import shutil
from pathlib import Path

import pytest
import tiny
import torch
from support import close, fitted

from shotfit import ShotfitError
from shotfit.backbones import load_backbone
from shotfit.datasets.classes import as_classes
from shotfit.features.encoder import Encoder
from shotfit.features.pictures import Pictures
from shotfit.features.value import Features
from shotfit.fitting.learning import learn_from_index
from shotfit.methods import CoCoOp, MaPLe
from shotfit.scoring.scores import score_pictures

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")


@pytest.fixture(scope="module")
def encoder(clip):
    return Encoder(load_backbone(str(clip), device="cpu", precision="fp32"), taps=(1, 2, 3))


@pytest.fixture
def archive(tmp_path):
    return tiny.write_folder(tmp_path / "archive", shots=4, seed=2)


def files(folder):
    return sorted(map(str, folder.rglob("*.png")))


def test_features_are_cut_by_name():
    features = Features(torch.arange(14).view(2, 7), width=3, taps=(4, 8))
    assert features.pooled.tolist() == [[0, 1, 2], [7, 8, 9]]
    assert features[1].tapped[8].tolist() == [12, 13]
    assert features.having([8]).rows.tolist() == [[0, 1, 2, 5, 6], [7, 8, 9, 12, 13]]
    assert features.having([]).tapped == {}


def test_pictures_hold_the_encoders_features_and_list_what_is_unreadable(encoder, archive):
    (empty := archive / "empty.png").touch()
    shutil.copy(files(archive)[0], archive / "copy.png")
    pictures = Pictures.of(files(archive), encoder)
    assert pictures.unreadable == {str(empty): "the file is empty."}
    assert (len(pictures), len(pictures.stored)) == (13, 12)
    fresh = torch.cat([result.views.rows for result in encoder.stream(pictures.paths)])
    close((whole := pictures.features(slice(None))).rows, fresh, 5e-3)
    close(pictures.features([2], tapped=False).rows, whole[[2]].pooled, 0)
    for layer, part in zip(
        pictures.layers(range(13)), [whole.pooled, *whole.tapped.values()], strict=True
    ):
        close(torch.from_numpy(layer), part, 0)


@pytest.mark.parametrize("method", ["auto", "zeroshot", "probe", "tip", CoCoOp(epochs=1)], ids=str)
def test_any_frozen_model_scores_an_index_as_it_would_the_files(method, clip, encoder, archive):
    classifier, pictures = fitted(method, clip), Pictures.of(files(archive), encoder)
    expected = list(classifier.label(pictures.paths, top=2))
    shutil.rmtree(archive)
    rows = list(score_pictures(classifier._predictor, pictures, top=2).rows(pictures.paths))
    assert [(r.label, r.status) for r in rows] == [(r.label, r.status) for r in expected]
    close([row.confidence for row in rows], [row.confidence for row in expected], 5e-3)


def test_a_model_with_its_own_image_features_cannot(clip, encoder, archive):
    predictor = fitted(MaPLe(epochs=0), clip)._predictor
    with pytest.raises(ShotfitError, match="features that this index lacks"):
        score_pictures(predictor, Pictures.of(files(archive), encoder))


def test_learning_from_an_index_needs_no_file(encoder, archive):
    pictures = Pictures.of(files(archive), encoder)
    shutil.rmtree(archive)
    classes = as_classes(["red", "gold", "blue", "green"])
    labelled = {0: 2, 1: 2, 4: 3, 5: 3, 8: 0, 9: 0}
    predictor = learn_from_index(encoder.backbone, pictures, classes, labelled)
    rows = list(score_pictures(predictor, pictures).rows(pictures.paths))
    assert [row.label for row in rows] == [Path(row.path).parent.name for row in rows]
    assert predictor.labels == ["blue", "gold", "green", "red"]
