"""Writes the pages and tables that are made from the records: python docs/generate [--check]"""

import sys
from pathlib import Path

from dtype_pages import dtype_pages
from rule_pages import rule_pages
from tables import with_tables

DOCS = Path(__file__).parents[1]
NOTICE = "<!-- Made by `python docs/generate`. Change the records, not this page. -->\n"

pages = {
    DOCS / name: NOTICE + "\n".join(lines).rstrip() + "\n"
    for name, lines in (dtype_pages() | rule_pages()).items()
}
pages |= {path: with_tables(path.read_text("utf-8")) for path in DOCS.glob("*.md")}
stale = [path for path, text in pages.items() if not path.exists() or path.read_text("utf-8") != text]
if "--check" in sys.argv:
    sys.exit(f"stale: {' '.join(map(str, stale))}" if stale else 0)
for path in stale:
    path.parent.mkdir(exist_ok=True)
    path.write_text(pages[path], "utf-8")
