import json
import shutil

import numpy as np
import pytest

from par_runtime import InputError
from par_train.datasets.corrected_results import read_corrected_results
from par_train.datasets.discovery import discover_datasets
from support.datasets import make_corrected_results, write_json_lines
from support.scenes import make_box


def test_a_label_is_absent_where_omitted_and_unknown_where_the_field_is(tmp_path):
    first, second = make_corrected_results(1), make_corrected_results(1, groups=[])
    second[0]["people"] = [
        {"id": 1, "box": make_box(100, 400), "actions": {"fall": True, "loitering": 0}},
        {"id": 2, "box": make_box(300, 400)},
    ]
    a, b = read_corrected_results(
        [
            write_json_lines(tmp_path / "a.jsonl", first),
            write_json_lines(tmp_path / "b.jsonl", second),
        ]
    )
    assert a.frames[0].actions.tolist() == [[0, 0], [0, 0], [1, 0]]
    assert np.array_equal(b.frames[0].actions, [[0, 1], [np.nan] * 2], equal_nan=True)
    assert (a.frames[0].has_groups, b.frames[0].has_groups) == (False, True)


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ('"time"', "time", "not JSON"),
        ('"time": 0.5', '"time": "late"', "'time' must be a number"),
        ('"size"', '"sise"', "'size' is missing"),
        ('"actions"', '"action"', "unknown key 'action' in a person"),
        ('"actions"', '"behaviour"', "unknown key 'behaviour' in a person"),
        ('"groups"', '"grups"', "unknown key 'grups' in a frame"),
        ('"actions"', '"activities": [], "actions"', "unknown key 'activities' in a person"),
        ('"actions"', '"actions": ["fall"], "actions"', "the key 'actions' occurs twice"),
        ("0.9", '0.9, "Loitering": 0', "the key 'loitering' occurs twice"),
        ("0.9", "NaN", "the values in 'actions'"),
        ("680.0]", "420.0]", "one of the boxes .* has no area"),
        ('"groups"', '"panorama": "false", "groups"', "'panorama' must be true or false"),
        ('"frame": 2', '"frame": 1', "frames must be in order"),
        ("1000000000001", "1000000000000", "id 1000000000000 is given to more than one"),
        ("680.0]", "1]", "box 2"),
        ("0.9", '"yes"', "the values in 'actions'"),
        ('"groups": []', '"groups": [{"members": [4, 5]}]', "group member 4 is not among"),
        ('"groups": []', '"groups": [{"members": 4}]', "groups must be lists of ids"),
        ('"groups": []', '"collective": ["a", "b"]', "'collective' must hold one"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, before, after, cause):
    lines = [json.dumps(record) for record in make_corrected_results(4, groups=[])]
    lines[2] = lines[2].replace(before, after)
    (tmp_path / "a.jsonl").write_text("\r\n".join(["", *lines]), "utf-8-sig", newline="")
    with pytest.raises(InputError, match=f"a.jsonl, line 4: {cause}"):
        read_corrected_results([tmp_path / "a.jsonl"])


def test_a_test_directory_is_the_test_split_and_moved_videos_are_found(tmp_path):
    for directory in (tmp_path, tmp_path / "test"):
        write_json_lines(
            directory / "labels.jsonl", make_corrected_results(source="C:\\clips\\door.mp4")
        )
        (directory / "door.mp4").touch()
    clips = discover_datasets([tmp_path]).tracks[tmp_path]
    assert [(clip.split, clip.video.parent) for clip in clips] == [
        ("train", tmp_path),
        ("test", tmp_path / "test"),
    ]
    shutil.copy(tmp_path / "labels.jsonl", tmp_path / "uncorrected.jsonl")
    with pytest.raises(InputError, match="keep one"):
        discover_datasets([tmp_path])


def read_edited_frame(directory, before, after):
    line = json.dumps(make_corrected_results(1, collective="queueing")[0])
    assert before in line
    path = directory / "a.jsonl"
    path.write_text(line.replace(before, after))
    return read_corrected_results([path])[0].frames[0]


@pytest.mark.parametrize(
    "key", ['"Actions"', '" actions "', '"note": "checked", "actions"', '"_label": 1, "actions"']
)
def test_keys_match_in_any_case_and_unrelated_keys_are_ignored(tmp_path, key):
    assert read_edited_frame(tmp_path, '"actions"', key).actions.tolist() == [[0], [0], [1]]


@pytest.mark.parametrize("value", ['""', '" "', "[]", "{}", "null"])
def test_an_empty_collective_class_is_unknown(tmp_path, value):
    assert read_edited_frame(tmp_path, '"queueing"', value).collective.size == 0


def test_the_test_directory_matches_in_any_case(tmp_path):
    write_json_lines(tmp_path / "Test" / "a.jsonl", make_corrected_results(1))
    assert [clip.split for clip in discover_datasets([tmp_path]).tracks[tmp_path]] == ["test"]


def test_a_file_with_two_videos_is_rejected(tmp_path):
    records = make_corrected_results(2, source="door.mp4")
    records[1]["source"] = "hall.mp4"
    with pytest.raises(InputError, match="line 2: 'source' changes"):
        read_corrected_results([write_json_lines(tmp_path / "a.jsonl", records)])


def test_unusable_labels_are_logged(tmp_path, caplog):
    records = make_corrected_results(2)
    records[0]["groups"] = [{"members": [10**12], "activities": "chatting"}]
    records[1] |= {"people": [], "global": "night"}
    read_corrected_results([write_json_lines(tmp_path / "a.jsonl", records)])
    assert "line 1 (1 in total): 'activities' are not learned" in caplog.text
    assert "line 2 (1 in total): 'global' and 'collective' are not learned" in caplog.text


def test_results_inside_another_data_set_are_logged(tmp_path, caplog):
    (tmp_path / "gt.txt").touch()
    (tmp_path / "video.avi").touch()
    path = write_json_lines(tmp_path / "video.jsonl", make_corrected_results(1))
    discover_datasets([tmp_path])
    assert f"ignoring {path}" in caplog.text
