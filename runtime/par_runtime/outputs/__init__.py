"""Writers for text, video, glTF and charts."""

from par_runtime.outputs.annotator import Annotator
from par_runtime.outputs.charts import GRID_COLOUR, PALETTE, choose_tick_step, draw_text
from par_runtime.outputs.gltf import save_gltf
from par_runtime.outputs.line_writer import STDOUT, LineWriter, format_mot_rows
from par_runtime.outputs.style import TEXT_COLOUR, Colour
from par_runtime.outputs.text_tables import format_latency_table, format_table
from par_runtime.outputs.timeline import Timeline
from par_runtime.outputs.video_writer import ANNOTATED_VIDEO_COMMENT, VideoWriter

__all__ = [
    "ANNOTATED_VIDEO_COMMENT",
    "GRID_COLOUR",
    "PALETTE",
    "STDOUT",
    "TEXT_COLOUR",
    "Annotator",
    "Colour",
    "LineWriter",
    "Timeline",
    "VideoWriter",
    "choose_tick_step",
    "draw_text",
    "format_latency_table",
    "format_mot_rows",
    "format_table",
    "save_gltf",
]
