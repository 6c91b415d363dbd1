# The columns of the tensors that `relation_features` computes. Trained weights fix their order.

# A row of "person_features": these columns, then a block of columns for each lag and, in a network
# with layout features, one column for each layout feature and neighbourhood.
cdef enum:
    LOG_ASPECT_RATIO
    LOG_HEIGHT
    CENTRE_DEPTH  # how far the box's centre is below the frame's, in this person's heights
    FOOT_DEPTH  # the same for the feet
    TRUNCATED_X
    TRUNCATED_Y
    INVERSE_PERSON_COUNT
    PERSON_FEATURE_SIZE

# The block for each lag
cdef enum:
    IMAGE_VELOCITY_X
    IMAGE_VELOCITY_Y
    IMAGE_SPEED
    RESIDUAL_VELOCITY_X  # after subtracting the camera's estimated velocity
    RESIDUAL_VELOCITY_Y
    RESIDUAL_SPEED
    WIDTH_RATE
    HEIGHT_RATE
    MEAN_RESIDUAL_SPEED  # over everyone; the camera's estimate is reliable only if this is low
    COVERAGE
    PERSON_LAG_FEATURE_SIZE

# Layout features: statistics of the neighbours' foot positions, in this person's heights. Unlike
# pair features, they distinguish a line from a ring.
cdef enum:
    LOG_NEIGHBOUR_COUNT
    MEAN_OFFSET_X  # absolute
    SPREAD_X  # the standard deviation
    LINE_RESIDUAL  # the standard deviation about the regression line
    LINE_SLOPE  # absolute
    LAYOUT_FEATURE_SIZE

cdef enum:
    NEIGHBOURHOOD_COUNT = 2

# A row of "pair_features": these columns, then one column for each lagged feature and lag.
# Differences are the first person's value minus the second's. Offsets and speeds are in the pair's
# mean height.
cdef enum:
    DISTANCE  # of PAR Eq. 4
    EXCESS_DISTANCE  # over the first person's distance to their nearest neighbour
    OFFSET_X  # absolute
    FOOT_OFFSET_Y
    HEAD_OFFSET_Y
    LOG_HEIGHT_RATIO
    GAP_X  # between the boxes, as a fraction of their summed widths
    PAIR_FEATURE_SIZE

# The lagged features of a pair
cdef enum:
    PAST_OFFSET  # the length of the offset between the feet, one lag earlier
    RELATIVE_SPEED
    HEIGHT_RATE_DIFFERENCE  # absolute
    SHARED_COVERAGE
    PAIR_LAG_FEATURE_SIZE

cdef struct Moments:  # weighted sums over a person's neighbours
    double weight
    double x
    double y
    double xx
    double yy
    double xy
