"""Documented limits and extreme arguments: each gives a valid result or a specific error."""

import json
import struct
import zlib

import av
import numpy as np
import pytest

from par_runtime import InputError, Model, Recognizer, SourceError, read_frames
from par_runtime.core import generate_boxes
from par_runtime.outputs import Annotator
from support.scenes import SIZE, make_box, make_street_boxes, strip_latency

pytestmark = pytest.mark.filterwarnings("error")

DEMO_SIZE = (768, 432)
STREET_IDS = [1, 2, 3]
UNIX_START_TIMES = (1_712_345_677.0, 1_999_999_937.0)


def test_8k_frame_is_accepted(model, demo):
    image = demo[100].image.repeat(10, axis=0).repeat(10, axis=1)
    assert image.shape == (4320, 7680, 3)
    assert len(Recognizer(model)(image).people) >= 6


@pytest.mark.parametrize("size", [(16_385, 9), (9, 16_385), (12_000, 12_000), (10**6, 10**6)])
def test_oversized_frame_is_rejected_without_being_read(model, size):
    width, height = size
    unallocated_image = np.broadcast_to(np.uint8(0), (height, width, 3))
    message = "too large; the limit is 16384"
    with pytest.raises(InputError, match=message):
        Recognizer(model)(unallocated_image)
    with pytest.raises(InputError, match=message):
        Recognizer(model).warmup(size)


def make_png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk))


def test_oversized_files_are_rejected_from_their_headers(tmp_path):
    (tmp_path / "a.png").write_bytes(make_png_header(30_000, 30_000))
    side = 12_000
    for name, codec in (("a.mp4", "libx264"), ("a.avi", "mjpeg")):
        with av.open(tmp_path / name, "w") as container:
            options = {"preset": "ultrafast"} if codec == "libx264" else {}
            stream = container.add_stream(codec, 10, options, width=side, height=side)
            stream.cctx.pix_fmt = "yuvj420p"
            container.mux([*stream.encode(av.VideoFrame.solid(side, side)), *stream.encode()])
    for path in tmp_path.iterdir():
        with pytest.raises(SourceError, match=r"too large.* the limit is 16384"):
            next(read_frames(path))


def test_every_box_is_returned_up_to_the_person_limit(model, demo):
    recognizer = Recognizer(model)
    for time, person_count in enumerate([200, 256]):
        boxes = generate_boxes(person_count, DEMO_SIZE, time)
        scene = recognizer(demo[0].image, time, boxes=boxes)
        assert [list(person.box) for person in scene.people] == boxes.tolist()
    with pytest.raises(InputError, match="257 boxes in one frame; the limit is 256"):
        recognizer.from_boxes(generate_boxes(257, SIZE, 0), 3, size=SIZE)


def generate_extreme_boxes(rng, count):
    """Return boxes with sides of 1e-6 to 1e6 pixels, inside the frame and far outside it."""
    standard_deviations = 10.0 ** rng.integers(0, 7, (count, 1))
    top_left = rng.normal(300, standard_deviations, (count, 2))
    sizes = 10.0 ** rng.uniform(-6, 6, (count, 2))
    boxes = np.hstack([top_left, top_left + sizes])
    boxes[rng.random(count) < 0.2] = make_box(300, 400)  # exact duplicates
    return boxes.clip(-9e6, (8e6, 8e6, 9e6, 9e6))


@pytest.mark.parametrize("mode", ["boxes", "pixels", "panorama", "mesh"])
def test_extreme_boxes_and_times_give_finite_results(model, demo, rng, mode):
    is_panorama = mode == "panorama"
    recognizer = Recognizer(model, panorama=is_panorama, mesh=mode == "mesh")
    annotator = Annotator(model.settings, is_panorama)
    time = rng.choice([0, -1e9, 1.8e9])
    for frame in demo[:25]:
        time += rng.choice([0, 1e-6, 0.03, 0.03, 1, 9, 1e7])
        person_count = rng.integers(12)
        boxes = generate_extreme_boxes(rng, person_count)
        ids = rng.permutation(14)[:person_count] - 2 if rng.random() < 0.5 else None
        if mode == "boxes":
            scene = recognizer.from_boxes(boxes, time, size=DEMO_SIZE, ids=ids)
        else:
            scene = recognizer(frame.image, time, boxes=boxes, ids=ids)
        json.dumps(scene.to_dict(), allow_nan=False)
        assert annotator(frame.image, scene).shape == frame.image.shape
        assert [list(person.box) for person in scene.people] == boxes.tolist()
        assert len({person.id for person in scene.people}) == person_count
        for person in scene.people:
            assert person.actions
            assert 0 <= min(person.actions.values()) <= 1


def test_box_outside_the_frame_is_classified_from_motion_only(model, demo):
    pixel_recognizer = Recognizer(model)
    box_recognizer = Recognizer(model)
    for time in np.arange(20) / 10:
        boxes = make_street_boxes(time) + np.array([0, 500, 0, 500])
        actual = pixel_recognizer(demo[0].image, time, boxes=boxes, ids=STREET_IDS)
        expected = box_recognizer.from_boxes(boxes, time, size=DEMO_SIZE, ids=STREET_IDS)
    for actual_person, expected_person in zip(actual.people, expected.people, strict=True):
        assert list(actual_person.actions) == list(expected_person.actions)


INVALID_ARGUMENTS = [  # the parameter, its value and the expected message
    ("boxes", [[0, 0, np.nan, 9]], "box 0 is"),
    ("boxes", [[0, 0, np.inf, 9]], "box 0 is"),
    ("boxes", [[9, 0, 0, 9]], "x1 < x2"),
    ("boxes", [[0.1, 0.2, 0.3, 0.9]], "look normalized"),
    ("boxes", [[0, 0, 9, 9, 0.9]], "rows of x1"),
    ("boxes", [[0, 0, 9, 9], [0]], "must be numbers"),
    ("boxes", [1, 2, 3, 4], "rows of x1"),
    ("boxes", None, "need boxes"),
    ("ids", [1, 1, 2], "id 1 is given to more than one"),
    ("ids", [1, 2], "one integer for each"),
    ("ids", [1, 2, np.nan], "integer"),
    ("ids", [1, 2, 1e30], "integer"),
    ("ids", [1, 2, [3]], "integer"),
    ("ids", ["a", "b", "c"], "integer"),
    ("scores", [1, 1, np.nan], "finite number"),
    ("time", np.nan, "finite"),
    ("time", "noon", "number of seconds"),
    ("time", -1, "went back"),
    ("time", 1.8e12, "milliseconds"),
    ("image", np.zeros((9, 9, 3), np.float32), "uint8.* not float32"),
    ("image", np.zeros((9, 9), np.uint8), r"\(9, 9\)"),
    ("image", np.zeros((9, 9, 4), np.uint8), r"\(9, 9, 4\)"),
    ("image", np.zeros((0, 9, 3), np.uint8), r"\(0, 9, 3\)"),
    ("image", None, "not NoneType"),
]


def test_invalid_argument_is_reported_and_leaves_the_state_unchanged(model, demo):
    recognizer = Recognizer(model)
    reference_recognizer = Recognizer(model)
    for frame_index, (parameter, value, message) in enumerate(INVALID_ARGUMENTS):
        time = frame_index / 9
        arguments = {
            "image": demo[frame_index].image,
            "time": time,
            "boxes": make_street_boxes(time) / 2,
        }
        expected = reference_recognizer(**arguments)
        assert strip_latency(recognizer(**arguments)) == strip_latency(expected)
        with pytest.raises(InputError, match=message):
            recognizer(**arguments | {"scores": [1, 1, 1], parameter: value})


def test_unix_time_gives_the_same_results_as_time_from_zero(model, demo):
    recognizers = {start_time: Recognizer(model) for start_time in UNIX_START_TIMES}
    reference_recognizer = Recognizer(model)
    for index, frame in enumerate(demo[60:100]):
        expected = reference_recognizer(frame.image, index / 16)
        for start_time, recognizer in recognizers.items():
            actual = recognizer(frame.image, start_time + index / 16)
            assert strip_latency(actual) == strip_latency(expected) | {"time": actual.time}


def test_large_time_gap_resets_the_state(model, rng):
    recognizer = Recognizer(model)
    for time in np.arange(20) / 10:
        recognizer.from_boxes(make_street_boxes(time), time, size=SIZE, ids=STREET_IDS)
    later_time = 10 ** rng.uniform(2, 9)
    boxes = make_street_boxes(rng.uniform(3, 6))
    actual = recognizer.from_boxes(boxes, later_time, size=SIZE, ids=STREET_IDS)
    expected = Recognizer(model).from_boxes(boxes, later_time, size=SIZE, ids=STREET_IDS)
    assert actual.people == expected.people


def test_padding_to_gpu_buckets_does_not_change_results(model, rng):
    reference_recognizer = Recognizer(model)
    with Model(engine="cpu") as padded_model:
        assert padded_model.loaded_engines
        for engine in padded_model.loaded_engines:
            engine.backend.fixed_shapes = True
        recognizer = Recognizer(padded_model)
        for time, person_count in enumerate(rng.integers(1, 70, 8)):
            boxes = generate_boxes(70, SIZE, time)[:person_count]
            actual = recognizer.from_boxes(boxes, time, size=SIZE)
            expected = reference_recognizer.from_boxes(boxes, time, size=SIZE)
            actual_members = [group.members for group in actual.groups]
            assert actual_members == [group.members for group in expected.groups]
            for actual_person, expected_person in zip(actual.people, expected.people, strict=True):
                assert actual_person.actions == pytest.approx(expected_person.actions, abs=2e-3)
