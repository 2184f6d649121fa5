"""A client's reply may reach any web process. This brings it to the one whose call waits for it."""

import asyncio
from contextlib import suppress
from functools import partial

from django.core import signing
from django.db import Error

from approvals.gateway import process_messages
from visto.gateway.database import Database
from visto.serving.exchange import Refused
from visto_relay import tasks
from visto_relay.exchanges import Json
from visto_relay.sessions import Mailbox

# A change would void what was made with it.
_SALT = "visto.gateway.mail"

_POLL_SECONDS = 0.2


class SharedMailbox(Mailbox):
    """One for each agent, so that none can reply to another's call."""

    def __init__(self, database: Database, caller: str) -> None:
        super().__init__()
        self._database, self._caller = database, caller
        self._signer = signing.Signer(salt=f"{_SALT} {caller}")
        self._polling: asyncio.Task[None] | None = None

    def expect(self) -> tuple[str, asyncio.Future[Json]]:
        if not self._polling or self._polling.done():
            self._polling = tasks.start(self._poll())
        return super().expect()

    async def post(self, address: str, message: Json) -> bool:
        if not await super().post(address, message):
            # Only a reply to a question of ours is stored.
            with suppress(signing.BadSignature):
                self._signer.unsign(address)
                await self._database.do(
                    self._caller, partial(process_messages.post, self.full(address), message)
                )
        return True

    def _new_address(self) -> str:
        return self._signer.sign(super()._new_address())

    def full(self, address: str) -> str:
        return f"{self._caller} {address}"

    async def _poll(self) -> None:
        while waiting := {self.full(address): address for address in self._waiting}:
            with suppress(Error, Refused):
                for full, message in (
                    await self._database.do(self._caller, partial(process_messages.collect, waiting))
                ).items():
                    await super().post(waiting[full], message)
            await asyncio.sleep(_POLL_SECONDS)
