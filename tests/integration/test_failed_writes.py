"""A failed write names the user's file, whichever library was writing."""

import resource
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import REPOSITORY_ROOT, read_directory_bytes, run_cli
from support.processes import set_file_size_limit

from dbp_cv import api
from dbp_cv.errors import SystemProblem
from dbp_cv.evaluation.fold_result import FoldResult
from dbp_cv.io.batch_writer import write_column_batches
from dbp_cv.io.parquet_output import build_arrow_table, write_parquet
from dbp_cv.report.plots.plotting import save_figure
from dbp_cv.storage.checkpoint_store import CheckpointStore
from dbp_cv.storage.output_directory import lock_output_directory

MODEL_PATH = REPOSITORY_ROOT / "tests/formats/1/kinds/top.model"
NEW_SAMPLES_PATH = REPOSITORY_ROOT / "tests/formats/1/kinds/new.csv"
RANDOM_VALUES = np.random.default_rng(0).random(3000)
FOLD_TASK = SimpleNamespace(permutation=0, repeat=1, fold=1, training_percent=100)


@contextmanager
def limit_file_size(byte_count):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def collect_error_messages(write_output, file_size):
    """Return the distinct messages of `write_output` under size limits below `file_size`."""
    messages = set()
    for size_limit in (0, 10, file_size // 3, file_size // 2, file_size - 30, file_size - 1):
        with pytest.raises(SystemProblem) as error_info, limit_file_size(size_limit):
            write_output()
        messages.add(str(error_info.value))
    return messages


@pytest.mark.parametrize("file_name", ["a.csv", "a.parquet", "a.model", "a.nc"])
def test_full_disk_names_the_file_and_keeps_its_old_content(tmp_path, file_name):
    path = tmp_path / file_name
    model = api.load(MODEL_PATH)
    write_table = partial(write_column_batches, path, [{"x": RANDOM_VALUES}])
    writers = {".model": partial(model.save, path), ".nc": partial(api.export, model, path)}
    write_output = writers.get(path.suffix, write_table)
    write_output()
    original_files = read_directory_bytes(tmp_path)
    messages = collect_error_messages(write_output, len(original_files[file_name]))
    assert messages == {f"cannot write {path}: File too large"}
    assert read_directory_bytes(tmp_path) == original_files


@pytest.mark.parametrize("output_type", ["figure", "table", "checkpoint"])
def test_full_disk_names_no_internal_path_of_an_output_directory(tmp_path, output_type):
    figure = Figure(figsize=(2, 2))
    figure.subplots().plot(RANDOM_VALUES[:20])

    def write_output():
        """Return the content of the files written, by name."""
        with lock_output_directory(tmp_path, "run") as output_directory:
            if output_type == "checkpoint":
                store = CheckpointStore(output_directory.prepare_checkpoint_directory("key"))
                store.save(FOLD_TASK, FoldResult(held_out_errors=RANDOM_VALUES))
                return read_directory_bytes(tmp_path)
            with output_directory.open_staging_directory() as staging_directory:
                if output_type == "figure":
                    save_figure(figure, staging_directory / "a")
                else:
                    arrow_table = build_arrow_table({"x": RANDOM_VALUES})
                    write_parquet(staging_directory / "a.parquet", arrow_table)
                return read_directory_bytes(staging_directory)

    file_sizes = [len(content) for content in write_output().values() if content]
    expected_path = tmp_path / "a.parquet" if output_type == "table" else tmp_path
    for file_size in file_sizes:
        messages = collect_error_messages(write_output, file_size)
        assert messages == {f"cannot write {expected_path}: File too large"}


def test_command_exits_4_with_a_single_error_line(tmp_path):
    arguments = "predict", MODEL_PATH, NEW_SAMPLES_PATH, "--out", "a.parquet"
    result = run_cli(*arguments, code=4, cwd=tmp_path, preexec_fn=partial(set_file_size_limit, 100))
    assert result.stderr == "error: cannot write a.parquet: File too large\n"
