"""Reading the scoreboard, in both of its forms."""

from html.parser import HTMLParser

from markdown_it import MarkdownIt


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def skeleton(self):
        return [(tag, sorted(attributes)) for tag, attributes in self.elements]

    def having(self, name):
        return [it for _, it in self.elements if name in it.get("class", "").split()]


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def row(markdown, start):
    return next(line for line in markdown.splitlines() if line.startswith(f"| {start}")).split(" | ")
