"""`auto` with `tune`: the mean of its scores on the frozen image tower and on a tuned one.

The tuned tower has seen the training images, so holding one out afterwards proves nothing. All
that `auto` learns by holding images out therefore comes from the frozen tower alone: the weight
of each layer, the confidence, the suspect labels, and what is a stranger.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from shotfit.backbones import Backbone, States
from shotfit.features.value import Features
from shotfit.images.views import Views
from shotfit.methods.auto.evidence import Evidence, layers_of
from shotfit.methods.auto.model import AutoModel
from shotfit.methods.auto.tuning import no_changes, tuned_changes
from shotfit.training.task import Task


class TunedModel(AutoModel):
    """A row of its image features is the frozen tower's row, and then the tuned tower's."""

    def declare(self) -> None:
        super().declare()
        self.weight = nn.Buffer(self.weight.repeat(1, 2))
        self.changes = no_changes(self.backbone)

    @cached_property
    def tuned_backbone(self) -> Backbone:
        return self.backbone.with_image_updates(self.changes.updates())

    def image_features(self, pixels: Tensor | States) -> Tensor:
        towers = self.backbone, self.tuned_backbone
        return torch.cat([tower.encode_images(pixels, taps=self.taps) for tower in towers], 1)

    def parts(self, images: Tensor) -> Features:
        return self._both(images)[0]

    def further_layers(self, images: Tensor) -> list[Tensor]:
        return layers_of(self._both(images)[1])

    def _both(self, images: Tensor) -> list[Features]:
        return [Features(half, self.backbone.width, self.taps) for half in images.chunk(2, -1)]

    def linear(self, evidence: Evidence, task: Task, views: Views) -> tuple[Tensor, Tensor]:
        self.changes.load_state_dict(tuned_changes(task))
        encoder = replace(task.train.encoder, backbone=self.tuned_backbone, taps=self.taps)
        labelled, guessed = self._features(task.train.encoded(encoder, views)), None
        if task.unlabelled and len(evidence.guessed):
            others = task.unlabelled.subset(evidence.guessed)
            guessed = self._features(others.encoded(encoder)[:, 0])
        frozen, tuned = evidence.linear(), evidence.linear_on(labelled, guessed)
        return torch.cat([frozen[0], tuned[0]], 1) / 2, (frozen[1] + tuned[1]) / 2
