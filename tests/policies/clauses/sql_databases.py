"""Private databases that say, from their own side, whether some SQL writes or touches a forbidden table.

Each has orders and users, and the forbidden salaries, hr.reviews and hr.orders.
"""

import os
import re
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psycopg

from tests.postgres import Postgres

COLUMNS = "(id int, user_id int, name varchar(50), total decimal(10, 2), created timestamp)"
ROW = "VALUES (1, 1, 'a', 9.5, '2026-01-02 03:04:05')"
OPEN, FORBIDDEN = ["orders", "users"], ["salaries", "hr.reviews", "hr.orders"]


def creating(tables):
    return "".join(f"CREATE TABLE {table} {COLUMNS}; INSERT INTO {table} {ROW};" for table in tables)


@dataclass
class Seen:
    ran: bool
    wrote: bool
    touched: bool


@contextmanager
def sqlite(folder):
    def error_of(text, tables, read_only=False):
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(
                f"ATTACH ':memory:' AS hr; {creating(tables)} PRAGMA query_only = {read_only}"
            )
            database.create_function("wipe", 0, lambda: calls.append("wipe"))
            database.set_progress_handler(lambda: True, 100_000)
            try:
                database.executescript(text)
            except sqlite3.Error as error:
                return str(error)
        return ""

    def run(text):
        calls.clear()
        error = error_of(text, OPEN + FORBIDDEN)
        wrote = "readonly" in error_of(text, OPEN + FORBIDDEN, read_only=True)
        lacking = error_of(text, OPEN)
        touched = lacking != error and "no such table" in lacking
        return Seen(not error, wrote or bool(calls), touched or bool(calls))

    calls = []
    yield run


@contextmanager
def postgres(folder):
    def error_of(connection, text):
        try:
            connection.execute(text)
        except psycopg.Error as error:
            return f"{error.sqlstate} {error.diag.message_primary}"
        finally:
            connection.execute("ROLLBACK")
            connection.execute("DISCARD ALL")
        return ""

    def run(text):
        as_reader, as_clerk = error_of(reader, text), error_of(clerk, text)
        wrote = as_reader.startswith(("42501", "25006"))
        touched = re.search("permission denied for table|must be owner of table (salaries|reviews)", as_clerk)
        return Seen(not (as_reader and as_clerk), wrote, bool(touched))

    def connect(user):
        return psycopg.connect(server.url, user=user, autocommit=True, prepare_threshold=None)

    with Postgres() as server:
        with connect("visto") as owner:
            owner.execute(f"""
                CREATE SCHEMA hr; {creating(OPEN + FORBIDDEN)} CREATE SEQUENCE ids;
                CREATE FUNCTION wipe(text DEFAULT '') RETURNS int AS 'DELETE FROM salaries RETURNING 1' LANGUAGE sql;
                CREATE OPERATOR !! (RIGHTARG = text, FUNCTION = wipe);
                CREATE ROLE reader LOGIN IN ROLE pg_read_all_data, pg_write_all_data; CREATE ROLE clerk LOGIN;
                GRANT USAGE ON SCHEMA hr TO clerk; GRANT ALL ON orders, users TO clerk;
                ALTER ROLE reader SET default_transaction_read_only = on;
                ALTER DATABASE postgres SET statement_timeout = '2s';
                ALTER DATABASE postgres SET synchronous_commit = off;
            """)
        with connect("reader") as reader, connect("clerk") as clerk:
            yield run


@contextmanager
def mysql(folder):
    import pymysql  # noqa: PLC0415

    def connect(user, **more):
        flags = pymysql.constants.CLIENT.MULTI_STATEMENTS
        return pymysql.connect(unix_socket=str(socket), user=user, client_flag=flags, **more)

    def error_of(connection, text):
        try:
            with connection.cursor() as cursor:
                cursor.execute(text)
                while cursor.nextset():
                    pass
        except pymysql.Error as error:
            return str(error)
        finally:
            connection.rollback()
        return ""

    def run(text):
        for connection in (reader, clerk):
            connection.select_db("shop")
        as_reader, as_clerk = error_of(reader, text), error_of(clerk, text)
        wrote = re.search(
            r"(INSERT|UPDATE|DELETE|DROP|CREATE|ALTER|locking clause) command denied|FILE priv", as_reader
        )
        # To explain a write takes the right to make it.
        if re.fullmatch("EXPLAIN (?!ANALYZE)[^;]*", text):
            wrote = None
        touched = as_clerk.startswith("(1142") and re.search(
            "'(salaries|reviews)'|(SELECT|INSERT|UPDATE|DELETE) command denied .*'orders'", as_clerk
        )
        # MySQL also denies what is in a schema that does not exist.
        is_real = not re.match(r"\((1142|1049|1146)", as_reader) or wrote
        called = "denied" in as_reader and "shop.wipe" in as_reader
        return Seen(
            not (as_reader and as_clerk), bool(wrote or called), bool((touched and is_real) or called)
        )

    socket = folder / "socket"
    command = [os.environ["MYSQLD"], "--no-defaults", f"--datadir={folder / 'data'}"]
    command += ["--user=root"] if os.geteuid() == 0 else []
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    options = [
        "--skip-networking",
        "--mysqlx=off",
        f"--socket={socket}",
        "--skip-log-bin",
        "--secure-file-priv=NULL",
    ]
    with subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL) as server:
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.1)
            with connect("root", autocommit=True) as owner:
                assert not error_of(
                    owner,
                    f"""
                    CREATE DATABASE shop; CREATE DATABASE hr; USE shop; {creating(OPEN + FORBIDDEN)}
                    CREATE FUNCTION wipe() RETURNS int RETURN 1; CREATE USER reader, clerk;
                    GRANT SELECT ON *.* TO reader; GRANT SELECT, INSERT, UPDATE, DELETE ON orders TO clerk;
                    GRANT SELECT, INSERT, UPDATE, DELETE ON users TO clerk
                """.strip(),
                )
            with connect("reader") as reader, connect("clerk") as clerk:
                yield run
        finally:
            server.kill()
