import csv
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from PIL import Image
from support import spy

from shotfit.backbones import Backbone


def rows(printed):
    return list(csv.DictReader(printed.out.splitlines()))


@pytest.mark.parametrize(
    "examples", [[], ["red/07.png"], ["red/07.png", "red/08.png", "blue/00.png"]]
)
@torch.no_grad()
def test_the_matches_are_those_of_transformers(run, either, test, examples):
    files = sorted(test.glob("*/*"))
    processor = transformers.AutoProcessor.from_pretrained(either, backend="pil")
    inputs = processor(
        text=["a red plum"],
        images=[Image.open(file).copy() for file in files],
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )
    output = transformers.AutoModel.from_pretrained(either)(
        input_ids=inputs.input_ids, pixel_values=inputs.pixel_values
    )
    liked = output.image_embeds[[files.index(test / name) for name in examples]]
    cosines = torch.cosine_similarity(
        output.image_embeds, liked.mean(0) if examples else output.text_embeds
    )

    query = [word for name in examples for word in ("--like", test / name)]
    command = ["search", test, "--top", 5, "--backbone", either, "--precision", "fp32"]
    found = rows(run(*command, *query or ["--text", "a red plum"]))
    best, places = cosines.topk(5)
    assert [row["path"] for row in found] == [str(files[place]) for place in places]
    shares = [float(row["confidence"]) for row in found]
    assert shares == pytest.approx(best.clamp(min=0).tolist(), abs=1e-4)
    assert {(row["label"], row["status"]) for row in found} == {
        ("like 07" if examples else "a red plum", "unsure")
    }


@pytest.mark.parametrize(
    "commands", [("search", "search", "auto"), ("auto", "search"), ("zeroshot", "search")]
)
def test_an_archive_is_encoded_once(run, clip, train, test, monkeypatch, commands):
    monkeypatch.setenv("SHOTFIT_CACHE", str(Path("cache").resolve()))
    encoded = []
    for command in commands:
        if command != "search":
            run("fit", train, "-o", "m", "--method", command, "--backbone", clip)
        with monkeypatch.context() as patch:
            calls = spy(patch, Backbone, "encode_images")
            if command == "search":
                run("search", test, "--text", "red", "--backbone", clip)
            else:
                run("predict", "m", test)
        encoded.append(sum(len(pixels) for _, pixels in calls))
    assert encoded == [9] + [0] * (len(commands) - 1)


def test_an_unreadable_image_and_an_unreadable_text_are_named(run, siglip, test):
    Path(shutil.copytree(test, "archive"), "cut.png").touch()
    printed = run("search", "archive", "--text", "窗花", "--backbone", siglip, code=3)
    assert all(words in printed.err for words in ("cut.png", "cannot read '窗花'"))
    assert len(rows(printed)) == 9


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ([], "one thing to look for"),
        (["--text", " "], "one thing to look for"),
        (["--text", "red", "--like", "x.png"], "one thing to look for"),
        (["--like", "absent.png"], "Cannot read absent.png"),
        (["--text", "red " * 76], "Shorten it"),
    ],
)
def test_mistakes_get_one_message_and_write_nothing(run, clip, test, query, message):
    printed = run("search", test, "--backbone", clip, "-o", "found.csv", *query, code=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert list(Path().iterdir()) == []
