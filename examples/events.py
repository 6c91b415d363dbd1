"""React to events, as a robot would: greet each new person, and avoid groups.

Usage: python examples/events.py SOURCE
"""

import sys

from par_runtime import Event, Events, Recognizer, read_frames


def choose_response(event: Event) -> str | None:
    match event:
        case Event(kind="person_came"):
            return f"hello, person {event.person}"
        case Event(kind="person_left"):
            return f"goodbye, person {event.person}"
        case Event(kind="group_formed"):
            return f"do not drive between {event.members}"
        case Event(kind="activity_began", activity="walking together"):
            return f"give way to {event.members}, who are walking together"
    return None


def main(source: str) -> None:
    events = Events()
    with Recognizer() as recognizer:
        for frame in read_frames(source):
            scene = recognizer(frame.image, time=frame.time)
            for event in events.update(scene):
                if response := choose_response(event):
                    print(f"{event.time:5.1f} s  {response}")


if __name__ == "__main__":
    main(sys.argv[1])
