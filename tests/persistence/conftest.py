import pytest

from treefast import load, save


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.treefast"


@pytest.fixture
def reload(path):
    """Return a function that saves a model and loads it again."""

    def reload(model):
        save(model, path)
        return load(path)

    return reload
