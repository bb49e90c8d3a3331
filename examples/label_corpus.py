"""Label a corpus through an API that fails partway, resume, and then add rows.

    python examples/label_corpus.py

The API is a small server on 127.0.0.1, which counts the requests that it answers. Each run of this
script uses a new store, so that it always shows the same three days.
"""

import http.server
import json
import tempfile
import threading
import urllib.error
import urllib.request

from datasets import Dataset

import fingerprint as fp
import fingerprint.datasets


class Api(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.server.answered >= self.server.quota:
            self.send_error(429, "Quota exceeded")
            return
        self.server.answered += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps("praise" if "good" in text else "complaint").encode())

    def log_message(self, *details):
        pass


def label(row, url):
    with urllib.request.urlopen(url, row["text"].encode(), timeout=10) as reply:
        return {"label": json.load(reply)}


def reviews(count):
    texts = [f"Order {n} was {'late' if n % 4 else 'good'}." for n in range(count)]
    return Dataset.from_dict({"text": texts})


def work(day, rows, server, quota, store):
    server.answered, server.quota = 0, quota
    url = f"http://127.0.0.1:{server.server_port}/"
    try:
        # The address changes no answer, so it is left out of the key.
        rows = fp.datasets.map(rows, label, fn_kwargs={"url": url}, ignore=["url"], store=store)
    except urllib.error.HTTPError as error:
        outcome = str(error)
    else:
        outcome = f"{len(rows)} rows, {rows['label'][:].count('praise')} of them praise"
    print(f"{day}: {server.answered} requests answered; {outcome}")


if __name__ == "__main__":
    with (
        http.server.HTTPServer(("127.0.0.1", 0), Api) as api,
        tempfile.TemporaryDirectory() as store,
    ):
        threading.Thread(target=api.serve_forever, daemon=True).start()
        work("Monday", reviews(200), api, quota=180, store=store)
        work("Tuesday", reviews(200), api, quota=180, store=store)
        work("Wednesday", reviews(210).shuffle(seed=0), api, quota=180, store=store)
        api.shutdown()
