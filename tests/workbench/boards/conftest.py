from tests.workbench.pages.conftest import send  # noqa: F401
