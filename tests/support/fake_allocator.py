"""A replacement for `allocate_frame` that records the arrays that sources request."""

import weakref

import numpy as np

from par_runtime.sources import frame_converter, pinning

_GUARD_SIZE = 256  # bytes on each side of an image
_GUARD_VALUE = 0xA5


class RecordingAllocator:
    """Like the pinned pool, it regains a block when the last array on it is released."""

    def __init__(self):
        self._blocks = []  # weak references

    def allocate_frame(self, size):
        width, height = size
        block = np.full(3 * width * height + 2 * _GUARD_SIZE, _GUARD_VALUE, np.uint8)
        self._blocks.append(weakref.ref(block))
        return block[_GUARD_SIZE:-_GUARD_SIZE].reshape(height, width, 3)

    def list_blocks_in_use(self):
        return [block for reference in self._blocks if (block := reference()) is not None]

    def count_allocations(self):
        return len(self._blocks)

    def has_allocated(self, image):
        return any(image.base is block for block in self.list_blocks_in_use())

    def has_intact_guards(self):
        """Return whether nothing was written outside the images that are in use."""
        blocks = self.list_blocks_in_use()
        guards = [part for block in blocks for part in (block[:_GUARD_SIZE], block[-_GUARD_SIZE:])]
        return all((guard == _GUARD_VALUE).all() for guard in guards)


def install_recording_allocator(monkeypatch):
    allocator = RecordingAllocator()
    for module in (frame_converter, pinning):
        monkeypatch.setattr(module, "allocate_frame", allocator.allocate_frame)
    return allocator
