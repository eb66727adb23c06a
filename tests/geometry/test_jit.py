import subprocess
import sys

SCRIPT = """
import sys
from fexframe.geometry import compile_kernel

@compile_kernel
def square_value(value):
    return value * value

@compile_kernel
def sum_squares(first, second):
    return square_value(first) + square_value(second)

print("numba" in sys.modules, sum_squares(3, 4), "numba" in sys.modules)
"""


def test_compile_kernel_imports_numba_lazily_and_supports_nested_calls(tmp_path):
    (tmp_path / "kernels.py").write_text(SCRIPT)
    output = subprocess.check_output([sys.executable, tmp_path / "kernels.py"], text=True)
    assert output.split() == ["False", "25", "True"]
