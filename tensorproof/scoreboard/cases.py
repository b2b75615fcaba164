"""What this release's catalogue knows of the cases in a report."""

from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.scoreboard.records import Entry


def case_of(entry: Entry) -> Case | None:
    """A case for one of the subject's codecs or optimizers has its name after that of the record."""
    names = (entry.id, entry.id.rpartition("/")[0], entry.rule)
    return next((CATALOGUE[name] for name in names if name in CATALOGUE), None)
