from par_train.datasets import discover_datasets
from par_train.tuning.folds import assign_folds


def test_folds_are_disjoint(shared):
    clips = [
        clip
        for source_clips in discover_datasets([shared]).tracks.values()
        for clip in source_clips
    ]
    folds = assign_folds([clip for clip in clips if clip.split == "train"])
    names = [clip.name for fold in folds for clip in fold]
    assert [len(fold) for fold in folds] == [13] * 4
    assert len(set(names)) == 52
