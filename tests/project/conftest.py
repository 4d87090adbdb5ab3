import pytest
from sitting import opened, write_archive


@pytest.fixture(autouse=True)
def _own_places(tmp_path_factory, monkeypatch):
    """The cache knows of every project, and other tests' projects have the same pictures."""
    monkeypatch.setenv("SHOTFIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def archive(tmp_path):
    return write_archive(tmp_path / "archive")


@pytest.fixture
def small(tmp_path):
    return write_archive(tmp_path / "archive", each=4)


@pytest.fixture
def field(archive, siglip):
    with opened(archive, siglip) as project:
        yield project.field()


@pytest.fixture
def few(small, siglip):
    """The field of twelve pictures."""
    with opened(small, siglip) as project:
        yield project.field()
