"""Claude Code's session files, and its `--output-format stream-json`."""
