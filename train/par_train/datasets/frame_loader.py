"""Loading of the images of annotated clips."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from par_runtime.core import Array, InputError, get_image_size
from par_runtime.outputs import ANNOTATED_VIDEO_COMMENT
from par_runtime.pipeline import Model, create_preprocessor, describe_boxes
from par_runtime.sources import Source, read_image
from par_runtime.tracking import StaticCameraDetector
from par_train.schema import AnnotatedFrame, Clip


def _reject_annotated_video(video: Path) -> None:
    with av.open(str(video.resolve())) as container:
        if container.metadata.get("comment") == ANNOTATED_VIDEO_COMMENT:
            raise InputError(f"{video} has labels drawn on it; supply the original")


def _decode_video_images(clip: Clip) -> Iterator[Array]:
    """Yield the image of each frame of `clip` whose `image_source` is an index into its video."""
    assert clip.video is not None
    indices = [frame.image_source for frame in clip.frames if isinstance(frame.image_source, int)]
    with closing(Source(clip.video).read_frames()) as video_frames:
        for index in indices:
            video_frame = next((frame for frame in video_frames if frame.index == index), None)
            if video_frame is None:
                raise InputError(f"{clip.video}: it ends before frame {index}, which is labelled")
            if index == indices[0]:  # By now, `Source` has reported any error in opening the file.
                _reject_annotated_video(clip.video)
            yield video_frame.image


def load_frame_images(clip: Clip) -> Iterator[tuple[AnnotatedFrame, Array | None]]:
    """Yield each frame of `clip` with its BGR image, or with None if it has no image."""
    video_images = _decode_video_images(clip)
    for frame in clip.frames:
        source = frame.image_source
        if source is None:
            yield frame, None
            continue
        image = read_image(source) if isinstance(source, Path) else next(video_images)
        size = get_image_size(image)
        if size != clip.size:
            raise InputError(f"{clip.video or source} is {size}; its labels are for {clip.size}")
        yield frame, image


def filter_frames_with_images(clips: list[Clip]) -> list[Clip]:
    """Return `clips` with only the frames that have an image, omitting clips that have none."""
    filtered_clips = []
    for clip in clips:
        if frames := [frame for frame in clip.frames if frame.image_source is not None]:
            filtered_clips.append(replace(clip, frames=frames))
    return filtered_clips


def add_appearance_features(clip: Clip, model: Model) -> Clip:
    """Return `clip` with the `appearance` and `static_seconds` that the runtime would compute."""
    preprocessor = create_preprocessor(model, clip.size, clip.panorama)
    static_camera = StaticCameraDetector()
    frames = []
    for frame, image in load_frame_images(clip):
        if image is not None:
            preprocessor.load_frame(image)
            people = describe_boxes(preprocessor, frame.boxes, np.ones(len(frame.boxes)))
            static_seconds = static_camera.update(preprocessor.thumbnail.canvas, frame.time)
            frame = replace(frame, appearance=people.appearance, static_seconds=static_seconds)
        frames.append(frame)
    return replace(clip, frames=frames)


def extract_video_frames(clip: Clip, output_directory: Path) -> Clip:
    """Return `clip` with its video frames saved in `output_directory`, for random access."""
    if clip.video is None:
        return clip
    output_directory.mkdir(parents=True, exist_ok=True)
    frames = []
    for frame, image in load_frame_images(clip):
        assert image is not None
        path = output_directory / f"{frame.image_source}.jpg"
        _, encoded_image = cv2.imencode(".jpg", image)
        encoded_image.tofile(path)
        frames.append(replace(frame, image_source=path))
    return replace(clip, frames=frames, video=None)
