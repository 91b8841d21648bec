"""The flags and config keys are a public interface, which renaming a field must not change."""

import pytest
import typer.main

from dbp_cv.cli import app
from dbp_cv.cli.application import COMMANDS
from dbp_cv.config.import_options import ImportOptions
from dbp_cv.config.option_loading import get_fields_by_key
from dbp_cv.config.run_config import RUN_OPTION_GROUPS

# Each command's flags, and the metavars of its positional arguments, in the order of its help.
EXPECTED_PARAMETERS = {
    "run": """
        --quiet --json DATA --out --sheet --id --group --spectrum --range --skip-range
        --excitation-range --exclude --response --covariate --candidate --detection-limit --unit
        --folds --scheme --order --fold-file --repeats --permutations --learning-curve --limit
        --report --jobs --scheduler --tls-ca-file --tls-cert --tls-key --queue-wait --worker-wait
        --features --top --preprocess --likelihood --link --prior --extrapolate --calibration
        --keep-suspects --relevant --tau-scale --tau-upper --local-df --slab-df --slab-scale
        --intercept-df --intercept-location --intercept-digits --intercept-scale --covariate-scale
        --noise-prior --noise-scale --noise-shape --precision-shape --precision-rate --seed --chains
        --draws --max-treedepth --retries --allow-unconverged --components --scatter-width --config
    """,
    "fit": """
        --quiet --json DATA --out --sheet --id --group --spectrum --range --skip-range
        --excitation-range --exclude --response --covariate --candidate --detection-limit --unit
        --jobs --scheduler --tls-ca-file --tls-cert --tls-key --queue-wait --worker-wait --features
        --top --preprocess --likelihood --link --prior --extrapolate --calibration --keep-suspects
        --relevant --tau-scale --tau-upper --local-df --slab-df --slab-scale --intercept-df
        --intercept-location --intercept-digits --intercept-scale --covariate-scale --noise-prior
        --noise-scale --noise-shape --precision-shape --precision-rate --seed --chains --draws
        --max-treedepth --retries --allow-unconverged --components --scatter-width --overwrite
        --config
    """,
    "compare": """
        --quiet --json DIR_DIR...
    """,
    "report": """
        --quiet DIR
    """,
    "export": """
        --quiet --overwrite MODEL --out --member
    """,
    "import": """
        --sheet --quiet --overwrite PATH --out --lab --id --time --scan-time --tolerance --by-row
        --analyte-column --result-column --flag-column --limit-column --repeats --repeat-suffix
        --rows --column --interpolate --grid --saturation --blank --blank-column --absorbance
        --absorbance-column --path-length --raman --raman-area --integration-time --blank-time
        --dilution --sample-fraction --correct-processed --scatter --scatter-width --band --config
    """,
    "simulate": """
        --quiet --overwrite --out --exports --samples --excitations --emissions --noise --seed
    """,
    "setup": """
        --quiet
    """,
    "inspect": """
        --quiet --json DATA --out --sheet --id --group --spectrum --range --skip-range
        --excitation-range --exclude --response --detection-limit
    """,
    "indices": """
        --quiet --overwrite DATA --out --sheet --id --doc --path-length --spectrum
    """,
    "parafac": """
        --quiet --json DATA --out --components --scatter-width --sheet --id --group --spectrum
        --range --skip-range --excitation-range --exclude --starts --seed
    """,
    "predict": """
        --quiet --json MODEL DATA --overwrite --out --fail-outside-domain --sheet --limit --id
        --carry
    """,
    "validate": """
        --quiet --json MODEL DATA --out --fail-on-drift --sheet --response --id --order --group
        --detection-limit --exclude --limit --report
    """,
    "update": """
        --quiet --json MODEL DATA --overwrite --out --sheet --response --id --order --group
        --detection-limit --exclude
    """,
    "suggest": """
        --quiet --overwrite DATA --model --out --sheet --count --id --response --spectrum
    """,
}
EXPECTED_RUN_CONFIG_KEYS = """
    quiet json data out sheet id group spectrum range skip_range excitation_range exclude response
    covariate candidate detection_limit unit folds scheme order fold_file repeats permutations
    learning_curve limit report fold_rows jobs scheduler tls_ca_file tls_cert tls_key queue_wait
    worker_wait features top preprocess likelihood link prior extrapolate calibration keep_suspects
    implied relevant tau_scale tau_upper local_df slab_df slab_scale intercept_df intercept_location
    intercept_digits intercept_scale covariate_scale noise_prior noise_scale noise_shape
    precision_shape precision_rate seed chains draws max_treedepth retries allow_unconverged
    components scatter_width
"""
EXPECTED_IMPORT_CONFIG_KEYS = """
    sheet quiet overwrite paths out lab id time scan_time tolerance by_row analyte_column
    result_column flag_column limit_column repeats repeat_suffix rows column interpolate grid
    saturation blank blank_column absorbance absorbance_column path_length raman raman_area
    integration_time blank_time dilution sample_fraction correct_processed scatter scatter_width
    band
"""
TYPER_COMMANDS = typer.main.get_command(app).commands


def get_public_name(parameter):
    name = parameter.opts[0]
    return name if name.startswith("--") else parameter.metavar.replace(" ", "_")


def test_command_names_are_unchanged():
    assert list(TYPER_COMMANDS) == list(EXPECTED_PARAMETERS)


@pytest.mark.parametrize("command_name", EXPECTED_PARAMETERS)
def test_flags_are_unchanged(command_name):
    public_names = list(map(get_public_name, TYPER_COMMANDS[command_name].params))
    assert public_names == EXPECTED_PARAMETERS[command_name].split()


def test_config_keys_are_unchanged():
    assert list(get_fields_by_key(RUN_OPTION_GROUPS)) == EXPECTED_RUN_CONFIG_KEYS.split()
    assert list(get_fields_by_key([ImportOptions])) == EXPECTED_IMPORT_CONFIG_KEYS.split()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_options_are_dumped_by_public_key(command):
    for group in command.option_groups:
        placeholder = group.model_construct(**dict.fromkeys(group.model_fields, ()))
        assert list(placeholder.model_dump(warnings=False)) == list(get_fields_by_key([group]))
