"""Leaving the cores to the runtime.

After each parallel operation, PyTorch's workers spin for some milliseconds. Between a search's steps they would hold the
cores that the next step needs, and two threads would be slower than one.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Method = TypeVar("Method", bound=Callable[..., Any])


def beside_runtime(method: Method) -> Method:
    """PyTorch keeps to one thread during this method, if its object is `on_runtime`. Load no model within it."""

    @wraps(method)
    def wrapped(self: Any, *arguments: Any, **keywords: Any) -> Any:
        threads = torch.get_num_threads()
        if threads == 1 or not self.on_runtime:
            return method(self, *arguments, **keywords)
        torch.set_num_threads(1)
        try:
            return method(self, *arguments, **keywords)
        finally:
            torch.set_num_threads(threads)

    return cast(Method, wrapped)
