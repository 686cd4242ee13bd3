"""Options that several commands share."""

import argparse


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="NAMES",
        help="the columns of text, .bin and plain arrays, such as id,x,y,z,intensity; _ skips one",
    )
