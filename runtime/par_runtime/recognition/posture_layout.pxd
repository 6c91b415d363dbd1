# The indices of `fusion.POSTURES`.

cdef enum:
    WALKING
    STANDING
    SITTING
    CYCLING
    RUNNING
    LYING
    POSTURE_COUNT

cdef enum:
    MOTION_POSTURE_COUNT = 3  # The relation network predicts only the first three.

ctypedef double PostureVector[POSTURE_COUNT]
