"""Every main path beside a baseline on stock transformers. Each side runs in its own process."""

import argparse
import tempfile
from pathlib import Path

import speed_predicting
import speed_prompts
import torch

SECTIONS = {
    "predict": speed_predicting.rates,
    "training": speed_prompts.training,
    "tuning": speed_prompts.tuning,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds ucmerced/ and official/classnames.txt")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--against", type=Path, help="another release's src/, to time as well")
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](given, Path(scratch))
