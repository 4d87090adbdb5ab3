"""Merging SigLIP's tokens, beside transformers and naive formulas."""

import numpy as np
import pytest
import tiny
import torch
import transformers
from torch.nn import functional as F

import shotfit
from shotfit import Classifier, ShotfitError
from shotfit.backbones import kernels, load_backbone, merging
from shotfit.backbones.layers import attend
from shotfit.features.encoding import Encoding

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

PIXELS = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8))
CPU = {"device": "cpu", "progress": False}


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """The depth and the tokens of the base model, and a fraction of its width."""
    vision = tiny.VISION | {"num_hidden_layers": 12, "patch_size": 2}
    return str(tiny.write_siglip(tmp_path_factory.mktemp("deep"), vision))


def test_merging_equal_tokens_changes_nothing(deep):
    """With no positions, a picture of three colours has only three kinds of token."""
    model = transformers.AutoModel.from_pretrained(deep)
    model.vision_model.embeddings.position_embedding.weight.data.zero_()
    x = torch.randn(3, 3)[[0] * 20 + [1] * 8 + [2] * 4].expand(1, 32, 32, 3)
    with torch.no_grad():
        theirs = model.get_image_features(x.permute(0, 3, 1, 2), output_hidden_states=True)
    backbone = load_backbone(deep, device="cpu", precision="fp32")
    tower = merging.MergedVision(backbone._weights, backbone.image_shape)
    tower.positions = torch.zeros_like(tower.positions)
    lengths, last = [], tower.tower.blocks[-1]
    last.norm_mlp = lambda x, norm=last.norm_mlp: (lengths.append(x.shape[1]), norm(x))[1]
    ours = tower(x, None, {}, (8, 11))
    taps = [theirs.hidden_states[n].mean(1) for n in (8, 11)]
    expected = torch.cat([theirs.pooler_output, *taps], 1)
    assert lengths == [115]  # of 256
    assert (ours - expected).norm() / expected.norm() < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_counts_a_token_as_often_as_it_has_patches(dtype):
    query, key, value = torch.randn(3, 1, 4, 8, generator=torch.Generator().manual_seed(0))
    sizes = torch.tensor([1, 9, 2, 1])
    repeated = (each.repeat_interleave(sizes, 1) for each in (key, value))
    ours = attend(*(each.to(dtype) for each in (query, key, value)), 2, sizes.log()[None, None])
    assert torch.allclose(ours.float(), attend(query, *repeated, 2, None), atol=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_means_follow_the_formulas(seed):
    torch.manual_seed(seed)
    tokens, weights, sizes = torch.randn(11, 16), torch.rand(11) + 0.1, torch.randint(1, 4, (11,))
    going, staying = torch.randperm(11).split(6)
    unit = F.normalize(tokens - tokens.mean(1, keepdim=True))

    def cost(i, j):
        return (unit[i] - unit[j]).square().sum() * weights[i] * weights[j] / weights[[i, j]].sum()

    pairs = sorted(min((cost(i, j), i, j) for j in staying.tolist()) for i in going.tolist())
    joins = {i: j for _, i, j in pairs[:4]}
    homes = [joins.get(i, i) for i in range(11)]
    groups = merging.nearest_groups(tokens, weights, going, staying, 4)
    assert groups.tolist() == [sorted({*homes}).index(home) for home in homes]

    merged, totals = merging.averaged(tokens, sizes.float(), groups)
    for group in range(7):
        patches = tokens[groups == group].repeat_interleave(sizes[groups == group], 0)
        mean = F.normalize(patches.mean(0), dim=0) * patches.norm(dim=1).mean()
        assert totals[group] == len(patches)
        torch.testing.assert_close(merged[group], mean)


def test_features_depend_on_no_batch_or_order_and_have_their_own_name(deep):
    merged, again, whole = (
        load_backbone(deep, device="cpu", precision=precision)
        for precision in ("int8-merged", "int8-merged", "int8")
    )
    alone = torch.cat([merged.encode_images(image[None], taps=(8,)) for image in PIXELS])
    assert torch.equal(again.encode_images(PIXELS.flip(0), taps=(8,)).flip(0), alone)
    assert not torch.allclose(whole.encode_images(PIXELS, taps=(8,)), alone, atol=1e-4)
    assert Encoding.of(merged).part() != Encoding.of(whole).part()


@pytest.mark.skipif(kernels.best_kernel() is not kernels.OneDnn, reason="needs oneDNN")
def test_new_models_merge_and_saved_ones_go_on_as_they_were_fitted(
    deep, siglip, train, tmp_path, monkeypatch
):
    monkeypatch.setattr("shotfit.backbones.backbone._LEAST_WIDTH", 1)

    def precision(backbone=deep, **settings):
        classifier = Classifier("probe", backbone=backbone, **CPU, **settings).fit(train)
        classifier.save(tmp_path / "model")
        fitted = classifier._predictor.backbone.precision
        assert shotfit.load(tmp_path / "model", **CPU)._predictor.backbone.precision == fitted
        return fitted

    assert precision() == "int8-merged"
    assert precision(precision="int8") == "int8"
    assert precision(siglip) == "int8"


def test_clip_and_the_paper_recipe_refuse_it(clip, siglip, train):
    with pytest.raises(ShotfitError, match="is for SigLIP"):
        load_backbone(str(clip), device="cpu", precision="int8-merged")
    with pytest.raises(ShotfitError, match="did not compute in int8"):
        Classifier("coop", backbone=siglip, recipe="paper", precision="int8-merged").fit(train)
