"""The options that choose local cores or a Dask cluster. They do not affect results."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from dbp_cv.config.base_options import Options, PositiveOrInfinite, define_option


class ExecutionOptions(Options):
    jobs: int | None = define_option(None, "Cores to use; all the usable ones by default.", ge=1)
    scheduler: str | None = define_option(None, "The address of a Dask scheduler.")
    tls_ca_file: Path | None = define_option(None, "The authority of a tls:// scheduler.", "PEM")
    tls_cert: Path | None = define_option(None, "The certificate to show that scheduler.", "PEM")
    tls_key: Path | None = define_option(None, "Its key, unless --tls-cert holds it.", "PEM")
    queue_wait: PositiveOrInfinite = define_option(
        720, "How long to wait for a cluster's first worker.", "MINUTES"
    )
    worker_wait: PositiveOrInfinite = define_option(
        10, "How long to wait once every worker is lost.", "MINUTES"
    )

    @model_validator(mode="after")
    def _check_tls_scheduler(self) -> Self:
        has_tls_files = self.tls_ca_file or self.tls_cert or self.tls_key
        if has_tls_files and not (self.scheduler or "").startswith("tls://"):
            raise ValueError("--tls-ca-file, --tls-cert and --tls-key need a --scheduler in tls://")
        return self
