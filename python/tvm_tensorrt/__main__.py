"""`python -m tvm_tensorrt` is the `tvm-tensorrt` command."""

import sys

from .tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
