"""Cache what an object's method returns, without keeping the object alive."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakMethod

Value = TypeVar("Value")


def cached_method(method: Callable[..., Value], most: int | None = None) -> Callable[..., Value]:
    """For the object to keep. `lru_cache` would make a cycle, and hold a run's arrays until a rare full collection."""
    reference: Any = WeakMethod(method)
    return lru_cache(most)(lambda *arguments: reference()(*arguments))
