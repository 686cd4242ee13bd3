"""The cache of compiled kernels, in a copy of `_jit.py` with two small kernels beside it."""

import shutil
import subprocess
import sys

import pytest

from relpu_pyg import _atomic, _jit

HELPER = "from relpu_pyg._jit import kernel\n\n@kernel(inline='always')\ndef value():\n    return {}\n"
CALLER = """
from relpu_pyg._jit import kernel
from relpu_pyg.helper import value

@kernel()
def answer():
    return value()

print(answer(), len(answer.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "relpu_pyg").mkdir()
    for module in _jit, _atomic:
        shutil.copy(module.__file__, folder)
    for name, source in {"__init__": "", "helper": HELPER.format(1), "caller": CALLER}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def answer_and_cache_hits(package):
    command = [sys.executable, "-B", "-m", "relpu_pyg.caller"]
    return subprocess.run(command, cwd=package.parent, check=True, capture_output=True, text=True).stdout.split()


def test_an_edit_to_an_inlined_helper_is_noticed(package):
    assert [answer_and_cache_hits(package) for _ in range(2)] == [["1", "0"], ["1", "1"]]
    (package / "helper.py").write_text(HELPER.format(2))
    assert answer_and_cache_hits(package) == ["2", "0"]


@pytest.mark.skipif(sys.platform == "win32", reason="the home folder is not set by the environment")
def test_kernels_run_with_nowhere_to_keep_them(package, monkeypatch):
    (blocked := package / "__pycache__").touch()  # No folder can be made at or under a file, even by root.
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(blocked))
    assert [answer_and_cache_hits(package) for _ in range(2)] == [["1", "0"]] * 2


def test_code_is_compiled_once_for_each_source_and_each_time_without_a_cache(tmp_path, monkeypatch):
    versions = (bytes([number]) for number in range(9))
    monkeypatch.setattr(_jit, "_cache_folder", lambda: tmp_path)
    assert [_jit.cached_code(source, lambda: next(versions))[0] for source in "aba"] == [0, 1, 0]
    (tmp_path / "file").touch()
    monkeypatch.setattr(_jit, "_cache_folder", lambda: tmp_path / "file")
    assert [_jit.cached_code(source, lambda: next(versions))[0] for source in "aa"] == [2, 3]
