from generators.models.generator import Generator
from generators.models.recordings import Recording, RecordingPart
from generators.models.runs import GeneratorVersion, LogEntry, Run, Status, TableChange, TableRow

__all__ = [
    "Generator",
    "GeneratorVersion",
    "LogEntry",
    "Recording",
    "RecordingPart",
    "Run",
    "Status",
    "TableChange",
    "TableRow",
]
