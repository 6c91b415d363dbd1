"""Debounced changes between scenes: people, groups and activities that begin or end."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from par_runtime.core import InputError, Scene
from par_runtime.tracking import LOST_TRACK_TIMEOUT_SECONDS

# Kinds of subject
PERSON = "person"
GROUP = "group"
SCENE = "scene"

_DEFAULT_DEBOUNCE_SECONDS = 0.5
_TIME_TOLERANCE_SECONDS = 1e-4  # Scene times are rounded.
_MIN_GROUP_SIZE = 2
_SCENE_ID = 0
_PRESENCE_BEGIN_KINDS = {PERSON: "person_came", GROUP: "group_formed"}
_PRESENCE_END_KINDS = {PERSON: "person_left", GROUP: "group_broke_up"}

_Members = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Event:
    """A confirmed change. An activity with neither `person` nor `group` is the scene's."""

    kind: str
    frame: int  # at which the change was confirmed
    time: float  # at which the change was confirmed
    since: float  # the time at which the change occurred
    person: int | None = None
    group: int | None = None
    members: _Members = ()  # of `group`
    activity: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that apply, in plain JSON types."""
        fields = asdict(self) | {"members": list(self.members) or None}
        return {name: value for name, value in fields.items() if value is not None}


class _StateKey(NamedTuple):
    """Identifies a subject's activity or, with no `activity`, the subject's presence."""

    subject_kind: str
    subject_id: int
    activity: str | None = None

    @property
    def is_presence(self) -> bool:
        return self.activity is None

    @property
    def presence_key(self) -> _StateKey:
        return _StateKey(self.subject_kind, self.subject_id)


@dataclass(slots=True)
class _TrackedState:
    start_time: float
    last_observed_time: float
    is_reported: bool = False  # whether its begin event was emitted
    pending_since: float = math.inf  # the time since which the scenes have contradicted it
    members: _Members = ()  # for a group's presence, as last reported


_Observations = dict[_StateKey, _Members]  # The members are empty except for a group's presence.


def _extract_observations(scene: Scene) -> _Observations:
    """Return the states of `scene` in the order of their events: people, groups, activities."""
    observations: _Observations = {}
    for person in scene.people:
        observations[_StateKey(PERSON, person.id)] = ()
    for group in scene.groups:
        observations[_StateKey(GROUP, group.id)] = tuple(group.members)
    for person in scene.people:
        for action in person.actions:
            observations[_StateKey(PERSON, person.id, action)] = ()
    for group in scene.groups:
        for activity in group.activities:
            observations[_StateKey(GROUP, group.id, activity)] = ()
    for activity in scene.global_activities | scene.collective:
        observations[_StateKey(SCENE, _SCENE_ID, activity)] = ()
    return observations


class Events:
    """Converts one stream's scenes into events.

    Args:
        settle: The debounce time: the seconds that a change must last before it is reported.
        patience: The absence timeout: the seconds after which a person who is not visible has
            left. Until then the person keeps their group and their activities.
    """

    def __init__(
        self,
        settle: float = _DEFAULT_DEBOUNCE_SECONDS,
        patience: float = LOST_TRACK_TIMEOUT_SECONDS,
    ) -> None:
        if not (settle >= 0 and patience >= 0):
            raise InputError(f"settle and patience must be 0 or more, not {settle} and {patience}")
        self._debounce_seconds = settle - _TIME_TOLERANCE_SECONDS
        self._absence_timeout_seconds = patience - _TIME_TOLERANCE_SECONDS
        self._states: dict[_StateKey, _TrackedState] = {}
        self._observations: _Observations = {}  # of the latest scene
        self._frame_index = 0
        self._time = -math.inf

    def update(self, scene: Scene) -> list[Event]:
        """Return the events that `scene` confirms, with the end events first."""
        if scene.time < self._time:
            raise InputError(
                f"scene.time decreased from {self._time} to {scene.time}; "
                "call finish() to start a new stream"
            )
        self._frame_index = scene.frame
        self._time = scene.time
        self._observations = _extract_observations(scene)
        unobserved_keys = [key for key in self._states if key not in self._observations]
        expired_keys = {key for key in unobserved_keys if self._update_unobserved_state(key)}
        events = self._end_states(expired_keys)
        for key, members in self._observations.items():
            if event := self._update_observed_state(key, members):
                events.append(event)
        return events

    def finish(self) -> list[Event]:
        """Return an end event for every reported state, and reset for a new stream."""
        events = self._end_states(set(self._states))
        self._time = -math.inf
        return events

    def _update_unobserved_state(self, key: _StateKey) -> bool:
        """Update a state that the latest scene lacks, and return whether it has expired."""
        state = self._states[key]
        if not state.is_reported:
            return True
        if self._is_contradicted(key):
            state.pending_since = min(state.pending_since, self._time)
            return self._time - state.pending_since >= self._debounce_seconds
        return self._time - state.last_observed_time >= self._absence_timeout_seconds

    def _is_contradicted(self, key: _StateKey) -> bool:
        """Return whether an unobserved state's subject is visible, which rules out an occlusion."""
        if key.subject_kind == SCENE:
            return True
        if not key.is_presence:
            return key.presence_key in self._observations
        if key.subject_kind == GROUP:
            return all(map(self._is_person_visible, self._states[key].members))
        return False

    def _end_states(self, expired_keys: set[_StateKey]) -> list[Event]:
        """Remove `expired_keys` and the states that depend on them, and return the end events."""
        if not expired_keys:
            return []
        expired_keys = expired_keys | self._find_dissolved_groups(expired_keys)
        ended_keys = [
            key for key in self._states if key in expired_keys or key.presence_key in expired_keys
        ]
        # Activities end before their subjects, and groups before people.
        ended_keys.sort(key=lambda key: (key.is_presence, key.subject_kind == PERSON))
        events = []
        for key in ended_keys:
            state = self._states[key]
            if state.is_reported:
                kind = (
                    _PRESENCE_END_KINDS[key.subject_kind] if key.is_presence else "activity_ended"
                )
                events.append(self._create_event(kind, key, state.last_observed_time))
        for key in ended_keys:
            del self._states[key]
        return events

    def _find_dissolved_groups(self, expired_keys: set[_StateKey]) -> set[_StateKey]:
        """Return the groups that are too small without the people in `expired_keys`."""
        departed_ids = {
            key.subject_id for key in expired_keys if key.subject_kind == PERSON and key.is_presence
        }
        return {
            key
            for key, state in self._states.items()
            if state.members and len(set(state.members) - departed_ids) < _MIN_GROUP_SIZE
        }

    def _update_observed_state(self, key: _StateKey, observed_members: _Members) -> Event | None:
        """Update a state that the latest scene has, and return the event that this confirms."""
        state = self._states.get(key)
        if state is None:
            state = self._states[key] = _TrackedState(self._time, self._time)
        state.last_observed_time = self._time
        # An occluded member stays in the group until the absence timeout.
        occluded_members = itertools.filterfalse(self._is_person_visible, state.members)
        members = self._select_reported_people([*observed_members, *occluded_members])
        if state.is_reported:
            return self._report_member_change(key, state, members)
        return self._report_beginning(key, state, members)

    def _report_beginning(
        self, key: _StateKey, state: _TrackedState, members: _Members
    ) -> Event | None:
        if self._time - state.start_time < self._debounce_seconds:
            return None
        if key.is_presence:
            if key.subject_kind == GROUP and len(members) < _MIN_GROUP_SIZE:
                return None
            kind = _PRESENCE_BEGIN_KINDS[key.subject_kind]
        else:
            if key.subject_kind != SCENE and not self._is_reported(key.presence_key):
                return None
            kind = "activity_began"
        state.is_reported = True
        state.members = members
        return self._create_event(kind, key, state.start_time)

    def _report_member_change(
        self, key: _StateKey, state: _TrackedState, members: _Members
    ) -> Event | None:
        if members == state.members:
            state.pending_since = math.inf
            return None
        change_time = state.pending_since = min(state.pending_since, self._time)
        if len(members) < _MIN_GROUP_SIZE or self._time - change_time < self._debounce_seconds:
            return None
        state.members = members
        state.pending_since = math.inf
        return self._create_event("group_changed", key, change_time)

    def _is_person_visible(self, person_id: int) -> bool:
        return _StateKey(PERSON, person_id) in self._observations

    def _is_reported(self, key: _StateKey) -> bool:
        state = self._states.get(key)
        return state is not None and state.is_reported

    def _select_reported_people(self, person_ids: Iterable[int]) -> _Members:
        """Return, sorted, those of `person_ids` whose arrival has been reported."""
        return tuple(
            person_id
            for person_id in sorted(person_ids)
            if self._is_reported(_StateKey(PERSON, person_id))
        )

    def _create_event(self, kind: str, key: _StateKey, change_time: float) -> Event:
        is_group = key.subject_kind == GROUP
        return Event(
            kind=kind,
            frame=self._frame_index,
            time=self._time,
            since=change_time,
            person=key.subject_id if key.subject_kind == PERSON else None,
            group=key.subject_id if is_group else None,
            members=self._states[key.presence_key].members if is_group else (),
            activity=key.activity,
        )
