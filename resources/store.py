"""The store."""

from contextlib import ExitStack

import dagster as dg
from pydantic import PrivateAttr

from cascade_dag.config.project import Project
from cascade_dag.store.database import Store
from cascade_dag.store.workers import heartbeat


class StoreResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The project's database, unless `url` names another. Pass a URL with a password as `dg.EnvVar`."""

    url: str | None = None

    _store: Store | None = PrivateAttr(None)
    _opened: ExitStack = PrivateAttr(default_factory=ExitStack)

    def open(self, project: Project, run_id: str | None) -> Store:
        """A run's heartbeat lasts until teardown: Dagster cannot tell by itself that a run's machine has died."""
        if self._store is None:
            self._store = Store(self.url or project.database)
            self._opened.callback(self._store.close)
            if run_id:
                self._opened.enter_context(heartbeat(self._store, run_id))
        return self._store

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self._opened.close()
        self._store = None
