import base64
import csv
import hashlib
import io
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import afield
from afield._apps.serve import intake
from afield._apps.serve.app import service
from afield._apps.serve.batcher import Batcher
from support import picture, quick_train

# The command, in a process where importing torch fails.
WITHOUT_TORCH = [
    sys.executable,
    "-c",
    "import sys; sys.modules['torch'] = None; from afield._cli.main import main; main()",
]


@pytest.fixture(scope="module")
def run(domains, tmp_path_factory):
    settings = {"model.pad": True, "model.value_range": [0, 60000]}
    out = tmp_path_factory.mktemp("served") / "run"
    return quick_train(domains, out, method="lda", open_set=True, settings=settings).path


@pytest.fixture(scope="module")
def exported(run):
    return afield.export(run)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Images whose pixels depend on how they are decoded."""
    folder = tmp_path_factory.mktemp("files")
    turned = Image.Exif()
    turned[0x0112] = 6
    picture("across").resize((400, 300)).save(folder / "turned.jpg", exif=turned)
    picture("rings").resize((90, 30)).save(folder / "wide.png")
    Image.fromarray(np.asarray(picture("down"))[..., 0].astype(np.uint16) * 15).save(
        folder / "deep.png"
    )
    picture("slant").save(folder / "other.webp")
    return sorted(folder.iterdir())


class Gated:
    """A model that answers only when it is let go. Its images are numbers, and -1 breaks it."""

    def __init__(self, service_of):
        self.batches, self.free = [], threading.Event()
        self.free.set()
        self.app = service_of(self.decode, self.answer)
        self.batches.clear()
        self.free.clear()

    def decode(self, body):
        return int(body) if isinstance(body, bytes) else 0

    def answer(self, numbers):
        self.batches.append(len(numbers))
        assert self.free.wait(120)
        return [afield.Prediction(None, str(100 // (n + 1)), n / 100) for n in numbers]


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("kind", ["run", "exported"])
def test_it_answers_as_predict_does(run, files, client_of, request, kind):
    model = afield.load(path := request.getfixturevalue(kind))
    checksum = hashlib.sha256((path / "model.json" if kind == "run" else path).read_bytes())
    checksum = checksum.hexdigest()[:12]
    client = client_of(service(model, None, on_loopback=True))
    for file, expected in zip(files, afield.load(run).predict(files), strict=True):
        assert client.post("/predict", content=file.read_bytes()).json() == {
            "label": expected.label,
            "confidence": pytest.approx(expected.confidence, abs=1e-3),
            "review": expected.review,
            "probabilities": pytest.approx(expected.probabilities, abs=1e-3),
            "model": checksum,
            "file": None,
        }
    assert client.get("/health").json() == {"status": "ok", "waiting": 0, "model": checksum}
    described = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "multipart/form-data" in described["requestBody"]["content"]
    assert {"200", "400", "413", "503"} <= set(described["responses"])


def test_forms_and_json_get_the_same_answers_and_are_counted(exported, files, client_of):
    client = client_of(service(afield.load(exported), "secret", on_loopback=True))
    assert [client.get(path).status_code for path in ("/", "/metrics")] == [200, 401]
    client.headers["Authorization"] = "Bearer secret"
    contents = [file.read_bytes() for file in files]
    plain = [client.post("/predict", content=own).json()["label"] for own in contents]
    texts = [base64.encodebytes(own).decode() for own in contents]
    form = client.post("/predict", files=[("file", (f.name, f.read_bytes())) for f in files]).json()
    assert [(own["file"], own["label"]) for own in form] == [
        (file.name, label) for file, label in zip(files, plain, strict=True)
    ]
    assert [own["label"] for own in client.post("/predict", json={"images": texts}).json()] == plain
    for options in (
        {"files": {"any name": contents[0]}},
        {"json": {"image": f"data:image/png;base64,{texts[0]}"}},
    ):
        assert client.post("/predict", **options).json()["label"] == plain[0]
    client.get("/made/up")
    families = text_string_to_metric_families(client.get("/metrics").text)
    counts = {(s.name, *s.labels.values()): s.value for own in families for s in own.samples}
    assert counts["afield_requests_total", "/predict", "200"] == 8
    assert counts["afield_requests_total", "other", "404"] == 1
    assert counts["afield_request_seconds_count",] == 8
    assert counts["afield_answers_total", plain[0]] == 3 * plain.count(plain[0]) + 2


def test_a_bad_body_gets_its_cause(exported, files, client_of, monkeypatch):
    monkeypatch.setattr(intake, "MOST_BYTES", 1 << 20)
    client = client_of(service(afield.load(exported), None, on_loopback=True))
    photo = files[2].read_bytes()
    for options, status, cause in [
        ({"content": b""}, 400, "empty"),
        ({"content": b"words"}, 400, "not an image"),
        ({"content": photo[: len(photo) // 2]}, 400, "cut short"),
        ({"files": [("a", photo), ("b", ("notes.txt", b"words"))]}, 400, "notes.txt"),
        ({"files": [("file", photo)] * 65}, 400, "Too many files"),
        ({"files": {"file": (None, "photo.jpg")}}, 400, "no file"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "the form"),
        ({"json": {"picture": "x"}}, 400, "JSON needs 'image'"),
        ({"json": {"image": "é"}}, 400, "base64"),
        ({"json": {"image": "@@@"}}, 400, "not valid base64"),
        ({"json": {"image": "AAAA", "site": "night"}}, 400, "?site="),
        ({"files": {"file": photo}, "data": {"site": "night"}}, 400, "?site="),
        ({"content": bytes(2 << 20)}, 413, "limit of 1 MB"),
        ({"content": iter([bytes(1 << 20)] * 2)}, 413, "limit of 1 MB"),  # of no stated size
    ]:
        response = client.post("/predict", **options)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    before = client.get("/metrics").text
    assert 'afield_answers_total{label="rings"} 0' in before and "afield_values" not in before
    assert len(client.post("/predict", files={"files": photo}).json()) == 1
    assert "422" not in client.get("/openapi.json").text
    assert client.get("/health").json()["waiting"] == 0


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses(
    client_of, service_of, until, monkeypatch
):
    monkeypatch.setattr(intake, "MOST_REQUESTS", 9)
    model, submitted, submit = Gated(service_of), [], Batcher.submit
    monkeypatch.setattr(
        Batcher, "submit", lambda *given: submitted.append(submit(*given)) or submitted[-1]
    )
    client = client_of(model.app)
    with ThreadPoolExecutor(9) as pool:
        posts = [pool.submit(client.post, "/predict", content=str(n)) for n in range(9)]
        until(lambda: client.get("/health").json()["waiting"] == 9 == len(submitted))
        refused = client.post("/predict", content="9")
        model.free.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert [post.result().json()["confidence"] for post in posts] == [n / 100 for n in range(9)]
    assert sum(model.batches) == 9 and len(model.batches) <= 2


def test_a_failed_pass_holds_nothing_up(client_of, service_of):
    model = Gated(service_of)
    model.free.set()
    client = client_of(model.app)
    assert client.post("/predict", content="-1").status_code == 500
    assert client.post("/predict", content="4").json()["label"] == "20"
    assert client.get("/health").json()["waiting"] == 0


def test_a_shortage_while_decoding_is_a_503_and_holds_nothing_up(client_of, service_of):
    def decode(body):
        if body == b"large":
            raise afield.RunError("Memory ran out.")
        return 0

    client = client_of(service_of(decode, lambda _: [afield.Prediction(None, "cat", 1.0)]))
    refused = client.post("/predict", content="large")
    assert (refused.status_code, refused.json()) == (503, {"detail": "Memory ran out."})
    assert client.post("/predict", content="small").json()["label"] == "cat"
    assert client.get("/health").json()["waiting"] == 0


def test_who_may_ask(exported, files, client_of):
    def status(client, **headers):
        return client.post("/predict", content=files[0].read_bytes(), headers=headers).status_code

    model = afield.load(exported)
    local = client_of(service(model, None, on_loopback=True))
    assert status(local, host="localhost:9") == 200
    assert (
        status(local, host="other.invalid") == status(local, origin="http://other.invalid") == 403
    )
    guarded = client_of(service(model, "secret", on_loopback=True))
    assert status(guarded) == status(guarded, authorization="Bearer secreT") == 401
    assert status(guarded, authorization="bearer secret", host="proxy.invalid") == 200
    assert guarded.get("/health").status_code == 200
    assert guarded.get("/openapi.json").status_code == 401


def test_sigterm_finishes_what_was_accepted_and_torch_is_not_needed(exported, files, until):
    command = [*WITHOUT_TORCH, "serve", exported, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = httpx.URL(server.stdout.readline().strip())
            assert address.host == "127.0.0.1"
            client = httpx.Client(base_url=address, trust_env=False, timeout=600)
            photo = files[2].read_bytes()

            def is_closed():
                with socket.socket() as probe:
                    return probe.connect_ex((address.host, address.port)) != 0

            def interrupted_upload():
                yield photo[:100]
                until(lambda: client.get("/health").json()["waiting"] == 1)
                server.send_signal(signal.SIGTERM)
                until(is_closed)
                yield photo[100:]

            assert client.post("/predict", content=interrupted_upload()).status_code == 200
            assert server.wait(120) == 0
        finally:
            server.kill()


def test_predict_takes_an_exported_file_without_torch(run, exported, files, tmp_path, cli):
    (broken := tmp_path / "broken.jpg").write_text("words")
    arguments = [broken, files[0].parent]
    done = subprocess.run(
        [*WITHOUT_TORCH, "predict", exported, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    expected = table(cli("predict", run, *arguments).out)
    assert len(expected) == 5
    for ours, theirs in zip(table(done.stdout), expected, strict=True):
        assert list(ours) == list(theirs)
        for column, cell in theirs.items():
            if cell and (column == "confidence" or column.startswith("p_")):
                assert float(ours[column]) == pytest.approx(float(cell), abs=1e-3)
            else:
                assert ours[column] == cell


def test_what_cannot_be_served_gets_one_message(exported, files, tmp_path, cli):
    def changed(name, **metadata):
        model = onnx.load(exported)
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:999])
    matcher = Path(__file__).parents[1] / "stored/1/matcher"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([tmp_path / "none.onnx"], "no file"),
            ([tmp_path / "cut.onnx"], "damaged"),
            ([changed("foreign.onnx")], "not from afield"),
            ([changed("newer.onnx", format="99")], "Upgrade"),
            ([changed("nameless.onnx", format="1")], "damaged"),
            ([matcher], "only a classifier"),
            ([exported, "--precision", "bf16"], "as it was exported"),
            ([exported, "--precision", "int8"], "in fp32, as it was exported"),
            ([exported, "--token", ""], "not empty"),
            ([exported, "--port", taken.getsockname()[1]], "another --port"),
        ]:
            result = cli("serve", "--port", 0, *arguments)
            assert (result.status, cause in result.err) == (2, True), result.err
    assert "--gallery" in cli("predict", exported, files[0], "--gallery", files[1]).err
