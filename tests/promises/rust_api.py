"""Prints every signature of the crate `tejo`, given the folder of its pages from `cargo doc`.

Most of the crate is re-exported from others. rustdoc's pages follow such items, and its JSON, which the usual tools read, does not.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SIGNATURE = re.compile(
    r'<pre class="rust item-decl">(.*?)</pre>|<h[34] class="code-header">(.*?)</h[34]>|<dt id="reexport[^>]*>(.*?)</dt>',
    re.DOTALL,
)
# These follow from the others, or are not ours.
BEYOND = re.compile(r'<h2 id="(blanket-implementations|deref-methods[^"]*)"')
UNPROMISED = re.compile(r" !\w+ for | (Freeze|Unpin|UnsafeUnpin|UnwindSafe|RefUnwindSafe|StructuralPartialEq) for ")


def plain(markup: str) -> str:
    markup = re.sub(r'<summary class="hideme">.*?</summary>|<a href="#" class="tooltip".*?</a>', "", markup)
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div"))).split())
    return text.replace("( ", "(").replace(", )", ")").removesuffix(",")


def signatures(page: Path) -> Iterator[str]:
    text = BEYOND.split(page.read_text())[0]
    # A trait's declaration has its methods, so of its implementations the first line is enough.
    own = re.split(
        r'<h2 id="(?:trait-implementations|synthetic-implementations|required-|provided-|implementors)', text
    )[0]
    for found in SIGNATURE.finditer(text):
        line = plain("".join(found.groups("")))
        if (found.start() < len(own) or line.startswith("impl")) and not UNPROMISED.search(line):
            yield line


def main() -> None:
    root = Path(sys.argv[1])
    for page in sorted(root.rglob("*.html")):
        name = "::".join(["tejo", *page.relative_to(root).parent.parts, *page.stem.split(".")[1:]])
        if lines := list(signatures(page)):
            print(name, *lines, sep="\n    ")


if __name__ == "__main__":
    main()
