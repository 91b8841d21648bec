"""Match each sample to its blank, water scan or absorbance spectrum."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dbp_cv.errors import InputError
from dbp_cv.instruments.file_discovery import SAMPLE_DIRECTORY_PLACEHOLDER, ReferenceFiles
from dbp_cv.instruments.matched_scan import MatchedScan
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.scan_names import NameIndex, ScanName, ScanRole
from dbp_cv.instruments.source_file import AbsorbanceSpectrum
from dbp_cv.utils.formatting import format_list


class ReferenceMatcher[Reference: (Scan, AbsorbanceSpectrum)]:
    """The `references` of one `role`, from which each sample's is selected.

    `name_column` is the lab sheet's column that names each sample's reference, if there is one.
    """

    def __init__(
        self,
        role: ScanRole,
        references: Sequence[Reference],
        reference_files: ReferenceFiles,
        name_column: str | None,
        sample_scans: Sequence[Scan],
    ) -> None:
        self.role = role
        self.references: Sequence[Reference] = references
        self._name_column = name_column
        self._candidates_by_directory: dict[Path, set[int]] = {}
        for directory, paths in reference_files.items():
            path_set = set(paths)
            self._candidates_by_directory[directory] = {
                index for index, reference in enumerate(references) if reference.path in path_set
            }
        self._sample_bases = [ScanName.from_text(scan.name).base for scan in sample_scans]
        self._name_index = NameIndex([reference.name for reference in references])
        self._stem_index = NameIndex([reference.path.stem for reference in references])
        self._indices_by_target: dict[str, list[int]] = defaultdict(list)
        for index, reference in enumerate(references):
            self._indices_by_target[ScanName.from_text(reference.name).target_sample].append(index)

    def find_reference(self, sample: MatchedScan) -> Reference:
        """Return the reference of `sample`, or raise InputError unless exactly one matches."""
        scan = sample.scan
        name = scan.name
        candidate_indices = self._candidates_by_directory[scan.path.parent]
        if self._name_column:
            column, row_index = sample.get_required_cell(self._name_column)
            name = column.text[row_index] or name
        elif len(candidate_indices) == 1:
            reference = self.references[min(candidate_indices)]
            if self._is_shared_reference(reference, scan):
                self._check_no_local_alternative(reference, scan)
                return reference
        matches = self._match_name(name, candidate_indices)
        if len(matches) != 1:
            candidate_names = (self.references[index].name for index in sorted(candidate_indices))
            raise InputError(
                f"{scan.display_name} needs one {self.role} named {name!r}, and there are "
                f"{len(matches)} among {format_list(candidate_names)}. "
                "Name each after its sample, or name it in the lab sheet and give "
                f"--{self.role}-column"
            )
        return matches[0]

    def _match_name(self, name: str, candidate_indices: set[int]) -> list[Reference]:
        """Return the candidates that have `name` as scan name, else file stem, else target."""
        for indices in (
            self._name_index.find_indices(name),
            self._stem_index.find_indices(name),
            self._indices_by_target.get(ScanName.from_text(name).base, []),
        ):
            if matches := [self.references[i] for i in indices if i in candidate_indices]:
                return matches
        return []

    def _is_shared_reference(self, reference: Reference, scan: Scan) -> bool:
        """Return whether `reference` is named after no sample, and so may apply to `scan`."""
        reference_name = ScanName.from_text(reference.name)
        scan_name = ScanName.from_text(scan.name)
        target_sample = reference_name.target_sample
        is_named_by_instrument = (
            reference_name.role
            and scan_name.role
            and reference_name.base
            and not reference_name.is_blank
        )
        may_name_sample = reference_name.is_blank or self.role == "absorbance"
        is_of_same_series = may_name_sample and (
            _get_series_template(target_sample) == _get_series_template(scan_name.base)
        )
        if is_named_by_instrument or is_of_same_series or target_sample in self._sample_bases:
            return False
        if self.role == "blank":
            return True
        return len(self._sample_bases) == 1 and reference.name == reference.path.stem

    def _check_no_local_alternative(self, reference: Reference, scan: Scan) -> None:
        """Raise InputError if the directory of `scan` has a different file of the same name.

        `reference` is then likely to be from another day.
        """
        local_path = scan.path.with_name(reference.path.name)
        if local_path.is_file() and not filecmp.cmp(local_path, reference.path):
            raise InputError(
                f"{scan.display_name} would take the {self.role} {reference.path}, but has "
                f"{local_path} beside it. Write the path as "
                f"'{SAMPLE_DIRECTORY_PLACEHOLDER}/{local_path.name}' to give each folder its own"
            )


def _get_series_template(name: str) -> str:
    """Return `name` with each number replaced by "0" and each single letter by "a".

    The names of one series, such as `sample1` and `sample2`, or `a` and `c`, share a template.
    """
    return re.sub(
        r"\d+|(?<![a-z])[a-z](?![a-z])", lambda match: "0" if match[0].isdigit() else "a", name
    )
