"""What every engine runs on: compilation, vector instructions and threads."""
