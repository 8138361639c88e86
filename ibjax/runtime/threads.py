"""Jobs side by side on a CPU. XLA and NumPy both release the interpreter while they work on an array."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_LIMITING = threading.Lock()


def side_by_side(job: Callable[[int, threading.Event], None], count: int) -> None:
    """`job(number, stop)` for each number, the first in this thread. An error or Ctrl-C here sets `stop`."""
    stop, pool = threading.Event(), ThreadPoolExecutor()
    try:
        others = [pool.submit(job, number, stop) for number in range(1, count)]
        job(0, stop)
        for other in others:
            other.result()
    finally:
        stop.set()
        pool.shutdown(wait=False)


@contextmanager
def cores_spared_by_blas(count: int) -> Iterator[None]:
    """Its idle threads spin, so on two cores two jobs in NumPy would take longer than one after the other."""
    with ExitStack() as stack:
        # The limit is the whole process's. Calls that overlap could restore it in the wrong order.
        if count and _LIMITING.acquire(blocking=False):
            stack.callback(_LIMITING.release)
            blas = ThreadpoolController().select(user_api="blas")
            fewest = min((library["num_threads"] for library in blas.info()), default=1)
            stack.enter_context(blas.limit(limits=max(1, fewest - count)))
        yield
