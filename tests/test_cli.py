import sys

import numba
import pytest

from relpu_pyg.cli import example, main


def test_no_arguments_list_the_commands(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "upsample" in capsys.readouterr().out


@pytest.mark.parametrize("terminal", [True, False])
def test_compiling_is_announced_once_on_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(example, "run", lambda _: numba.njit(lambda: 0)() + numba.njit(lambda: 0)())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert main(["example", "unused.ply"]) == 0
    assert capsys.readouterr().err.count("compiling") == terminal
