import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import gguf
import numpy as np
import psutil
import pytest

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.llm.local import weights
from hillgraph.runtime.llm.local.server import LocalServer

CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "vocab_size": 260,
    "bos_token_id": 257,
    "eos_token_id": 257,
}
MATRICES = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("up", "down", "gate")]
SHAPES = {
    "embed_tokens": (260, 64),
    "norm": (64,),
    **{f"layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")},
    **{f"layers.0.{name}": (64, 64) for name in MATRICES},
}
VALUES = {name: np.random.default_rng(0).normal(size=shape).astype("<f4") for name, shape in SHAPES.items()}


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A folder with a one-layer llama of random weights, and a cache of its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "my modèle"
    folder.mkdir()
    header, data = {}, b""
    for name, values in VALUES.items():
        raw = (values.view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += raw
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    letters = [chr(n) for n in (*range(33, 127), *range(161, 173), *range(174, 324))]
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": 257, "content": "<|im_end|>", "special": True}],
        "model": {"vocab": {text: n for n, text in enumerate([*letters, "ab"])}, "merges": ["a b"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def chat(server, text, key=None, **options):
    body = {"messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 30, **options}
    headers = {"Authorization": f"Bearer {key or server.key}", "Content-Type": "application/json"}
    with urlopen(Request(f"{server.url}/chat/completions", json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def test_weights_are_converted_once_and_again_when_they_change(tiny, capsys):
    path = weights.prepare(str(tiny))
    assert weights.prepare(str(tiny)) == weights.prepare(str(path)) == path
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("Converting") == 1
    stored = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors}
    assert np.allclose(stored["token_embd.weight"], VALUES["embed_tokens"], atol=0.05)
    assert np.allclose(
        stored["blk.0.attn_q.weight"][:4], VALUES["layers.0.self_attn.q_proj"][[0, 16, 1, 17]], atol=0.05
    )
    (tiny / "config.json").write_text(json.dumps(CONFIG | {"rope_theta": 5}))
    assert weights.prepare(str(tiny)) != path


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", json.dumps(CONFIG | {"model_type": "qwen2"}), "architecture `qwen2`"),
        ("config.json", json.dumps(CONFIG | {"rope_scaling": {"rope_type": "llama3"}}), "RoPE scaling"),
        ("config.json", '{"model_type": "llama"}', "damaged"),
        ("config.json", json.dumps(CONFIG | {"num_hidden_layers": 2}), "weights are missing"),
        ("config.json", "{", "not valid JSON"),
        ("tokenizer.json", '{"pre_tokenizer": null}', "tokenizer"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "LFS pointer"),
        ("model.safetensors", None, "damaged"),
    ],
)
def test_what_cannot_be_converted_is_named_and_leaves_nothing(tiny, tmp_path, file, content, cause):
    (tiny / file).write_bytes(content.encode() if content else (tiny / file).read_bytes()[:-100])
    with pytest.raises(InputError, match=cause):
        weights.prepare(str(tiny))
    assert {path.suffix for path in (tmp_path / "cache/hillgraph/models").iterdir()} <= {".lock"}


def test_problems_are_found_without_the_network(tiny, tmp_path, monkeypatch):
    assert weights.problem(str(tiny)) is weights.problem("owner/model/q8.gguf") is None
    for name in ("", "smollm", "./missing/model", "/missing/model.gguf", "~nobody-at-all/x", "x" * 5000):
        assert "Check the name" in weights.problem(name)
    assert "holds no" in weights.problem(str(tmp_path))
    assert "not a .gguf" in weights.problem(str(tiny / "config.json"))
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    assert "`local` extra" in weights.problem(str(tiny))


def test_hub_models_download_once_and_then_work_offline(tiny, tmp_path):
    parts = {f"q/m-Q4_K_M-0000{n}-of-00002.gguf": b"part" for n in (1, 2)}
    repos = {
        "o/plain": {path.name: path.read_bytes() for path in tiny.iterdir()},
        "o/built": {"m-f16.gguf": b"large", "mmproj-Q4_K_M.gguf": b"eyes", **parts},
        "o/other": {"config.json": b'{"model_type": "gpt2"}', "model.safetensors": b"unwanted"},
    }
    served = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            words = self.path.split("?")[0].removeprefix("/api/models").split("/", 5)
            files = repos.get("/".join(words[1:3]), {})
            listing = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]
            body = files[words[5]] if words[3:4] == ["resolve"] else json.dumps(listing or {}).encode()
            self.send_response(200 if files else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f"e{abs(hash(self.path))}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                served.append(body)
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    def prepare(*names, **env):
        code = (
            "import sys\nfrom hillgraph.runtime.llm.local.weights import *\nfor name in sys.argv[1:]:\n"
            "    try: print(prepare(name).name)\n    except InputError as error: print(error)"
        )
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf")}
        env |= {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        return subprocess.check_output([sys.executable, "-c", code, *names], env=env, text=True).splitlines()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        plain, built, other, missing, unknown = prepare(*repos, "o/built/no.gguf", "o/typo")
        hub.shutdown()
    assert plain.endswith(".gguf") and built == "m-Q4_K_M-00001-of-00002.gguf"
    assert "`gpt2`" in other and "m-f16.gguf" in missing and "no such model" in unknown
    assert served.count(b"part") == 2 and not {b"large", b"eyes", b"unwanted"} & set(served)
    *cached, new = prepare("o/plain", "o/built", "o/new", HF_HUB_OFFLINE="1")
    assert cached == [plain, built] and "download failed" in new


def test_the_server_wants_its_key_and_offers_nothing_to_web_pages(tiny):
    server = LocalServer(str(tiny))
    try:
        assert server.alive and server.url.startswith("http://127.0.0.1:")
        assert chat(server, "ab", grammar='root ::= "yes"')["choices"][0]["message"]["content"] == "yes"
        with pytest.raises(HTTPError, match="401"):
            chat(server, "ab", key="wrong")
        root = server.url.removesuffix("v1")
        with pytest.raises(HTTPError, match=r"40[14]"):
            urlopen(root)
        with urlopen(Request(f"{root}health", headers={"Origin": "https://example.org"})) as reply:
            assert reply.headers["Access-Control-Allow-Origin"] not in ("*", "https://example.org")
    finally:
        server.close()
    assert not server.alive


def test_the_server_dies_with_its_parent(tiny):
    code = "from hillgraph.runtime.llm.local.server import *; s = LocalServer(sys.argv[1]); print(); input()"
    with subprocess.Popen([sys.executable, "-uc", code, tiny], stdin=-1, stdout=-1) as parent:
        parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
    for _ in range(600):
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.05)
    child.kill()
    pytest.fail("the server outlived its parent")


def test_a_server_that_cannot_start_says_why(tiny, monkeypatch):
    (tiny / "broken.gguf").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"(?s)did not start.*magic"):
        LocalServer(str(tiny))
    monkeypatch.setenv("HILLGRAPH_LOCAL_THREADS", "many")
    with pytest.raises(InputError, match="HILLGRAPH_LOCAL_THREADS is `many`"):
        LocalServer(str(tiny))


@pytest.mark.slow
def test_a_real_model_answers_in_schema_and_repeats_itself():
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Rome", "Paris", "Oslo"]}},
        "required": ["city"],
    }
    form = {
        "type": "json_schema",
        "json_schema": {"name": "city", "schema": schema | {"additionalProperties": False}},
    }
    server = LocalServer("HuggingFaceTB/SmolLM2-135M-Instruct")
    try:
        first, second = (chat(server, "What is the capital of France?", logprobs=True) for _ in range(2))
        shaped = chat(server, "What is the capital of France?", response_format=form)
    finally:
        server.close()
    assert "Paris" in first["choices"][0]["message"]["content"]
    assert first["choices"] == second["choices"]
    assert second["timings"]["cache_n"] > 20
    assert json.loads(shaped["choices"][0]["message"]["content"]) == {"city": "Paris"}
