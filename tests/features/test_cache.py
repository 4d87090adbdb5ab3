import os
import random
import time

import pytest
import torch
from support import IMAGES, QUERIES, close, spy
from tiny import picture

from shotfit import ShotfitWarning
from shotfit.backbones import Backbone, load_backbone
from shotfit.common.files import Stamp
from shotfit.features.cache import FeatureCache, key_of
from shotfit.features.encoder import Encoder
from shotfit.images import decoding
from shotfit.images.views import Views


def rows(results):
    return torch.stack([result.views.rows for result in results])


def test_the_cache_encodes_only_what_it_lacks(clip, siglip, tmp_path, monkeypatch):
    encoded = spy(monkeypatch, Backbone, "encode_images")
    cache = FeatureCache(tmp_path / "cache" / "features")

    def cost(folder=clip, precision="fp32", taps=(), views=1, images=QUERIES):
        backbone = load_backbone(str(folder), device="cpu", precision=precision)
        fresh = rows(Encoder(backbone, None, taps).stream(images, Views(views)))
        encoded.clear()
        close(rows(Encoder(backbone, cache, taps).stream(images, Views(views))), fresh)
        return sum(len(pixels) for _, pixels in encoded)

    assert [cost(taps=(1, 2)), cost(taps=(1, 2)), cost(taps=(2,)), cost()] == [6, 0, 0, 0]
    assert [cost(views=2), cost(taps=(3,)), cost(siglip), cost(precision="bf16")] == [6, 6, 6, 6]
    assert cost(images=[QUERIES[0].copy(), IMAGES[0]]) == 1
    cache.path.unlink()
    assert [cost(), cost()] == [6, 0]


def test_a_full_cache_forgets_its_oldest_entries(tmp_path):
    cache, keys = (
        FeatureCache(tmp_path / "features", limit=300_000),
        [bytes(n) for n in range(1, 300)],
    )
    for key in keys:
        cache.writer()({key: bytes(3000)})
    assert cache.path.stat().st_size < 400_000
    assert cache.find([keys[0], keys[-1]]) == {keys[-1]: bytes(3000)}


def test_a_damaged_cache_is_skipped_with_one_warning(tmp_path):
    (path := tmp_path / "features").write_bytes(b"not a database" * 100)
    cache = FeatureCache(path)
    with pytest.warns(ShotfitWarning, match="safe to delete") as caught:
        found = [cache.find([b"a"]), cache.writer()({b"a": b"b"}), cache.find([b"a"])]
    assert (found, len(caught)) == ([{}, None, {}], 1)


@pytest.fixture
def encoder(clip, tmp_path):
    backbone = load_backbone(str(clip), device="cpu", precision="fp32")
    return Encoder(backbone, FeatureCache(tmp_path / "features", limit=200_000), (1, 2, 3))


def written(folder, count, seed=0):
    """Files of one size, old enough to be known by their stamps."""
    folder.mkdir()
    paths = [folder / f"{number}.bmp" for number in range(count)]
    for number, path in enumerate(paths):
        picture((90, 90, 90), 1000 * seed + number).save(path)
    time.sleep(0.05)
    return paths


def test_a_second_pass_opens_only_the_files_that_changed(encoder, tmp_path, monkeypatch):
    paths = written(tmp_path / "archive", 12)
    first = rows(encoder.stream(paths))
    times = paths[0].stat()
    paths[0].write_bytes(paths[1].read_bytes())
    os.utime(paths[0], ns=(times.st_atime_ns, times.st_mtime_ns))  # as a careful editor would
    opened = spy(monkeypatch, decoding, "_open_file")
    close(rows(encoder.stream(paths)), first[[1, *range(1, 12)]], 0)
    assert opened == [(paths[0],)]


def test_parts_are_found_wherever_they_were_stored(tmp_path):
    cache, chance = FeatureCache(tmp_path / "features"), random.Random(0)
    digests, parts = [bytes([n]) for n in range(40)], ["pooled", "low", "high"]
    pairs = [(digest, part) for digest in digests for part in parts if chance.random() < 0.9]
    scattered = chance.sample(pairs, 30)
    cache.writer()({key_of(d, part): d + part.encode() for d, part in [*scattered, *pairs]})
    for wanted in parts, parts[::2], parts[::-1]:
        whole = (d for d in digests if all((d, part) in pairs for part in wanted))
        expected = {d: [d + part.encode() for part in wanted] for d in whole}
        assert cache.find_parts(digests, wanted) == expected


def test_a_pass_that_is_stopped_keeps_what_it_encoded(encoder, tmp_path, monkeypatch):
    paths = written(tmp_path / "archive", 12)
    results = encoder.stream(paths)
    next(results)
    results.close()
    encoded = spy(monkeypatch, Backbone, "encode_images")
    assert (len(list(encoder.stream(paths[:8]))), encoded) == (8, [])


def test_a_file_written_within_a_tick_of_the_clock_is_not_known_by_its_stamp():
    now = time.time_ns() + 5_000_000
    assert not Stamp(1, now - 10**10, now | 1, 1).is_settled()
    assert Stamp(1, now - 10**9, (now - 10**9) | 1, 1).is_settled()
    assert not Stamp(1, *[now // 10**9 * 10**9] * 2, 1).is_settled()  # a clock of whole seconds


def test_an_archive_larger_than_the_cache_keeps_what_fits(encoder, tmp_path, monkeypatch):
    encoded = spy(monkeypatch, Backbone, "encode_images")

    def cost(paths):
        encoded.clear()
        assert len(rows(encoder.stream(paths))) == len(paths)
        return sum(len(pixels) for _, pixels in encoded)

    large, small = written(tmp_path / "large", 300), written(tmp_path / "small", 60, seed=1)
    first, second, backwards = cost(large), cost(large), cost(large[::-1])
    assert (first, second) == (300, backwards)
    assert 100 < second < 200
    assert [cost(small), cost(small)] == [60, 0]  # and it still gives way to other work
    assert encoder.cache.path.stat().st_size < 300_000
