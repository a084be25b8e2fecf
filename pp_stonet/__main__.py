"""`python -m pp_stonet` is the `pp-stonet` command."""

from pp_stonet.cli import main

raise SystemExit(main())
