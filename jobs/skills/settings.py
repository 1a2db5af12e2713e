"""The `skills` section of the config."""

from hillgraph.runtime.settings import Section


class SkillsSettings(Section):
    pass
