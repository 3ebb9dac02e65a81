"""The report's figures, which are embedded in the page and also saved as files."""

import base64
import io
import logging
import warnings
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

from bayes_models.common import atomic_write
from bayes_models.plots.fonts import MissingFontWarning
from bayes_models.report.output_directory import FIGURE_DIRECTORY, OutputDirectory
from bayes_models.results.table import Table

log = logging.getLogger("bayes_models")

_DOTS_PER_INCH = 200
_CSS_PIXELS_PER_INCH = 100


class Figure(NamedTuple):
    path: str  # relative to the output directory, without a suffix
    encoded_png: str
    width: int  # in CSS pixels


def save_figure(table: Table, stem: str, directory: OutputDirectory) -> Figure:
    """Plot `table`, and write it as a PNG and a PDF file."""
    path = f"{FIGURE_DIRECTORY}/{stem}"
    contents = {"png": io.BytesIO(), "pdf": io.BytesIO()}
    # Journals refuse Type 3 fonts, which are Matplotlib's default in a PDF file.
    with warnings.catch_warnings(record=True) as caught, plt.rc_context({"pdf.fonttype": 42}):
        # One MissingFontWarning replaces a warning for each character.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        warnings.simplefilter("default", MissingFontWarning)
        figure = np.ravel(table.plot())[0].figure
        try:
            for suffix, content in contents.items():
                figure.savefig(content, format=suffix, dpi=_DOTS_PER_INCH)
                # The layout takes most of the time, and the second format can reuse it.
                figure.set_layout_engine(None)
        finally:
            plt.close(figure)
    for warning in caught:
        log.warning("%s: %s", path, warning.message)
    (directory.path / FIGURE_DIRECTORY).mkdir(exist_ok=True)
    for suffix, content in contents.items():
        file_path = directory.register_file(f"{path}.{suffix}")
        with atomic_write.replace_atomically(file_path) as temporary_path:
            temporary_path.write_bytes(content.getvalue())
    encoded_png = base64.b64encode(contents["png"].getvalue()).decode()
    return Figure(path, encoded_png, round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH))
