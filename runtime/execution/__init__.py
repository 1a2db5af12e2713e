"""Running commands: processes, their environment and the sandbox."""
