"""Small SQLite files, and the comparison of a whole read with one in pieces."""

import contextlib
import sqlite3

from conftest import differences

QUESTIONS = [["summary"], ["ops", "--by", "shape"], ["tasks"], ["steps"], ["ranks"], ["memory"]]


def write_database(path, tables):
    """`tables` has a list of rows, as dicts, for each name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in tables.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            if not columns:
                continue
            connection.execute(f'CREATE TABLE "{name}" ({", ".join(f"[{column}]" for column in columns)})')
            connection.executemany(
                f'INSERT INTO "{name}" VALUES ({",".join("?" * len(columns))})',
                [[row.get(column) for column in columns] for row in rows],
            )
    return path


class Strings(dict):
    """Numbers texts as they are asked for."""

    def __missing__(self, text):
        self[text] = len(self) + 1
        return self[text]

    def rows(self, column="value"):
        return [{"id": number, column: text} for text, number in self.items()]


def assert_pieces_agree(opscope, trace, *selections):
    for question in QUESTIONS:
        for selection in ([], *selections):
            whole = opscope.json(*question, trace, *selection)
            for size in ("40", "300"):
                pieces = opscope.json(*question, trace, *selection, env={"OPSCOPE_PIECE_EVENTS": size})
                assert differences(whole, pieces) == [], (question, selection, size)
