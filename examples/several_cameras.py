"""Several sources on one loaded model: a thread and a recognizer for each.

Usage: python examples/several_cameras.py SOURCE...
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from par_runtime import Model, Recognizer, read_frames


def process_source(model: Model, index: int, source: str, stop: threading.Event) -> None:
    recognizer = Recognizer(model)
    for frame in read_frames(source, threads=1, stop=stop):
        scene = recognizer(frame.image, time=frame.time)
        for group in scene.groups:
            sys.stdout.write(f"camera {index}: {group.members} {group.activities}\n")


def main(sources: list[str]) -> None:
    stop = threading.Event()
    with Model(threads=2) as model, ThreadPoolExecutor(len(sources)) as executor:
        try:
            futures = [
                executor.submit(process_source, model, index, source, stop)
                for index, source in enumerate(sources)
            ]
            for future in as_completed(futures):
                future.result()
        finally:
            stop.set()


if __name__ == "__main__":
    main(sys.argv[1:])
