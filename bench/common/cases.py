"""The command line of a benchmark that goes through named cases."""

import argparse
from collections.abc import Sequence

from common.reference import add_reference
from common.store import add_keep


def case_parser(description: str, names: list[str], usual: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, epilog=f"Cases: {', '.join(names)}.")
    add_reference(parser)
    parser.add_argument("--only", nargs="+", choices=names, default=usual, metavar="CASE")
    add_keep(parser)
    return parser
