"""The queue's SQLite database. A write is durable when its method returns."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from labctl.service.abridging import MAX_COMPLETE_BYTES, abridge_result
from labctl.service.jobs import Job, JobKind, JobStatus, NotFoundError

# Results and cases are large, and have their own tables so that a listing never scans them.
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, kind TEXT NOT NULL, title TEXT NOT NULL, status TEXT NOT NULL,
    submitted TEXT NOT NULL, started TEXT, finished TEXT, simulated INTEGER, summary TEXT, error TEXT,
    instrument TEXT, request TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_status ON jobs (status, kind);
CREATE INDEX IF NOT EXISTS by_age ON jobs (submitted, number, kind, status);
CREATE TABLE IF NOT EXISTS results (id TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS abridged_results (id TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS samples (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS cases (id TEXT, number INTEGER, json TEXT NOT NULL, PRIMARY KEY (id, number));
"""
FORMAT_1_SPINS = ["1H", "13C"]  # Version 0.1.0 knew no other sample, and stored no labels.
JOB_COLUMNS = [name for name in Job.model_fields if name != "progress"]
SELECT_JOBS = f"SELECT {', '.join(JOB_COLUMNS)} FROM jobs"
SEARCHED_TEXT = """
casefold(title || ' ' || id || ' ' || coalesce(summary, '') || ' ' || coalesce(error, '') || ' ' || coalesce(
    (SELECT group_concat(json_extract(value, '$.name'), ' ') FROM json_each(request, '$.case')), ''
))
"""


@dataclass(frozen=True)
class JobFilter:
    """Selects the jobs that meet every condition that is set. Each word of `text` must occur, in any letter case."""

    kinds: Sequence[JobKind] = ()
    statuses: Sequence[JobStatus] = ()
    text: str = ""
    since: datetime | None = None
    before: datetime | None = None

    def to_sql(self) -> tuple[str, list[object]]:
        """Return the WHERE clause and its parameters."""
        conditions: list[tuple[str, Sequence[object]]] = [
            (f"kind IN {_format_placeholders(self.kinds)}", self.kinds),
            (f"status IN {_format_placeholders(self.statuses)}", self.statuses),
            ("submitted >= ?", [self.since.astimezone(UTC)] if self.since else []),
            ("submitted < ?", [self.before.astimezone(UTC)] if self.before else []),
            *((f"instr({SEARCHED_TEXT}, ?)", [word]) for word in self.text.casefold().split()),
        ]
        clause = " AND ".join(condition for condition, values in conditions if values)
        return clause and f"WHERE {clause}", [value for _, values in conditions for value in values]


class JobStore:
    """Each call takes a connection from a pool, so any thread may call, and no reader waits for a writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle_connections = [self._open_connection()]
        self._idle_connections[0].executescript(SCHEMA)

    def close(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop().close()

    def add_job(self, job: Job, request: dict[str, Any], instrument: str | None = None) -> None:
        """Insert `job` with its `request` and, if it sends rf, the path of its `instrument` file."""
        values = [*(getattr(job, name) for name in JOB_COLUMNS), instrument, json.dumps(request)]
        columns = ", ".join([*JOB_COLUMNS, "instrument", "request"])
        self._execute_sql(f"INSERT INTO jobs ({columns}) VALUES {_format_placeholders(values)}", values)

    def update_job(self, job_id: str, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self._execute_sql(f"UPDATE jobs SET {assignments} WHERE id = ?", [*columns.values(), job_id])

    def get_job(self, job_id: str) -> Job:
        if rows := self._execute_sql(f"{SELECT_JOBS} WHERE id = ?", [job_id]):
            return Job(**rows[0])
        raise NotFoundError(f"there is no run {job_id[:80]!r}")

    def list_jobs(
        self, job_filter: JobFilter, *, limit: int = -1, offset: int = 0, newest_first: bool = False
    ) -> list[Job]:
        """Return the jobs that `job_filter` selects, by default in order of submission."""
        clause, values = job_filter.to_sql()
        order = "submitted DESC, number DESC" if newest_first else "number"
        query = f"{SELECT_JOBS} {clause} ORDER BY {order} LIMIT ? OFFSET ?"
        return [Job(**row) for row in self._execute_sql(query, [*values, limit, offset])]

    def count_jobs(self, job_filter: JobFilter) -> int:
        clause, values = job_filter.to_sql()
        return self._execute_sql(f"SELECT count(*) FROM jobs {clause}", values)[0][0]

    def list_job_ids(self) -> set[str]:
        return {row[0] for row in self._execute_sql("SELECT id FROM jobs", [])}

    def get_request(self, job_id: str) -> dict[str, Any]:
        return json.loads(self._execute_sql("SELECT request FROM jobs WHERE id = ?", [job_id])[0][0])

    def get_instrument(self, job_id: str) -> str | None:
        """Return the instrument that the job was submitted to, or None for an offline job."""
        return self._execute_sql("SELECT instrument FROM jobs WHERE id = ?", [job_id])[0][0]

    def put_result(self, job_id: str, result: dict[str, Any]) -> None:
        text = to_json(result, inf_nan_mode="null").decode()  # Far faster than `json.dumps` on numbers.
        self._execute_sql("REPLACE INTO results VALUES (?, ?)", [job_id, text])
        self._execute_sql("DELETE FROM abridged_results WHERE id = ?", [job_id])

    def get_result_text(self, job_id: str) -> str:
        rows = self._execute_sql("SELECT json FROM results WHERE id = ?", [job_id])
        return rows[0][0] if rows else "{}"

    def get_result(self, job_id: str) -> dict[str, Any]:
        return _parse_result(self.get_result_text(job_id))

    def get_bounded_result(self, job_id: str) -> dict[str, Any]:
        """Return the job's result, abridged if its JSON exceeds `MAX_COMPLETE_BYTES`."""
        if rows := self._execute_sql("SELECT json FROM abridged_results WHERE id = ?", [job_id]):
            return from_json(rows[0][0])
        if len(text := self.get_result_text(job_id)) <= MAX_COMPLETE_BYTES:
            return _parse_result(text)
        result = abridge_result(_parse_result(text))
        self._execute_sql("REPLACE INTO abridged_results VALUES (?, ?)", [job_id, to_json(result).decode()])
        return result

    def list_result_items(self, job_id: str, key: str, limit: int, offset: int) -> list[Any]:
        """Return `limit` items from index `offset` of the list of objects `key` in the job's result."""
        query = (
            "SELECT value FROM json_each((SELECT json FROM results WHERE id = ?), ?) "
            "WHERE type = 'object' LIMIT ? OFFSET ?"
        )
        return [from_json(row[0]) for row in self._execute_sql(query, [job_id, f"$.{key}", limit, offset])]

    def put_sample(self, name: str, table: dict[str, Any]) -> None:
        self._execute_sql("REPLACE INTO samples VALUES (?, ?)", [name, json.dumps(table)])

    def delete_sample(self, name: str) -> None:
        self._execute_sql("DELETE FROM samples WHERE name = ?", [name])

    def list_samples(self) -> dict[str, dict[str, Any]]:
        """Return the table of each saved sample, by name."""
        return {name: json.loads(text) for name, text in self._execute_sql("SELECT * FROM samples ORDER BY name", [])}

    def put_cases(self, job_id: str, cases: Sequence[tuple[int, str]]) -> None:
        """Store `cases`, each as its index and its JSON text with spectra, in one transaction."""
        rows = ", ".join(["(?, ?, ?)"] * len(cases))
        values = [value for case in cases for value in (job_id, *case)]
        self._execute_sql(f"REPLACE INTO cases VALUES {rows}", values)

    def list_cases(self, job_id: str, start_index: int = 0, limit: int = -1) -> list[str]:
        """Return the JSON text of each case with its spectra, from `start_index` on."""
        query = "SELECT json FROM cases WHERE id = ? AND number >= ? ORDER BY number LIMIT ?"
        return [row[0] for row in self._execute_sql(query, [job_id, start_index, limit])]

    def _execute_sql(self, statement: str, values: Iterable[object]) -> list[sqlite3.Row]:
        parameters = [value.isoformat() if isinstance(value, datetime) else value for value in values]
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = self._open_connection()
        try:
            return connection.execute(statement, parameters).fetchall()
        finally:
            self._idle_connections.append(connection)

    def _open_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA synchronous = FULL")
        connection.create_function("casefold", 1, str.casefold, deterministic=True)
        return connection


def _format_placeholders(values: Sequence[object]) -> str:
    return f"({', '.join('?' * len(values))})"


def _parse_result(text: str) -> dict[str, Any]:
    result = from_json(text)
    return {"spins": FORMAT_1_SPINS} | result if "cases" in result else result
