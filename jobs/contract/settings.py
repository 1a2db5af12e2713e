"""The `contract` section of the config."""

from hillgraph.runtime.settings import Section


class ContractSettings(Section):
    pass
