from dataclasses import replace

from par_runtime.bundle import LabelSet
from par_train.schema.class_mapping import (
    collect_canonical_names,
    disable_labels,
    disable_visual_labels,
    find_class_indices,
)
from par_train.schema.presets import EDGE

COMPOSED = "caf\N{LATIN SMALL LETTER E WITH ACUTE}"
DECOMPOSED = "CAFE\N{COMBINING ACUTE ACCENT}"


def test_names_match_across_case_and_unicode_composition():
    indices = find_class_indices([DECOMPOSED, "cafe", "WALKING"], ["walking", COMPOSED])
    assert indices.tolist() == [1, -1, 0]


def test_the_first_spelling_is_canonical():
    canonical_names = collect_canonical_names([DECOMPOSED, "cafe", COMPOSED])
    assert list(canonical_names.values()) == [DECOMPOSED, "cafe"]


def test_a_decomposed_label_is_disabled_by_its_composed_name():
    settings = EDGE.settings.replace_heads({"actions": LabelSet((DECOMPOSED, "cafe"), (0.5, 0.5))})
    messages = []
    disabled = disable_labels(settings, [COMPOSED], messages.append)
    assert disabled.labels.heads["actions"].disabled_classes == [DECOMPOSED]
    assert not messages


def test_visual_labels_are_disabled_through_the_same_matching():
    labels = replace(
        EDGE.settings.labels,
        visual_actions=LabelSet((DECOMPOSED, "typing"), (0.5, 0.5)),
        visual_activities=(DECOMPOSED, "cycling"),
    )
    disabled = disable_visual_labels(replace(EDGE.settings, labels=labels), [COMPOSED]).labels
    assert disabled.visual_actions.disabled_classes == [DECOMPOSED]
    assert disabled.visual_activities == ("cycling",)


def test_an_unknown_label_is_reported_and_changes_nothing():
    messages = []
    assert disable_labels(EDGE.settings, ["Flying"], messages.append) == EDGE.settings
    assert messages == ["--mute: the model has no label 'flying'"]
