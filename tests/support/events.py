"""Synthetic streams of scenes, and their events."""

from par_runtime import Events, Group, Person, Scene

FPS = 10


def make_scene(time, actions, groups=None, global_activities=()):
    """Return a scene from an action for each person id, and the members for each group id."""
    people = [
        Person(person_id, (0, 0, 1, 1), 1, {action: 1}) for person_id, action in actions.items()
    ]
    return Scene(
        frame=round(time * FPS),
        time=time,
        size=(9, 9),
        people=people,
        groups=[
            Group(group_id, members, {"chatting": 1})
            for group_id, members in (groups or {}).items()
        ],
        global_activities=dict.fromkeys(global_activities, 1),
        collective={},
        latency_ms={},
    )


def collect_events(get_scene_arguments, duration=10):
    """Return the events of `duration` seconds of scenes.

    `get_scene_arguments(frame_index)` returns keyword arguments for `make_scene`.
    """
    detector = Events()
    events = []
    for frame_index in range(FPS * duration):
        scene = make_scene(frame_index / FPS, **get_scene_arguments(frame_index))
        events += detector.update(scene)
    return events


def generate_random_events(rng, frame_count):
    """Yield the events of a finished stream with random people, groups and frame intervals."""
    detector = Events()
    actions = {}
    groups = {}
    time = 0.0
    for frame_index in range(frame_count):
        time += rng.choice([0, 0.1, 0.1, 0.3, 5], p=[0.05, 0.45, 0.4, 0.09, 0.01])
        if rng.random() < 0.3:
            min_person_id = frame_index // 40
            changed_id = min_person_id + int(rng.integers(6))
            actions[changed_id] = rng.choice(["walking", "sitting", None])
            actions = {
                person_id: action
                for person_id, action in actions.items()
                if action and person_id >= min_person_id
            }
        if rng.random() < 0.15:
            groups = {int(rng.integers(2)): rng.permutation(list(actions))[:3].tolist()}
        visible_groups = {}
        for group_id, members in groups.items():
            visible_members = [member for member in members if member in actions]
            if len(visible_members) > 1:
                visible_groups[group_id] = visible_members
        yield from detector.update(make_scene(time, actions, visible_groups))
    yield from detector.finish()
