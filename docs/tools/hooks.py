"""Brings the README, the changelog and the notebooks into the site, with links that also work in a clone."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
OUTSIDE = "README.md", "CHANGELOG.md", "LICENSE", "examples/README.md", "notebooks/README.md", "notebooks/*.ipynb"


def on_files(files: Files, config: object) -> Files:
    for pattern in OUTSIDE:
        for path in sorted(ROOT.glob(pattern)):
            files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """In the site, docs/ is the root."""
    if page.file.generated_by:
        return re.sub(r"\]\((\.\./)?docs/", r"](\1", markdown)
    depth = page.file.src_uri.count("/")
    return markdown.replace("](" + "../" * (depth + 1), "](" + "../" * depth)


def on_page_content(content: str, **_: object) -> str:
    """A bar in a table's code needs a backslash on GitHub, which Python-Markdown leaves in."""
    return re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace(r"\|", "|"), content)
