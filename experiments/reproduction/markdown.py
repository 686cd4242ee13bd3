"""Tables as text."""


def table(title: str, rows: list[list[str]]) -> str:
    """A section of Markdown. The first row is the heading."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    rule = "|---" * len(rows[0]) + "|"
    return "\n".join([f"### {title}", "", lines[0], rule, *lines[1:]])
