import pytest

from par_runtime import InputError
from par_runtime.sources import read_mot


@pytest.mark.parametrize(
    "text",
    [
        "2,7,10.5,20,30,40,1,-1,-1,-1\n",
        "\ufeffExport\r\n\r\nframe;id;x;y;w;h\r\n2;7;10,5;20;30;40\r\n;;;;;\r\n",
        "2\t7\t10.5\t20\t30\t40\n",
        '"2", "7", "10.5", "20", "30", "40"\n2,8,1,1,1,1,0\n',
        "2 7 10.5 20 30 40",
        ",Track ID,Frame,bb_width,bb_height,bb_left,bb_top\n0,7,2,30,40,10.5,20\n",
        '2,7,"10,5",20,30,40,"1,0"\r',
    ],
)
def test_delimiters_headers_and_decimal_commas_are_parsed(tmp_path, text):
    (tmp_path / "boxes.txt").write_bytes(text.encode())
    ((frame_index, people),) = read_mot(tmp_path / "boxes.txt").items()
    assert frame_index == 1
    assert people.ids == [7]
    assert people.boxes.tolist() == [[10.5, 20, 40.5, 60]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,0,0,5,5\n2,1,0,zero,5,5\n", "line 2: top must be a number, not 'zero'"),
        ('1,1,"1,210",0,5,5\n', "line 1: the comma in 1,210 may mark thousands"),
        ("frame,id,x,y,breite,h\n1,1,3,3,5,5\n", "not understood: 'breite'.*width or right"),
        ("bild,nr,links,oben,rechts,unten\n1,1,3,3,5,5\n", "not understood: 'bild', 'nr'"),
        ("frame,who,x,y,w,h\n1,1,3,3,5,5\n", "not understood: 'who'.*no column for id"),
        ("frame,id,x,y\n1,1,3,3\n", "no column for width or right"),
        ("frame,id,x,y,w,h,w\n1,1,3,3,5,5,6\n", "more than one column is named 'w'"),
        ("frame,xc,yc,w,h\n1,0.5,0.5,0.1,0.3\n", "frame 1: boxes must be in pixels"),
        ("frame,x,y,w,h,label\n1,3,3,5,5,car\n", "no row is of a person; the classes are car"),
        ("0,1,3,3,5,5\n", "line 1: frame must be an integer of at least 1, not 0"),
    ],
)
def test_invalid_or_ambiguous_file_is_rejected(tmp_path, text, message):
    (tmp_path / "boxes.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_mot(tmp_path / "boxes.txt")


def read_text(tmp_path, text):
    (tmp_path / "boxes.txt").write_text(text)
    return read_mot(tmp_path / "boxes.txt")


@pytest.mark.parametrize(
    ("header", "row", "expected_ids"),
    [
        ("frame,id,x1,y1,x2,y2", "1,7,10,20,40,60", [7]),
        ("frame,track,x0,y0,x1,y1", "1,7,10,20,40,60", [7]),
        ("ymin,xmin,ymax,xmax,Frame No.", "20,10,60,40,1", None),
        ("frame,id,cx,cy,w,h,note", "1,7,25,40,30,40,late", [7]),
        ("frame;Left (px);Top (px);Width [px];Height [px];conf", "1;10;20;30;40;0,5", None),
        ("frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z", "1,7,10,20,30,40,1,3,4,0", [7]),
        ("frame,width,height,bbox_x,bbox_y,bbox_width,bbox_height", "1,99,99,10,20,30,40", None),
        ("frame,width,height,xmin,ymin,xmax,ymax", "1,640,480,10,20,40,60", None),
        ("name,class,frame,box.x1,box.y1,box.x2,box.y2", "person,14,1,10,20,40,60", None),
        ("Boxes of frame 1", "1,7,10,20,30,40", [7]),
    ],
)
def test_columns_are_read_by_name(tmp_path, header, row, expected_ids):
    people = read_text(tmp_path, f"{header}\n{row}\n")[0]
    assert people.boxes.tolist() == [[10, 20, 40, 60]]
    assert people.ids == expected_ids


@pytest.mark.parametrize(
    ("ids", "scores", "expected_scores"),
    [
        ((-1, -1), (0, 1), [0, 1]),  # detections
        ((1, 2), (0, 0.9), [0, 0.9]),  # tracks
        ((1, 2), (0, 0), [0, 0]),  # tracks without scores
        ((1, 2), (0, 1), [1]),  # ground truth
    ],
)
def test_zero_is_an_ignore_flag_only_in_ground_truth(tmp_path, ids, scores, expected_scores):
    rows = [f"1,{ids[index]},5,5,9,20,{scores[index]},-1,-1,-1\n" for index in range(2)]
    assert read_text(tmp_path, "".join(rows))[0].scores.tolist() == expected_scores


@pytest.mark.parametrize(
    ("header", "suffixes", "expected_ids"),
    [
        ("", ["1,3,0.5", "1,1,0.5", "1,12,1"], [1]),  # MOT16 ground truth
        ("", ["0.9,1,-1,-1", "0.9,0,-1,-1", "0.9,2,-1,-1"], [1]),  # a YOLO tracker
        ("", ["1,3,2,0", "1,1,5,0", "1,12,7,0"], [0, 1, 2]),  # MOT15's world coordinates
        ("frame,id,x,y,w,h,label", ["car", "Person", "dog"], [1]),
        ("frame,id,x,y,w,h,category_id", ["2.0", "1.0", "3.0"], [1]),
        ("frame,id,x,y,w,h,ignore", ["1", "0", "1"], [1]),
    ],
)
def test_only_rows_of_people_are_read(tmp_path, header, suffixes, expected_ids):
    rows = [f"1,{index},5,5,9,20,{suffix}" for index, suffix in enumerate(suffixes)]
    assert read_text(tmp_path, "\n".join([header, *rows]))[0].ids == expected_ids


def test_unconfirmed_ids_and_empty_boxes_are_accepted(tmp_path):
    text = "1,1,5,5,9,20\n1,2,5,5,0,20\n2,-1,5,5,9,20\n2,,50,5,9,20\n"
    assert [people.ids for people in read_text(tmp_path, text).values()] == [[1], [-1, -1]]
