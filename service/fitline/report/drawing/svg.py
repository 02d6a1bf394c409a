"""SVG with selectable text, that can be inlined under a strict content policy.

matplotlib chooses between text and outlines by a process-wide setting, so the choice is made here
in a renderer of our own instead.
"""

# matplotlib's SVG backend has no annotations.
# mypy: allow-untyped-calls

import io
import math
import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from fitline.report.drawing.lettering import for_measuring

# None is wider than the font that the layout was measured in.
_FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, 'DejaVu Sans', sans-serif"
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_IMAGE_DPI = 180
_SPARE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")
_REFERENCE = re.compile(r"(?<=#)\w+")


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return super().get_text_width_height_descent(for_measuring(s), prop, False)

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
    return ElementTree.tostring(root, encoding="unicode")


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
    if len(element) > 1 and all(child.tag == "use" for child in element):
        _share_paint(element)


def _share_paint(group: Element) -> None:
    for key, value in list(group[0].items()):
        if key.startswith(("fill", "stroke")) and all(use.get(key) == value for use in group):
            group.set(key, value)
            for use in group:
                del use.attrib[key]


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
