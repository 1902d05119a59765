"""The rules of writing: who may append, what a delivery does, and when an owner may let go."""

import secrets
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from wakeline_journal.errors import (
    DeliveryConflict,
    OwnershipLost,
    QueueFull,
    SessionExists,
    SessionMismatch,
    UnknownSession,
    UnsupportedFormat,
)
from wakeline_journal.protocol import MAX_QUEUED
from wakeline_journal.records import Digest, InputReceived, Json, Record, codec
from wakeline_journal.records.mail import ANY_CONTENT
from wakeline_journal.session_info import Incarnation
from wakeline_journal.storage import removal, rows
from wakeline_journal.storage.database import Database, Sql
from wakeline_journal.storage.lookups import Lookups
from wakeline_journal.storage.rows import Row
from wakeline_journal.write_types import Appended, Batch, Claim, Delivery, Draft, Mail, Receipt


class Bid(NamedTuple):
    """The arguments of `Journal.claim`."""

    session: str
    again: bool


class Transaction:
    """Many sessions' writes, committed together.

    Each method makes all its checks before its first change, so one that refuses leaves the
    others' work whole.
    """

    def __init__(self, database: Database, sql: Sql, locked: Iterable[Row]) -> None:
        self._database = database
        self._sql = sql
        self._rows = {row.id: row for row in locked}
        self._stored = {id: msgspec.structs.replace(row) for id, row in self._rows.items()}
        self._lookups = Lookups(sql)
        self._records: list[tuple[int, int, bytes, bytes]] = []
        self._blobs: dict[bytes, bytes] = {}
        self._blob_uses: list[tuple[int, bytes]] = []

    def prefetch(self, arguments: Iterable[object]) -> None:
        """Prefetch what the writes with these arguments will look up, to save round trips."""
        keys, inboxes = [], []
        for each in arguments:
            if isinstance(each, Delivery | Bid) and (row := self._rows.get(each.session)):
                if isinstance(each, Delivery):
                    keys.append((row.number, each.key))
                elif row.unread:
                    inboxes.append(row.number)
        self._lookups.prefetch(keys, inboxes)

    def finish(self) -> None:
        statement = "INSERT INTO records (session, seq, hash, body) VALUES (?, ?, ?, ?)"
        self._sql.executemany(statement, self._records)
        rows.update(self._sql, [r for r in self._rows.values() if r != self._stored.get(r.id)])
        if self._blobs:
            self._store_blobs()

    def deliver(self, delivery: Delivery) -> Receipt:
        opened, body = None, codec.encode_checked(delivery.record)
        if row := self._rows.get(delivery.session):
            if row.parent != (delivery.parent and delivery.parent.id):
                raise SessionMismatch(
                    f"session {row.id!r} is a subagent's; go through its parent, {row.parent!r}"
                )
            if row.agent not in delivery.agents or delivery.context is not None:
                row.info(owned=False).expect(delivery.agents, delivery.context)
        else:
            row, opened = self._open(delivery)
        claiming = row.agent in delivery.claim_for and not self._is_held(row)
        try:
            mail = self._lookups.inbox(row) if claiming else []
        except UnsupportedFormat:
            # The session is for a worker of a later release, but it still accepts mail.
            mail, claiming = [], False
        if claiming:
            rows.decode_cursors(row.id, row.cursors)  # damage must refuse before anything changes
        after = None if opened else self._delivered_after(row, delivery)
        seq = row.seq if after is None else after
        receipt = Receipt(
            number=row.number, agent=row.agent, duplicate=after is not None, after=seq
        )
        if not receipt.duplicate:
            self._check_room(row, delivery)
            mail.append(self._post(row, delivery, body))
        elif row.unread and row.read_overview().held:
            # A position with no delivery tells the owner to try what is held at once.
            row.mail_position, row.due = row.mail_position + 1, 0.0
        if claiming and (mail or row.due is not None):
            receipt.claim = self._take(row, mail, opened)
        receipt.holder = row.owner if row.held else None
        receipt.ours = receipt.holder == self._database.owner
        return receipt

    def claim(self, bid: Bid) -> Claim | None:
        session, again = bid
        row = self._rows.get(session)
        if row is None:
            raise UnknownSession(session)
        if not (again and row.owner == self._database.owner) and self._is_held(row):
            return None
        return self._take(row, self._lookups.inbox(row))

    def draft(self, draft: Draft) -> Claim:
        self._database.enlist(self._sql)
        removal.sweep_drafts(self._sql, self._database)
        name = f"draft {secrets.token_hex(16)}"
        row = self._insert(name, draft.agent, draft.context, rows.DRAFT, draft.created)
        claim = self._take(row, [])
        row.due = None
        return claim

    def append(self, batch: Batch) -> Appended:
        claim = batch.claim
        row = self._rows.get(claim.session)
        expected = (claim.number, claim.epoch, batch.after)
        if row is None or not row.held or (row.number, row.epoch, row.seq) != expected:
            raise OwnershipLost(f"session {claim.session!r} has been claimed again, or deleted")
        if batch.publish and (batch.publish in self._rows or rows.find(self._sql, batch.publish)):
            raise SessionExists(batch.publish)
        for record, body, entry_hash in batch.entries:
            self._records.append((row.number, record.seq, entry_hash, body))
            row.seq, row.hash, row.updated = record.seq, entry_hash, record.time
        row.status, row.overview = batch.overview.status.value, codec.encode(batch.overview)
        row.pending = len(batch.overview.pending)
        row.words = row.words or batch.overview.title.lower().replace("\0", "")
        if batch.cursors is not None:
            row.cursors = codec.encode(batch.cursors)
        self._keep_blobs(row, batch.blobs)
        for key, seq in batch.drained:
            self._drain(row, key, seq)
        if snapshot := batch.snapshot:
            self._sql.execute(
                "INSERT INTO snapshots (session, seq, hash, body) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (session) DO UPDATE"
                " SET seq = excluded.seq, hash = excluded.hash, body = excluded.body",
                (row.number, snapshot.seq, codec.chain(b"", snapshot.data), snapshot.data),
            )
        if row.parent == rows.DRAFT:
            self._fill_draft(row, batch)
        elif batch.release and row.unread <= batch.overview.held_count:
            row.held, row.due = 0, batch.due
        return Appended(not row.held, row.mail_position)

    def abandon(self, session: str) -> None:
        row = self._rows.get(session)
        if row and row.held and row.owner == self._database.owner:
            row.held, row.owner = 0, None

    def _fill_draft(self, row: Row, batch: Batch) -> None:
        self._sql.executemany(
            "INSERT INTO deliveries (session, key, fingerprint, seq) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            [(row.number, *delivered) for delivered in batch.delivered],
        )
        for record in batch.mail:
            delivery = Delivery.of(row.id, record, row.updated)
            if not self._lookups.delivery(row, delivery.key):
                self._post(row, delivery, codec.encode_checked(record))
        row.due = None
        if batch.publish:
            del self._rows[row.id]
            row.id, row.parent = batch.publish, batch.parent
            row.held, row.owner, row.due = 0, None, batch.due
            self._rows[row.id] = row
            statement = "UPDATE sessions SET id = ?, parent = ? WHERE number = ?"
            self._sql.execute(statement, (row.id, row.parent, row.number))

    def _is_held(self, row: Row) -> bool:
        return row.is_held(self._sql, self._database)

    def _is_ours(self, session: Incarnation) -> bool:
        known = self._rows.get(session.id)
        found = [known] if known else rows.lock(self._sql, self._database, [session.id])
        return any((r.number, r.owner) == (session.number, self._database.owner) for r in found)

    def _take(self, row: Row, mail: list[Mail], opened: Record | None = None) -> Claim:
        cursors = rows.decode_cursors(row.id, row.cursors)
        self._database.enlist(self._sql)
        row.owner, row.held, row.due = self._database.owner, 1, 0.0
        row.epoch += 1
        overview = row.read_overview()
        return Claim(
            session=row.id,
            number=row.number,
            epoch=row.epoch,
            agent=row.agent,
            seq=row.seq,
            hash=row.hash,
            overview=overview,
            cursors=cursors,
            mail=mail,
            mailed=row.mail_position,
            opened=opened,
        )

    def _open(self, delivery: Delivery) -> tuple[Row, Record]:
        opening, time = delivery.opening, delivery.time
        if opening is None:
            raise UnknownSession(delivery.session)
        if delivery.parent and not self._is_ours(delivery.parent):
            raise UnknownSession(delivery.parent.id)  # a child would outlive the parent's deletion
        first = codec.seal(opening, 1, time, codec.GENESIS)
        row = self._insert(delivery.session, opening.agent, opening.context, opening.parent, time)
        row.seq, row.hash = 1, first.hash
        self._records.append((row.number, 1, first.hash, first.body))
        return row, first.record

    def _insert(
        self, session: str, agent: str, context: Json, parent: str | None, time: float
    ) -> Row:
        row = Row(
            number=0,
            id=session,
            agent=agent,
            context=rows.canonical(context or {}),
            parent=parent,
            created=time,
            updated=time,
        )
        rows.insert(self._sql, row)
        self._rows[session] = row
        return row

    def _delivered_after(self, row: Row, delivery: Delivery) -> int | None:
        """For a repeated delivery, a seq below that of its record."""
        for fingerprint, seq in self._lookups.delivery(row, delivery.key):
            if fingerprint not in (delivery.fingerprint, ANY_CONTENT):
                raise DeliveryConflict(
                    f"session {row.id!r} already has {delivery.key!r}, with other content"
                )
            return seq - 1 if seq else row.seq
        return None

    def _check_room(self, row: Row, delivery: Delivery) -> None:
        waiting = row.unread + row.read_overview().queued
        if waiting >= MAX_QUEUED and isinstance(delivery.record, InputReceived):
            raise QueueFull(f"session {row.id!r} has {MAX_QUEUED:,} messages queued, the limit")

    def _post(self, row: Row, delivery: Delivery, body: bytes) -> Mail:
        self._lookups.forget(row, delivery.key)
        row.mail_position += 1
        row.unread += 1
        row.due = 0.0
        self._sql.execute(
            "INSERT INTO deliveries (session, key, fingerprint) VALUES (?, ?, ?)",
            (row.number, delivery.key, delivery.fingerprint),
        )
        self._sql.execute(
            "INSERT INTO inbox (session, position, key, hash, body) VALUES (?, ?, ?, ?, ?)",
            (row.number, row.mail_position, delivery.key, codec.chain(codec.GENESIS, body), body),
        )
        self._keep_blobs(row, delivery.blobs)
        return Mail(row.mail_position, delivery.key, delivery.record)

    def _drain(self, row: Row, key: str, seq: int) -> None:
        self._lookups.forget(row, key)
        row.unread -= 1
        self._sql.execute("DELETE FROM inbox WHERE session = ? AND key = ?", (row.number, key))
        self._sql.execute(
            "UPDATE deliveries SET seq = ? WHERE session = ? AND key = ?", (seq, row.number, key)
        )

    def _keep_blobs(self, row: Row, blobs: Mapping[Digest, bytes]) -> None:
        for digest, data in blobs.items():
            key = bytes.fromhex(digest)
            self._blobs[key] = data
            self._blob_uses.append((row.number, key))

    def _store_blobs(self) -> None:
        """Insert in sorted order, since writers that store the same blob wait for each other."""
        self._database.lock_blobs(self._sql, deleting=False)
        self._sql.executemany(
            "INSERT INTO blobs (digest, data) VALUES (?, ?) ON CONFLICT DO NOTHING",
            sorted(self._blobs.items()),
        )
        self._sql.executemany(
            "INSERT INTO blob_uses (session, digest) VALUES (?, ?) ON CONFLICT DO NOTHING",
            self._blob_uses,
        )
