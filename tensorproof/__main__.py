"""`python -m tensorproof`."""

from tensorproof.cli import main

main()
