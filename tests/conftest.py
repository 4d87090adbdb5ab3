import os
import secrets
import tempfile
from pathlib import Path

import pytest

from shotfit.cli import main

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SHOTFIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real images in ../shared/data are absent")
    return SHARED


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    import tiny

    return tiny.write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    import tiny

    return tiny.write_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session", params=["clip", "siglip"])
def either(request):
    """The folder of each tiny backbone in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    import tiny

    return tiny.write_folder(tmp_path_factory.mktemp("train"), shots=4)


@pytest.fixture(scope="session")
def test(tmp_path_factory):
    import tiny

    return tiny.write_folder(tmp_path_factory.mktemp("test"), shots=3, seed=1)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, checks its exit code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    return run


@pytest.fixture(scope="module")
def own_ray_folder():
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Ray reads it once a process
    # pytest's folders are too long for the path of a socket.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as environment:
        environment.setenv("RAY_TMPDIR", folder)
        yield
