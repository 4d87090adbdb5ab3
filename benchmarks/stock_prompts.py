"""The papers' methods as their authors run them, on stock transformers.

Every class takes all 77 tokens and every step encodes its images, in fp32 on a CPU and in half
precision on a GPU. Only prompts get gradients, and the pixels are ready in memory.
"""

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoTokenizer, CLIPModel, logging

logging.disable_progress_bar()


class Stock:
    def __init__(self, folder, names, device):
        self.place = {
            "device": device,
            "dtype": torch.float32 if device == "cpu" else torch.float16,
        }
        self.model = CLIPModel.from_pretrained(folder).to(**self.place).requires_grad_(False)
        sentences = [f"a photo of a {name}." for name in names]
        tokenize = AutoTokenizer.from_pretrained(folder)
        ids = torch.tensor(tokenize(sentences, padding="max_length", max_length=77).input_ids)
        self.words = self.model.text_model.embeddings.token_embedding(ids.to(device))
        self.ends = ids.argmax(1)

    def learned(self, *shape):
        return nn.Parameter(0.02 * torch.randn(shape, **self.place))

    def pixels(self, count):
        return torch.randn(count, 3, 224, 224, **self.place)

    def classes(self, prompts):
        tower, x = self.model.text_model, self.words
        for number, layer in enumerate(tower.encoder.layers):
            if number < len(prompts):
                prompt = prompts[number].expand(len(x), -1, -1)
                x = torch.cat([x[:, :1], prompt, x[:, 1 + prompt.shape[1] :]], 1)
            if number == 0:
                x = x + tower.embeddings.position_embedding.weight
            x = layer(x, None, is_causal=True)
        x = tower.final_layer_norm(x)[torch.arange(len(x)), self.ends]
        return F.normalize(self.model.text_projection(x))

    def images(self, pixels, prompts=()):
        tower = self.model.vision_model
        x = tower.embeddings(pixels)
        count = x.shape[1]
        for number, layer in enumerate(tower.encoder.layers):
            if number < len(prompts):
                x = torch.cat([x[:, :count], prompts[number].expand(len(x), -1, -1)], 1)
            x = layer(x if number else tower.pre_layrnorm(x), None)
        return F.normalize(self.model.visual_projection(tower.post_layernorm(x[:, 0])))


def _stepping(parameters, loss):
    optimizer = torch.optim.SGD(parameters, lr=0.002, momentum=0.9)

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def _cross_entropy(images, classes):
    return F.cross_entropy(
        100 * images @ classes.T, torch.arange(len(images), device=images.device)
    )


def coop(stock):
    context, pixels = stock.learned(1, 4, 512), stock.pixels(32)
    return _stepping(
        [context], lambda: _cross_entropy(stock.images(pixels), stock.classes(context))
    )


def maple(stock):
    prompts, pixels = stock.learned(9, 2, 512), stock.pixels(4)
    maps = nn.ModuleList(nn.Linear(512, 768, **stock.place) for _ in prompts)

    def loss():
        mapped = [layer(prompt) for layer, prompt in zip(maps, prompts, strict=True)]
        return _cross_entropy(stock.images(pixels, mapped), stock.classes(prompts))

    return _stepping([prompts, *maps.parameters()], loss)


def promptsrc(stock):
    text, image, pixels = stock.learned(9, 4, 512), stock.learned(9, 4, 768), stock.pixels(4)
    teacher = F.normalize(torch.randn(len(stock.words), 512, **stock.place))

    def loss():
        frozen, images, classes = (
            stock.images(pixels),
            stock.images(pixels, image),
            stock.classes(text),
        )
        student, taught = (100 * x @ w.T for x, w in ((images, classes), (frozen, teacher)))
        divergence = (taught.softmax(1) * (taught.log_softmax(1) - student.log_softmax(1))).mean()
        matching = 25 * F.l1_loss(classes, teacher) + 10 * F.l1_loss(images, frozen)
        return _cross_entropy(images, classes) + matching + divergence

    return _stepping([text, image], loss)


def cocoop(stock, *, trains=True):
    context, pixels = stock.learned(1, 4, 512), stock.pixels(1)
    meta = nn.Sequential(nn.Linear(512, 32), nn.ReLU(), nn.Linear(32, 512)).to(**stock.place)

    def loss():
        image = stock.images(pixels)
        return _cross_entropy(image, stock.classes(context + meta(image)))

    return _stepping([context, *meta.parameters()], loss) if trains else torch.no_grad()(loss)


def cocoop_prediction(stock):
    return cocoop(stock, trains=False)


def tpt(stock, *, buffered=0):
    pixels, start = stock.pixels(64), stock.learned(1, 4, 512).detach()

    def one_image():
        views, context = stock.images(pixels), start.clone().requires_grad_()
        for _ in range(buffered and buffered + 1):  # DynaPrompt scores its buffer and the start
            (100 * views @ stock.classes(start).T).softmax(1)
        chances = (100 * views @ stock.classes(context).T).softmax(1)
        mean = chances[torch.special.entr(chances).sum(1).argsort()[:6]].mean(0)
        torch.special.entr(mean).sum().backward()
        torch.optim.AdamW([context], lr=0.005).step()
        return views[0] @ stock.classes(context.detach()).T

    return one_image


def dynaprompt(stock):
    """With one prompt in the buffer, which is the case kindest to this side."""
    return tpt(stock, buffered=1)
