"""The blocks of a report, and their rendering as one HTML page."""

import base64
import functools
import math
import mimetypes
from collections.abc import Iterator, Sequence

import attrs
import jinja2

from fexframe.data import Array
from fexframe.io.images import encode_image

PARTICIPANT_NOTE = (
    "This report contains images of the scanned people's faces. Share it only as you would share "
    "their scans."
)


@attrs.frozen
class Number:
    """A table cell that is formatted in the report, and exported as one number in each column.

    Attributes:
        value: None means "not run", and NaN "undefined".
        number_format: A format specification for the report.
        low: The lower end of the 95% interval, if there is one.
        high: Its upper end.
    """

    value: float | None
    number_format: str = ".3f"
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None or math.isnan(self.value):
            return "not run" if self.value is None else "undefined"
        text = format(self.value, self.number_format)
        if self.low is None or self.high is None:
            return text
        return f"{text} ({self.low:{self.number_format}} to {self.high:{self.number_format}})"


@attrs.frozen
class Link:
    """A table cell that shows `text`, and links to the relative `url`."""

    text: str
    url: str


@attrs.frozen
class Table:
    """Rows of text, numbers and `Number` cells. A float is shown with three decimals.

    Attributes:
        header: The column headings.
        rows: The cells of each row.
        caption: The text above the table.
        name: The stem of the exported files; by default the title of the section.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    name: str = ""


@attrs.frozen
class ReportImage:
    """An encoded image.

    Attributes:
        content: The bytes of the image file.
        suffix: The file type: ".svg", ".png" or ".jpg".
        caption: The text below the image.
        name: If not empty, the image is also saved as `figures/<name><suffix>`.
        shows_participant: The image shows a participant's face, so the report's first note is
            `PARTICIPANT_NOTE`.
    """

    content: bytes
    suffix: str
    caption: str = ""
    name: str = ""
    shows_participant: bool = False

    @classmethod
    def from_array(
        cls, image: Array, caption: str = "", name: str = "", *, shows_participant: bool = False
    ) -> ReportImage:
        """Return the uint8 `image` with `caption` and `shows_participant`.

        It is encoded as PNG if it has a `name`, and otherwise as JPEG.
        """
        suffix = ".png" if name else ".jpg"
        return cls(encode_image(image, suffix), suffix, caption, name, shows_participant)

    @property
    def data_url(self) -> str:
        """The image as a base64 data URL."""
        encoded = base64.b64encode(self.content).decode()
        return f"data:{mimetypes.types_map[self.suffix]};base64,{encoded}"


@attrs.frozen
class ImageGrid:
    """Small `images` side by side; at most two in a row if `is_wide`."""

    images: Sequence[ReportImage]
    is_wide: bool = False


type Block = str | Table | ReportImage | ImageGrid


@attrs.frozen
class Section:
    """A `title` and its `blocks`, of which a string is a paragraph."""

    title: str
    blocks: Sequence[Block]


@attrs.frozen
class Report:
    """A page with a `title`, then `notes` that qualify the results, then `sections`."""

    title: str
    notes: Sequence[str]
    sections: Sequence[Section]

    def render_files(self) -> dict[str, bytes | str]:
        """Return the self-contained `report.html` and the named images, by relative path."""
        notes = list(self.notes)
        if any(image.shows_participant for image in self._iterate_images()):
            notes.insert(0, PARTICIPANT_NOTE)
        page = _load_page_template().render(report=self, notes=notes)
        figures = {
            f"figures/{image.name}{image.suffix}": image.content
            for image in self._iterate_images()
            if image.name
        }
        return {**figures, "report.html": page}

    def _iterate_images(self) -> Iterator[ReportImage]:
        for section in self.sections:
            for block in section.blocks:
                if isinstance(block, ReportImage):
                    yield block
                elif isinstance(block, ImageGrid):
                    yield from block.images


@functools.cache
def _load_page_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
    )
    environment.filters["format_cell"] = _format_cell
    environment.filters["get_type_name"] = lambda block: type(block).__name__
    return environment.get_template("report.html")


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.3f}"
    return "" if value is None else str(value)
