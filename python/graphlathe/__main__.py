"""`python -m graphlathe` is the `graphlathe` command."""

from _graphlathe_command import main

main()
