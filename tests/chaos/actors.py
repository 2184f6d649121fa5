"""Runtimes and operators. They retry as well-behaved clients do, and remember what they were told."""

import json
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import httpx

from tests.chaos.program import COST, pay
from tests.chaos.stage import PASSWORD


class Stopped(Exception):
    pass


class Actors:
    def __init__(self, stage, seed):
        self.stage, self.seed = stage, seed
        self.stopping = threading.Event()
        self.http = httpx.Client(timeout=15, verify=False, limits=httpx.Limits(max_connections=None))
        self.runs, self.hosted, self.acknowledged, self.surprises = [], [], [], []
        self.asked = 0
        self._turn = Random(seed)

    def send(self, who, path, body=None):
        while not self.stopping.is_set():
            with suppress(httpx.TransportError):
                response = self.http.request(
                    "GET" if body is None else "POST",
                    f"{self._turn.choice(self.stage.urls)}/api/v1/{path}",
                    json=body,
                    headers={"Authorization": f"Bearer {self.stage.keys[who]}"},
                )
                if response.status_code < 500:
                    return response
                if response.status_code != 503:
                    self.surprises.append(f"{path} answered {response.status_code}")
            time.sleep(0.2)
        raise Stopped

    def start_run(self, name, who, calls):
        payments = [{"key": f"{name}.{n}", "amount": 100} for n in range(calls)]
        run = self.send(who, "runs", {"external_id": name, "input": json.dumps(payments)}).json()["id"]
        self.runs.append(run)
        if who == "hosted":
            self.hosted.append(run)
        self.asked += calls
        return run, payments

    def one_run(self, number):
        """Three payments fit the budget. A fourth does not."""
        random = Random(f"{self.seed} {number}")
        who = random.choice(["hosted", "external"])
        run, payments = self.start_run(str(number), who, random.choice([3, 3, 3, 4]))
        if who == "hosted":
            # A run that is stuck must not hold up the rest: the checks will find it.
            for _ in range(30):
                if self.send(who, f"runs/{run}").json()["finished_at"]:
                    break
                time.sleep(0.5)
            return
        # Two attempts race for each call.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda payment: self._attempt(run, payment), payments * 2))
        self.send(who, f"runs/{run}/finish", {})

    def _attempt(self, run, payment):
        body = {"tool_call_id": payment["key"], "tool": "pay", "arguments": payment, "cost_usd": str(COST)}
        body["attempt"] = uuid.uuid4().hex
        while (call := self.send("external", f"runs/{run}/calls", body).json())["decision"] == "wait":
            self.send("external", f"calls/{call['id']}/wait?timeout=5")
        if call["decision"] == "allow":
            self.send(
                "external",
                f"calls/{call['id']}/result",
                {"result": pay(self.stage.ledger, **call["arguments"])},
            )

    def operate(self, name):
        random = Random(f"{self.seed} {name}")
        while True:
            for approval in self.send(name, "approvals?status=pending&limit=10").json()["results"]:
                choice, body = random.random(), {"digest": approval["digest"]}
                if choice < 0.15:
                    body["arguments"] = {**approval["arguments"], "amount": random.randrange(99)}
                response = self.send(
                    name, f"approvals/{approval['id']}/{'reject' if choice > 0.85 else 'approve'}", body
                )
                if response.is_success:
                    self.acknowledged.append(response.json())
            time.sleep(0.1)

    def settle(self):
        """A person works through the unknown calls, in the pages."""
        with httpx.Client(base_url=self.stage.urls[0], timeout=15, verify=False) as browser:

            def post(path, **form):
                browser.post(path, data={**form, "csrfmiddlewaretoken": browser.cookies.get("csrftoken")})

            while not self.stopping.wait(1):
                with suppress(httpx.TransportError):
                    page = browser.get("/admin/unknown/")
                    if page.is_redirect:
                        browser.get("/admin/login/")
                        post("/admin/login/", username="ana", password=PASSWORD)
                    for address in re.findall(r"/admin/unknown/[\w-]+/settle/", page.text):
                        post(address, ran="yes", note="settled")
