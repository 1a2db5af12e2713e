"""The `prompt` section of the config."""

from hillgraph.runtime.settings import Section


class PromptSettings(Section):
    pass
