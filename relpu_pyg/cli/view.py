"""Draw clouds side by side, as a picture or as a web page that turns and zooms."""

import argparse
from pathlib import Path

from relpu_pyg.cli._options import add_columns

_OWN_COLORS = ("rgb", "color", "colour")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clouds", type=Path, nargs="+", metavar="CLOUD", help="such as the input and the output")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .png, .pdf or .html file")
    reference = parser.add_mutually_exclusive_group()
    reference.add_argument("--gt", type=Path, help="a reference cloud, drawn last")
    reference.add_argument("--mesh", type=Path, help="a reference mesh, drawn last")
    add_columns(parser)
    colors = parser.add_mutually_exclusive_group()
    colors.add_argument(
        "--color",
        metavar="NAME",
        help="height, class, intensity, confidence, new, rgb or any field (default: rgb, or else height)",
    )
    colors.add_argument("--error", action="store_true", help="colour the points by their distance to the reference")
    parser.add_argument(
        "--up",
        choices=["x", "y", "z", "-x", "-y", "-z"],
        help="the direction that is up (default: z or y, by the proportions)",
    )
    parser.add_argument("--azimuth", type=float, default=25, help="degrees about the up axis (default: 25)")
    parser.add_argument("--elevation", type=float, help="degrees above the horizon (default: 20, or 50 if flat)")
    parser.add_argument("--zoom", type=float, default=1, help="default: 1")
    parser.add_argument("--focus", type=float, nargs=3, metavar=("X", "Y", "Z"), help="the position to look at")
    parser.add_argument("--pixels", type=int, default=600, help="a panel's width in a picture (default: 600)")


def run(args: argparse.Namespace) -> None:
    from relpu_pyg import io
    from relpu_pyg._atomic import atomic_path
    from relpu_pyg.evaluation import Panel, View, draw_panels, panels_html, read_surface
    from relpu_pyg.evaluation.files import check_output, read_scan, unit_color
    from relpu_pyg.geometry.points import nearest
    from relpu_pyg.visualization.scene import PLAIN

    check_output(args.output, [*args.clouds, args.gt, args.mesh], (".png", ".pdf", ".html"))
    if args.error and not (args.gt or args.mesh):
        raise ValueError("--error needs a reference: give --gt or --mesh")
    view = View(args.azimuth, args.elevation, args.up, args.zoom, args.focus)
    paths = [path for path in (*args.clouds, args.gt, args.mesh) if path]
    clash = len({path.name for path in paths}) < len(paths)
    names = [f"{path.absolute().parent.name}/{path.name}" if clash else path.name for path in paths]

    several = len(args.clouds) > 1 or args.gt
    columns = io.shared_layout(args.columns) if several else args.columns
    panels = []
    for path, name in zip(paths[:-1] if args.mesh else paths, names, strict=False):
        cloud = read_scan(path, columns=columns)
        color = unit_color(cloud)
        fields = {field: values for field, values in cloud.fields.items() if field != "color"}
        title = f"{name}\n{len(cloud):,} points"
        panels.append(Panel(title, cloud.pos, color=PLAIN if color is None else color, fields=fields))
    if args.mesh:
        surface = read_surface(args.mesh)
        panels.append(Panel(f"{names[-1]}\n{len(surface.faces):,} triangles", surface.vertices, faces=surface.faces))
    has_color = any(panel.color is not PLAIN for panel in panels)
    if args.color in _OWN_COLORS and not has_color:
        raise ValueError("the clouds have no colours of their own; try --color height")
    color_by = None if args.error or args.color in _OWN_COLORS else args.color or (None if has_color else "height")
    if args.error:
        panels[-1].color = (0.8, 0.8, 0.8)
        for panel in panels[:-1]:
            panel.values = surface.project(panel.pos).distance if args.mesh else nearest(panels[-1].pos, panel.pos)[0]

    label = f"distance to the {'surface' if args.mesh else 'nearest reference point'}"
    with io.writing(args.output), atomic_path(args.output) as scratch:
        if args.output.suffix.lower() == ".html":
            scratch.write_text(panels_html(panels, view, label=label, color=color_by), encoding="utf-8")
        else:
            draw_panels([panels], view, label=label, pixels=args.pixels, color=color_by).savefig(scratch)
    print(args.output)
