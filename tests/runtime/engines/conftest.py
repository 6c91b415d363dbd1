import pytest

from par_runtime import Model
from par_runtime.engines import selection


@pytest.fixture(scope="session")
def float_model():
    with Model(engine="cpu", precision="float") as model:
        yield model


@pytest.fixture
def install_backend(fake_cuda, monkeypatch):
    """Return a function that puts a back end class in the place of the named one."""
    backend_classes, create_backend = {}, selection.create_backend

    def create_with_override(name, graph, device_index, thread_count):
        if name in backend_classes:
            return backend_classes[name](graph, device_index)
        return create_backend(name, graph, device_index, thread_count)

    monkeypatch.setattr(selection, "create_backend", create_with_override)
    return backend_classes.__setitem__


@pytest.fixture
def fake_backend_class(fake_cuda):
    from support.fake_cuda import create_fake_backend_class

    return create_fake_backend_class(fake_cuda)
