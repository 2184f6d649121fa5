import pytest

from visto.installation import tracing
from visto.installation.tracing import Tracing

ON = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}
SECRET = "hunter2"


@pytest.fixture
def read(monkeypatch):
    def options(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return tracing.from_environment()

    return options


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": " ", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        ({**ON, "OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "zipkin"}, None),
        ({**ON, "OTEL_TRACES_EXPORTER": "none", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        ({"VISTO_TRACE_ARGUMENTS": "true"}, None),
        ({**ON, "OTEL_SDK_DISABLED": "false"}, Tracing(("otlp",))),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://127.0.0.1:1/v1/traces"}, Tracing(("otlp",))),
        ({"OTEL_TRACES_EXPORTER": "OTLP, console"}, Tracing(("console", "otlp"))),
        (
            {**ON, "OTEL_EXPORTER_OTLP_TIMEOUT": "2500", "VISTO_TRACE_ARGUMENTS": "1"},
            Tracing(("otlp",), 2.5, True),
        ),
        (
            {
                **ON,
                "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
                "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            },
            Tracing(("otlp",)),
        ),
    ],
)
def test_tracing_is_on_only_when_asked_for(read, variables, options):
    assert read(variables) == options


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_SDK_DISABLED", "maybe"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_TRACES_EXPORTER", "otlp,none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://a:{SECRET}@collector:port"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization: {SECRET}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"key={SECRET}%0A"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f'key="{SECRET}"'),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "no-such.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "README.md"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "README.md"),
        ("OTEL_PROPAGATORS", "b3"),
        ("OTEL_TRACES_SAMPLER", "jaeger_remote"),
        ("OTEL_TRACES_SAMPLER_ARG", "50"),
        ("OTEL_RESOURCE_ATTRIBUTES", "production"),
        ("OTEL_BSP_SCHEDULE_DELAY", "-1"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "100"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "many"),
    ],
)
def test_a_bad_value_turns_tracing_off_and_is_named_but_not_quoted(read, name, value, capsys):
    assert read({**ON, "OTEL_TRACES_SAMPLER": "traceidratio", name: value}) is None
    said = capsys.readouterr().err
    assert (said.startswith("Tracing is off."), name in said, SECRET in said) == (True, True, False)
