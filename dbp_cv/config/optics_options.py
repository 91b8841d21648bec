"""The options of PARAFAC and of the optical indices."""

from dbp_cv.config.base_options import (
    Options,
    PositiveFinite,
    RegexString,
    SheetOptions,
    define_option,
)

# The most PARAFAC components that split-half validation tries when --components is not given.
MAX_AUTO_COMPONENT_COUNT = 7
# The number of random initializations, since alternating least squares has local minima.
DEFAULT_START_COUNT = 10
# The half-width of the mask around each Rayleigh scatter line.
DEFAULT_SCATTER_WIDTH_NM = 15.0


class ParafacOptions(Options):
    components: int | None = define_option(
        None, "PARAFAC's components; without it, split halves choose.", "R", ge=1, le=12
    )
    scatter_width: float = define_option(
        DEFAULT_SCATTER_WIDTH_NM,
        "PARAFAC masks this far from Rayleigh scatter, and two thirds as far from Raman.",
        "NM",
        ge=0,
        le=100,
    )


class InitializationOptions(Options):
    """The random initializations of the `parafac` command."""

    starts: int = define_option(
        DEFAULT_START_COUNT, "Random starts, of which the best is kept.", ge=1, le=200
    )
    seed: int = define_option(2023, "The same seed gives the same model.", ge=0)


class IndicesOptions(SheetOptions):
    id: str | None = define_option(None, "The column of sample labels.")
    doc: str | None = define_option(None, "The column of DOC in mg/L, for SUVA.", "COL")
    path_length: PositiveFinite = define_option(
        1, "The cell's length, to give absorbance per cm.", "CM"
    )
    spectrum: RegexString | None = define_option(
        None, "A regular expression for the spectrum's columns."
    )
