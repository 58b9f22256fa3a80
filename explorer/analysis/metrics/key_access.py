"""TEMPORARY: lets code that still reads a result as a dictionary work. It goes once nothing does."""

from typing import Any

from explorer.analysis.metrics.json_form import json_keys, to_json


class KeyAccess:
    def keys(self) -> list[str]:
        return json_keys(self)

    def values(self) -> list[Any]:
        return [getattr(self, key) for key in json_keys(self)]

    def __contains__(self, key: object) -> bool:
        return key in json_keys(self)

    def __getitem__(self, key: str) -> Any:
        if key not in json_keys(self):
            raise KeyError(key)
        return getattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in json_keys(self) else default

    def __or__(self, other: Any) -> dict[str, Any]:
        return to_json(self) | other

    def __ror__(self, other: Any) -> dict[str, Any]:
        return other | to_json(self)


def lend_key_access(row_type: type) -> None:
    """A NamedTuple takes no mixin."""

    def item(row: Any, key: Any) -> Any:
        return getattr(row, key) if isinstance(key, str) else tuple.__getitem__(row, key)

    setattr(row_type, "__getitem__", item)  # noqa: B010
    for name in ("keys", "values", "get", "__or__", "__ror__"):
        setattr(row_type, name, getattr(KeyAccess, name))
