"""The default model's classes, named and ordered as in JRDB-PAR and Collective Activity."""

from par_runtime.recognition import fusion

DEFAULT_LABEL_THRESHOLD = 0.5

ACTIONS = (
    "walking",
    "standing",
    "holding sth",
    "sitting",
    "listening to someone",
    "talking to someone",
    "looking at robot",
    "looking into sth",
    "looking at sth",
    "cycling",
    "going upstairs",
    "bending",
    "typing",
    "interaction with door",
    "eating sth",
    "talking on the phone",
    "pointing at sth",
    "going downstairs",
    "reading",
    "pushing",
    "skating",
    "scootering",
    "greeting gestures",
    "running",
    "writing",
    "lying",
    "pulling",
)
_ACTIVITY_BY_ACTION = {
    "walking": "walking together",
    "standing": "standing closely",
    "sitting": "sitting closely",
    "looking at robot": "looking at camera",
}
ACTIVITIES = (
    *(_ACTIVITY_BY_ACTION.get(action, action) for action in ACTIONS),
    "chatting",
    "working together",
    "group evolution",
    "human object interaction",
    "complicated",
)
GLOBAL_ACTIVITIES = (
    "commuting",
    "resting",
    "conversing",
    "office working",
    "walking",
    "waiting",
    "sitting",
)
COLLECTIVE_CLASSES = ("moving", "waiting", "queueing", "talking")

POSTURES = ("walking", "standing", "sitting")
GROUP_POSTURES = tuple(_ACTIVITY_BY_ACTION[posture] for posture in POSTURES)

DEFAULT_CLASSES: dict[str, tuple[str, ...]] = {
    "actions": ACTIONS,
    "activities": ACTIVITIES,
    "global": GLOBAL_ACTIVITIES,
    "collective": COLLECTIVE_CLASSES,
}
# The classes whose labels can be derived from a collective class.
POSTURE_CLASSES = DEFAULT_CLASSES | {
    "actions": POSTURES,
    "activities": GROUP_POSTURES,
    "global": (),
}

# The classes that are predicted from a single image. The postures are mutually exclusive.
VISUAL_POSTURES = fusion.POSTURES
VISUAL_ACTIONS = (*VISUAL_POSTURES, "talking on the phone", "eating sth", "typing", "holding sth")
VISUAL_ACTIVITIES = ("cycling", "running", "lying", fusion.TEAMWORK)
