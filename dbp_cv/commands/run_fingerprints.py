"""The hashes that decide whether a run's checkpoints and outputs can be reused."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dbp_cv.config.run_config import RunConfig
from dbp_cv.utils.hashing import compute_code_fingerprint, compute_fingerprint, hash_table_source

# These options decide what is written, and change no fit.
_OUTPUT_ONLY_OPTIONS = ("report", "allow_unconverged")


@dataclass(frozen=True)
class RunFingerprints:
    """The identity of one response's run."""

    input_sha256: str
    other_responses: list[str]  # They influence the shared folds.
    checkpoint_key: str  # Covers all that decides the fits: the input, options and source code.
    output_key: str  # Also covers _OUTPUT_ONLY_OPTIONS.

    @classmethod
    def from_settings(
        cls, input_sha256: str, config: RunConfig, all_configs: Sequence[RunConfig]
    ) -> Self:
        """Fingerprint `config`, which is one of `all_configs`: one config per response."""
        fit_options = config.dump_resolved_options()
        output_options = [fit_options.pop(name) for name in _OUTPUT_ONLY_OPTIONS]
        other_responses = [
            other.columns.response or "" for other in all_configs if other is not config
        ]
        shared_columns = []
        if other_responses:
            shared_columns = [member.columns.model_dump() for member in all_configs]
        fold_file = config.cross_validation.fold_file
        checkpoint_key = compute_fingerprint(
            input_sha256,
            fold_file and hash_table_source(fold_file),
            fit_options,
            shared_columns,
            compute_code_fingerprint(),
        )
        output_key = compute_fingerprint(checkpoint_key, output_options)
        return cls(input_sha256, other_responses, checkpoint_key, output_key)
