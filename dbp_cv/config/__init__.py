"""The options of every command. Imports no numerical library, so that `--help` is fast."""
