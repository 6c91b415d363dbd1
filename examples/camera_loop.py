"""Process a camera's latest frame until Ctrl-C or SIGTERM, reconnecting after an outage.

Usage: python examples/camera_loop.py [CAMERA_INDEX | URL]
"""

import logging
import signal
import sys
import threading

from par_runtime import ParError, Recognizer, read_frames


def main(source: str = "0") -> None:
    logging.basicConfig(level=logging.INFO)
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    try:
        with Recognizer() as recognizer:
            for frame in read_frames(source, stop=stop):
                scene = recognizer(frame.image, time=frame.time)
                actions = {person.id: list(person.actions) for person in scene.people}
                print(f"{scene.time:7.2f} s, {frame.dropped} dropped: {actions}", flush=True)
    except ParError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
