"""Comparison of scenes from back ends that round differently."""

import pytest

MIN_PERSON_COUNT = 6  # in the frames of the demo clip that are compared


def assert_similar_people(actual, expected, tolerance=2, compares_actions=True):
    """`tolerance` is in pixels."""
    assert len(actual.people) >= MIN_PERSON_COUNT
    people = (sorted(scene.people, key=lambda person: person.box) for scene in (actual, expected))
    for actual_person, expected_person in zip(*people, strict=True):
        assert actual_person.box == pytest.approx(expected_person.box, abs=tolerance)
        if compares_actions:
            assert actual_person.actions.keys() == expected_person.actions.keys()
