"""How large a formula and its design may be. docs/formulas.md states the same figures."""

MAX_LENGTH = 500_000  # characters in a formula
MAX_NESTING = 40  # brackets within brackets
MAX_OPERATIONS = 150  # operations applied one upon another in a single expression
MAX_STRATA = 1_000_000  # levels of one column in strata(...)
MAX_ORDER = 12  # variables in one interaction
MAX_EXPANSION = 500_000  # terms formed while multiplying out, repeats included
MAX_COLUMNS = 20_000  # columns of a design
MAX_TERM_COLUMNS = 4_000  # columns from one factor or interaction
MAX_IDENTIFIED_ROWS = 100  # rows of a table in which a factor has a level for every row
MAX_COMPONENTS = 20  # columns that vary in one group term
MAX_DEGREE = 30  # of a polynomial or of a spline's pieces
MAX_KNOTS = 500  # of a spline
MAX_CURVES = 100  # of all smooths together, where by= gives one for each level
MAX_PENALIZED = 3_000  # columns of all smooths together
MAX_MAGNITUDE = 1e60  # of a column's largest value, which is also at least the inverse of this

# Rows that are transformed at once, so that temporaries stay small beside the design.
BLOCK_ROWS = 16_384
