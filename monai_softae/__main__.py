"""``python -m monai_softae`` is ``softae``; torchrun starts it this way."""

import sys

from monai_softae.cli import main

if __name__ == "__main__":
    sys.exit(main())
