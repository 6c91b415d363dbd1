"""The graphs of a bundle, with each input size at which they run."""

from collections.abc import Iterable

from par_runtime.bundle import Settings
from par_runtime.core import Size

GraphVariant = tuple[str, Size | None]  # graph name; input size, if the graph takes a whole image


def list_graph_variants(settings: Settings, backbone_sizes: Iterable[Size]) -> list[GraphVariant]:
    """Return the backbone at each of `backbone_sizes`, then the network's other graphs."""
    variants: list[GraphVariant] = [("backbone", size) for size in backbone_sizes]
    return variants + [(name, None) for name in settings.mesh_graphs + settings.label_graphs]
