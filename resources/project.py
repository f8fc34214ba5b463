"""The project's configuration."""

import dagster as dg

from cascade_dag.config.project import Project, load_project


class ProjectResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Reads cascade.yaml at each use, so that an edit takes effect without reloading the code location."""

    folder: str

    def load(self) -> Project:
        return load_project(self.folder)
