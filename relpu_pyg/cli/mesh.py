"""Make a mesh of a cloud, and report whether it is watertight, and its volume."""

import argparse
from pathlib import Path

from relpu_pyg.cli._options import add_columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a point cloud")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .ply, .obj, .off or .stl file")
    add_columns(parser)
    parser.add_argument(
        "--method", choices=["poisson", "ball"], help="screened Poisson (the default), or ball pivoting"
    )
    parser.add_argument(
        "--radii",
        type=float,
        nargs="+",
        metavar="R",
        help="ball radii in the cloud's units (default: from its spacing); implies --method ball",
    )


def run(args: argparse.Namespace) -> None:
    from relpu_pyg import io
    from relpu_pyg.evaluation.files import MESH_FORMATS, check_output, read_surface_points, unit_color, write_mesh
    from relpu_pyg.geometry.meshing import reconstruct

    check_output(args.output, [args.input], MESH_FORMATS)
    cloud, pos = read_surface_points(args.input, args.columns)
    mesh = reconstruct(pos, args.radii, method=args.method, normals=cloud.fields.get("normal"))
    sources = cloud[mesh.rows]
    vertices = sources.pos + (mesh.vertices - pos[mesh.rows]) / io.axis_scale(cloud)
    write_mesh(args.output, vertices, mesh.faces, unit_color(sources))
    print(f"{args.output}: {len(mesh.faces):,} triangles on {len(mesh.vertices):,} points")
    print(f"holes: {mesh.holes:,}, open edges: {mesh.open_edges:,}, unused points: {mesh.unused:,}")
    volume = mesh.volume
    print("watertight: no, so it has no volume" if volume is None else f"watertight: yes, volume: {volume:.6g}")
    if mesh.radii:
        print("radii:", *(f"{radius:.3g}" for radius in mesh.radii))
