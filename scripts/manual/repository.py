"""An MkDocs hook that lets pages link to the rest of the repository as they would on a forge.

The README, CONTRIBUTING.md and the changelog become pages, and any other file that a page links to
is copied into the site as text. MkDocs then checks those links like all others.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = {
    ROOT / "README.md": "index.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    ROOT / "CHANGELOG.md": "changelog.md",
}
RELATIVE_LINK = re.compile(r"(?<=\]\()[^):#\s]+(?=[)#])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the files from outside `docs/`, and point the links at them."""

    def address(path: Path) -> str:
        if path.is_relative_to(DOCS):
            return path.relative_to(DOCS).as_posix()
        uri = PAGES.get(path) or f"source/{os.path.relpath(path, ROOT).lstrip('.')}.txt"
        if path.is_file() and path.is_relative_to(ROOT) and uri not in files.src_uris:
            files.append(File.generated(config, uri, abs_src_path=str(path)))
        return uri

    for path in PAGES:
        address(path)
    for page in files.documentation_pages():
        source, folder = Path(page.abs_src_path).parent, Path(page.src_uri).parent
        page.content_string = RELATIVE_LINK.sub(
            lambda link, source=source, folder=folder: os.path.relpath(
                address((source / link[0]).resolve()), folder
            ),
            page.content_string,
        )
    return files
