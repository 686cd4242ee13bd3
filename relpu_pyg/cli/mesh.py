"""Triangulate a cloud by ball pivoting, and report the holes left."""

import argparse
from pathlib import Path

from relpu_pyg.cli._options import add_columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a point cloud")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .ply, .obj, .off or .stl file")
    add_columns(parser)
    parser.add_argument(
        "--radii",
        type=float,
        nargs="+",
        metavar="R",
        help="ball radii in the cloud's units (default: from its spacing)",
    )


def run(args: argparse.Namespace) -> None:
    from relpu_pyg.evaluation.files import MESH_FORMATS, check_output, read_surface_points, unit_color, write_mesh
    from relpu_pyg.geometry.meshing import reconstruct

    check_output(args.output, [args.input], MESH_FORMATS)
    cloud, pos = read_surface_points(args.input, args.columns)
    mesh = reconstruct(pos, args.radii)
    vertices = cloud[mesh.rows]
    write_mesh(args.output, vertices.pos, mesh.faces, unit_color(vertices))
    print(f"{args.output}: {len(mesh.faces):,} triangles on {len(mesh.vertices):,} points")
    print(f"holes: {mesh.holes:,}, open edges: {mesh.open_edges:,}, unused points: {mesh.unused:,}")
    print("radii:", *(f"{radius:.3g}" for radius in mesh.radii))
