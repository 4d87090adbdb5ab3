"""Every method, and each variant that has a model or a path of its own."""

from shotfit.methods import CVTE, IVLP, Auto, CoOp, LoRA, MaPLe, ProGrad, PromptSRC, Tip
from shotfit.methods.registry import METHODS
from shotfit.training.loop import Trained

VARIANTS = {
    "auto-tuned": Auto(tune=True),
    "coop-specific": CoOp(class_specific=True, position="middle"),
    "coop-front": CoOp(position="front", length=3, init=""),
    "deep-language": IVLP(length=4, image_length=0),  # an open length names another model
    "deep-vision": IVLP(length=0),
    "maple-reversed": MaPLe(coupling="image-to-text"),
    "maple-ablated": MaPLe(shared_map=True, deep_words=True, progressive=True, independent=1),
    "promptsrc-cosine": PromptSRC(matching="cosine", aggregation="exponential", templates=2),
    "prograd-distill": ProGrad(distill=True),
    "cvte-attention": CVTE(adapter="attention", use_ratios=False),
    "cvte-unfused": CVTE(attention="none"),
    "coop+vte": CVTE(text="coop"),
    "coop+cvte": CVTE(text="both"),
    "tip-f": Tip(epochs=2, alpha=1.0, beta=5.5),
    "lora-text": LoRA(towers="text", matrices="vo", blocks="top", lr=0.05),
}
EVERY = {name: kind() for name, kind in METHODS.items()} | VARIANTS
TRAINED = {name: m for name, m in EVERY.items() if isinstance(m, Trained) and m.epochs != 0}


def brief(method):
    cheap = {"epochs": 2, "warm_epochs": 2, "settle_epochs": 2, "templates": 2}
    return method.filled(
        {key: value for key, value in cheap.items() if key in method.option_names()}
    )
