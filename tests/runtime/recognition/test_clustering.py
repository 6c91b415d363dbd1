import numpy as np
import pytest

from par_runtime.recognition import build_membership, cluster_people, extract_groups


def generate_planted_relation(rng, count):
    true_labels = rng.integers(0, count // 2, count)
    noise = rng.uniform(size=(count, count))
    noise = (noise + noise.T) / 2
    relation = np.where(get_pair_mask(true_labels), 0.6 + 0.4 * noise, 0.25 * noise)
    return true_labels, relation


def generate_spatial_relations(rng, square_sides):
    """Yield the relation of 30 people who are scattered over a square, for each side length."""
    for side in square_sides:
        positions = rng.uniform(0, side, (30, 2))
        yield np.exp(-np.square(positions[:, None] - positions).sum(-1))


def label_components(adjacency):
    """Return the lowest index in each node's connected component, by transitive closure."""
    reachability = np.linalg.matrix_power(adjacency + np.eye(len(adjacency)), len(adjacency))
    return (reachability > 0).argmax(1)


def get_pair_mask(labels):
    return labels[:, None] == labels


@pytest.mark.parametrize("count", [4, 22, 256])
def test_planted_groups_are_recovered(rng, count):
    true_labels, relation = generate_planted_relation(rng, count)
    labels = cluster_people(relation, 0.3, 0.5)
    assert np.array_equal(labels, get_pair_mask(true_labels).argmax(1))


def test_clusters_do_not_depend_on_the_order_of_people(rng):
    relation = rng.uniform(size=(20, 20)) ** 8
    relation = np.maximum(relation, relation.T)
    order = rng.permutation(20)
    expected = cluster_people(relation, 0.3, 0.5)[order]
    actual = cluster_people(relation[np.ix_(order, order)], 0.3, 0.5)
    assert np.array_equal(get_pair_mask(actual), get_pair_mask(expected))


def test_a_component_is_one_cluster_exactly_if_it_has_one_large_eigenvalue(rng):
    """Small components skip the eigendecomposition, so this verifies the bound that they use."""
    small_count = split_count = 0
    for relation in generate_spatial_relations(rng, rng.uniform(4, 20, 100)):
        affinity = relation * (relation >= 0.2)
        components = label_components(affinity > 0)
        for component in np.unique(components):
            block = affinity[np.ix_(components == component, components == component)]
            scale = block.sum(0) ** -0.5
            cluster_count = (np.linalg.eigvalsh(block * scale * scale[:, None]) > 0.7).sum()
            assert cluster_people(block, 0.2, 0.7).any() == (cluster_count > 1)
            small_count += 2 < len(block) <= 8 and cluster_count == 1
            split_count += cluster_count > 1
    assert min(small_count, split_count) > 50


def test_a_cluster_never_spans_two_components(rng):
    for relation in generate_spatial_relations(rng, rng.uniform(4, 8, 400)):
        components = label_components(relation >= 0.2)
        assert np.array_equal(components[cluster_people(relation, 0.2, 0.7, 0.4)], components)


def test_one_weak_edge_does_not_merge_two_groups():
    relation = np.kron(np.eye(2), np.full((3, 3), 0.9))
    relation[2, 3] = relation[3, 2] = 0.5
    assert extract_groups(cluster_people(relation, 0.3, 0.5)) == [[0, 1, 2], [3, 4, 5]]


def test_weak_edges_connect_a_group_but_never_start_one():
    relation = np.full((6, 6), 0.2) + 0.6 * np.kron(np.diag([1, 1, 0]), np.ones((2, 2)))
    relation[:4, :4] = np.maximum(relation[:4, :4], 0.3)
    labels = cluster_people(relation, 0.1, 0.7, min_peak_affinity=0.4)
    assert extract_groups(labels) == [[0, 1, 2, 3]]


@pytest.mark.parametrize("count", [0, 1, 5])
def test_unrelated_people_form_no_group(count):
    labels = cluster_people(np.eye(count), 0.3, 0.5)
    assert extract_groups(labels) == []
    assert np.array_equal(build_membership(labels), np.eye(count))


@pytest.mark.parametrize("eigenvalue_threshold", [-2, 0, 0.7, 2, np.nan])
def test_any_matrix_and_threshold_give_valid_labels(rng, eigenvalue_threshold):
    relation = rng.choice([0, 0, 0, 0, 0.2, 1, -1, np.nan], (40, 40))[::2, ::2]
    labels = cluster_people(relation, 0.1, eigenvalue_threshold)
    assert ((labels >= 0) & (labels <= np.arange(20))).all()
    assert np.array_equal(labels[labels], labels)


def test_a_relation_that_is_not_square_is_rejected():
    with pytest.raises(ValueError, match=r"shape \[N, N\]"):
        cluster_people(np.ones((3, 2)), 0.3, 0.5)


def test_membership_has_a_row_for_each_label(rng):
    labels = rng.integers(0, 9, 18, np.int32)[::2]
    assert np.array_equal(build_membership(labels), np.arange(9)[:, None] == labels)


@pytest.mark.parametrize("label", [-1, 2])
def test_a_label_out_of_range_is_rejected(label):
    with pytest.raises(ValueError, match="from 0 to 1"):
        build_membership(np.array([0, label]))
