"""Settings shared by all the tests."""

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
