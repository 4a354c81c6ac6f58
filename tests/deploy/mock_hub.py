"""As much of the Hugging Face Hub's HTTP interface as its client needs to fetch and commit files."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN = "a-token-of-the-mock"
COMMIT = "a" * 40


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The files of each repo, the large files by their digest, and the commits' messages.
        self.repos, self.blobs, self.messages = {}, {}, []
        self.private = set()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def parts(self):
        return unquote(urlparse(self.path).path).strip("/").split("/")

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_GET(self):
        repos = self.server.repos
        match self.parts():
            case ["api", "models", owner, name] if (repo := f"{owner}/{name}") in repos:
                files = [{"rfilename": file} for file in repos[repo]]
                self.reply({"id": repo, "sha": COMMIT, "siblings": files, "private": repo in self.server.private})
            case [owner, name, "resolve", _, file] if file in (files := repos.get(f"{owner}/{name}", {})):
                digest = hashlib.sha256(files[file]).hexdigest()
                self.reply(files[file], headers={"X-Repo-Commit": COMMIT, "ETag": f'"{digest}"'})
            case _:
                self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.blobs[self.parts()[-1]] = self.body()
        self.reply({})

    def do_POST(self):
        body, hub = self.body(), self.server
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({}, 401)
        match self.parts():
            case ["api", "repos", "create"]:
                repo = "{organization}/{name}".format(**json.loads(body))
                status = 409 if repo in hub.repos else 200
                if status == 200 and json.loads(body).get("visibility") == "private":
                    hub.private.add(repo)
                hub.repos.setdefault(repo, {})
                self.reply({"url": f"{hub.url}/{repo}"}, status)
            case ["api", "validate-yaml"]:
                self.reply({})
            case ["api", "models", _, _, "preupload", _]:
                paths = [file["path"] for file in json.loads(body)["files"]]
                modes = {path: "lfs" if path.endswith((".zip", ".pkl", ".mp4")) else "regular" for path in paths}
                self.reply({"files": [{"path": p, "uploadMode": modes[p], "shouldIgnore": False} for p in paths]})
            case [_, _, "info", "lfs", "objects", "batch"]:
                objects = json.loads(body)["objects"]
                for blob in objects:
                    blob["actions"] = {"upload": {"href": f"{hub.url}/blobs/{blob['oid']}"}}
                self.reply({"objects": objects})
            case ["api", "models", owner, name, "commit", _]:
                self.commit(hub.repos[f"{owner}/{name}"], map(json.loads, body.splitlines()))
                self.reply({"commitUrl": f"{hub.url}/{owner}/{name}/commit/{COMMIT}", "commitOid": COMMIT})

    def commit(self, files, lines):
        for line in lines:
            match line["key"], line["value"]:
                case "header", header:
                    self.server.messages.append(header["summary"])
                case "file", file:
                    files[file["path"]] = base64.b64decode(file["content"])
                case "lfsFile", file:
                    files[file["path"]] = self.server.blobs[file["oid"]]
                case "deletedFile", file:
                    del files[file["path"]]
