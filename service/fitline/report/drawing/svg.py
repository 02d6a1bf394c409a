"""SVG with selectable text, that can be inlined under a strict content policy.

matplotlib chooses between text and outlines by a process-wide setting, so the choice is made here
in a renderer of our own instead.
"""

# matplotlib's SVG backend has no annotations.
# mypy: allow-untyped-calls

import io
import math
import re
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from fitline.report.drawing.lettering import OWN_FONT, for_measuring

# None is wider than the font that the layout was measured in.
_FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, 'DejaVu Sans', sans-serif"
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_IMAGE_DPI = 180
_SPARE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")
_REFERENCE = re.compile(r"(?<=#)\w+")
_MARKERS = re.compile(r'<use href="([^"]+)" places="([^"]+)" />')


@lru_cache(maxsize=4096)
def _measured(text: str, size: float, weight: str | int) -> tuple[float, float, float]:
    font = FontProperties(family=[OWN_FONT], size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(text, font, False)


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return _measured(for_measuring(s), prop.get_size_in_points(), prop.get_weight())

    def draw_markers(
        self,
        gc: Any,
        marker_path: Any,
        marker_trans: Any,
        path: Any,
        trans: Any,
        rgbFace: Any = None,
    ) -> None:
        """Thousands of points travel as one element, until `to_svg` writes them out."""
        places = trans.transform(path.vertices) * (1, -1) + (0, self.height)
        places = places[np.isfinite(places).all(axis=1)].round(2)
        if len(places):
            listed = " ".join([f"{x:g},{y:g}" for x, y in places.tolist()])
            self.writer.start("g", places=listed)
            super().draw_markers(gc, marker_path, marker_trans, Path([(0, 0)]), Affine2D(), rgbFace)
            self.writer.end("g")

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        # Anchored as it was aligned, so that it stays in place in a narrower font.
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        run = share * self.get_text_width_height_descent(s, prop, False)[0]
        x, y = x + run * math.cos(math.radians(angle)), y - run * math.sin(math.radians(angle))
        attributes = {
            "transform": f"translate({x:.2f} {y:.2f})" + (f" rotate({-angle:g})" if angle else ""),
            "text-anchor": anchor,
            "font-size": f"{prop.get_size_in_points():g}",
            "font-weight": str(prop.get_weight()),
            "fill": to_hex(gc.get_rgb()),
        }
        self.writer.element("text", s, attrib=attributes)


class _Canvas(FigureCanvasBase):
    """Has the layout measured by the renderer that will draw it."""

    def __init__(self, figure: Figure, renderer: _Renderer) -> None:
        super().__init__(figure)
        self._renderer = renderer

    def get_renderer(self) -> _Renderer:
        return self._renderer


def to_svg(figure: Figure, name: str, description: str) -> str:
    """`name` starts every ID, so that several plots can share a page."""
    written = io.StringIO()
    figure.set_dpi(72)
    width, height = 72 * figure.get_size_inches()
    renderer = _Renderer(width, height, written, image_dpi=_IMAGE_DPI)
    _Canvas(figure, renderer)
    figure.draw(renderer)
    renderer.finalize()
    root = ElementTree.fromstring(written.getvalue())
    _simplify(root)
    _rename_ids(root, name)
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "font-family": _FONTS}
    root.attrib |= {"aria-label": description, "stroke-linejoin": "round"}
    return _MARKERS.sub(_each_marker, ElementTree.tostring(root, encoding="unicode"))


def _simplify(element: Element) -> None:
    """Styles become attributes, and what repeats or does not show is left out."""
    element.tag = element.tag.rpartition("}")[2]
    element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
    element.text, element.tail = element.text if element.tag == "text" else None, None
    for rule in filter(str.strip, element.attrib.pop("style", "").split(";")):
        key, _, value = rule.partition(":")
        element.set(key.strip(), value.strip())
    for key in {"x", "y", "d"}.intersection(element.keys()):
        element.set(key, " ".join(_SPARE_DIGITS.sub("", element.attrib[key]).split()))
    element[:] = [child for child in element if not child.tag.endswith(("}metadata", "}style"))]
    for child in element:
        _simplify(child)
    if places := element.attrib.pop("places", None):
        _share_paint(element[-1], places)


def _share_paint(group: Element, places: str) -> None:
    [use] = group
    group.attrib |= {key: value for key, value in use.items() if key not in ("href", "x", "y")}
    use.attrib = {"href": use.attrib["href"], "places": places}


def _each_marker(found: re.Match[str]) -> str:
    start = f'<use href="{found[1]}" x="'
    return start + found[2].replace(" ", f'"/>{start}').replace(",", '" y="') + '"/>'


def _rename_ids(root: Element, name: str) -> None:
    """matplotlib's are either random or the same in every figure."""
    new: dict[str, str] = {}

    def renamed(old: re.Match[str]) -> str:
        return new.setdefault(old[0], f"{name}-{len(new)}")

    for element in root.iter():
        for key in {"href", "clip-path"}.intersection(element.keys()):
            element.set(key, _REFERENCE.sub(renamed, element.attrib[key]))
    for element in root.iter():
        if (old := element.attrib.pop("id", None)) in new:
            element.set("id", new[old])
