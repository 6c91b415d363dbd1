import numpy as np
import pytest

from par_runtime import Events, InputError
from support.events import collect_events, generate_random_events, make_scene

BEGIN_KINDS = ("person_came", "group_formed", "activity_began")


def summarize_events(events):
    return [
        (event.time, event.kind, event.person or event.members or None, event.activity)
        for event in events
    ]


def test_person_arrives_changes_action_and_leaves():
    def get_scene_arguments(frame_index):
        action = "walking" if frame_index < 30 else "sitting"
        return {"actions": {7: action} if 10 <= frame_index <= 50 else {}}

    events = collect_events(get_scene_arguments)
    assert summarize_events(events) == [
        (1.5, "person_came", 7, None),
        (1.5, "activity_began", 7, "walking"),
        (3.5, "activity_ended", 7, "walking"),
        (3.5, "activity_began", 7, "sitting"),
        (7.0, "activity_ended", 7, "sitting"),
        (7.0, "person_left", 7, None),
    ]
    assert [event.since for event in events] == [1, 1, 2.9, 3, 5, 5]
    assert events[0].to_dict() == {
        "kind": "person_came",
        "frame": 15,
        "time": 1.5,
        "since": 1,
        "person": 7,
    }


def test_label_flicker_and_short_occlusions_emit_no_events():
    def get_scene_arguments(frame_index):
        actions = dict.fromkeys([1, 2, 3], "walking")
        if frame_index in (20, 21):
            actions[1] = "sitting"
        if frame_index in (30, 31):
            actions[9] = "standing"
        if 40 <= frame_index < 55:
            del actions[2], actions[3]
        if 70 <= frame_index < 85:
            del actions[3]
        members = [person_id for person_id in (1, 2, 3) if person_id in actions]
        is_grouped = len(members) > 1 and frame_index != 60
        return {"actions": actions, "groups": {5: members} if is_grouped else {}}

    assert {event.time for event in collect_events(get_scene_arguments)} == {0.5}


def test_group_forms_changes_and_breaks_up():
    def get_scene_arguments(frame_index):
        arguments = {"actions": dict.fromkeys([1, 2, 3], "standing")}
        if 10 <= frame_index < 50:
            arguments["groups"] = {4: [1, 2] if frame_index < 30 else [1, 2, 3]}
            arguments["global_activities"] = ["conversing"]
        return arguments

    events = [event for event in collect_events(get_scene_arguments) if not event.person]
    assert summarize_events(events) == [
        (1.5, "group_formed", (1, 2), None),
        (1.5, "activity_began", (1, 2), "chatting"),
        (1.5, "activity_began", None, "conversing"),
        (3.5, "group_changed", (1, 2, 3), None),
        (5.5, "activity_ended", (1, 2, 3), "chatting"),
        (5.5, "activity_ended", None, "conversing"),
        (5.5, "group_broke_up", (1, 2, 3), None),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_every_begin_event_has_one_end_event_while_its_subject_is_present(seed):
    active_keys = set()
    observed_kinds = set()
    for event in generate_random_events(np.random.default_rng(seed), frame_count=3000):
        key = event.person, event.group, event.activity
        subject_key = event.person, event.group, None
        observed_kinds.add(event.kind)
        assert event.since <= event.time
        assert event.activity is None or subject_key in active_keys
        if event.kind in ("group_formed", "group_changed"):
            assert len(event.members) > 1
            assert all((member, None, None) in active_keys for member in event.members)
        if event.kind in BEGIN_KINDS:
            assert key not in active_keys
            active_keys.add(key)
        elif event.kind != "group_changed":
            assert key in active_keys
            active_keys.remove(key)
    assert not active_keys
    assert len(observed_kinds) == 7


def test_time_may_decrease_only_after_finish():
    events = Events(settle=0)
    assert len(events.update(make_scene(5, {1: "walking"}))) == 2
    with pytest.raises(InputError, match="time decreased from 5 to 0"):
        events.update(make_scene(0, {}))
    assert [event.kind for event in events.finish()] == ["activity_ended", "person_left"]
    assert events.update(make_scene(0, {})) == []
