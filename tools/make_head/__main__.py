"""Write the initial template, from which `fexframe template build` derives the built-in head."""

import argparse

from fexframe.io.templates import save_template
from tools.make_head.parts import generate_head

parser = argparse.ArgumentParser(prog="python -m tools.make_head", description=__doc__)
parser.add_argument("out", help="the .npz file to write")
output_path = parser.parse_args().out
save_template(generate_head(), output_path)
