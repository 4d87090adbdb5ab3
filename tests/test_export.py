import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from support import QUERIES, close, fitted, pixels_of
from sweeps import slow
from tiny import picture, pictures

import shotfit
from shotfit import export
from shotfit.methods import CVTE, MMRL, CoOp, LoRA, MaPLe, PromptSRC, Skip, Tip

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

ROOT = Path(__file__).parents[1]
# Shades between the classes keep probabilities off 0 and 1; the last are strangers to auto.
SHADES = [(130, 55, 125), (45, 125, 140), (130, 120, 55), (0, 0, 0), (255, 255, 0)]
PICTURES = [*QUERIES[::2], *(picture(shade, 7) for shade in SHADES)]
SHALLOW = tiny.VISION | {"num_hidden_layers": 2}
STAGES = {"epochs": 2, "warm_epochs": 1, "settle_epochs": 1}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """With few blocks, since tracing takes seconds for each."""
    return tiny.write_clip(tmp_path_factory.mktemp("clip"), vision=SHALLOW | {"hidden_size": 40})


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return tiny.write_siglip(tmp_path_factory.mktemp("siglip"), SHALLOW)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    open_clip = pytest.importorskip("open_clip")
    folder = tmp_path_factory.mktemp("resnet")
    vision = {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8, "patch_size": None}
    text = {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1}
    config = {"embed_dim": 24, "vision_cfg": vision, "text_cfg": text}
    (folder / "RNexport.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder)
    torch.manual_seed(0)
    torch.save(open_clip.create_model("RNexport").state_dict(), folder / "weights.pt")
    return f"open_clip:RNexport/{folder / 'weights.pt'}"


@pytest.mark.parametrize(
    ("method", "backbone"),
    [
        ("auto", "siglip"),
        slow("probe", "resnet"),
        slow("gda", "resnet"),
        slow(Tip(alpha=0.5, beta=3), "resnet"),
        slow(MaPLe(**STAGES), "siglip"),
        slow(PromptSRC(**STAGES, templates=2), "clip"),
        slow(CVTE(epochs=2, text="both", adapter="attention"), "siglip"),
        slow(LoRA(epochs=2), "clip"),
        slow(MMRL(**STAGES), "clip"),
        slow(Skip(**STAGES, lr=0.003), "siglip"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_graph_agrees_at_any_batch_size(run, request, method, backbone):
    plenty = pictures(8) if method == "auto" else ()  # for its second opinion
    classifier = fitted(method, request.getfixturevalue(backbone), *plenty)
    classifier.save("m")
    run("export", "m", "-o", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    pixels = pixels_of(classifier._predictor.backbone, PICTURES).numpy()
    expected = classifier.predict_proba(PICTURES)
    for count in 1, len(PICTURES):
        close(session.run(["probabilities"], {"pixels": pixels[:count]})[0], expected[:count], 1e-4)


def test_the_example_in_the_docs(run, clip, capsys):
    fitted(CoOp(epochs=2), clip).save("birds.shotfit")
    Path("classes.txt").write_text("red\ngold\nplum\n")
    capsys.readouterr()
    printed = run("export", "birds.shotfit", "-o", "birds.onnx", "--classes", "classes.txt")
    (warning,) = printed.err.splitlines()  # and none of the exporter's own chatter
    assert "adds 'gold', 'plum'" in warning
    picture((200, 90, 40), 3, size=(75, 50)).save("photo.jpg")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)
    Path("example.py").write_text(example)
    probabilities = runpy.run_path("example.py")["probabilities"]

    classifier = shotfit.load("birds.shotfit", precision="fp32").with_classes("classes.txt")
    close(probabilities, classifier.predict_proba(["photo.jpg"]))
    assert capsys.readouterr().out.split()[0] == classifier.predict(["photo.jpg"])[0]

    graph = onnx.load("birds.onnx")
    onnx.checker.check_model(graph)
    weights = classifier._predictor.backbone._checkpoint.weights
    sizes = {
        tower: sum(tensor.numel() for name, tensor in weights.items() if name.startswith(tower))
        for tower in ("vis", "text")
    }
    held = sum(np.prod(tensor.dims) for tensor in graph.graph.initializer)
    assert held < sizes["vis"] + sizes["text"] / 10
    assert str(ROOT).encode() not in Path("birds.onnx").read_bytes()


@pytest.mark.parametrize(
    ("method", "name", "change", "message"),
    [
        ("cocoop", "m.onnx", {}, "new class texts for every image"),
        ("zeroshot", "m", {}, "End its name in .onnx"),
        ("zeroshot", "m.onnx", {"find_spec": lambda _: None}, "pip install '.[onnx]'"),
        ("zeroshot", "m.onnx", {"LIMIT_BYTES": 100_000}, "at most 2 GB"),
    ],
)
def test_a_refusal_changes_nothing(run, clip, train, monkeypatch, method, name, change, message):
    brief = ["--set", "epochs=1", "--set", "warm_epochs=1"] if method == "cocoop" else []
    run("fit", train, "-o", "m", "--backbone", clip, "--method", method, *brief)
    Path("m.onnx").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for attribute, value in change.items():
        monkeypatch.setattr(export, attribute, value)
    assert message in run("export", "m", "-o", name, code=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_int8_is_written_as_products_of_integers(clip, train, run):
    run("fit", train, "--backbone", clip, "--precision", "int8", "-o", "model.shotfit")
    run("export", "model.shotfit", "--precision", "int8", "-o", "model.onnx")
    assert "MatMulInteger" in {node.op_type for node in onnx.load("model.onnx").graph.node}
    classifier = shotfit.load("model.shotfit", device="cpu")
    pixels = np.stack([np.asarray(image.resize((32, 32))) for image in PICTURES])
    (theirs,) = onnxruntime.InferenceSession("model.onnx").run(None, {"pixels": pixels})
    assert np.abs(theirs - classifier.predict_proba(list(pixels))).max() < 0.05
