"""The datastore, in kine's format: one row for each change of a key, whose id is the revision."""

import collections
import contextlib
import re
import sqlite3
import threading

from process import Fatal

SCHEMA = """
create table if not exists kine (
    id INTEGER primary key autoincrement, name TEXT, created INTEGER, deleted INTEGER, create_revision INTEGER,
    prev_revision INTEGER, lease INTEGER, value BLOB, old_value BLOB);
create index if not exists kine_name_index on kine (name);
create index if not exists kine_name_id_index on kine (name, id);
create index if not exists kine_id_deleted_index on kine (id, deleted);
create index if not exists kine_prev_revision_index on kine (prev_revision);
create unique index if not exists kine_name_prev_revision_uindex on kine (name, prev_revision);
create index if not exists kine_id_compact_rev_key_with_prev_revision_index on kine (id, name, prev_revision)
    where name != 'compact_rev_key' and prev_revision != 0;
"""
RETAINED_REVISIONS = 1000
Row = collections.namedtuple("Row", "id name value lease")


class Kine:
    def __init__(self, settings):
        endpoint = settings.options.get("datastore-endpoint") or "sqlite://"
        scheme, _, source = endpoint.partition("://")
        if scheme != "sqlite":
            # The rest may hold a password.
            raise Fatal(f"preparing server: creating storage endpoint: the {scheme} datastore is unreachable")
        # kine's own parameters apply only when no file is named.
        path, _, parameters = (source or "db/state.db?_journal_mode=WAL").partition("?")
        self.lock = threading.Lock()
        self.db = sqlite3.connect(settings.server_dir / path, timeout=30, isolation_level=None, check_same_thread=False)
        if re.search(r"(^|&)_journal(_mode)?=WAL(&|$)", parameters, re.IGNORECASE):
            self.db.execute("pragma journal_mode = wal")
        self.db.executescript(f"pragma synchronous = normal; {SCHEMA} pragma wal_checkpoint(truncate);")
        for name, value in ("compact_rev_key", b""), ("/registry/health", b'{"health":"true"}'):
            if not self.current(name):
                self.append([(name, value, 0)])

    def close(self):
        with self.lock:
            self.db.close()

    @contextlib.contextmanager
    def transaction(self):
        with self.lock, self.db:
            self.db.execute("begin immediate")
            yield self.db

    def revision(self):
        with self.lock:
            return self.db.execute("select seq from sqlite_sequence where name = 'kine'").fetchone()[0]

    def current(self, prefix):
        query = """select id, name, cast(value as blob), lease from kine
            where id in (select max(id) from kine where name glob ? group by name) and not deleted order by id"""
        with self.lock:
            return [Row(*row) for row in self.db.execute(query, [f"{prefix}*"])]

    def append(self, changes):
        """Each change is a name, a value (None deletes) and a lifetime in seconds (0 for none)."""
        latest = """select id, deleted, iif(created, id, create_revision), value from kine
            where name = ? order by id desc limit 1"""
        with self.transaction() as db:
            for name, value, lease in changes:
                previous, absent, origin, old = db.execute(latest, [name]).fetchone() or (0, True, 0, None)
                if absent:
                    origin, old = 0, None
                deleted = value is None
                row = name, absent and not deleted, deleted, origin, previous, lease, old if deleted else value, old
                db.execute("insert into kine values (null, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def compact(self, target):
        target = min(target, self.revision() - RETAINED_REVISIONS)
        with self.transaction() as db:
            record = """update kine set prev_revision = :target
                where name = 'compact_rev_key' and prev_revision < :target"""
            if not db.execute(record, {"target": target}).rowcount:
                return
            replaced = "select prev_revision from kine where id <= :target and name != 'compact_rev_key'"
            db.execute(f"delete from kine where id in ({replaced}) or (deleted and id <= :target)", {"target": target})
        with self.lock:
            self.db.execute("pragma wal_checkpoint(full)")

    def wipe(self):
        with self.transaction() as db:
            db.execute("delete from kine where name glob '/registry/*'")
