"""Checks the signatures of the crate `tejo` against rust-api.txt, given the folder of its pages from `cargo doc`.

A signature that is gone always fails. A new one fails until it is added to the file, which TEJO_RECORD=1 does.
Most of the crate is re-exported from others. rustdoc's pages follow such items, and its JSON, which the usual tools read, does not.
"""

import html
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PROMISES = Path(__file__).with_name("rust-api.txt")

# The signatures of each item, by its path.
Api = dict[str, list[str]]

SIGNATURE = re.compile(
    r'<pre class="rust item-decl">(.*?)</pre>|<h[34] class="code-header">(.*?)</h[34]>|<dt id="reexport[^>]*>(.*?)</dt>',
    re.DOTALL,
)
# These follow from the others, or are not ours.
BEYOND = re.compile(
    r'<h2 id="blanket-implementations".*|<h2 id="deref-methods.*?(?=<h2 id="trait-implementations")', re.DOTALL
)
UNPROMISED = re.compile(r" !\w+ for | (Freeze|Unpin|UnsafeUnpin|UnwindSafe|RefUnwindSafe|StructuralPartialEq) for ")


def plain(markup: str) -> str:
    markup = re.sub(r'<summary class="hideme">.*?</summary>|<a href="#" class="tooltip".*?</a>', "", markup)
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div"))).split())
    return text.replace("( ", "(").replace(", )", ")").removesuffix(",")


def signatures(page: Path) -> Iterator[str]:
    text = BEYOND.sub("", page.read_text())
    # A trait's declaration has its methods, so of its implementations the first line is enough.
    own = re.split(
        r'<h2 id="(?:trait-implementations|synthetic-implementations|required-|provided-|implementors)', text
    )[0]
    for found in SIGNATURE.finditer(text):
        line = plain("".join(found.groups("")))
        if (found.start() < len(own) or line.startswith("impl")) and not UNPROMISED.search(line):
            yield line


def read_pages(root: Path) -> Api:
    api: Api = {}
    for page in sorted(root.rglob("*.html")):
        name = "::".join(["tejo", *page.relative_to(root).parent.parts, *page.stem.split(".")[1:]])
        if lines := list(signatures(page)):
            api.setdefault(name, []).extend(lines)
    return api


def read_promises() -> Api:
    api: Api = {}
    lines: list[str] = []
    for line in PROMISES.read_text().splitlines():
        if line.startswith(" "):
            lines.append(line.strip())
        else:
            lines = api.setdefault(line, [])
    return api


def canonical(item: str, line: str) -> str:
    """rustdoc spells an item of the crate itself as it is written, and spells out one that is re-exported."""
    line = re.sub(r"Result<(.*?), Error>", r"Result<\1>", line).replace("Result<()>", "Result")
    line = line.replace("const NAME: &'static str", "const NAME: &str")
    line = re.sub(r"-> Self$", "-> " + item.split("::")[-1], line)
    return re.sub(r"^(pub fn \w+)<(\w+): (\w+)>(.*)", r"\1<\2>\4 where \2: \3", line)


def has_only_grown(promised: str, today: str) -> bool:
    """Whether a declaration has gained only what breaks no program: provided methods, or non-exhaustive members."""
    if promised.startswith("#[non_exhaustive]"):
        return set(re.split(r"[{},] ?", promised)) <= set(re.split(r"[{},] ?", today))
    if promised.startswith("pub trait"):
        required, *provided = re.split(r" // Provided methods? | \{ \.\.\. \} ?", promised.removesuffix(" }"))
        return today.startswith(required + " // Provided method") and all(method in today for method in provided)
    return False


def main() -> None:
    today = read_pages(Path(sys.argv[1]))
    promised = read_promises()

    faults = []
    for item, lines in promised.items():
        present = [canonical(item, line) for line in today.get(item, [])]
        for line in lines:
            wanted = canonical(item, line)
            if not any(wanted == found or has_only_grown(wanted, found) for found in present):
                faults.append(f"{item} has lost: {line}")

    is_recording = "TEJO_RECORD" in os.environ
    for item, lines in today.items():
        known = {canonical(item, line) for line in promised.get(item, [])}
        new = [line for line in lines if canonical(item, line) not in known]
        if is_recording:
            promised.setdefault(item, []).extend(new)
        else:
            faults += [f"{item} has gained: {line}; record that with TEJO_RECORD=1" for line in new]

    if faults:
        sys.exit("\n".join(faults))
    if is_recording:
        blocks = ["\n    ".join([item, *lines]) + "\n" for item, lines in promised.items()]
        PROMISES.write_text("".join(blocks))


if __name__ == "__main__":
    main()
