from tests.cacher.conftest import cacher

__all__ = ["cacher"]
