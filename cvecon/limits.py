"""The sizes past which input is refused, before any memory is spent on it."""

MAX_COLUMNS = 5_000
MAX_CELLS = 1_000_000_000
MAX_KERNEL_ROWS = 200_000
MAX_DRAWS = 1_000_000
MAX_REPEATS = 1_000


def fits_in_memory(rows: int, columns: int) -> bool:
    return columns <= MAX_COLUMNS and rows * columns <= MAX_CELLS


def check_design_size(rows: int, columns: int) -> None:
    if not fits_in_memory(rows, columns):
        raise ValueError(
            f"The design would have {rows:,} rows and {columns:,} columns "
            f"({rows * columns * 8 / 1e9:,.1f} GB). The limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells. cv_ols, cv_iv, cv_glm and cv_panel absorb a factor with many "
            "levels, such as an individual's id. Otherwise use fewer terms or a sample of the rows."
        )


def check_count(what: str, count: int, limit: int, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}")
