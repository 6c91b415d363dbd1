# The columns of the relation network's inputs, which `motion_features.MotionHistory` computes.

cdef enum:  # "place"
    FOOT_X  # This and the next three are in frame heights.
    FOOT_Y
    BOX_WIDTH
    BOX_HEIGHT
    IS_TRUNCATED_X  # 1 if the box reaches the left or right edge of the frame, else 0
    IS_TRUNCATED_Y
    BOX_FEATURE_SIZE

cdef enum:  # "motion"
    VELOCITY_X  # in body heights per second
    VELOCITY_Y
    LOG_WIDTH_RATE  # per second
    LOG_HEIGHT_RATE
    LAG_COVERAGE  # the fraction of the lag that the track covers
    CAMERA_VELOCITY_X  # everyone's median image velocity, in this person's heights per second
    CAMERA_VELOCITY_Y
    MOTION_FEATURE_SIZE
