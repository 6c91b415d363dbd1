"""Generated data sets."""

import json

import cv2
import numpy as np
import openpyxl

from par_train.datasets import JRDB_SEQUENCES
from support.scenes import make_box, make_street_boxes


def write_jrdb(directory, sequences, images=False):
    """JRDB-PAR's layout. A pair and a loner; those painted red walk, and those in blue sit."""
    tables = {"action": [], "activity": [], "group": []}
    for name in ("annotated_txt", "annotated_excel"):
        (directory / name).mkdir(parents=True)
    for sequence in sequences:
        random, book = np.random.default_rng(sequence), openpyxl.Workbook()
        book.active.append(["seq_id", "frame_id", "global_labels"])
        book.active.append([sequence, 15, "3 5" if sequence % 2 else 5])
        book.save(directory / "annotated_excel" / f"seq_{sequence}_1.xlsx")
        image_directory = directory / "image_stitched" / JRDB_SEQUENCES[sequence]
        for frame in range(15, 135, 15):
            image, start = np.full((480, 3760, 3), 120, np.uint8), random.integers(100, 2000)
            sits = frame // 15 % 2
            for person, (x, group, seated) in enumerate(
                [(0, 1, sits), (130, 1, sits), (1200, 2, 1 - sits)]
            ):
                x1, x2 = start + x, start + x + 120
                image[100:400, x1:x2] = (255, 0, 0) if seated else (0, 0, 255)
                for name, rows in tables.items():
                    kind = group if name == "group" else 1
                    rows.append(
                        [sequence, frame, x1, 100, x2, 400, kind, 1 + 3 * seated, 0, person + frame]
                    )
            if images:
                image_directory.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(image_directory / f"{frame:06}.jpg"), image)
    for name, rows in tables.items():
        np.savetxt(directory / "annotated_txt" / f"gt_{name}.txt", rows, "%d")
    return directory


def write_training_data(directory):
    """White figures on black in COCO's format, and two clips in Social-CAD's."""
    images = directory / "figures" / "images"
    images.mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "person"}]}
    for index in range(4):
        image = np.zeros((200, 300, 3), np.uint8)
        image[50:150, 40 * index + 20 : 40 * index + 60] = 255
        cv2.imwrite(str(images / f"{index}.png"), image)
        coco["images"].append(
            {"id": index, "file_name": f"{index}.png", "width": 300, "height": 200}
        )
        bbox = [40 * index + 20, 50, 40, 100]
        coco["annotations"].append({"image_id": index, "category_id": 1, "bbox": bbox})
    (images.parent / "train.json").write_text(json.dumps(coco))
    (directory / "clips").mkdir()
    rows = [
        [frame, *make_box(x + frame * (action == 5), 300), action, action - 1, track, action]
        for frame in range(1, 300, 10)
        for track, (x, action) in enumerate([(50, 5), (120, 5), (600, 3)])
    ]
    for clip in (1, 2):
        np.savetxt(directory / "clips" / f"{clip}_annotations.txt", rows, "%d", "\t")
    return directory


def write_json_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def make_corrected_results(frames=20, **more):
    return [
        {
            "frame": frame,
            "time": frame / 4,
            "size": [1280, 720],
            "people": [
                {"id": 10**12 + id_, "box": box_, "actions": actions}
                for id_, (box_, actions) in enumerate(
                    zip(
                        make_street_boxes(frame / 4).tolist(),
                        [{}, {}, {"loitering": 0.9}],
                        strict=True,
                    )
                )
            ],
            **more,
        }
        for frame in range(frames)
    ]
