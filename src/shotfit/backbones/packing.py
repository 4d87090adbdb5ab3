"""Laying class texts out as rows of tokens.

A text is a list of token ids in which negative numbers, made by `slots`, stand for the vectors
of a prompt.
"""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import torch
from torch import Tensor

Tokens = list[int]

# Tokens after the prefix. Longer rows repeat it less often, but attention grows with their square.
_ROW_TOKENS = 144


def slots(count: int, first: int = 0) -> Tokens:
    """Stand-ins for `count` prompt vectors, from number `first` on."""
    return [-1 - number for number in range(first, first + count)]


class PackedTexts(NamedTuple):
    tokens: Tensor  # (rows, length)
    positions: Tensor  # (rows, length): each token's place in its own text
    owners: Tensor  # (rows, length): 0 for the shared prefix, then 1, 2, ... for each text
    ends: Tensor  # (rows, most texts in a row): where features are pooled
    order: Tensor  # (texts,): each text's place among the flattened `ends`

    def to(self, device: torch.device) -> "PackedTexts":
        return PackedTexts(*(part.to(device) for part in self))


def pad(texts: Sequence[Tokens], length: int, padding: int) -> PackedTexts:
    """One text a row, at full length, for a tower that attends to its padding."""
    return _lay_out([], [[text + [padding] * (length - len(text))] for text in texts])


def pack(texts: Sequence[Tokens], *, share_prefix: bool) -> PackedTexts:
    """Many texts a row, behind one copy of their common prefix. Exact for a causal tower."""
    columns = zip(*(text[:-1] for text in texts), strict=False)
    common = takewhile(lambda column: share_prefix and len(set(column)) == 1, columns)
    prefix = [column[0] for column in common]
    rests = [text[len(prefix) :] for text in texts]
    total = sum(map(len, rests))
    even_share = total / math.ceil(total / _ROW_TOKENS)
    rows: dict[int, list[Tokens]] = {}
    placed = 0
    for rest in rests:
        rows.setdefault(int(placed / even_share), []).append(rest)
        placed += len(rest)
    return _lay_out(prefix, list(rows.values()))


def _lay_out(prefix: Tokens, rows: list[list[Tokens]]) -> PackedTexts:
    most = max(map(len, rows))
    tokens, positions, owners, ends, order = [], [], [], [], []
    for number, row in enumerate(rows):
        tokens.append(list(prefix))
        positions.append(list(range(len(prefix))))
        owners.append([0] * len(prefix))
        row_ends = []
        for place, rest in enumerate(row):
            tokens[-1] += rest
            positions[-1] += range(len(prefix), len(prefix) + len(rest))
            owners[-1] += [place + 1] * len(rest)
            row_ends.append(len(tokens[-1]) - 1)
            order.append(number * most + place)
        ends.append(row_ends)
    # Filler comes last in its row, where a causal tower lets it change nothing.
    parts = [_rectangle(part) for part in (tokens, positions, owners, ends)]
    return PackedTexts._make([*parts, torch.tensor(order)])


def _rectangle(rows: list[list[int]]) -> Tensor:
    length = max(map(len, rows))
    return torch.tensor([row + [0] * (length - len(row)) for row in rows])
