from pathlib import Path

import pytest

from tests.sklearn_suite.excuses import DECLARED, EXCUSES

MIGRATION_PAGE = (Path(__file__).parents[2] / "docs" / "migration.md").read_text()


@pytest.mark.parametrize(
    "declaration", [excuse.declaration for excuse in EXCUSES if excuse.category == DECLARED]
)
def test_the_migration_page_declares_each_excused_difference(declaration):
    assert declaration in " ".join(MIGRATION_PAGE.split())
