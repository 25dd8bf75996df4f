from generators.admin import generators, runs

__all__ = ["generators", "runs"]
