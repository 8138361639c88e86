"""Small messages between the processes of a `jax.distributed` run."""

import json
from typing import Any

import jax
import numpy as np


def exchange(message: Any) -> list[Any]:
    """Every process's message, in process order. As JSON, integers and floats keep all their digits."""
    if jax.process_count() == 1:
        return [message]
    from jax.experimental.multihost_utils import process_allgather

    text = json.dumps(message).encode()
    longest = int(process_allgather(np.int32(len(text))).max())
    texts = process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in texts]


def largest(sizes: list[int]) -> list[int]:
    """The greatest value of each size over the processes."""
    return np.max(exchange(sizes), axis=0).tolist()


def require_same(messages: list[dict[str, Any]], names: list[str], advice: str) -> None:
    for process, message in enumerate(messages):
        for name in names:
            if message[name] != messages[0][name]:
                raise ValueError(
                    f"the processes differ in their tables' {name}: process 0 has {messages[0][name]} and "
                    f"process {process} has {message[name]}; {advice}"
                )
