from telemetry.files.envelopes import envelope_rows
from telemetry.files.input_file import InputFile


def read_envelopes(exported, folder):
    (path := folder / "history.jsonl").write_bytes(exported.getvalue())
    return [item for rows in envelope_rows(InputFile(path)) for item in rows.batches()]
