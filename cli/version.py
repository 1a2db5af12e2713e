"""`hillgraph version`."""


def version() -> None:
    """Print hillgraph's version."""
    from importlib import metadata

    print(f"hillgraph {metadata.version('hillgraph')}")
