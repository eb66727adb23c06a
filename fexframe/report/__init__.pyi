from .charts import COLOURS, create_figure, render_chart
from .notes import build_data_notes
from .page import Block, ImageGrid, Number, ReportImage, Section, Table

__all__ = [
    "COLOURS",
    "Block",
    "ImageGrid",
    "Number",
    "ReportImage",
    "Section",
    "Table",
    "build_data_notes",
    "create_figure",
    "render_chart",
]
