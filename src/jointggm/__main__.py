"""``python -m jointggm``."""

from jointggm.cli import main

raise SystemExit(main())
