import socket
import time

import httpx
import pytest
from starlette.exceptions import HTTPException

from labctl.service.access import LINK_LIFETIME_S, MAX_JSON_BYTES, MAX_UPLOAD_BYTES, AccessPolicy
from tests.labctl.service.client import ONE_CASE, make_zip


@pytest.fixture
def anonymous_client(service):
    with httpx.Client(base_url=service.base_url, trust_env=False) as client:
        yield client


@pytest.fixture
def unchanged_queue(service):
    job_count = service.get("/api/runs", params={"kind": ["fit", "recall"]}).json()["total"]
    yield
    assert service.get("/api/runs", params={"kind": ["fit", "recall"]}).json()["total"] == job_count


def test_the_service_listens_on_loopback(service):
    assert service.base_url.host == "127.0.0.1"


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Basic {token}", "Bearer {token}x", b"Bearer \xe9"])
def test_every_operation_needs_the_token(service, anonymous_client, header):
    header = header.format(**service.address) if isinstance(header, str) else header
    paths = anonymous_client.get("/openapi.json").json()["paths"]
    assert "/api/runs" in paths
    for path, methods in paths.items():
        for method in methods:
            response = anonymous_client.request(
                method, path.format(id="monday"), headers=header and {"Authorization": header}
            )
            assert response.status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.invalid"},
        {"Host": "localhost.example.invalid:80"},
        {"Host": "example.invalid", "Origin": "http://example.invalid"},
        {"Origin": "http://example.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_cross_origin_request_is_refused_even_with_the_token(service, headers):
    assert service.post("/api/runs", json=ONE_CASE, headers=headers).status_code == 403
    assert service.get("/", headers=headers).status_code == 403


def test_a_tunnel_to_another_port_works(service):
    assert service.get("/api/runs", headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).is_success


def test_a_link_reads_one_file_and_nothing_else(service, anonymous_client, finished_job):
    link = service.get(f"/api/runs/{finished_job['id']}/links").json()["report.html"]
    assert "Pattern recognition" in anonymous_client.get(link).text
    for forged in (link.replace("report.html", "run.h5"), link.replace("expires=", "expires=9"), link[:-1]):
        assert anonymous_client.get(forged).status_code == 401
    assert anonymous_client.post(link).status_code == 401


def test_a_link_expires(monkeypatch):
    policy, now = AccessPolicy("token"), time.time()
    path, query = policy.create_signed_link("/api/runs/a/run.h5").split("?")
    scope = {"method": "GET", "path": path, "query_string": query.encode(), "headers": [(b"host", b"localhost")]}
    policy.authorize_request(scope)
    monkeypatch.setattr(time, "time", lambda: now + LINK_LIFETIME_S + 5)
    with pytest.raises(HTTPException, match="401"):
        policy.authorize_request(scope)


@pytest.mark.parametrize(
    "extra, cause",
    [
        ({"instrument": "virtual"}, "never by a request"),
        ({"Limits": {"rf_duty": 1}}, "never by a request"),
        ({"sample": "data/samples/formate.toml"}, "or a table with"),
        ({"sample": {"name": "../x", "j_hz": 100, "1H": {}, "13C": {}}}, "'..'"),
        ({"case": [{"name": "../x", "w": 1, "cue": [1, 0]}]}, "'..'"),
        ({"memory": "data/patterns/stripes.txt", "case": [{"cue": "+?"}]}, "names no file"),
        ({"out": "x"}, "unknown key 'out'"),
        ({"sead": 1}, "'seed'"),
    ],
)
def test_a_request_names_no_path_instrument_or_limit(service, extra, cause):
    response = service.post("/api/runs", json=extra)
    assert response.status_code == 422 and cause in response.json()["error"]


@pytest.mark.parametrize("path", ["/api/runs/%2e%2e/run.h5", "/api/runs/..%2f.service", "/page/%2e%2e%2fqueue.py"])
def test_dots_in_a_url_are_refused(service, path):
    assert service.get(path).status_code == 400


@pytest.mark.parametrize(
    "name", ["../a.zip", "..\\a.zip", "/tmp/a.zip", "a/../../b", "a//b", "..", "C:a.zip", "NUL.csv", "a" * 300]
)
def test_an_unsafe_file_name_is_refused(service, unchanged_queue, name):
    assert service.post("/api/fits", files={"file": (name, b"1")}, data={"j_hz": 195}).status_code == 422


@pytest.mark.parametrize("member", ["../fid", "a/../../fid", "/fid", "..\\fid"])
def test_a_zip_stays_in_its_directory(service, unchanged_queue, member):
    response = service.post("/api/fits", files={"file": ("a.zip", make_zip(texts={member: "1"}))}, data={"j_hz": 195})
    assert "points outside the zip" in response.json()["error"]


def test_an_oversized_upload_is_refused_before_it_is_sent(service):
    head = (
        f"POST /api/fits HTTP/1.1\r\nHost: localhost\r\nAuthorization: {service.headers['authorization']}\r\n"
        f"Content-Length: {MAX_UPLOAD_BYTES + 1}\r\n\r\n"
    )
    with socket.create_connection((service.base_url.host, service.base_url.port), timeout=30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_limited_as_it_streams(service, unchanged_queue):
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.zip"\r\n\r\n'
    chunks = [start, *[bytes(10**6)] * (MAX_UPLOAD_BYTES // 10**6)]
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    assert service.post("/api/fits", content=iter(chunks), headers=form).status_code == 413
    assert service.post("/api/runs", content=iter([b" " * MAX_JSON_BYTES, b"{}"])).status_code == 413
