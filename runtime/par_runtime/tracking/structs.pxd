# The C types of the tracking loops.

cdef enum:
    CHANNEL_COUNT = 3
    COLOUR_BAND_COUNT = 4
    COLOUR_DESCRIPTOR_SIZE = COLOUR_BAND_COUNT * CHANNEL_COUNT

ctypedef double ColourDescriptor[COLOUR_DESCRIPTOR_SIZE]

cdef struct BoxState:
    double x  # of the centre, in pixels
    double y
    double log_width
    double log_height

cdef struct Observation:
    double foot_x  # in frame heights; on a panorama it is unwrapped, so it has no jump at the seam
    double foot_y
    double log_width
    double log_height
    double time

ctypedef Observation[::1] ObservationVector
ctypedef Observation[:, ::1] ObservationMatrix

cdef struct RowEntry:
    Py_ssize_t row  # from 0 to ROW_CAPACITY - 1
    bint is_new  # The row was allocated in this frame, so its contents are stale.
    double gap  # seconds since the key's previous frame; infinite if `is_new`
    double age  # seconds since the row was allocated
