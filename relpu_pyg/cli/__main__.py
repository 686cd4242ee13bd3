import sys

from relpu_pyg.cli import main

sys.exit(main())
