"""The base of everything that users declare, in a study file or in Python."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from quantboost.errors import InputError, suggest


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, settings: Any, source: str) -> Self:
        """Validate, turning the first complaint into one message with its place and remedy."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            # A misspelled key also makes the right one missing; the misspelling is the news.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise InputError(f"{source}: {_explain(cls, settings, problem)}") from None


def _explain(root: type[Spec], settings: Any, problem: Any) -> str:
    path, level, tag = [], settings, None
    for key in problem["loc"]:
        if key == tag:  # pydantic's path also names the branches of unions, which nobody wrote
            tag = None
        elif isinstance(level, dict) and (key in level or problem["type"] == "missing"):
            path.append(str(key))
            level = level.get(key)
            tag = (
                level.get("kind")
                if isinstance(level, dict) and len(path) == 2 and path[0] == "features"
                else None
            )
    place = ".".join(path) or "the settings"
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key {place}. {suggest(path[-1], _keys_at(root, problem['loc'][:-1]))}"
        case "missing":
            return f"{place} is missing. Add it."
        case "union_tag_not_found":
            return f"{place} has no `kind`. Add one."
        case "union_tag_invalid":
            kinds = [kind.strip(" '") for kind in problem["ctx"]["expected_tags"].split(",")]
            return (
                f"{place} has the unknown kind {problem['ctx']['tag']!r}. "
                f"{suggest(problem['ctx']['tag'], kinds)}"
            )
        case "int_parsing" if path[-1:] in (["first_test"], ["sealed_from"]):
            return f"{place} is {problem['input']!r:.60}. Write a date as YYYY-MM-DD."
        case "value_error":
            return f"{place}: {problem['ctx']['error']}" if path else str(problem["ctx"]["error"])
    return f"{place} is {problem['input']!r:.60}. {problem['msg'].replace('Input', 'It', 1)}."


def _keys_at(root: type[Spec], path: tuple[Any, ...]) -> list[str]:
    schema = node = root.model_json_schema()

    def resolved(node: dict[str, Any]) -> dict[str, Any]:
        node = next(
            (option for option in node.get("anyOf", []) if option.get("type") != "null"), node
        )
        return schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    for key in path:
        if key in node.get("discriminator", {}).get("mapping", {}):
            node = resolved({"$ref": node["discriminator"]["mapping"][key]})
        else:
            inner = node.get("properties", {}).get(key) or node.get("additionalProperties")
            node = resolved(inner) if isinstance(inner, dict) else node
    return list(node.get("properties", {}))
