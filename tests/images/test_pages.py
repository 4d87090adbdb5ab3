"""Files of several pages, sparse TIFFs, and pictures too thin to see."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from shotfit import ShotfitWarning
from shotfit.common.errors import UnreadableImageError
from shotfit.datasets.sources import find_images
from shotfit.images.decoding import decode
from shotfit.images.identity import picture_hash
from shotfit.images.pages import later_pages, page_count
from shotfit.pages.pictures import webp


def document(path, *shades):
    first, *others = (Image.new("RGB", (40, 30), (shade,) * 3) for shade in shades)
    first.save(path, save_all=True, append_images=others)
    return path


@pytest.mark.parametrize("suffix", ["tif", "pdf", "gif"])
def test_a_file_of_several_pages_says_so_and_is_told_apart_by_all_of_them(suffix, tmp_path):
    shades = {"one": [255], "two": [255, 0, 90], "same": [255, 0, 90], "other": [255, 0, 180]}
    files = [document(tmp_path / f"{name}.{suffix}", *own) for name, own in shades.items()]
    assert list(map(page_count, files)) == [1, 3, 3, 3]
    assert [page.getpixel((9, 9))[0] for page in later_pages(files[1], 32)] == [0, 90]
    hashes = list(map(picture_hash, files))
    assert [hashes.index(own) for own in hashes] == [0, 1, 1, 3]
    with pytest.warns(ShotfitWarning, match="first page is looked at in 3 files of several pages"):
        find_images(tmp_path)


@pytest.mark.parametrize("options", [{}, {"bigtiff": True, "byteorder": ">"}])
def test_the_levels_of_a_pyramid_and_thumbnails_are_no_pages(options, tmp_path):
    for pages in 1, 2:
        with tifffile.TiffWriter(path := tmp_path / f"{pages}.tif", **options) as tiff:
            for side in (*[64] * pages, 32):
                tiff.write(np.zeros((side, side), "u1"), tile=(16, 16))
            tiff.write(np.zeros((5, 9), "u1"), subfiletype=1)
        assert page_count(path) == pages


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("samples", [(), (3,)])
def test_the_missing_tiles_of_a_sparse_tiff_are_black(compression, samples, tmp_path):
    tile = np.random.default_rng(0).integers(1, 256, (16, 16, *samples), "u1")
    hashes = set()
    for place in range(1, 4):
        tiles = iter([tile if number in (0, place) else None for number in range(4)])
        layout = {"shape": (32, 32, *samples), "dtype": "u1", "tile": (16, 16)}
        tifffile.imwrite(
            path := tmp_path / f"{place}.tif", tiles, compression=compression, **layout
        )
        expected = Image.new("RGB", (32, 32))
        for corner in (0, 0), (16 * (place % 2), 16 * (place // 2)):
            expected.paste(Image.fromarray(tile), corner)
        assert decode(path).tobytes() == expected.tobytes()
        hashes.add(picture_hash(path))
    assert len(hashes) == 3


@pytest.mark.parametrize("kept", [[0, 0], [1]])
def test_a_tiff_without_its_strips_is_unreadable(kept, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((16, 16), "u1"), rowsperstrip=8)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in map(tiff.pages.first.tags.get, ("StripOffsets", "StripByteCounts")):
            tag.overwrite([keep * value for keep, value in zip(kept, tag.value, strict=False)])
    with pytest.raises(UnreadableImageError, match="damaged"):
        decode(path)


@pytest.mark.parametrize("is_tall", [False, True])
def test_a_very_thin_picture_is_shown_in_pieces_from_its_start_to_its_end(is_tall, tmp_path):
    ramp = np.linspace(0, 255, 4900).astype("u1")[None].repeat(100, 0)
    Image.fromarray(ramp.T if is_tall else ramp).save(path := tmp_path / "scroll.png")
    shown = np.asarray(Image.open(io.BytesIO(webp(str(path), 400))).convert("L"))
    assert min(shown.shape) > 350
    middles = (shown.T if is_tall else shown)[27::58, min(shown.shape) // 2]
    assert middles == pytest.approx((np.arange(7) + 0.5) * 255 / 7, abs=4)
