"""A network in PyTorch behind the runtime's `Model`, so that it runs without being exported."""

from pathlib import Path

from par_runtime.bundle import OnnxGraph
from par_runtime.core import Array, Arrays, Size
from par_runtime.engines import Engine, EngineInputs
from par_runtime.pipeline import Model
from par_train.inference.export_modules import ExportModule
from par_train.inference.signatures import build_export_module, build_graph_signature
from par_train.models import AnyNetwork


class TorchBackend:
    name = "pytorch"
    fixed_shapes = False

    def __init__(self, module: ExportModule) -> None:
        self._module = module.eval()
        self.device = str(module.device)

    def run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        return self._module.run(dict(inputs))

    def close(self) -> None:
        del self._module


class _TorchLoader:
    is_on_gpu = False  # Frames are resized on the host, whatever the network's device.

    def __init__(self, network: AnyNetwork) -> None:
        self.settings = network.settings
        self._network = network

    def load_engine(self, name: str, size: Size | None) -> Engine:
        module = build_export_module(self._network, name)
        precision = f"fp{8 * self._network.backbone.mean.itemsize}"
        signature = build_graph_signature(self._network, module)
        graph = OnnxGraph(name, precision, size, b"", directory=Path(), **signature)
        return Engine(graph, TorchBackend(module))

    def load_faces(self) -> Array:
        return self._network.get_buffer("body.faces").cpu().numpy().copy()


class TorchModel(Model):
    """Runs eagerly, on the network's own device and in its own precision."""

    def __init__(self, network: AnyNetwork) -> None:
        super().__init__(loader=_TorchLoader(network))
