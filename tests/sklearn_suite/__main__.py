import os
import sys
from pathlib import Path

import pytest
import sklearn

from tests.sklearn_suite.plugin import SubstitutionPlugin

# The other files test only private modules.
TEST_FILES = {
    "tree": "tree export monotonic_tree split",
    "ensemble": "bagging base common forest gradient_boosting iforest stacking voting "
    "weight_boosting",
    "ensemble/_hist_gradient_boosting": "gradient_boosting monotonic_constraints warm_start",
}

root = Path(sklearn.__file__).parent
paths = [
    str(root / package / "tests" / f"test_{name}.py")
    for package, names in TEST_FILES.items()
    for name in names.split()
]
os.environ |= {"SKLEARN_SKIP_NETWORK_TESTS": "1", "MPLBACKEND": "agg"}
options = ["-c", os.devnull, f"--rootdir={root}", "-p", "no:cacheprovider", "-q", "--tb=short"]
options += ["--disable-warnings", "--import-mode=importlib", *sys.argv[1:]]
sys.exit(pytest.main([*paths, *options], plugins=[SubstitutionPlugin()]))
