from tests.workbench.replay.past import past

__all__ = ["past"]
