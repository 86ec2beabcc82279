"""MkDocs hooks and a Griffe extension that build the site from the Markdown pages."""

import html
import re
from pathlib import Path
from typing import Any

import griffe
from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

README = Path(__file__).parent.parent / "README.md"
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the README as `index.md`."""
    text = README.read_text().replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=text))


def on_page_content(content: str, **_: Any) -> str:
    """Convert formulas to MathML, so that the site loads no external script."""
    display = {"span": "inline", "div": "block"}
    return FORMULA.sub(lambda m: convert(html.unescape(m[2]), display=display[m[1]]), content)


class PublicSignatures(griffe.Extension):
    """Rewrites the parsed package so that the reference shows the public signatures."""

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        """Replace each `DEFAULT_*` constant in the signature of `func` by its value."""
        for parameter in func.parameters:
            default = parameter.default
            if isinstance(default, griffe.ExprName) and default.name.startswith("DEFAULT_"):
                parameter.default = func.modules_collection[default.canonical_path].value

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """Replace each `wrap_array_function(function)` in `_api` by an alias of `function`."""
        for name, call in pkg["_api"].members.items():
            if not call.is_alias:
                pkg.set_member(name, griffe.Alias(name, call.value.arguments[0].canonical_path))
