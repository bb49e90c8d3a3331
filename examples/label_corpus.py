"""Label a corpus through an API that refuses, garbles and fails requests, paying once a row.

    python examples/label_corpus.py

The API is a small server on 127.0.0.1. It counts a request as needless if it has answered that
text before. Each run of this script uses a new store, so it always tells the same story.
"""

import http.server
import json
import random
import signal
import tempfile
import threading
import time
import urllib.error
import urllib.request

from datasets import Dataset

import fingerprint as fp
import fingerprint.datasets


class Api(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.faults = {10: "busy", 20: "garbled", 30: "down", 50: "Ctrl-C"}  # by order, once each
        self.answered = set()
        self.requests = self.needless = 0


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        api = self.server
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        api.requests += 1
        api.needless += text in api.answered
        match api.faults.pop(int(text.split()[1]), None):
            case "busy":
                self.send_error(429)
            case "down":
                self.send_error(500)
            case "garbled":
                self.reply('{"label": "pra')
            case "Ctrl-C":  # as if you had lost patience with this request
                signal.raise_signal(signal.SIGINT)
            case None:
                api.answered.add(text)
                self.reply(json.dumps({"label": "praise" if "good" in text else "complaint"}))

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *details):
        pass


def ask(url, text):
    """The label, or None if the API has none to give just now."""
    for attempt in range(5):
        try:
            with urllib.request.urlopen(url, text.encode(), timeout=60) as reply:
                return json.load(reply)["label"]
        except json.JSONDecodeError:
            break
        except urllib.error.HTTPError as error:
            if error.code != 429:
                break
            time.sleep(random.uniform(0, 0.1 * 2**attempt))
    return None


def label(row, url):
    return {"label": ask(url, f"{row['title'].strip()} {row['text']}")}


first_draft = label


def label(row, url):
    """The same function after a fix: a title may be missing."""
    return {"label": ask(url, f"{(row['title'] or 'Review').strip()} {row['text']}")}


def reviews(count):
    titles = [None if n == 90 else "Order " for n in range(count)]
    texts = [f"{n} was {'late' if n % 4 else 'good'}." for n in range(count)]
    return Dataset.from_dict({"title": titles, "text": texts})


def main(api, store):
    def run(occasion, rows, function, **options):
        """Returns the exception that ended the step, if one did."""
        api.requests, failure = 0, None
        try:
            labels = fp.datasets.map(
                rows,
                function,
                fn_kwargs={"url": api.url},
                ignore=["url"],  # the address changes no answer
                keep=lambda output: output["label"] is not None,
                store=store,
                **options,
            )["label"][:]
            outcome = f"{len(labels)} rows, {labels.count('praise')} of them praise"
        except (KeyboardInterrupt, AttributeError) as error:
            outcome, failure = type(error).__name__, error
        print(f"{occasion}: {api.requests} requests, {api.needless} needless; {outcome}")
        return failure

    run("First run", reviews(100), first_draft)
    bug = run("After Ctrl-C", reviews(100), first_draft)
    key = bug.__notes__[-1].split('"')[1]  # you would paste this from the traceback
    run("After the fix", reviews(100), label, reuse=key)
    run("With a new column", reviews(100).add_column("stars", [3] * 100), label)
    run("With new rows", reviews(110), label)


if __name__ == "__main__":
    with Api() as api, tempfile.TemporaryDirectory() as store:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        main(api, store)
        api.shutdown()
