import numpy as np

from par_runtime.preprocessing.letterbox import Letterbox


def test_the_frame_is_padded_with_zeros_on_both_sides():
    letterbox = Letterbox((1024, 512), [(512, 512)], centred=True)
    rows = letterbox(np.full((512, 1024, 3), 9, np.uint8)).max((1, 2))
    assert rows.nonzero()[0].tolist() == list(range(128, 384))
    assert letterbox.to_source(np.array([0, 0.25, 0.5, 0.5])).tolist() == [0, 0, 512, 256]
    assert np.hstack(letterbox.square).tolist() == [512, 256, 512]
