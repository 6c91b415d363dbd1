"""COCO's keypoint layout."""

KEYPOINT_COUNT = 17
# The index of each keypoint after a horizontal flip
MIRRORED_KEYPOINTS = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
# Shoulders, elbows, wrists, hips, knees and ankles; left before right
LIMB_KEYPOINTS = slice(5, 17)
