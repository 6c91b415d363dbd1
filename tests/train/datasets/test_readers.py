import json
import re

import cv2
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from par_runtime import InputError
from par_train.datasets.class_directories import read_class_directories
from par_train.datasets.coco import read_coco
from par_train.datasets.collective import read_collective, read_social_cad
from par_train.datasets.discovery import discover_datasets
from par_train.datasets.jrdb import read_jrdb
from par_train.datasets.leeds import read_leeds
from support.datasets import write_jrdb
from support.media import make_numbered_frames, write_video


def test_leeds_joints_become_cocos(tmp_path):
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images" / "im00001.jpg"), make_numbered_frames(1)[0])
    joints = np.c_[np.arange(14), np.arange(14), np.arange(14) > 0][..., None].astype(float)
    savemat(tmp_path / "joints.mat", {"joints": joints})
    ((_, box, points, _),) = read_leeds(*discover_datasets([tmp_path]).pose_directories)
    assert points[[5, 10, 11, 15], 0].tolist() == [9, 6, 3, 5]  # left shoulder, right wrist, ...
    assert np.isnan(points[[0, 16], 2]).all() and box[0] < 1 < 13 < box[2]
    savemat(tmp_path / "joints.mat", {"joints": joints.T})
    with pytest.raises(InputError, match="expected 14 x 3 x 1"):
        read_leeds(tmp_path)


def test_collective_activity_has_seven_classes_or_six_with_moving(tmp_path):
    for number, action in zip((1, 2, 3, 4, 5, 45, 46, 47), (2, 3, 4, 5, 6, 7, 8, 1), strict=True):
        (clip := tmp_path / f"seq{number:02}").mkdir()
        rows = [f"{frame}\t1\t1\t9\t9\t{a}\n" for frame in (1, 2, 11) for a in (action, action, 1)]
        (clip / "annotations.txt").write_text("".join(rows))
        for frame in (1, 2, 11):
            cv2.imwrite(str(clip / f"frame{frame:04}.jpg"), make_numbered_frames(1)[0])
    datasets = discover_datasets([tmp_path])
    clips, merged = (
        datasets.list_classification_clips(moving)[tmp_path] for moving in (False, True)
    )
    names = ["crossing", "waiting", "queueing", "walking", "talking", "dancing", "jogging"]
    assert [[name for *_, name in clip.read_frames()] for clip in clips] == [[n, n] for n in names]
    assert [clip.segments[0][2] for clip in merged[:4]] == [
        "moving",
        "waiting",
        "queueing",
        "moving",
    ]
    assert [clip.segments[0][2] for clip in clips if clip.split == "test"] == ["talking", "dancing"]


def test_class_directories_contain_videos_frames_or_images_and_split_by_clip(tmp_path):
    (frames := tmp_path / "bow" / "clip 10").mkdir(parents=True)
    (tmp_path / "Cheer up").mkdir()
    for index, image in enumerate(make_numbered_frames(4)):
        write_video(tmp_path / "bow" / f"clip {index}.MP4", make_numbered_frames(10))
        cv2.imwrite(str(frames / f"{index}.png"), image)
    cv2.imwrite(str(tmp_path / "Cheer up" / "a.JPG"), image)
    (tmp_path / "bow" / "Thumbs.db").touch()
    actual = [
        (t.split, t.segments[0][2], len(list(t.read_frames())))
        for t in read_class_directories(tmp_path)
    ]
    assert actual == [("train", "bow", 5)] * 4 + [("test", "bow", 2), ("train", "Cheer up", 1)]
    (tmp_path / "Test" / "BOW").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "Test" / "BOW" / "b.png"), image)
    assert [t.segments for t in read_class_directories(tmp_path) if t.split == "test"] == [
        [(tmp_path / "Test" / "BOW" / "b.png", 0, "bow")]
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 15 1 2 30 40 1 28 0 9", "label is 28"),
        ("0 15 1 2 30 40 1 0 0 9", "label is 0"),
        ("0 15 1 2 30 40 1 walking 0 9", "label must be a number, not .walking."),
        ("0 15 1 2 30 40", "group must be a number"),
        ("0 15 31 2 30 40 1 1 0 9", "the box has no area"),
        ("27 15 1 2 30 40 1 1 0 9", "sequence is 27"),
    ],
)
def test_a_malformed_row_is_named_by_file_and_line(tmp_path, row, cause):
    path = write_jrdb(tmp_path, [0]) / "annotated_txt" / "gt_action.txt"
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:2], "", row, *lines[2:]]))
    with pytest.raises(InputError, match=f"gt_action.txt, line 4: {cause}"):
        read_jrdb(tmp_path)


def test_a_malformed_global_label_is_named_by_file_and_line(tmp_path):
    path = write_jrdb(tmp_path, [1]) / "annotated_excel" / "seq_1_1.xlsx"
    assert read_jrdb(tmp_path)[0].frames[0].scene.tolist() == [0, 0, 1, 0, 1, 0, 0]
    book = openpyxl.load_workbook(path)
    book.active.append([1, 30, "5 9"])
    book.save(path)
    with pytest.raises(InputError, match=r"seq_1_1\.xlsx, line 3: '9'"):
        read_jrdb(tmp_path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\t", ";").replace("\n", "\r\n"),
        lambda text: "\ufeffClip 1\nframe,x1,y1,x2,y2,a,b,c,d\n\n" + text.replace("\t", ","),
    ],
)
def test_labels_as_a_spreadsheet_saves_them_read_the_same(tmp_path, spoil):
    text = "1\t10\t20\t60\t120\t6\t5\t1\t1\n1\t70\t20\t120\t120\t6\t5\t2\t1\n"
    (tmp_path / "1_annotations.txt").write_text(spoil(text), "utf-8", newline="")
    (annotated_frame,) = read_social_cad(tmp_path)[0].frames
    assert annotated_frame.boxes.tolist() == [[10, 20, 60, 120], [70, 20, 120, 120]]
    assert (annotated_frame.clusters.tolist(), annotated_frame.collective.tolist()) == (
        [0, 0],
        [0, 0, 0, 1],
    )


def test_collective_activity_in_its_own_layout_gets_images_and_tracks(tmp_path):
    (directory := tmp_path / "seq05").mkdir()
    rows = []
    for frame in range(1, 32):
        people = [[frame, 50 + 3 * frame, 80, 40, 100, 2, 1], [frame, 300, 80, 40, 100, 3, 1]]
        rows += [*people[:: (-1) ** (frame // 10)], [frame, 200, 20, 20, 50, 5, 1]]
        cv2.imwrite(str(directory / f"frame{frame:04}.jpg"), np.zeros((240, 400, 3), np.uint8))
    np.savetxt(directory / "annotations.txt", rows, "%d", "\t")
    (clip,) = discover_datasets([tmp_path]).tracks[tmp_path]
    assert (clip.split, clip.size, len(clip.frames)) == ("test", (400, 240), 4)
    assert [m.ids.tolist() for m in clip.frames] == [[1, 2, 3], [2, 1, 3]] * 2
    last = clip.frames[-1]
    assert (last.image_source.name, last.boxes[1].tolist()) == (
        "frame0031.jpg",
        [143, 80, 183, 180],
    )
    assert last.collective.tolist() == [1, 0, 0, 0]
    assert not last.has_groups
    (directory / "annotations.txt").write_text("1\t5\t5\t10\t20\t2\n1\t5\t5\t10\t20\t12\n")
    with pytest.raises(InputError, match=r"annotations\.txt, line 2: action is 12"):
        read_collective(tmp_path)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"image_id": 1,', '"image_id": 1', "train.json, line 21: not JSON"),
        ('"bbox"', '"box"', "train.json, annotation 1 (id 8): 'bbox' is missing"),
        ("30,", '"wide",', "train.json, annotation 1 (id 8): "),
        ('"width"', '"w"', "train.json, image 1 (id 1): 'width' is missing"),
    ],
)
def test_malformed_coco_error_names_the_entry(tmp_path, before, after, message):
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}],
        "categories": [{"id": 1, "name": "Person"}],
        "annotations": [{"id": 8, "category_id": 1, "image_id": 1, "bbox": [10, 20, 30, 40]}],
    }
    text = json.dumps(coco, indent=1)
    (tmp_path / "train.json").write_text(text)
    assert read_coco(tmp_path)[0].boxes[0] == pytest.approx([0.1, 0.2, 0.4, 0.6])
    (tmp_path / "train.json").write_text(text.replace(before, after))
    with pytest.raises(InputError, match=re.escape(message)):
        read_coco(tmp_path)


def test_clips_that_are_unreadable_or_in_no_split_are_reported(tmp_path, caplog):
    for name in ("train/bow/a.mp4", "train/bow/b.xyz", "train/wave/a.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert len(read_class_directories(tmp_path)) == 2
    assert "b.xyz" in caplog.text
    (tmp_path / "train" / "wave").rename(tmp_path / "wave")
    with pytest.raises(InputError, match="wave: its clips are in no split"):
        read_class_directories(tmp_path)
