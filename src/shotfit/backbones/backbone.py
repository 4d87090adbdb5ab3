"""The one object through which methods reach a frozen model."""

import copy
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from shotfit.backbones import int8, merging, packing
from shotfit.backbones.checkpoint import Checkpoint, ResNetShape, Tokenizer, TowerShape
from shotfit.backbones.copies import TowerName, WeightCopy, block_of, tower_of
from shotfit.backbones.hardware import (
    INT8_PRECISIONS,
    Budget,
    has_amx,
    lock_of,
    pick_device,
    pick_dtype,
)
from shotfit.backbones.kernels import OneDnn, best_kernel
from shotfit.backbones.lanes import differentiable_side_by_side, lane_count, side_by_side
from shotfit.backbones.layers import Weights
from shotfit.backbones.loading import load_checkpoint
from shotfit.backbones.packing import PackedTexts, Tokens
from shotfit.backbones.text import TextEncoder
from shotfit.backbones.tower import Inserted, States, Updates
from shotfit.backbones.vision import ClipVision, ResNet, SiglipVision, VisionTransformer
from shotfit.common.errors import ShotfitError, flag, unknown
from shotfit.images.views import Preprocessing

# Below this width a tower's time goes to Python, and neither lanes nor int8 shorten it.
_LEAST_WIDTH = 256
_LANE_TOKENS = 200  # enough rows for a product to run at its full rate
_AMX_LANE_TOKENS = 810  # with fewer, its products wait for their weights to come from memory


def load_backbone(
    name: str,
    *,
    revision: str | None = None,
    device: str | None = None,
    precision: str = "auto",
    auto_int8: bool = True,
) -> "Backbone":
    """Open a hub id, a local folder, or open_clip:ARCHITECTURE/WEIGHTS.

    With `auto_int8`, the precision "auto" is int8 where that is faster, and merges tokens too
    where that was measured.
    """
    place = pick_device(device)
    dtype = pick_dtype(precision, place)
    backbone = Backbone(load_checkpoint(name, revision), place, dtype)
    if precision in INT8_PRECISIONS:
        return backbone.in_int8(merged=precision == "int8-merged")
    # The other kernel has not been timed on the processors that take it.
    if precision == "auto" and auto_int8 and backbone.uses_lanes and best_kernel() is OneDnn:
        return backbone.in_int8(merged=backbone.merges_well)
    return backbone


class Backbone:
    """Encodes images and texts into fp32 features. Each tower is built when first used.

    Attributes:
        width: That of the pooled image feature and of a text's feature.
        text_shape: The text tower's `width` and `depth`.
        image_shape: The same for the image tower, or None for a ResNet.
        image_width: The image tower's width, or 0 for a ResNet.
        scale: The factor from cosines to logits.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype,
        is_int8: bool = False,
        is_merged: bool = False,
    ) -> None:
        """With `is_int8`, frozen image features are computed in int8, and all else in `dtype`.

        If they are also `is_merged`, look-alike tokens are merged on their way up the tower.
        """
        self._checkpoint = checkpoint
        self.budget = Budget(device)
        self._weights = Weights(checkpoint.weights, device, dtype, self.budget)
        self.name, self.revision = checkpoint.name, checkpoint.revision
        self.fingerprint = checkpoint.fingerprint()
        self.device, self.dtype = device, dtype
        self.is_int8, self.is_merged = is_int8, is_merged
        self.preprocessing = checkpoint.preprocessing
        self.is_causal = checkpoint.family == "clip"
        self.text_shape = checkpoint.text
        self.image_shape = checkpoint.image if isinstance(checkpoint.image, TowerShape) else None
        self.image_width = self.image_shape.width if self.image_shape else 0
        self.uses_lanes = device.type == "cpu" and self.image_width >= _LEAST_WIDTH
        self._int8_image: VisionTransformer | None = None
        self._building = threading.Lock()
        stored = self._weights.stored
        self.scale = float(stored("logit_scale").float().exp())
        self.width = len(
            stored("text_projection.weight" if self.is_causal else "text_model.head.weight")
        )
        self.max_tokens = len(stored("text_model.embeddings.position_embedding.weight"))
        with self.lock:
            self._mean = 255 * torch.tensor(self.preprocessing.mean, device=device)
            self._std = 255 * torch.tensor(self.preprocessing.std, device=device)
        self._latest: dict[tuple[tuple[str, ...], tuple[str, ...]], Tensor] = {}
        self._each_text: dict[tuple[str, str], Tensor] | None = None

    @property
    def lock(self) -> AbstractContextManager[object]:
        """To hold around work on its device. Fitting, encoding, scoring and saving take it."""
        return lock_of(self.device)

    @property
    def towers(self) -> dict[str, Any]:
        """As JSON, what decides the features beside the weights: the activation, the heads."""
        image = asdict(self.image_shape) if self.image_shape else None
        return {"text": asdict(self.text_shape), "image": image}

    @property
    def parameter_count(self) -> int:
        """The number of values in both towers."""
        return sum(t.numel() for t in self._checkpoint.weights.values() if t.is_floating_point())

    @property
    def precision(self) -> str:
        """That of its frozen image features."""
        if self.is_int8:
            return "int8-merged" if self.is_merged else "int8"
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    @property
    def merges_well(self) -> bool:
        """Whether it is of the kind on which the cost of merging tokens was measured."""
        if self.is_causal or not self.image_shape:
            return False
        patches = len(self._weights.stored("vision_model.embeddings.position_embedding.weight"))
        return merging.is_measured(self.image_shape, patches)

    @property
    def int8_obstacle(self) -> str | None:
        """Why it cannot compute in int8, and the start of a remedy."""
        if self.device.type != "cpu":
            return f"int8 is for the CPU, not {self.device}. Give {flag('device', 'cpu')} or"
        if not self.image_shape:
            return f"int8 is for vision transformers, and '{self.name}' is a ResNet. Give"
        return None if best_kernel() else "Here int8 needs the onnx extra. Install it, or give"

    def in_int8(self, *, merged: bool = False) -> "Backbone":
        """The same backbone, with its frozen image features in int8, from merged tokens or all."""
        if obstacle := self.int8_obstacle:
            raise ShotfitError(f"{obstacle} {flag('precision', 'auto')}.")
        if merged and self.is_causal:
            raise ShotfitError(
                f"Merging tokens is for SigLIP, and '{self.name}' is a CLIP. Give "
                f"{flag('precision', 'int8')}."
            )
        return Backbone(self._checkpoint, self.device, self.dtype, is_int8=True, is_merged=merged)

    def with_image_updates(self, updates: Updates) -> "Backbone":
        """A frozen backbone with these changes in its weights, and so with its own fingerprint."""
        weights = dict(self._checkpoint.weights)
        for block, changes in updates.items():
            for letter, change in changes.items():
                matrix = "out" if letter == "o" else letter
                name = f"vision_model.encoder.layers.{block}.self_attn.{matrix}_proj.weight"
                weights[name] = weights[name] + (change.up @ change.down).detach().cpu()
        changed = replace(self._checkpoint, weights=weights)
        return Backbone(changed, self.device, self.dtype, self.is_int8, self.is_merged)

    def placed(self, device: torch.device, dtype: torch.dtype) -> "Backbone":
        """The same weights on this device, computing everything in this floating-point type."""
        if (device, dtype) == (self.device, self.dtype) and not self.is_int8:
            return self
        return Backbone(self._checkpoint, device, dtype)

    @cached_property
    def like_torchvision(self) -> "Backbone":
        """The same weights, reading the pixels that the papers' code would give them."""
        twin = copy.copy(self)
        twin.preprocessing = replace(self.preprocessing, torchvision=True)
        twin._checkpoint = replace(self._checkpoint, preprocessing=twin.preprocessing)
        return twin

    def as_fitted(self, preprocessing: Preprocessing) -> "Backbone":
        """This backbone for a model that was saved with this preprocessing.

        The first release misread some processors' settings, and its models keep that reading.
        """
        if preprocessing.torchvision and not self.preprocessing.torchvision:
            return self.like_torchvision
        if self.preprocessing != preprocessing == self._checkpoint.former_preprocessing:
            former = replace(self._checkpoint, preprocessing=preprocessing)
            return Backbone(former, self.device, self.dtype, self.is_int8, self.is_merged)
        return self

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self._checkpoint.load_tokenizer()

    @cached_property
    def prompt_scale(self) -> float:
        """The deviation of word embeddings, against which prompts are drawn and trained.

        It is at least the 0.02 that the papers assume, so that their settings hold on CLIP.
        """
        words = self._text.words
        return max(0.02, round(float(words[:: 1 + len(words) // 4096].float().std()), 3))

    def tokenize(self, text: str, *, mid_sentence: bool = False) -> Tokens:
        """Token ids without special tokens. Some tokenizers spell a first word differently."""
        encode = self.tokenizer.encode
        return encode(f"a {text}")[len(encode("a")) :] if mid_sentence else encode(text)

    def can_read(self, text: str) -> bool:
        """Whether the text is mostly words to the tokenizer, not unknown tokens or loose bytes."""
        letters = [character for character in text if character.isalnum()]
        strange = [
            letter for letter in letters if not letter.isascii() and self._is_strange(letter)
        ]
        return bool(self.tokenize(text)) and 2 * len(strange) <= len(letters)

    def _is_strange(self, letter: str) -> bool:
        tokens = self.tokenize(letter)
        return self.tokenizer.unknown in tokens or len(tokens) >= len(letter.encode())

    def embed(self, tokens: Tokens) -> Tensor:
        return self._text.words[tokens].float()

    def pack(
        self,
        texts: Sequence[Tokens],
        names: Sequence[str],
        *,
        share_prefix: bool = True,
        apart: bool = False,
    ) -> PackedTexts:
        """Lay texts out for `encode_texts`. `names` are for the message if one is too long.

        Texts that are `apart` have a row each, so that a few can be `chosen` cheaply.
        """
        whole = [[*self.tokenizer.start, *text, self.tokenizer.end] for text in texts]
        for name, text in zip(names, whole, strict=True):
            if len(text) > self.max_tokens:
                raise ShotfitError(
                    f"The class text '{name[:80]}' is too long: with its prompt it has {len(text)} "
                    f"words or parts of words, and the model reads {self.max_tokens}. Give it a "
                    f"shorter description with {flag('classes')}, or shorten the prompt."
                )
        if not self.is_causal:
            return packing.pad(whole, self.max_tokens, self.tokenizer.padding, self.device)
        if apart:
            return packing.apart(whole, self.device)
        return packing.pack(whole, self.device, share_prefix=share_prefix)

    def pack_template(
        self, template: str, names: Sequence[str], *, share_prefix: bool = True, apart: bool = False
    ) -> PackedTexts:
        """Each name in the template's sentence, laid out for `encode_texts`."""
        texts = [self.tokenize(template.replace("{}", name)) for name in names]
        return self.pack(texts, names, share_prefix=share_prefix, apart=apart)

    def weight_names(self, tower: TowerName, block: int | None = None) -> list[str]:
        """The names that transformers gives the weights of the "image" or the "text" tower.

        With `block`, only those from that block on, with the norm and the head after the last.
        """
        return [
            name
            for name, tensor in sorted(self._checkpoint.weights.items())
            if tower_of(name) == tower and tensor.is_floating_point()
            if block is None or block_of(name) >= block
        ]

    def copy_weights(self, names: Sequence[str]) -> WeightCopy:
        """A module with fp32 copies of these weights as its parameters.

        Keep it in a model, which then trains and saves it, and give it as `weights` to
        `encode_images` or `encode_texts`.

        Raises:
            ShotfitError: If a name is not among the `weight_names` of either tower.
        """
        known = [*self.weight_names("image"), *self.weight_names("text")]
        if strange := sorted({*names} - {*known}):
            raise unknown("backbone weight", strange[0], known)
        return WeightCopy({name: self._checkpoint.weights[name] for name in names})

    @torch.no_grad()
    def lower_texts(self, texts: PackedTexts, block: int) -> PackedTexts:
        """The texts with the blocks below this one run, once for all later `encode_texts`."""
        _check_blocks("text", self.text_shape, block, block + 1)
        return texts._replace(states=States(block, self._text.below(texts, block)))

    @torch.no_grad()
    def lower_images(self, pixels: Tensor, block: int) -> States:
        """The pixels with the blocks below this one run, to give `encode_images` in their place."""
        image = self._image
        if not isinstance(image, VisionTransformer):
            raise self._no_transformer()
        _check_blocks("image", self.image_shape, block, block + 1)

        def run(some: Tensor) -> Tensor:
            return image.below(self._normalised(some).to(self.dtype), block)

        if not self.uses_lanes:
            return States(block, run(pixels))
        return States(block, torch.cat(side_by_side(run, _lane_parts(pixels, image))))

    def encode_texts(
        self,
        texts: PackedTexts,
        context: Tensor | None = None,
        *,
        deep: Tensor | None = None,
        updates: Updates | None = None,
        inserted: Inserted | None = None,
        weights: WeightCopy | None = None,
    ) -> Tensor:
        """Unnormalised (texts, width) features.

        `context` (length, text width) fills the texts' slots, and `deep[j]` overwrites them
        before block j + 1. A stack of contexts gives a stack of results. `weights` stand in for
        the tower's own.
        """
        has_prompts = context is not None or deep is not None
        _check_changes(
            "text", self.text_shape, texts.states, has_prompts, updates, inserted, weights
        )
        text = weights.tower("text", self._text_with) if weights else self._text
        is_stack = context is not None and context.ndim == 3
        contexts = context if is_stack or context is None else context[None]
        has_gradient = torch.is_grad_enabled() and context is not None and context.requires_grad
        is_context_alone = deep is None and not (updates or inserted or weights or texts.states)
        may_use_lanes = self.uses_lanes and has_gradient and is_context_alone
        features = text(texts, contexts, deep, updates or {}, inserted, may_use_lanes=may_use_lanes)
        return features if is_stack else features[0]

    def keep_each_text(self) -> None:
        """From now on encode a text once, for lists of names that change and take turns.

        Its feature may then differ in the last digit, with the list that it first came in.
        """
        self._each_text = {}

    @torch.no_grad()
    def encode_templates(self, templates: tuple[str, ...], names: tuple[str, ...]) -> Tensor:
        """Unnormalised (templates, names, width) features. The latest are kept, for refits."""
        if (kept := self._each_text) is not None:
            for text in templates:
                if new := [name for name in dict.fromkeys(names) if (text, name) not in kept]:
                    features = self.encode_texts(self.pack_template(text, new))
                    kept |= zip(((text, name) for name in new), features, strict=True)
            return torch.stack([torch.stack([kept[t, name] for name in names]) for t in templates])
        if (templates, names) not in self._latest:
            each = [self.encode_texts(self.pack_template(text, names)) for text in templates]
            self._latest = {(templates, names): torch.stack(each)}
        return self._latest[templates, names]

    def encode_images(
        self,
        pixels: Tensor | States,
        prompts: Tensor | None = None,
        *,
        updates: Updates | None = None,
        taps: Sequence[int] = (),
        inserted: Inserted | None = None,
        weights: WeightCopy | None = None,
    ) -> Tensor:
        """Unnormalised features of uint8 (images, height, width, 3) pixels, or of their states.

        `prompts[j]` (length, image width) joins the patches at block j. For each of the rising
        `taps`, the mean token after that many blocks follows the pooled feature in its row.
        Last in the row come the final, normed states of any `inserted` tokens. `weights` stand in
        for the tower's own.
        """
        states, rows = (pixels, pixels.tokens) if isinstance(pixels, States) else (None, pixels)
        is_frozen = prompts is None and not (updates or inserted or weights)
        in_int8 = self.is_int8 and is_frozen and not states
        image = self._quantised() if in_int8 else self._image
        if not isinstance(image, VisionTransformer):
            if not is_frozen or taps:
                raise self._no_transformer()
            return image(self._normalised(rows).to(self.dtype))
        tower = weights.tower("image", self._image_with) if weights else image

        def encode(some: Tensor, prompts: Tensor | None = prompts) -> Tensor:
            x = some if states else self._normalised(some).to(tower.positions.dtype)
            start = states.block if states else None
            return tower(x, prompts, updates or {}, taps, inserted, start)

        if torch.compiler.is_exporting():
            return encode(rows)
        reads_below = prompts is not None or bool(states and taps and taps[0] <= states.block)
        _check_changes("image", self.image_shape, states, reads_below, updates, inserted, weights)
        # Rounding to int8 magnifies the last bit of a sum, so each image is alone on one thread.
        parts = rows.split(1) if in_int8 else _lane_parts(rows, tower)
        has_gradient = torch.is_grad_enabled() and (rows.requires_grad or not is_frozen)
        is_training = has_gradient or _has_dropout(updates or {})
        can_spread = self.uses_lanes and len(parts) > 1
        if in_int8 or (can_spread and not is_training):
            return torch.cat(side_by_side(encode, parts))
        trains_prompts_alone = not (rows.requires_grad or updates or inserted or weights)
        fits_memory = len(rows) <= tower.tower.chunk_size(len(tower.positions))
        if can_spread and prompts is not None and trains_prompts_alone and fits_memory:
            return differentiable_side_by_side(encode, parts, prompts)
        return encode(rows)

    def _no_transformer(self) -> ShotfitError:
        return ShotfitError(f"'{self.name}' is a ResNet: it takes no prompts and has no taps.")

    def _normalised(self, pixels: Tensor) -> Tensor:
        return (pixels.to(self.device) - self._mean) / self._std

    def _quantised(self) -> VisionTransformer:
        if self._int8_image is None:
            with self._building:
                self._int8_image = self._int8_image or self._calibrated()
        return self._int8_image

    def _calibrated(self) -> VisionTransformer:
        assert self.image_shape
        weights = replace(self._weights, dtype=torch.float32, built={})
        build = merging.MergedVision if self.is_merged else self._transformer
        (image,) = side_by_side(partial(build, weights), [self.image_shape])
        # A last block that works on the pooled position alone has little to gain.
        blocks = image.tower.blocks[: None if image.keep is None else -1]
        tokens = len(image.positions)
        layers = [each for block in blocks for each in int8.quantise(block, tokens, self.dtype)]
        picture = self._normalised(int8.dead_leaves(self.preprocessing.size)[None])
        jobs: list[Callable[[], object]] = [
            partial(image, picture, None, {}, ()),
            *(layer.build for layer in layers),
        ]
        side_by_side(lambda job: job(), jobs)
        return image

    @cached_property
    def _text(self) -> TextEncoder:
        return self._text_with({})

    def _text_with(self, copies: Mapping[str, Tensor]) -> TextEncoder:
        weights = replace(self._weights, copies=copies)
        return TextEncoder(weights, self.text_shape, causal=self.is_causal)

    def _image_with(self, copies: Mapping[str, Tensor]) -> VisionTransformer:
        assert self.image_shape
        return self._transformer(replace(self._weights, copies=copies), self.image_shape)

    @cached_property
    def _image(self) -> VisionTransformer | ResNet:
        image = self._checkpoint.image
        if isinstance(image, ResNetShape):
            return ResNet(self._weights / "visual", image)
        return self._transformer(self._weights, image)

    def _transformer(self, weights: Weights, shape: TowerShape) -> VisionTransformer:
        return (ClipVision if self.is_causal else SiglipVision)(weights, shape)


def _lane_parts(rows: Tensor, image: VisionTransformer) -> Sequence[Tensor]:
    tokens = len(image.positions)
    size = max(1, _LANE_TOKENS // tokens)
    if image.positions.dtype == torch.bfloat16 and has_amx():
        size = max(size, min(_AMX_LANE_TOKENS // tokens, len(rows) // lane_count()))
    parts: Sequence[Tensor] = rows.split(size)
    return parts


def _check_blocks(tower: TowerName, shape: TowerShape | None, start: int, stop: int) -> None:
    if shape and not 0 <= start < stop <= shape.depth:
        raise ShotfitError(
            f"The {tower} tower has blocks 0 to {shape.depth - 1}, and no block "
            f"{start if start < 0 else stop - 1}."
        )


def _check_changes(
    tower: TowerName,
    shape: TowerShape | None,
    states: States | None,
    needs_lower_blocks: bool,
    updates: Updates | None,
    inserted: Inserted | None,
    weights: WeightCopy | None,
) -> None:
    """A change to a block that is not run would be lost without a word."""
    changed: list[float] = [*(updates or {}), weights.first_block(tower) if weights else math.inf]
    if inserted:
        _check_blocks(tower, shape, inserted.block, inserted.block + len(inserted.tokens))
        changed.append(inserted.block)
    if states and (needs_lower_blocks or min(changed) < states.block):
        raise ShotfitError(
            f"The {tower} tower starts at block {states.block} here, but the method changes or "
            "taps an earlier one. Start from an earlier block."
        )


def _has_dropout(updates: Updates) -> bool:
    """Lanes would draw its random numbers in no fixed order."""
    return any(update.dropout for block in updates.values() for update in block.values())
