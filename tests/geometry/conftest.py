import pytest

from gpuclust.backends import select_backend


@pytest.fixture
def engine(backend):
    return select_backend(backend)


@pytest.fixture
def use_index(engine, monkeypatch):
    """Call with "tree" or "tiles", and a tile size, to override the backend's choice."""

    def use(kind, tile_rows=24):
        monkeypatch.setattr(engine.search, "prefers_tree", lambda n, d: kind == "tree")
        monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: tile_rows)

    return use


@pytest.fixture(params=[("tree", 2), ("tree", 3), ("tiles", 2), ("tiles", 19)], ids="{0[0]}{0[1]}".format)
def d(request, use_index):
    """A dimension, searched with a tree or with many small tiles."""
    kind, dimension = request.param
    use_index(kind)
    return dimension


@pytest.fixture
def n(backend):
    """Rows for several tiles; few on CUDA, which may be emulated."""
    return 400 if backend == "cpu" else 150
