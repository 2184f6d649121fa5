"""Import and backtest, as whole commands, at 10,000 and 100,000 calls. Prints seconds and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VISTO = Path(sys.executable).with_name("visto")
POLICY = Path(__file__).parent / "reparto-0.2.0.yaml"
CALLS_A_RUN = 8


def conversation(number: int) -> list[dict[str, object]]:
    messages: list[dict[str, object]] = [
        {"role": "user", "content": f"Reserva los portes del pedido {number}"}
    ]
    tools = ["buscar_ruta", "calcular_coste", "reservar_vehiculo", "enviar_confirmacion"]
    for step in range(CALLS_A_RUN):
        trip = {"ruta_id": ["MAD-SEV", "MAD-BCN"][step // 4], "vehiculo": "camion"}
        booking = {**trip, "fecha": "2030-01-10", "importe": 100 + number % 500}
        arguments = [{"origen": "Madrid", "destino": "Sevilla"}, trip, booking, {"reserva_id": number + 1}][
            step % 4
        ]
        function = {"name": tools[step % 4], "arguments": json.dumps(arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"c{step}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": json.dumps(booking)})
    return messages


def langgraph_state(number: int) -> dict[str, object]:
    messages: list[object] = [{"type": "human", "content": f"Reserva el pedido {number}"}]
    for step in range(CALLS_A_RUN):
        call = {"id": f"c{step}", "name": "calcular_coste", "args": {"ruta_id": "MAD-SEV", "paso": step}}
        metadata = {"model_name": "m", "finish_reason": "tool_calls", "token_usage": {"total_tokens": 90}}
        messages.append({"type": "ai", "content": "", "tool_calls": [call], "response_metadata": metadata})
        messages.append({"type": "tool", "tool_call_id": f"c{step}", "content": "120", "status": "success"})
    return {"values": {"messages": messages}, "next": [], "config": {"configurable": {"thread_id": number}}}


def adk_session(number: int) -> dict[str, object]:
    turns: list[tuple[str, object]] = [("user", {"text": f"Reserva el pedido {number}"})]
    for step in range(CALLS_A_RUN):
        call = {"id": f"c{step}", "name": "calcular_coste"}
        turns.append(("reparto", {"functionCall": {**call, "args": {"ruta_id": "MAD-SEV", "paso": step}}}))
        turns.append(("reparto", {"functionResponse": {**call, "response": {"importe": 120}}}))
    events = [
        {"author": author, "invocationId": "i", "timestamp": 1.9e9 + second, "content": {"parts": [part]}}
        for second, (author, part) in enumerate(turns)
    ]
    return {"id": str(number), "events": events}


def measure(folder: str, *arguments: object) -> tuple[float, float, bytes]:
    began = time.perf_counter()
    environment = {**os.environ, "VISTO_DATA_DIR": folder}
    child = subprocess.Popen([VISTO, *map(str, arguments)], env=environment, stdout=subprocess.PIPE)
    output = child.stdout.read() if child.stdout else b""
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"visto {arguments[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


for calls in (10_000, 100_000):
    with tempfile.TemporaryDirectory() as folder:
        source, order_only = Path(folder, "runs.jsonl"), Path(folder, "order.json")
        with source.open("w") as file:
            file.writelines(json.dumps(conversation(number)) + "\n" for number in range(calls // CALLS_A_RUN))
        rules = [
            {
                "name": "order",
                "tool": "reservar_*",
                "after": {"tool": "calcular_coste", "same": ["ruta_id"]},
                "effect": "deny",
            },
            {"name": "large", "tool": "reservar_*", "when": "args.importe > 500", "effect": "ask"},
        ]
        order_only.write_text(json.dumps({"name": "order", "allowed_tools": ["*"], "rules": rules}))
        measure(folder, "audit", "verify")
        seconds, memory, _ = measure(folder, "run", "import", source, "--agent", "bench")
        print(f"{calls:>7} calls  import {seconds:5.1f} s  {calls / seconds:6.0f} calls/s  {memory:4.0f} MB")
        for policy in (order_only, POLICY):
            seconds, memory, output = measure(
                folder, "policy", "backtest", policy, "--agent", "bench", "--json"
            )
            outcome = {key: json.loads(output)[key] for key in ("allow", "ask", "deny")}
            print(
                f"{calls:>7} calls  backtest of {policy.name} {seconds:5.1f} s  {memory:4.0f} MB  {outcome}"
            )
        for write in (langgraph_state, adk_session):
            with source.open("w") as file:
                file.writelines(json.dumps(write(number)) + "\n" for number in range(calls // CALLS_A_RUN))
            seconds, memory, _ = measure(folder, "run", "import", source, "--agent", write.__name__)
            speed = f"{seconds:5.1f} s  {calls / seconds:6.0f} calls/s  {memory:4.0f} MB"
            print(f"{calls:>7} calls  import of {write.__name__} {speed}")
