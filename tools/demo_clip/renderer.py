"""Draws meshes with headless OpenGL: sun and sky light, a shadow map and supersampling."""

from typing import Any

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from .camera import HEIGHT, WIDTH, build_view_projection
from .geometry import Floats, Mesh, X, build_basis, compute_normals, normalize_vectors

SUPERSAMPLING = 3
SHADOW_SIZE = 2048
TO_SUN = normalize_vectors(np.array([-0.45, -0.5, 0.8]))

VERTEX_SHADER = """#version 330
uniform mat4 view;
in vec3 position, normal, colour;
out vec3 point, facing, albedo;
void main() {
    point = position;
    facing = normal;
    albedo = pow(colour / 255.0, vec3(2.2));
    gl_Position = view * vec4(position, 1.0);
}
"""

DEPTH_SHADER = """#version 330
void main() {}
"""

LIGHT_SHADER = """#version 330
uniform mat4 sun_view;
uniform vec3 to_sun;
uniform sampler2DShadow shadows;
in vec3 point, facing, albedo;
out vec4 pixel;
void main() {
    vec3 normal = normalize(facing);
    // Looking the shadow up just off the surface keeps a surface from shading itself.
    vec3 spot = (sun_view * vec4(point + 0.025 * normal + 0.02 * to_sun, 1.0)).xyz * 0.5 + 0.5;
    float lit = 0.0;
    for (int tap = 0; tap < 4; tap++) {
        vec2 offset = (vec2(tap % 2, tap / 2) - 0.5) * 1.4 / textureSize(shadows, 0);
        lit += 0.25 * texture(shadows, spot + vec3(offset, 0.0));
    }
    vec3 sky = mix(vec3(0.2, 0.18, 0.16), vec3(0.42, 0.46, 0.54), 0.5 + 0.5 * normal.z);
    vec3 sun = vec3(0.92, 0.86, 0.76) * lit * max(dot(normal, to_sun), 0.0);
    pixel = vec4(pow(albedo * (sky + sun), vec3(1.0 / 2.2)), 1.0);
}
"""


def _build_sun_view() -> Floats:
    """An orthographic view from the sun that covers what the camera sees."""
    depth, secondary_axis, up = build_basis(-TO_SUN, X).T
    axes = np.stack([secondary_axis / 12, up / 12, depth / 25])
    return np.vstack([np.column_stack([axes, -axes @ (0, 16, 1)]), (0, 0, 0, 1)])


class Renderer:
    def __init__(self) -> None:
        settings: dict[str, Any] = {"backend": "egl"}
        self._gl = gl = moderngl.create_context(standalone=True, **settings)
        gl.enable(moderngl.DEPTH_TEST)
        shadows = gl.depth_texture((SHADOW_SIZE, SHADOW_SIZE))
        shadows.use()
        self._frame = gl.simple_framebuffer((WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING))
        depth = gl.program(VERTEX_SHADER, DEPTH_SHADER)
        light = gl.program(VERTEX_SHADER, LIGHT_SHADER)
        depth["view"] = light["sun_view"] = tuple(_build_sun_view().T.flat)
        light["view"] = tuple(build_view_projection().T.flat)
        light["to_sun"] = tuple(TO_SUN)
        self._passes = [(gl.framebuffer(depth_attachment=shadows), depth), (self._frame, light)]

    def draw(self, mesh: Mesh) -> NDArray[np.uint8]:
        """An RGB frame."""
        attributes = np.hstack(
            [mesh.vertices, compute_normals(mesh.vertices, mesh.faces), mesh.colours]
        )
        vertices = self._gl.buffer(attributes.astype(np.float32).tobytes())
        faces = self._gl.buffer(mesh.faces.astype(np.uint32).tobytes())
        layout = [(vertices, "3f 3f 3f", "position", "normal", "colour")]
        for target, program in self._passes:
            target.use()
            target.clear()
            triangles = self._gl.vertex_array(program, layout, index_buffer=faces, skip_errors=True)
            triangles.render()
            triangles.release()
        vertices.release()
        faces.release()
        large = np.frombuffer(self._frame.read(), np.uint8).reshape(self._frame.height, -1, 3)
        frame = cv2.resize(large, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(frame[::-1], dtype=np.uint8)
