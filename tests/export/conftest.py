from functools import partial

import pytest

pytest.register_assert_rewrite("tests.export.runners")

from tests.export import runners  # noqa: E402
from tests.export.postgres import connect_to_new_server  # noqa: E402

DIALECTS = ["duckdb", "sqlite", "postgres"]


@pytest.fixture(scope="session")
def postgres():
    with connect_to_new_server() as connection:
        yield connection


def open_database(request):
    run = getattr(runners, f"run_in_{request.param}")
    if request.param == "postgres":
        run = partial(run, request.getfixturevalue("postgres"))
    return runners.Database(request.param, run)


@pytest.fixture(params=DIALECTS)
def database(request):
    """Parametrizes a test over the databases."""
    return open_database(request)


@pytest.fixture(params=[*DIALECTS, "onnx"])
def runner(request):
    """Parametrizes a test over the databases and onnxruntime."""
    return runners.OnnxRuntime() if request.param == "onnx" else open_database(request)
