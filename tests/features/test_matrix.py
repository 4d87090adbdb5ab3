import shutil

import numpy as np
import pytest

from shotfit import ShotfitError
from shotfit.features.matrix import Layout, Matrix

LAYOUT = Layout(3, 3, ())


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("shotfit.features.matrix._BLOCK", 4)
    (path := tmp_path / "rows").touch()
    return path


def rows(numbers):
    return {bytes([number]) * 32: np.array([number, -number, 0.5]) for number in numbers}


def numbers_in(path):
    """Those of its digests, once each row is seen to be its digest's."""
    matrix = Matrix(LAYOUT, path)
    numbers = [digest[0] for digest in matrix.places]
    assert matrix.read(range(len(matrix))).tolist() == [[n, -n, 0.5] for n in numbers]
    matrix.close()
    return numbers


def filled(path, numbers):
    (matrix := Matrix(LAYOUT, path)).add(rows(numbers))
    matrix.close()
    return matrix


def test_a_file_cut_anywhere_is_right_as_far_as_it_goes_and_can_grow(path):
    filled(path, range(1, 10))
    content = path.read_bytes()
    ends = [128 * (1 + at // 4) + 6 * (at + 1) for at in range(9)]
    for size in sorted({0, 1, 160, *ends, *(end - 1 for end in ends)}):
        path.write_bytes(content[:size])
        filled(path, [50])
        assert numbers_in(path) == [*range(1, 1 + sum(end <= size for end in ends)), 50]


def test_rows_whose_digests_never_reached_the_disk_do_not_count(path):
    filled(path, range(1, 7))
    path.write_bytes(path.read_bytes().replace(bytes([3]) * 32, bytes(32)))
    filled(path, [9, 1])
    assert numbers_in(path) == [1, 2, 9]


def test_it_is_rewritten_only_when_much_is_unwanted_and_is_then_not_misread(path):
    matrix = filled(path, range(1, 10))
    matrix.close(rows(range(3, 10)))
    assert (len(numbers_in(path)), matrix.read([8], 1).tolist()) == (9, [[9]])
    matrix.close(rows(range(5, 10)))
    assert (numbers_in(path), list(path.parent.iterdir())) == ([5, 6, 7, 8, 9], [path])
    with pytest.raises(ShotfitError, match="opened again"):
        matrix.read([0])


def test_it_goes_on_when_its_drive_is_back(path):
    matrix, away = filled(path, [1]), shutil.move(path, path.with_name("away"))
    with pytest.raises(ShotfitError, match="drive is connected"):
        matrix.add(rows([2]))
    shutil.move(away, path)
    matrix.add(rows([2]) | {b"x" * 32: np.array([1e9, -1e9, 0])})
    assert matrix.read([2, 1]).tolist() == [[65504, -65504, 0], [2, -2, 0.5]]
