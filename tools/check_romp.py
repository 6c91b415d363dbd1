"""Compare our maps with those of ROMP's own model code, given the same random weights.

Run `python -m tools.check_romp ROMP SMPL_FILE`, where ROMP is a clone of Arthur151/ROMP. Any file
with SMPL's shapes will do, since the maps do not depend on it.
"""

import importlib
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
from torch import nn

from par_train.checkpoints import read_romp

TOLERANCE = 1e-4


def build_reference_model(clone_directory: Path) -> nn.Module:
    """As configs/v1_resnet.yml sets it up. What needs data files or a GPU is left out."""
    options = SimpleNamespace(
        centermap_size=64,
        head_block_num=2,
        merge_smpl_camera_head=False,
        model_return_loss=False,
        fine_tune=True,
    )
    for name in ("config", "utils", "loss_funcs", "maps_utils.result_parser", "models.base"):
        sys.modules[name] = MagicMock(args=lambda: options, Base=nn.Module)
    sys.modules["utils"].BHWC_to_BCHW = lambda x: x.permute(0, 3, 1, 2)  # type: ignore[attr-defined]
    sys.modules["maps_utils.result_parser"].ResultParser().params_map_parser.params_num = 145
    sys.modules["models"] = MagicMock(
        __spec__=None, __path__=[str(clone_directory / "romp" / "lib" / "models")]
    )
    trunk = importlib.import_module("models.resnet_50").ResNet_50()
    model: nn.Module = importlib.import_module("models.romp_model").ROMP(backbone=trunk)
    return model


@torch.no_grad()
def main(clone_directory: Path, smpl_path: Path) -> None:
    torch.manual_seed(0)
    model, images = build_reference_model(clone_directory), 255 * torch.rand(2, 512, 512, 3)

    def compute_reference_maps() -> dict[str, torch.Tensor]:
        return model.head_forward(model.backbone(images))  # type: ignore[operator, no-any-return]

    for name, layer in model.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.uniform_(0.5, 1.5).mul_(0.2 if name.endswith("bn3") else 1)
            layer.bias.normal_(0, 0.1)
    compute_reference_maps()  # This sets the normalisations' statistics.
    model.eval()
    with tempfile.TemporaryDirectory() as directory:
        torch.save(nn.DataParallel(model).state_dict(), path := Path(directory, "romp.pkl"))
        actual_maps = read_romp(path, smpl_path).backbone(images.permute(0, 3, 1, 2))
    expected, max_error = compute_reference_maps(), 0.0
    for name, actual in zip(("center_map", "params_maps"), actual_maps, strict=True):
        max_error = max(max_error, error := float((actual - expected[name]).abs().max()))
        print(f"{name} {list(actual.shape)}: std {actual.std():.2f}, max error {error:.1e}")
    sys.exit(max_error > TOLERANCE)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
