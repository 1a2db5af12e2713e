"""The job protocol, the config and the four jobs."""
