"""Person boxes for unlabelled images, from a DETR teacher."""

import itertools
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor
from torchvision.ops import box_convert
from tqdm import tqdm
from transformers import AutoImageProcessor, DetrForObjectDetection

from par_runtime.core import Array, InputError, Size, get_image_size, write_atomically
from par_runtime.sources import list_images, read_image
from par_train.training.loss_logger import PROGRESS_INTERVAL_SECONDS

MAX_INPUT_SIDE = 800
MAX_UPSCALE_FACTOR = 2.5
GPU_BATCH_SIZE = 64
# A box that scores between these two is marked `iscrowd`, which training ignores.
MIN_SCORE = 0.5
MIN_CONFIDENT_SCORE = 0.9
PERSON_CATEGORY_ID = 1


class _Detections(NamedTuple):
    image_size: Size
    boxes: Tensor  # [N, 4] x, y, width, height, in pixels
    scores: Tensor  # [N]


def _load_resized_image(path: Path) -> tuple[Array, Size]:
    """Return the RGB image at the teacher's input scale, and its original size."""
    image = read_image(path)
    scale = min(MAX_INPUT_SIDE / max(image.shape), MAX_UPSCALE_FACTOR)
    interpolation = cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA
    resized_image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=interpolation)
    return cv2.cvtColor(resized_image, cv2.COLOR_BGR2RGB), get_image_size(image)


def _convert_to_coco_boxes(relative_boxes: Tensor, image_size: Size) -> Tensor:
    """Convert DETR's centres and sizes, from 0 to 1, to pixel boxes clipped to the image."""
    corners = box_convert(relative_boxes, "cxcywh", "xyxy").clamp(0, 1)
    boxes: Tensor = box_convert(corners, "xyxy", "xywh")
    return boxes * torch.tensor([*image_size, *image_size])


@torch.inference_mode()
def _detect_people(
    paths: Sequence[Path], teacher: str, device: torch.device
) -> Iterator[_Detections]:
    """Yield the detections of each of `paths`, in order."""
    processor = AutoImageProcessor.from_pretrained(teacher, do_resize=False)
    model = DetrForObjectDetection.from_pretrained(teacher)
    torch.nn.Module.to(model, device)
    class_indices = {name: int(index) for index, name in (model.config.id2label or {}).items()}
    uses_gpu = device.type == "cuda"
    batch_size = GPU_BATCH_SIZE if uses_gpu else 1
    with ThreadPoolExecutor() as pool:
        for batch_paths in itertools.batched(paths, batch_size):  # noqa: B911
            images, image_sizes = zip(*pool.map(_load_resized_image, batch_paths), strict=True)
            inputs = processor(
                list(images), input_data_format="channels_last", return_tensors="pt", device=device
            )
            with torch.autocast(device.type, torch.float16, enabled=uses_gpu):
                outputs = model(**inputs.to(device))
            batch_scores = outputs.logits.float().softmax(-1)[..., class_indices["person"]].cpu()
            batch_boxes = outputs.pred_boxes.float().cpu()
            for size, boxes, scores in zip(image_sizes, batch_boxes, batch_scores, strict=True):
                is_person = scores > MIN_SCORE
                coco_boxes = _convert_to_coco_boxes(boxes[is_person], size)
                yield _Detections(size, coco_boxes, scores[is_person])


def write_pseudo_labels(directory: Path, teacher: str, device: torch.device) -> Path:
    """Write pseudo-label boxes for the images in `directory/images` to `directory/train.json`."""
    output_path = directory / "train.json"
    if output_path.exists():
        raise InputError(f"{output_path} exists; move it to label the directory again")
    image_directory = directory / "images"
    paths = list_images(image_directory, recursive=True)
    all_detections = tqdm(
        _detect_people(paths, teacher, device),
        desc=directory.name,
        total=len(paths),
        mininterval=PROGRESS_INTERVAL_SECONDS,
    )

    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, (path, detections) in enumerate(zip(paths, all_detections, strict=True)):
        file_name = path.relative_to(image_directory).as_posix()
        width, height = detections.image_size
        images.append({"id": image_id, "file_name": file_name, "width": width, "height": height})
        for box, score in zip(detections.boxes.tolist(), detections.scores, strict=True):
            annotation = {
                "id": len(annotations),
                "image_id": image_id,
                "category_id": PERSON_CATEGORY_ID,
                "bbox": [round(value, 1) for value in box],
                "iscrowd": int(score < MIN_CONFIDENT_SCORE),
            }
            annotations.append(annotation)

    coco = {
        "info": {"description": "model-labelled person boxes", "teacher": teacher},
        "categories": [{"id": PERSON_CATEGORY_ID, "name": "person"}],
        "images": images,
        "annotations": annotations,
    }
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(json.dumps(coco), encoding="utf-8")
    return output_path
