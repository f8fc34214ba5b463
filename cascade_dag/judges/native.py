"""Loading pyreqwest's native library."""

import threading
from functools import cache
from importlib import import_module


@cache
def load_transport() -> None:
    """Load it on a thread that never ends.

    Its allocator crashes the process once the thread that loaded it has exited (microsoft/mimalloc issue 1287),
    and the engine's threads are short-lived.
    """
    loaded = threading.Event()

    def hold() -> None:
        try:
            import_module("pyreqwest.client")
        finally:
            loaded.set()
        threading.Event().wait()

    threading.Thread(target=hold, name="cascade-transport", daemon=True).start()
    loaded.wait()
