"""Requests generated from the service's own OpenAPI description, well-formed or nearly so."""

import json
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.labctl.service.client import start_service

EXAMPLE_COUNT = 30  # For each operation.
TEXT = st.text(max_size=12) | st.sampled_from(["\ud800", "\x00", "..", "nan", "1e999", "auto", "tuned", "+-?"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT
ANY_JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4)
STRATEGY_BY_TYPE = {
    "integer": st.integers(-2, 200),
    "number": st.floats(0, 300),
    "boolean": st.booleans(),
    "null": st.none(),
}


def build_strategy(schema, schemas):
    """Return a strategy for `schema` that, at any depth, draws arbitrary JSON one time in twelve."""
    if "$ref" in schema:
        return build_strategy(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    if "anyOf" in schema:
        return st.one_of(build_strategy(option, schemas) for option in schema["anyOf"])
    if "enum" in schema:
        valid = st.sampled_from(schema["enum"])
    elif "properties" in schema:
        keys = {key: build_strategy(inner, schemas) for key, inner in schema["properties"].items()}
        required = {key: keys.pop(key) for key in schema.get("required", ())}
        valid = st.fixed_dictionaries(required, optional=keys)
    elif "prefixItems" in schema:
        valid = st.tuples(*(build_strategy(item, schemas) for item in schema["prefixItems"]))
    elif "items" in schema:
        valid = st.lists(build_strategy(schema["items"], schemas), min_size=1, max_size=2)
    elif "contentMediaType" in schema or schema.get("format") == "binary":
        valid = st.binary(max_size=40)
    else:
        valid = STRATEGY_BY_TYPE.get(schema.get("type"), TEXT)
    return st.integers(0, 11).flatmap(lambda choice: ANY_JSON if choice == 11 else valid)


def encode_value(value):
    return value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")


def draw_request(data, path, operation, schemas, job_ids):
    job_id = data.draw(st.sampled_from(job_ids) | TEXT)
    query_parameters = [item for item in operation.get("parameters", ()) if item["in"] == "query"]
    query = data.draw(
        build_strategy({"properties": {item["name"]: item["schema"] for item in query_parameters}}, schemas)
    )
    pairs = [f"{quote(encode_value(key))}={quote(encode_value(value))}" for key, value in flatten_table(query)]
    request = {"url": f"{path.format(id=quote(encode_value(job_id), safe=''))}?{'&'.join(pairs)}"}
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        body = data.draw(build_strategy(content["schema"], schemas))
        if media_type == "application/json":
            request |= {"content": json.dumps(body), "headers": {"Content-Type": media_type}}
        else:
            name = data.draw(st.sampled_from(["a.zip", "a.csv", "run.h5", "m.toml"]) | st.text(max_size=8))
            parts = [
                (ascii(key)[1:-1], name if isinstance(value, bytes) else None, value)
                for key, value in flatten_table(body)
            ]
            request["files"] = [(key, (filename, encode_value(value))) for key, filename, value in parts]
    return request


def flatten_table(table):
    items = table.items() if isinstance(table, dict) else ()
    return [(key, item) for key, value in items for item in (value if isinstance(value, list) else [value])]


@pytest.mark.slow
def test_no_request_is_answered_with_a_500(tmp_path):
    with start_service(tmp_path) as service:
        description, job_ids, statuses = service.get("/openapi.json").json(), ["none"], set()

        @settings(max_examples=EXAMPLE_COUNT, suppress_health_check=list(HealthCheck))
        @given(data=st.data())
        def send_request(method, path, operation, data):
            request = draw_request(data, path, operation, description["components"]["schemas"], job_ids)
            response = service.request(method, **request)
            statuses.add(response.status_code)
            assert response.status_code < 500
            if response.is_error:
                assert len(response.json()["error"].splitlines()) == 1
            elif "requestBody" in operation and "id" in response.json():
                service.post(f"/api/runs/{response.json()['id']}/cancel")

        job_ids.append(service.run_job(json={"ramp": {"peak_hz": 25_000}})["id"])
        for path, methods in description["paths"].items():
            for method, operation in methods.items():
                send_request(method, path, operation)
        assert {200, 404, 422} <= statuses
