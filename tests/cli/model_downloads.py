"""assay run owner/name against a mock hub on loopback. $ASSAY_COMMAND is assay."""

import ctypes.util
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote

from counting_model import tensors, write_model, write_safetensors

COMMAND = os.environ["ASSAY_COMMAND"]
COMMIT = "c0" * 20
WEIGHTS = "model.safetensors"


def hash_of(name, data):
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    return hashlib.sha256(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """As on the hub, weights are a redirect to another server, and small files to another path."""

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", len(body) if length is None else length)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def send_file(self, name, data):
        test = self.server.test
        fault = test.faults.pop(0) if test.faults and name == WEIGHTS else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if fault != "whole" else 0
        rest, tag = data[start:], f'W/"{hash_of(name, data)}"'
        if isinstance(fault, int):
            return self.reply(fault)
        sent = {"cut": rest[:1000], "damaged": rest[:-1] + b"!", "long": rest + b"!"}.get(
            fault, rest
        )
        return self.reply(206 if start else 200, sent, max(len(sent), len(rest)), ETag=tag)

    def do_GET(self):
        test, path = self.server.test, unquote(self.path)
        test.requests.append((self.server, path, self.headers))
        if test.refusal:
            return self.reply(test.refusal[0], **test.refusal[1])
        commits = {"main": test.commit, COMMIT: COMMIT}
        if commit := commits.get(path.removeprefix("/api/models/own/tiny/revision/")):
            listing = {"sha": commit, "siblings": [{"rfilename": n} for n in test.files]}
            return self.reply(200, json.dumps(listing).encode())
        name = path.removeprefix(f"/own/tiny/resolve/{COMMIT}/").removeprefix("/stored/")
        if name not in test.files:
            return self.reply(404)
        data, stored = test.files[name], "/stored/" + quote(name)
        if path.startswith("/stored/"):
            return self.send_file(name, data)
        if name.endswith(".json"):
            return self.reply(307, Location=stored)
        linked = {"X_Linked_ETag": test.tag or hash_of(name, data), "X_Linked_Size": len(data)}
        return self.reply(302, Location=test.store.url + stored, **linked)

    def do_HEAD(self):
        self.do_GET()


class Downloads(unittest.TestCase):
    def serve(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.test, server.url = self, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.source = self.folder / "source"
        self.source.mkdir()
        write_model(self.source)
        self.files = {each.name: each.read_bytes() for each in self.source.iterdir()}
        self.requests, self.faults, self.refusal, self.commit, self.tag = [], [], None, COMMIT, None
        self.hub, self.store = self.serve(), self.serve()
        self.cached = self.folder / "[h]ome/hub/models--own--tiny"
        self.blob = self.cached / "blobs" / hash_of(WEIGHTS, self.files[WEIGHTS])

    def assay(self, *words, **variables):
        home = {"HF_HOME": str(self.folder / "[h]ome"), "HF_ENDPOINT": self.hub.url + "/"}
        own = {
            name: value for name, value in os.environ.items() if "SAN_" in name or "ASSAY" in name
        }
        return subprocess.run(
            [COMMAND, *words],
            cwd=self.folder,
            env=own | home | variables,
            input="",
            capture_output=True,
            text=True,
        )

    def ask(self, name="own/tiny", **variables):
        self.requests.clear()
        return self.assay("run", name, "--device", "cpu", "-p", "a", "-n", "3", **variables)

    def assert_answers(self, *name, **variables):
        done = self.ask(*name, **variables)
        self.assertEqual((done.returncode, done.stdout), (0, "bcd\n"), done.stderr)

    def assert_refused(self, cause, *name, **variables):
        done = self.ask(*name, **variables)
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn(cause, done.stderr)
        return done.stderr

    def fetched(self):
        """From the store: each name, and from where on."""
        asked = [each for each in self.requests if each[0] is self.store]
        return [(path.removeprefix("/stored/"), headers["Range"]) for _, path, headers in asked]

    def test_a_model_is_fetched_once_and_laid_out_as_by_hugging_face(self):
        self.files |= {"pytorch_model.bin": b"x", "onnx/model.onnx": b"x"}
        self.assert_refused("it is not in the cache", HF_HUB_OFFLINE="TRUE")
        self.assertEqual(self.requests, [])
        self.assert_answers()
        self.assertEqual(self.fetched(), [(WEIGHTS, None)])
        self.assertEqual((self.cached / "refs/main").read_text(), COMMIT)
        link = self.cached / "snapshots" / COMMIT / WEIGHTS
        self.assertEqual(str(link.readlink()), f"../../blobs/{self.blob.name}")
        self.assert_answers("hf.co/own/tiny")
        self.assertEqual(self.requests, [])
        self.blob.unlink()
        self.assert_refused("it is not whole in the cache", HF_HUB_OFFLINE="1")
        self.assert_answers()

    def test_a_partly_filled_snapshot_is_completed_from_its_own_commit(self):
        self.files["chat_template.jinja"] = b"{{ messages[0].content }}k"
        self.files["generation_config.json"] = b"{}"
        self.assertEqual(self.ask().stdout, "lmn\n")
        self.commit = "d1" * 20
        for name in ["chat_template.jinja", "tokenizer_config.json", "generation_config.json"]:
            (self.cached / "snapshots" / COMMIT / name).unlink()
            self.assertIn(f"is wrong: {name}. ", self.ask(HF_HUB_OFFLINE="1").stderr)
            self.assertEqual(self.requests, [])
            self.assertEqual(self.ask().stdout, "lmn\n")
            self.assertTrue((self.cached / "snapshots" / COMMIT / name).exists())
        shutil.rmtree(self.cached / ".no_exist")
        self.refusal = (302, {"Location": "/again"})
        done = self.ask()
        self.assertEqual(done.stdout, "lmn\n")
        self.assertRegex(done.stderr, "may be missing .*added_tokens.json.* cannot be reached")
        self.refusal = None
        self.assertNotIn("warning", self.ask().stderr)
        self.assertEqual(len(self.requests), 1)
        absent = self.cached / ".no_exist" / COMMIT / "added_tokens.json"
        self.assertEqual(absent.read_bytes(), b"")
        self.assertNotIn("warning", self.ask().stderr)
        self.assertEqual(self.requests, [])

    def test_the_token_goes_to_the_endpoint_alone(self):
        self.assert_answers(HF_TOKEN="hf_secret\r\n")
        sent = {(server, headers["Authorization"]) for server, _, headers in self.requests}
        self.assertEqual(sent, {(self.hub, "Bearer hf_secret"), (self.store, None)})
        said = self.assert_refused("does not hold a token", "own/b", HF_TOKEN="hf_secret\nX: y")
        self.assertNotIn("hf_secret", said)

    def test_a_cut_download_goes_on(self):
        self.faults = ["cut", 503, "cut", 503, 503, 503]
        self.assert_refused("stopped at 2.0 KiB")
        self.assertFalse(self.blob.exists())
        self.faults = ["cut", "whole"]
        self.assert_answers()
        self.assertEqual(self.fetched(), [(WEIGHTS, "bytes=2000-"), (WEIGHTS, "bytes=3000-")])
        self.assertEqual(self.blob.read_bytes(), self.files[WEIGHTS])

    def test_wrong_bytes_are_never_kept(self):
        for fault in ["damaged", "long"]:
            self.faults = [fault]
            self.assert_refused("model.safetensors: what came does not match its hash")
            self.assertEqual(list(self.blob.parent.glob(self.blob.name + "*")), [])
        self.blob.with_suffix(".incomplete").write_bytes(b"left by a crash")
        self.assert_answers()

    def test_refusals_name_their_cause(self):
        self.assert_refused("not found", "own/absent")
        for name in ["source/absent", "own/absent.gguf", "./own/tiny"]:
            self.assert_refused("cannot open", name)
            self.assertEqual(self.requests, [])
        self.assert_refused("HF_ENDPOINT must be", HF_ENDPOINT="hub.invalid")
        for self.refusal, cause in [
            ((401, {"X_Error_Code": "GatedRepo"}), "accept its terms"),
            ((403, {}), "own/tiny: access refused"),
            ((500, {}), "HTTP 500"),
            ((200, {"body": b"<html>"}), "did not answer with a commit"),
            ((302, {"Location": "/again"}), "too many redirects"),
        ]:
            self.assert_refused(cause)
        self.refusal = None
        self.files["config.json"] = b'{"model_type": "bert"}'
        self.assert_refused("its architecture is 'bert'")
        self.assertEqual(self.fetched(), [])

    @unittest.skipIf(sys.platform == "darwin", "it has another name there")
    def test_only_a_download_needs_libcurl(self):
        (self.folder / "libcurl.so.4").write_text("not a library")
        self.assert_refused("downloading needs libcurl", LD_LIBRARY_PATH=".")
        self.assert_answers()
        self.assert_answers(LD_LIBRARY_PATH=".")

    def test_nothing_is_written_outside_the_cache(self):
        self.commit = "../" * 13 + "x"
        self.assert_refused("did not answer with a commit")
        self.commit, self.tag = COMMIT, "../../../../escaped"
        self.assert_refused("no size and hash")
        self.tag, self.files = None, {"../../../../escaped-Q8_0.gguf": b"x"}
        self.assert_refused("no GGUF file", "own/tiny:Q8_0")

    def test_shards_are_those_of_the_index(self):
        shards = {name: f"part {i % 2}.safetensors" for i, name in enumerate(tensors())}
        for shard in set(shards.values()):
            held = {name: each for name, each in tensors().items() if shards[name] == shard}
            write_safetensors(self.source / shard, held)
            self.files[shard] = (self.source / shard).read_bytes()
        self.files["consolidated.safetensors"] = self.files.pop(WEIGHTS)
        self.files[WEIGHTS + ".index.json"] = json.dumps({"weight_map": shards}).encode()
        self.assert_answers()
        self.assertEqual({name for name, _ in self.fetched()}, set(shards.values()))

    def test_a_gguf_file_is_chosen_by_its_type(self):
        self.assertEqual(self.assay("quantize", "own/tiny", "f16.gguf", "f16").returncode, 0)
        whole = (self.folder / "f16.gguf").read_bytes()
        names = ["t-BF16", "mmproj-F16", "more/t.f16", "t-UD-Q4_K_M", "t-Q4_K_M", "t-Q4_K_S"]
        self.files = {f"{name}.gguf": whole + name.encode() for name in names}
        (self.cached / "refs/main").unlink()
        self.assert_refused("t-BF16.gguf, more/t.f16.gguf, t-UD", "own/tiny:Q4_K")
        for name, file in [("own/tiny", "t-Q4_K_M.gguf"), ("own/tiny:F16", "more/t.f16.gguf")]:
            self.assert_answers(name)
            self.assertEqual(self.fetched(), [(file, None)])
        self.assert_answers("own/tiny:f16", HF_HUB_OFFLINE="1")
        self.files = {f"t-Q2_K-0000{i}-of-00002.gguf": b"%d" % i for i in [1, 2]}
        self.ask("own/tiny:Q2_K")
        self.assertEqual([name for name, _ in self.fetched()], list(self.files))


if __name__ == "__main__":
    if not ctypes.util.find_library("curl"):
        sys.exit(77)
    unittest.main()
