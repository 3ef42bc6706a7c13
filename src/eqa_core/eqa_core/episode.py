"""The evaluation protocol's start modes, action limits and house splits."""

from eqa_core.errors import EqaError

DEFAULT_NAVIGATOR = "pemr-map"  # has the highest measured accuracy
START_MODES = ("10", "30", "50", "anywhere")
STEP_LENGTHS_METRES = (0.25, 0.5)  # the default, and that of the EQA reference code
DATASET_VARIANTS = ("v1", "v1-", "v1-r", "v1-both", "v1+")  # the paper's data sets
DEFAULT_VARIANT = "v1-"
SIMULATORS = ("builtin", "house3d")  # the first is the default
ANYWHERE_ACTION_LIMIT = 1000
NEAR_START_ACTION_LIMIT = 100
DEFAULT_MAX_MEMORY_AGE_SECONDS = 600.0  # an older observation is checked by looking

TRAINING_SEEDS = range(1_000_000)
VALIDATION_SEEDS = range(1_000_000, 2_000_000)
TEST_SEEDS = range(2_000_000, 3_000_000)


def validate_start(start: str) -> None:
    """Raise EqaError unless `start` is in START_MODES."""
    if start not in START_MODES:
        raise EqaError(f"Unknown start {start!r}. Choose from: {', '.join(START_MODES)}.")


def get_action_limit(start: str) -> int:
    """Return the maximum number of actions in an episode with this start mode."""
    validate_start(start)
    return ANYWHERE_ACTION_LIMIT if start == "anywhere" else NEAR_START_ACTION_LIMIT
