"""What was computed from recent pictures, found again by their pixels."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from PIL.Image import Image

from ctrlcic_lib.core.storage import digest

Value = TypeVar("Value")


class ImageCache(Generic[Value]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, model: Hashable, image: Image, compute: Callable[[], Value]) -> Value:
        key = (model, digest([image.size, image.tobytes()]))
        value = self._values.pop(key, None)
        if value is None:
            value = compute()
        self._values[key] = value
        if len(self._values) > self._size:
            self._values.popitem(last=False)
        return value
