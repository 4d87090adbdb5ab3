import io

import numpy as np
import pytest
from PIL import Image, ImageSequence

from shotfit.common.errors import ShotfitError, ShotfitWarning, UnreadableImageError
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.inputs import as_dataset, each_image
from shotfit.images.decoding import decode

LEVELS = [10, 120, 250]


def one_array():
    frame = np.empty((4, 4), np.uint8)
    for level in LEVELS:
        frame.fill(level)
        yield frame


def one_image():
    frame = Image.new("L", (4, 4))
    for level in LEVELS:
        frame.paste(level, (0, 0, 4, 4))
        yield frame


def pages_of_one_file():
    first, *others = (Image.new("L", (4, 4), level) for level in LEVELS)
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    return ImageSequence.Iterator(Image.open(file))


class Camera:
    """It can be iterated twice, so it is no iterator."""

    def __iter__(self):
        return one_array()


def kept_by_dataset(images):
    return Dataset.of(images, "abc").images


@pytest.mark.parametrize("keep", [each_image, kept_by_dataset])
@pytest.mark.parametrize("frames", [one_array, one_image, pages_of_one_file, Camera])
def test_a_refilled_image_is_kept_as_it_was_when_given(frames, keep):
    assert [decode(image).getpixel((0, 0))[0] for image in list(keep(frames()))] == LEVELS


@pytest.mark.parametrize("keep", [each_image, kept_by_dataset])
def test_stored_images_are_not_copied(keep):
    stack = np.zeros((3, 4, 4, 3), np.uint8)
    assert all(np.shares_memory(image, stack) for image in keep(stack))
    given = [Image.new("L", (4, 4)), stack[0], stack[1]]
    assert list(map(id, keep(given))) == list(map(id, given))


def test_a_copy_keeps_its_orientation_and_a_damaged_image_its_turn_to_fail():
    Image.linear_gradient("L").save(file := io.BytesIO(), "BMP")
    sideways = Image.new("L", (4, 2))
    sideways.getexif()[0x0112] = 6
    damaged, copy = each_image(iter([Image.open(io.BytesIO(file.getvalue()[:2000])), sideways]))
    assert decode(copy).size == (2, 4)
    with pytest.raises(UnreadableImageError):
        decode(damaged)


def test_labels_from_python_stay_as_given_unless_they_are_plainly_lists():
    def classes(labels, split="train", **options):
        data = as_dataset(["a.png", "b.png"], labels, split, **options)
        return [known.label for known in data.classes]

    assert classes(["A", "a"]) == ["A", "a"]
    with pytest.warns(ShotfitWarning, match="taken as one"):
        assert classes(["cats; big", "n/a"]) == ["cats; big", "n/a"]
    labels = ["sea", "sea; sand"]
    with pytest.raises(ShotfitError, match="reads as several keywords"):
        classes(labels)
    assert classes(labels, classes=labels) == classes(labels, "test") == labels
