import io
import zipfile
from datetime import datetime, timedelta

from infrastructure.times import parse_time
from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording
from telemetry.topics import TopicSettings

TEN = parse_time("2026-01-25T10:00:00Z")


def recording(*contents, name="log.csv", fields=(), topic=None, rules=None, **options):
    files = Recording(ReadOptions(**options))
    target = Target(TopicSettings("/m", **(topic or {})), frozenset(fields), **(rules or {}))
    for content in contents:
        files.add(
            io.BytesIO(content if isinstance(content, bytes) else content.encode()), lambda: target, name
        )
    return files


def rows_of(batches):
    return [row for batch in batches for row in zip(batch.received, batch.payloads, strict=True)]


def read(*contents, **options):
    with recording(*contents, **options) as files:
        return rows_of(files.batches())


def times(*contents, **options):
    return [time for time, _ in read(*contents, **options)]


def payloads(*contents, **options):
    return [payload for _, payload in read(*contents, **options)]


def xlsx(**sheets):
    """A workbook. A cell is text, a number, a datetime, None, or an error such as "#N/A"."""

    def cell(place, value):
        if isinstance(value, datetime):
            days = (value - datetime.fromisoformat("1899-12-30")) / timedelta(days=1)
            return f'<c r="{place}" s="1"><v>{days}</v></c>'
        if not isinstance(value, str):
            return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'
        if value.startswith("#"):
            return f'<c r="{place}" t="e"><v>{value}</v></c>'
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'

    def sheet(rows):
        cells = (
            "".join(cell(f"{chr(65 + x)}{y}", value) for x, value in enumerate(row))
            for y, row in enumerate(rows, 1)
        )
        return (
            f"<worksheet><sheetData>{''.join(f'<row>{row}</row>' for row in cells)}</sheetData></worksheet>"
        )

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Type="{kind}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in sheets
    )
    book = f'<Relationship Id="a" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
    return zipped(
        {
            "_rels/.rels": f"<Relationships>{book}</Relationships>",
            "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
            "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
            **{f"xl/worksheets/{name}.xml": sheet(rows) for name, rows in sheets.items()},
        }
    )


def ods(**sheets):
    def cell(value):
        if isinstance(value, datetime):
            return f'<table:table-cell office:value-type="date" office:date-value="{value.isoformat()}"/>'
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        number = "" if value is None else f' office:value-type="float" office:value="{value}"'
        return f"<table:table-cell{number}/>"

    def sheet(name, rows):
        cells = "".join(
            f"<table:table-row>{''.join(map(cell, row or [None]))}</table:table-row>" for row in rows
        )
        return f'<table:table table:name="{name}">{cells}</table:table>'

    tables = "".join(sheet(name, rows) for name, rows in sheets.items())
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:spreadsheet>{tables}</office:spreadsheet>",
        }
    )


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def fields_found(*contents, **options):
    with recording(*contents, **options) as files:
        return files.topics["/m"].device_field, files.topics["/m"].time_field
