import sys

from codegen.cli import entry

sys.exit(entry())
