import numpy as np

from par_runtime.recognition import GroupIdAssigner, extract_groups


def test_group_ids_follow_their_members():
    assigner = GroupIdAssigner()
    assert assigner.assign([[1, 2, 3], [8, 9]], 0) == [1, 2]
    assert assigner.assign([[8, 9], [1, 2, 3, 4, 5]], 1) == [2, 1]
    assert assigner.assign([[4, 5], [1, 2, 3]], 2) == [3, 1]
    assert assigner.assign([[8, 9]], 3) == [2]
    assert assigner.assign([[8, 9]], 60) == [4]


def test_one_member_passes_an_id_to_a_pair_but_not_to_a_larger_group():
    assigner = GroupIdAssigner()
    assert assigner.assign([[1, 2], [3, 4]], 0) == [1, 2]
    assert assigner.assign([[1, 5], [3, 6, 7]], 1) == [1, 3]


def test_ids_are_distinct_and_unchanged_groups_keep_theirs(rng):
    assigner = GroupIdAssigner()
    for time in np.arange(50):
        groups = extract_groups(rng.integers(0, 12, rng.integers(30)))
        ids = assigner.assign(groups, time)
        assert len(set(ids)) == len(groups)
        assert assigner.assign(groups[::-1], time) == ids[::-1]
