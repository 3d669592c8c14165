"""The report as one HTML file, which holds its own copy of Plotly and asks nothing of the network."""

import base64
import functools
import gzip
import importlib.resources
import json
from collections.abc import Iterable
from html import escape
from pathlib import Path

from aggregator import __version__
from aggregator.report.standing import Summary
from aggregator.report.trace import Trace
from aggregator.report.view import View, of_one

ASSETS = Path(__file__).parent
"""Holds the scripts and the style."""
POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
MAX_BYTES = 9_500_000
MAX_SERIES_ROWS = 25_000


def plotly_script() -> bytes:
    return (importlib.resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()


@functools.cache
def _packed_plotly() -> str:
    """Compressed, it makes the file less than half as large. The browser unpacks it."""
    return base64.b64encode(gzip.compress(plotly_script(), 6, mtime=0)).decode()


def page(trace: Trace, summary: Summary, *, title: str | None = None) -> str:
    return document(title or f"Forecasts of {summary.get('target', 'the outcome')}", of_one(trace, summary))


def document(title: str, view: View, series: Iterable[tuple[str, View]] = ()) -> str:
    """The pages of single series are added while there is room."""
    for table in view["tables"]:
        if len(table["rows"]) > MAX_SERIES_ROWS:
            table["caption"] += f" These are the first {MAX_SERIES_ROWS:,} of {len(table['rows']):,}."
            del table["rows"][MAX_SERIES_ROWS:]
    title = escape(title)
    views = [_json([None, view])]  # pairs of a series' name and its view, where the whole has no name
    room = MAX_BYTES - len(_packed_plotly()) - len(views[0])
    for text in map(_json, series):
        room -= len(text)
        if room < 0:
            break
        views.append(text)
    script = "".join((ASSETS / name).read_text("utf-8") for name in ("view.js", "report.js"))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{title}</title>
<style>{(ASSETS / "report.css").read_text("utf-8")}</style>
</head>
<body>
<main>
<p id="back" hidden><a href="#">← All series</a></p>
<h1 tabindex="-1">{title}</h1>
<noscript><p>{escape(" ".join([view["coming"], *view["headline"], *view["attention"]]))}</p></noscript>
<div id="view" class="parts"></div>
<p class="aside">forecast-aggregator {__version__}</p>
</main>
<script type="application/json" id="views">[{",".join(views)}]</script>
<script type="application/gzip" id="plotly">{_packed_plotly()}</script>
<script>{script}</script>
</body>
</html>
"""


def notebook_frame(html: str) -> str:
    """A page for a notebook's cell, where its styles and scripts cannot touch the notebook's."""
    return f'<iframe srcdoc="{escape(html)}" title="Report" style="width: 100%; height: 720px; border: 0"></iframe>'


def _json(data: object) -> str:
    """Safe inside a script element, which no name can then close."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
