"""Handlers of the commands that apply or maintain a saved model.

Each docstring is the command's help. Imports are lazy, so that `--help` loads no numerical library.
"""

import json
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from dbp_cv.cli.console_output import print_result
from dbp_cv.config.command_arguments import (
    PredictArguments,
    SuggestArguments,
    UpdateArguments,
    ValidateArguments,
)
from dbp_cv.config.deployment_options import (
    LabColumnOptions,
    PredictOptions,
    SuggestOptions,
    ValidateOptions,
)
from dbp_cv.errors import DriftError, OutsideDomainError, logger
from dbp_cv.utils.output_paths import prepare_output_file

# The warning for each category of flagged rows, in the order of printing.
_FLAGGED_ROW_WARNINGS = {
    "over_range": "perhaps above the training range: %s",
    "under_range": "below the training range, or blank: %s",
    "unpredicted": (
        "no prediction for %s: the model needs cells that are missing or saturated. "
        "Measure again. If it saturated, dilute it and import it with --dilution"
    ),
}


def handle_predict(arguments: PredictArguments, options: PredictOptions) -> None:
    """Score new samples with a saved model, or a folder of them. Needs no Stan or network."""
    from dbp_cv.commands.predict_command import predict_batches, write_predictions
    from dbp_cv.storage.model_file import load_saved_models
    from dbp_cv.storage.output_recognition import check_predictions_output

    check_ownership = partial(check_predictions_output, carried_columns=options.carry)
    input_paths = [arguments.model, arguments.data]
    prepare_output_file(arguments.out, check_ownership, arguments.overwrite, input_paths)
    saved_models = load_saved_models(arguments.model)
    batches = predict_batches(saved_models, arguments.data, options)
    row_count, flagged_rows = write_predictions(arguments.out, batches)
    # The output has one row per sample and model.
    _report_predictions(arguments, row_count // len(saved_models), flagged_rows)


def _report_predictions(
    arguments: PredictArguments, sample_count: int, flagged_rows: Mapping[str, dict[int, Any]]
) -> None:
    """Print the result and the warnings of `predict`, or raise `OutsideDomainError`.

    `flagged_rows` maps each category to the labels of its samples, by row number.
    """
    from dbp_cv.utils.value_formatting import format_labelled_rows

    for category, warning in _FLAGGED_ROW_WARNINGS.items():
        if flagged_rows[category]:
            logger.warning(warning, format_labelled_rows(flagged_rows[category]))
    if not arguments.quiet:
        if arguments.as_json:
            row_numbers = {f"{category}_rows": [*rows] for category, rows in flagged_rows.items()}
            print(json.dumps({"samples": sample_count} | row_numbers))
        else:
            predicted_count = sample_count - len(flagged_rows["unpredicted"])
            print(f"Predicted {predicted_count:,} samples: {arguments.out}")
    if out_of_domain_rows := flagged_rows["out_of_domain"]:
        message = (
            f"{len(out_of_domain_rows):,} of {sample_count:,} samples are outside the model's "
            "domain, so their predictions are unreliable: "
            f"{format_labelled_rows(out_of_domain_rows)}"
        )
        if arguments.fail_outside_domain:
            raise OutsideDomainError(message)
        logger.warning(message)


def handle_validate(
    arguments: ValidateArguments, column_options: LabColumnOptions, options: ValidateOptions
) -> None:
    """Score a saved model against lab results, and say whether it still holds."""
    from dbp_cv.commands.validate_command import validate
    from dbp_cv.report.deployment_text import format_validation_summary
    from dbp_cv.storage.model_file import SavedModel

    saved_model = SavedModel.load(arguments.model)
    summary, _ = validate(saved_model, arguments.data, arguments.out, column_options, options)
    if options.report:
        logger.info("Report: %s", arguments.out / "report.html")
    print_result(arguments, summary, format_validation_summary)
    if summary.change and arguments.fail_on_drift:
        raise DriftError(summary.sentence)


def handle_update(arguments: UpdateArguments, column_options: LabColumnOptions) -> None:
    """Carry a saved model to a new lamp, instrument or season, from a few new lab results."""
    from dbp_cv.commands.update_command import update
    from dbp_cv.report.deployment_text import format_update_summary
    from dbp_cv.storage.model_file import SavedModel
    from dbp_cv.storage.output_recognition import check_model_output

    input_paths = [arguments.model, arguments.data]
    prepare_output_file(arguments.out, check_model_output, arguments.overwrite, input_paths)
    updated_model = update(SavedModel.load(arguments.model), arguments.data, column_options)
    updated_model.save(arguments.out, arguments.overwrite)
    print_result(arguments, updated_model.summary, format_update_summary)


def handle_suggest(arguments: SuggestArguments, options: SuggestOptions) -> None:
    """Choose the samples to send to the lab."""
    from dbp_cv.commands.suggest_command import suggest_samples
    from dbp_cv.io.batch_writer import write_column_batches
    from dbp_cv.io.csv_writer import write_csv
    from dbp_cv.storage.model_file import SavedModel
    from dbp_cv.storage.output_recognition import check_suggestions_output

    if arguments.out:
        input_paths = filter(None, [arguments.model, arguments.data])
        prepare_output_file(
            arguments.out, check_suggestions_output, arguments.overwrite, input_paths
        )
    saved_model = SavedModel.load(arguments.model) if arguments.model else None
    columns = suggest_samples(arguments.data, saved_model, options)
    if arguments.out:
        write_column_batches(arguments.out, [columns])
        logger.info("Chose %d samples: %s", options.count, arguments.out)
    else:
        write_csv(sys.stdout, columns)
