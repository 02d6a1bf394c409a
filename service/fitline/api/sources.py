"""`source` on /fit: a caller names files, and the operator alone says where they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fitline.contract.options import FitOptions
from fitline.engine.solution import Progress
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.settings import Settings
from fitline.streams.files import find_in_folder


@dataclass(frozen=True, slots=True)
class Sources:
    folder: Path | None
    scheduler: str | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.data_dir, settings.dask_scheduler)

    def fit(
        self, source: str | Sequence[str], options: FitOptions, progress: Progress | None = None
    ) -> Model:
        if self.folder is None:
            raise InvalidError(
                "no_data_folder",
                "This service has no data folder for `source` to name files in. Upload the rows "
                "as `file`, or have its operator set FITLINE_DATA_DIR.",
            )
        files = find_in_folder([source] if isinstance(source, str) else source, self.folder)
        from fitline.operations.fit_source import fit_source  # Loads polars and pyarrow.

        return fit_source(files, options, self.scheduler, progress)
