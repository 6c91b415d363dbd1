from par_runtime import read_frames
from par_runtime.outputs import VideoWriter
from support.media import make_numbered_frames


def test_gap_of_days_is_shortened_to_one_hour(tmp_path):
    path = tmp_path / "live.mp4"
    writer = VideoWriter(path, is_live=True, thread_count=1)
    for image, time in zip(make_numbered_frames(4), [0, 1, 3e5, 3e5 + 1], strict=True):
        writer.write_frame(image, time)
    writer.close()
    assert [frame.time for frame in read_frames(path)] == [0, 1, 3601, 3602]
