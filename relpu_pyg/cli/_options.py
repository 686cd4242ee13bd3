"""Options that several commands share."""

import argparse


def add_columns(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--columns",
        metavar="NAMES",
        help="the columns of text, .bin and plain arrays, such as id,x,y,z,intensity; _ skips one",
    )


def add_normals(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--normals", action="store_true", help="add normals, if the input has none")
    parser.add_argument(
        "--sensor",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="where the cloud was measured from (default: what the file or a sweep's rings show)",
    )


def add_running(parser: argparse.ArgumentParser, default_model: str) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--model", metavar="NAME_OR_FILE", help=f"the weights (default: {default_model})")
    group.add_argument("--device", metavar="D", help="such as cpu or cuda (default: cuda, if there is one)")
    group.add_argument("--seed", type=int, default=0, metavar="S", help="the same seed gives the same points")
    group.add_argument("--ray", metavar="ADDRESS", help="work on this Ray cluster: HOST:PORT, auto or local")
    group.add_argument("--quiet", action="store_true", help="print only warnings and errors")
