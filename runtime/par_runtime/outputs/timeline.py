"""A chart of a run over time, with a row for the scene, each group and each person."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from par_runtime.core import Array
from par_runtime.outputs.charts import (
    GRID_COLOUR,
    PALETTE,
    choose_tick_step,
    draw_text,
    measure_text_width,
)
from par_runtime.outputs.style import Colour
from par_runtime.recognition import GROUP, PERSON, SCENE, Event

# These bound the memory of an endless run.
MAX_FINISHED_ROWS = 40
_MAX_SPANS_PER_ROW = 1000

_ROW_ORDER = (SCENE, GROUP, PERSON)
_MAX_LISTED_MEMBERS = 3
_MIN_DURATION_SECONDS = 1
_MAX_TICK_INTERVALS = 12
_LAST_TICK_TOLERANCE = 1.0001  # includes a tick that falls on the duration itself
_LEGEND_COLUMNS = 6
_BACKGROUND_INTENSITY = 255

# Layout, in pixels
_CHART_WIDTH = 1400
_TITLE_ORIGIN = (10, 24)
_PLOT_LEFT = 190
_PLOT_RIGHT = 1360
_PLOT_TOP = 60
_TICK_LENGTH = 6
_TICK_LABEL_MARGIN = 12
_ROW_LABEL_MARGIN = 10
_ROW_GAP = 6
_LANE_HEIGHT = 18
_LANE_BASELINE = 13
_BAR_PADDING = 4
_LEGEND_TOP_MARGIN = 20
_LEGEND_BOTTOM_MARGIN = 30
_LEGEND_COLUMN_WIDTH = 195
_LEGEND_ROW_HEIGHT = 22
_LEGEND_TEXT_INDENT = 20
_LEGEND_BASELINE = 12
_SWATCH_SIDE = 14


class _Subject(NamedTuple):
    kind: str  # SCENE, GROUP or PERSON
    id: int


_SCENE_SUBJECT = _Subject(SCENE, 0)


class _Span(NamedTuple):
    start_time: float
    end_time: float
    activity: str | None  # None for the subject's presence


def _get_subject(event: Event) -> _Subject:
    if event.group is not None:
        return _Subject(GROUP, event.group)
    if event.person is not None:
        return _Subject(PERSON, event.person)
    return _SCENE_SUBJECT


def _assign_lanes(spans: Iterable[_Span]) -> list[list[_Span]]:
    """Return the activity spans in one or more lanes, none of which has an overlap."""
    lanes: list[list[_Span]] = [[]]
    for span in sorted(span for span in spans if span.activity):
        for lane in lanes:
            if not lane or lane[-1].end_time <= span.start_time:
                lane.append(span)
                break
        else:
            lanes.append([span])
    return lanes


class _Chart:
    """The image of a timeline, to which rows are added from the top."""

    def __init__(
        self, start_time: float, end_time: float, lane_counts: list[int], activities: list[str]
    ) -> None:
        self._start_time = start_time
        self._duration = max(end_time - start_time, _MIN_DURATION_SECONDS)
        self._colours: dict[str, Colour] = dict(zip(activities, itertools.cycle(PALETTE)))
        self._next_lane_top = _PLOT_TOP
        plot_height = _LANE_HEIGHT * sum(lane_counts) + _ROW_GAP * len(lane_counts)
        self._plot_bottom = _PLOT_TOP + plot_height
        legend_height = _LEGEND_ROW_HEIGHT * math.ceil(len(activities) / _LEGEND_COLUMNS)
        height = self._plot_bottom + _LEGEND_TOP_MARGIN + legend_height + _LEGEND_BOTTOM_MARGIN
        self.image: Array = np.full((height, _CHART_WIDTH, 3), _BACKGROUND_INTENSITY, np.uint8)

    def draw_time_axis(self) -> None:
        step = choose_tick_step(self._duration / _MAX_TICK_INTERVALS)
        first_tick = math.ceil(self._start_time / step) * step
        axis_end = self._start_time + self._duration * _LAST_TICK_TOLERANCE
        for time in np.arange(first_tick, axis_end, step).tolist():
            x = self._convert_time_to_x(time)
            cv2.line(self.image, (x, _PLOT_TOP - _TICK_LENGTH), (x, self._plot_bottom), GRID_COLOUR)
            draw_text(self.image, f"{time:.10g} s", x, _PLOT_TOP - _TICK_LABEL_MARGIN, align=0.5)

    def draw_row(self, label: str, presence_spans: list[_Span], lanes: list[list[_Span]]) -> None:
        baseline = self._next_lane_top + _LANE_BASELINE
        draw_text(self.image, label, _PLOT_LEFT - _ROW_LABEL_MARGIN, baseline, align=1)
        for lane in lanes:
            for span in presence_spans + lane:
                self._draw_span(span, self._next_lane_top)
            self._next_lane_top += _LANE_HEIGHT
        self._next_lane_top += _ROW_GAP

    def draw_legend(self) -> None:
        for index, (activity, colour) in enumerate(self._colours.items()):
            row, column = divmod(index, _LEGEND_COLUMNS)
            left = _PLOT_LEFT + _LEGEND_COLUMN_WIDTH * column
            top = self._plot_bottom + _LEGEND_TOP_MARGIN + _LEGEND_ROW_HEIGHT * row
            self.image[top : top + _SWATCH_SIDE, left : left + _SWATCH_SIDE] = colour
            draw_text(self.image, activity, left + _LEGEND_TEXT_INDENT, top + _LEGEND_BASELINE)

    def _convert_time_to_x(self, time: float) -> int:
        elapsed = time - self._start_time
        return round(_PLOT_LEFT + (_PLOT_RIGHT - _PLOT_LEFT) * elapsed / self._duration)

    def _draw_span(self, span: _Span, top: int) -> None:
        left = self._convert_time_to_x(span.start_time)
        right = self._convert_time_to_x(span.end_time)
        bar = self.image[top : top + _LANE_HEIGHT - 1, left : right + 1]
        bar[:] = self._colours[span.activity] if span.activity else GRID_COLOUR
        if span.activity and bar.shape[1] > measure_text_width(span.activity) + _BAR_PADDING:
            draw_text(bar, span.activity, _BAR_PADDING, _LANE_BASELINE)


class Timeline:
    """Collects events as spans. It keeps the longest-lasting subjects, and their latest spans."""

    def __init__(self) -> None:
        self._start_times: dict[tuple[_Subject, str | None], float] = {}  # of unfinished spans
        self._spans: dict[_Subject, deque[_Span]] = defaultdict(
            lambda: deque(maxlen=_MAX_SPANS_PER_ROW)
        )
        self._group_members: dict[_Subject, tuple[int, ...]] = {}
        self._omitted_row_count = 0

    def add_events(self, events: Iterable[Event]) -> None:
        """Record `events`, which continue those of the previous call."""
        for event in events:
            subject = _get_subject(event)
            if subject.kind == GROUP:
                self._group_members[subject] = event.members
            key = subject, event.activity
            if key not in self._start_times:
                self._start_times[key] = event.since
            elif event.kind != "group_changed":
                start_time = self._start_times.pop(key)
                self._spans[subject].append(_Span(start_time, event.since, event.activity))
                if event.activity is None:
                    self._evict_shortest_row()

    def render_png(self, title: str, end_time: float, start_time: float = 0) -> bytes:
        """Return the chart from `start_time` to `end_time`. Unfinished spans are not drawn."""
        subjects = sorted(
            {_SCENE_SUBJECT, *self._spans},
            key=lambda subject: (_ROW_ORDER.index(subject.kind), subject.id),
        )
        lanes_by_subject = {subject: _assign_lanes(self._spans[subject]) for subject in subjects}
        lane_counts = [len(lanes) for lanes in lanes_by_subject.values()]
        all_spans = itertools.chain.from_iterable(self._spans.values())
        activities = sorted({span.activity for span in all_spans if span.activity})
        if self._omitted_row_count:
            title += f"; {self._omitted_row_count} shorter rows are omitted"
        chart = _Chart(start_time, end_time, lane_counts, activities)
        draw_text(chart.image, title, *_TITLE_ORIGIN)
        chart.draw_time_axis()
        for subject, lanes in lanes_by_subject.items():
            presence_spans = [span for span in self._spans[subject] if not span.activity]
            chart.draw_row(self._format_row_label(subject), presence_spans, lanes)
        chart.draw_legend()
        _, encoded_image = cv2.imencode(".png", chart.image)
        return encoded_image.tobytes()

    def _evict_shortest_row(self) -> None:
        finished_subjects = [
            subject
            for subject in self._spans
            if subject.kind != SCENE and (subject, None) not in self._start_times
        ]
        if len(finished_subjects) > MAX_FINISHED_ROWS:
            subject = min(finished_subjects, key=self._get_presence_duration)
            del self._spans[subject]
            self._group_members.pop(subject, None)
            self._omitted_row_count += 1

    def _get_presence_duration(self, finished_subject: _Subject) -> float:
        presence = self._spans[finished_subject][-1]  # It ends after the subject's activities.
        return presence.end_time - presence.start_time

    def _format_row_label(self, subject: _Subject) -> str:
        if subject.kind == SCENE:
            return SCENE
        label = f"{subject.kind} {subject.id}"
        members = self._group_members.get(subject)
        if not members:
            return label
        member_names = [str(member) for member in members[:_MAX_LISTED_MEMBERS]]
        if len(members) > _MAX_LISTED_MEMBERS:
            member_names.append("...")
        return f"{label} ({', '.join(member_names)})"
