"""Carries out the protocol's steps, blocking or not."""

import asyncio
import time
from functools import cached_property
from typing import Any

import httpx

from visto_client.connections import Connections
from visto_client.protocol import Request, Steps, T


class Transport:
    def __init__(self, url: str, api_key: str) -> None:
        headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
        # Waiting calls each hold a connection, and must not keep others from asking.
        limits = httpx.Limits(max_connections=None)
        self._options: dict[str, Any] = {
            "base_url": f"{url.rstrip('/')}/api/v1/",
            "headers": headers,
            "limits": limits,
        }
        self._connections = Connections(self._async_client)

    @cached_property
    def _ssl(self) -> Any:
        # Slow to make, so it is shared.
        return httpx.create_ssl_context()

    @cached_property
    def _client(self) -> httpx.Client:
        return httpx.Client(verify=self._ssl, **self._options)

    def _async_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self._ssl, **self._options)

    def run(self, steps: Steps[T]) -> T:
        answer: Any = None
        while True:
            try:
                step = steps.send(answer)
            except StopIteration as done:
                return done.value
            if not isinstance(step, Request):
                time.sleep(step)
                continue
            try:
                answer = _request(self._client, step)
            except httpx.HTTPError as error:
                answer = error

    async def arun(self, steps: Steps[T]) -> T:
        answer: Any = None
        async with self._connections.borrow() as client:
            while True:
                try:
                    step = steps.send(answer)
                except StopIteration as done:
                    return done.value
                try:
                    answer = await (
                        _request(client, step) if isinstance(step, Request) else asyncio.sleep(step)
                    )
                except httpx.HTTPError as error:
                    answer = error
                except BaseException:
                    steps.close()
                    raise

    def close(self) -> None:
        self._connections.close()
        if client := vars(self).pop("_client", None):
            client.close()


def _request(client: httpx.Client | httpx.AsyncClient, step: Request) -> Any:
    return client.request(step.method, step.path, content=step.content, timeout=step.timeout)
