"""`python -m freespeed`."""

from freespeed.cli import main

main()
