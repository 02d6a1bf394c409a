"""Fixed limits on the size of a regression. Each is far above what real models need."""

MAX_COEFFICIENTS = 5_000
MAX_ROBUST_COEFFICIENTS = 500
# Rows times columns. A many-level category counts as one column, since it is never expanded.
MAX_DESIGN_CELLS = 1_000_000_000
# Numbers held at once: the rows under descent, cluster sums, or the folds' factors.
MAX_HELD_CELLS = 250_000_000
# Absorbed levels times columns, each of which the model keeps a number for.
MAX_LEVEL_CELLS = 50_000_000
MAX_EXPLAINED_CELLS = 5_000_000
MAX_KEPT_CELLS = 100_000_000
MAX_GROUPS = 1_000_000
# Groups times the square of one more than the coefficients in each.
MAX_GROUP_CELLS = 50_000_000
MAX_SOLVED_CELLS = 1_000_000  # rows times coefficients

# Of one request for effects.
MAX_EFFECTS = 1_000
MAX_CONTRASTS = 5_000
MAX_GRID_POINTS = 100_000  # in one term
MAX_AVERAGED_CELLS = 1_000_000_000  # rows, times the values set in them, times coefficients
MAX_HYPOTHESES = 200
MAX_HYPOTHESIS_LENGTH = 2_000

MAX_FORMULA_LENGTH = 100_000
MAX_FORMULA_DEPTH = 32
MAX_POWER = 20
MAX_ABSORBED_FACTORS = 20
MAX_KNOTS = 200
MAX_SPLINE_DF = 100

# Within these, no square or product in the fit overflows or underflows.
MAX_MAGNITUDE = 1e100
MAX_WEIGHT = 1e50
