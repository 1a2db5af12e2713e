"""The config's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from hillgraph.jobs.config import Config
from hillgraph.runtime.settings import Section

FILE = "hillgraph.schema.json"


def has_shorthand(section: type[Section]) -> bool:
    return any("shorthand" in vars(base) for base in section.__mro__ if base is not Section)


class _AsTyped(GenerateJsonSchema):
    """Describe what people may type, which is more than the fields' own types."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().model_schema(schema)
        if has_shorthand(schema["cls"]):
            found["type"] = ["object", "string"]  # the other keywords apply to objects alone
        for field in found["properties"].values():
            if field.get("default", "") is None or isinstance(field.get("default"), dict):
                del field["default"]  # an editor would paste it, and it says nothing
            if "off" in field.get("enum", ()):
                field["enum"].append(False)  # YAML 1.1 reads a bare `off` so
                del field["type"]
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsTyped)
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": "hillgraph.yaml"}
