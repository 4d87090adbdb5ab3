"""Checkpoints in the layouts that the authors' code saves."""

import os
from pathlib import Path

import pytest
import torch
from reference import Reference
from support import close, pixels_of

from shotfit import ShotfitError
from shotfit.backbones import load_backbone
from shotfit.datasets.classes import as_classes
from shotfit.fitting.importing import convert, read_checkpoint
from shotfit.saving import models

NAMES = ["red", "blue", "green"]
ORDER = [1, 2, 0]  # their places once sorted


def draw(*shape):
    return (0.2 * torch.randn(shape)).half()


def layer(name, outputs, inputs):
    return {f"{name}.weight": draw(outputs, inputs), f"{name}.bias": draw(outputs)}


def imported(state, folder, tmp_path, name=None, settings=()):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)}
    backbone = load_backbone(str(folder), device="cpu", precision="fp32")
    start = backbone.embed([*backbone.tokenizer.start]).half().expand(7, -1, -1)
    buffers = {"token_prefix": start, "token_suffix": draw(7, 60, 32)}
    saved = {
        "state_dict": buffers | state,
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler,
    }
    torch.save(saved, path := tmp_path / "model.pth.tar-5")
    return convert(path, read_checkpoint(path), backbone, as_classes(NAMES), name, settings)


def check(predictor, clip, text=(), image=(), classes=None):
    reference, backbone = Reference(clip), predictor.backbone
    pixels = pixels_of(backbone)
    if classes is None:
        classes = reference.classes(NAMES, [prompt.float() for prompt in text])
    images = reference.images(pixels, backbone.preprocessing, [prompt.float() for prompt in image])
    expected = reference.scale * images @ classes[ORDER].T
    close(predictor.logits(predictor.model.image_features(pixels)), expected)


@pytest.mark.parametrize(
    ("extra", "asked", "method"),
    [
        ({}, None, "coop"),
        ({}, "prograd", "prograd"),
        ({"bias_vectors": draw(1, 32)} | layer("meta_net.linear1", 24, 24), None, "kgcoop"),
    ],
)
def test_plain_contexts(clip, tmp_path, extra, asked, method):
    context = draw(4, 32)
    predictor = imported({"module.ctx": context} | extra, clip, tmp_path, asked)
    assert predictor.method.name == method
    check(predictor, clip, [context])


def test_class_specific_contexts_follow_the_order_of_the_class_list(clip, tmp_path):
    contexts, reference = draw(3, 4, 32), Reference(clip)
    each = [reference.classes([n], [c.float()]) for n, c in zip(NAMES, contexts, strict=True)]
    check(imported({"ctx": contexts}, clip, tmp_path), clip, classes=torch.cat(each))


def test_maple_keeps_the_frozen_words(clip, tmp_path):
    state = {"ctx": draw(2, 32), "compound_prompts_text.0": draw(2, 32)}
    state |= layer("proj", 40, 32) | layer("compound_prompt_projections.0", 40, 32)
    text = [state["ctx"], state["compound_prompts_text.0"]]
    image = [
        prompt.float() @ state[f"{name}.weight"].float().T + state[f"{name}.bias"]
        for prompt, name in zip(text, ["proj", "compound_prompt_projections.0"], strict=True)
    ]
    whole = {f"prompt_learner.{key}": value for key, value in state.items()}
    check(imported(whole | {"image_encoder.proj": draw(40, 24)}, clip, tmp_path), clip, text, image)


@pytest.mark.parametrize(
    ("towers", "extra", "method"),
    [
        ("text image", {}, "ivlp"),
        ("text", {}, "ivlp"),
        ("image", {}, "ivlp"),
        ("text image", {"prompt_learner.ZS_image_encoder.proj": draw(40, 24)}, "promptsrc"),
    ],
)
def test_independent_deep_prompts(clip, tmp_path, towers, extra, method):
    prompts, state = {}, {}
    for tower in towers.split():
        first, width = ("prompt_learner.ctx", 32) if tower == "text" else ("image_encoder.VPT", 40)
        deep = [f"{tower}_encoder.transformer.resblocks.{j}.VPT_shallow" for j in (1, 2)]
        prompts[tower] = list(draw(3, 4, width))
        state |= dict(zip([first, *deep], prompts[tower], strict=True))
    predictor = imported(state | extra, clip, tmp_path)
    assert predictor.method.name == method
    check(predictor, clip, **prompts)


def independent(text, image):
    state = {}
    for tower, first, prompts in ("text", "ctx", text), ("image", "image_encoder.VPT", image):
        deep = [f"{tower}_encoder.transformer.resblocks.{j}.VPT_shallow" for j in (1, 2)]
        state |= dict(zip([first, *deep], prompts, strict=False))
    return state | {"text_encoder.text_projection": draw(32, 24)}


@pytest.mark.parametrize(("text_depth", "image_depth"), [(3, 1), (1, 3), (2, 3), (1, 0)])
def test_each_tower_keeps_its_own_depth_through_saving(clip, tmp_path, text_depth, image_depth):
    text, image = list(draw(text_depth, 2, 32)), list(draw(image_depth, 3, 40))
    predictor = imported(independent(text, image), clip, tmp_path)
    models.save(predictor, path := tmp_path / "ivlp.shotfit")
    check(models.load(path, device="cpu", precision="fp32"), clip, text, image)


def token_suffix(reference, template, names):
    """As the authors' code makes it for two vectors, and as PromptSRC's averaging then drifts."""
    ids = torch.tensor([reference.token_ids(template.format(name)) for name in names])
    return (0.99 * reference.model.text_model.embeddings.token_embedding(ids)[:, 3:]).half()


@pytest.mark.parametrize("method", ["maple", "ivlp"])
@pytest.mark.parametrize(
    ("template", "trained_on", "settings", "told"),
    [
        ("a photo of a {}.", ["cat", "dog"], [], ""),
        ("a a {}.", ["cat", "dog"], [], ""),
        ("a photo of the {}.", ["cat", "dog"], [], "'of the'"),
        ("a photo of a {}.", ["cat"], [], "does not show"),
        ("a a {}.", ["red cat", "red dog"], ["init="], ""),
        ("a a {}.", ["red", "red dog"], [], ""),
        ("a photo of the {}.", ["cat"], ["init=a photo of the"], ""),
    ],
)
def test_the_frozen_words_are_those_of_the_file(
    clip, tmp_path, method, template, trained_on, settings, told
):
    reference, context = Reference(clip), draw(2, 32)
    if method == "maple":
        state = {"ctx": context} | layer("proj", 40, 32)
        image = context.float() @ state["proj.weight"].float().T + state["proj.bias"]
    else:
        state = independent([context], [image := draw(2, 40)])
    state["token_suffix"] = token_suffix(reference, template, trained_on)
    predictor = imported(state, clip, tmp_path, settings=settings)
    classes = reference.classes(NAMES, [context.float()], template)
    check(predictor, clip, image=[image], classes=classes)
    assert told in (assumed := predictor.training["assumed"])
    assert bool(told) == bool(assumed)


@pytest.mark.parametrize(
    ("folder", "flags", "before", "told"),
    [
        ("nctx4_cscFalse_ctpmiddle/seed1", [], 2, "'middle', as the file's path says"),
        ("nctx4_cscFalse_ctpfront", ["--method", "prograd"], 0, "'front', as the file's path"),
        ("nctx4_cscFalse_ctpend", ["--set", "position=front"], 0, "'front', as given"),
        ("run", [], 4, "taken to be 'end'"),
    ],
)
def test_the_class_name_stands_where_it_did_in_training(run, clip, folder, flags, before, told):
    reference = Reference(clip)
    words = reference.token_ids("a photo of a")[1:5]
    context = reference.model.text_model.embeddings.token_embedding.weight[words]
    Path(folder).mkdir(parents=True)
    torch.save({"state_dict": {"ctx": context}}, path := Path(folder, "model.pth.tar-5"))
    Path("classes.txt").write_text("\n".join(NAMES))
    common = ["--classes", "classes.txt", "--backbone", clip, "--precision", "fp32"]
    assert told in run("import", path, *common, "-o", "m.shotfit", *flags).out
    sentence = ["a", "photo", "of", "a"]
    sentence.insert(before, "{}")
    classes = reference.classes(NAMES, template=" ".join(sentence) + ".")
    check(models.load(Path("m.shotfit"), device="cpu", precision="fp32"), clip, classes=classes)


@pytest.mark.parametrize(
    ("setting", "message"), [("length=2", "Only position"), ("position=top", "end or middle")]
)
def test_only_what_the_file_leaves_open_can_be_set(clip, tmp_path, setting, message):
    with pytest.raises(ShotfitError, match=message):
        imported({"ctx": draw(4, 32)}, clip, tmp_path, settings=[setting])


@pytest.mark.parametrize(
    ("state", "asked", "message"),
    [
        ({"ctx": draw(4, 512)}, None, r"\(4, 512\).*text width 32"),
        ({"ctx": draw(4, 32), "token_prefix": draw(7, 1, 32)}, None, "not trained on the backbone"),
        ({"ctx": draw(4, 48), "token_prefix": draw(7, 1, 48)}, None, "whose text width is 48"),
        ({"ctx": draw(5, 4, 32)}, None, "with 3 classes"),
        ({"ctx": draw(4, 32)}, "maple", "not from maple"),
        ({"weight": draw(4, 32)}, None, "lacks 'ctx'"),
        ({"ctx": draw(2, 32), "proj.weight": draw(40, 32)}, None, "lacks 'proj.bias'"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(clip, tmp_path, state, asked, message):
    with pytest.raises(ShotfitError, match=message):
        imported(state, clip, tmp_path, asked)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": {"ctx": draw(4, 32)}, "extra": MakesAFolder()}, tmp_path / "model")
    with pytest.raises(ShotfitError, match="could run code"):
        read_checkpoint(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


B16, B32 = (f"timm/vit_base_patch{patch}_clip_224.openai" for patch in (16, 32))


@pytest.mark.real
@pytest.mark.parametrize(
    ("file", "own", "other"),
    [("coop-model.pth.tar-100", B32, B16), ("cocoop-model.pth.tar-10", B16, B32)],
)
def test_a_real_checkpoint_takes_only_its_own_backbone(shared, file, own, other):
    theirs, classes = read_checkpoint(path := shared / "checkpoints" / file), as_classes(NAMES)
    with pytest.raises(ShotfitError, match=f"not trained on the backbone '{other}'.* give .*{own}"):
        convert(path, theirs, load_backbone(other, device="cpu"), classes, None)
    predictor = convert(path, theirs, load_backbone(own, device="cpu"), classes, None)
    assert predictor.method.name == file.partition("-")[0]
    assert torch.equal(predictor.model.vectors, theirs["ctx"].float())
