"""Clients count by endpoint and settings, before and after real requests to a local server."""

import asyncio
import functools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx
import openai
import pytest
import requests
import tenacity

import fingerprint as fp
from support import edit_tests

MESSAGES = [{"role": "user", "content": "hello"}]


class Handler(BaseHTTPRequestHandler):
    """Answers in both APIs' shapes, with the path and the body. Below /cookie, it sets one."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.requests += 1
        text = f"{self.path} {sent}"
        reply = {
            "choices": [{"message": {"content": text}}],
            "content": [{"type": "text", "text": text}],
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        if self.path.startswith("/cookie"):
            self.send_header("set-cookie", f"visit={self.server.requests}; Max-Age=600; Path=/")
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def assert_use_keeps_the_key(obj, use):
    before = fp.snapshot(obj)
    result = use()
    if asyncio.iscoroutine(result):
        asyncio.run(result)
    found = fp.diff(before, obj)
    assert not found, found


def create_method(client):
    is_openai = isinstance(client, (openai.OpenAI, openai.AsyncOpenAI))
    return client.chat.completions.create if is_openai else client.messages.create


MODEL_CLIENTS = [
    openai.OpenAI,
    openai.AsyncOpenAI,
    functools.partial(openai.AzureOpenAI, api_version="2024-02-01"),
    anthropic.Anthropic,
    anthropic.AsyncAnthropic,
]


@pytest.mark.parametrize("make", MODEL_CLIENTS)
def test_a_model_client_keeps_its_key_through_requests_and_cookies(server, make):
    client = make(base_url=f"{server.url}/cookie", api_key="old")
    ask = lambda: create_method(client)(model="m", max_tokens=1, messages=MESSAGES)
    other = make(base_url=f"{server.url}/cookie", api_key="new")
    assert_use_keeps_the_key([client, ask], ask)
    assert fp.hash_object(client) == fp.hash_object(other)
    assert fp.hash_object(create_method(client)) == fp.hash_object(create_method(other))


@pytest.mark.parametrize("make", MODEL_CLIENTS)
def test_a_model_clients_settings_count(server, make):
    changes = [
        {},
        {"base_url": f"{server.url}/other"},
        {"default_headers": {"beta": "1"}},
        {"default_query": {"region": "north"}},
        {"max_retries": 9},
        {"timeout": 1},
    ]
    clients = [make(**{"base_url": server.url, "api_key": "key"} | change) for change in changes]
    for part in (
        lambda client: client,
        create_method,
        lambda client: create_method(client).__self__,
    ):
        assert len({fp.hash_object(part(client)) for client in clients}) == len(changes)


def test_a_function_that_names_a_resource_keeps_its_key(server):
    client = openai.OpenAI(base_url=server.url, api_key="key")
    ask = lambda: client.chat.completions.create(model="m", messages=MESSAGES)
    assert_use_keeps_the_key(ask, ask)


def test_a_function_that_asks_for_raw_responses_keeps_its_key(server):
    client = openai.OpenAI(base_url=server.url, api_key="key")
    raw = lambda: client.with_raw_response.chat.completions.create(model="m", messages=MESSAGES)
    assert_use_keeps_the_key(raw, raw)


def test_openais_module_counts_by_the_settings_of_its_own_client(server, monkeypatch):
    ask = lambda: openai.chat.completions.create(model="m", messages=MESSAGES)
    for name, value in {
        "base_url": f"{server.url}/a/",
        "api_key": "old",
        "api_type": None,
        "_client": None,
    }.items():
        monkeypatch.setattr(openai, name, value)
    before = fp.snapshot(ask)
    assert openai._client is None, "hashing made a client"
    assert ask().choices[0].message.content.startswith("/a/")
    openai.api_key = "new"
    found = fp.diff(before, ask)
    assert not found, found
    openai.base_url = f"{server.url}/b/"
    assert fp.diff(before, ask)


def test_each_prompt_is_paid_for_once(server):
    def run(prompts, api_key):
        client = anthropic.Anthropic(base_url=f"{server.url}/cookie", api_key=api_key)
        session = requests.Session()

        @tenacity.retry(stop=tenacity.stop_after_attempt(2))
        def ask(prompt):
            messages = [{"role": "user", "content": prompt}]
            reply = client.messages.create(model="m", max_tokens=1, messages=messages)
            return reply.content[0].text, session.post(url, json=prompt).json()

        label = fp.cached(lambda prompt: ask(prompt))
        return {prompt: label(prompt) for prompt in prompts}

    url, start = server.url, server.requests
    assert run("abc", "old") == run("cab", "new")
    assert server.requests - start == 6


@pytest.mark.parametrize(
    "make",
    [
        requests.Session,
        httpx.Client,
        httpx.AsyncClient,
        lambda: httpx.Client(auth=httpx.DigestAuth("name", "secret"), cookies={"a": "b"}),
    ],
)
def test_an_http_client_keeps_its_key_through_requests(server, make):
    client, url = make(), server.url
    post = lambda: client.post(url, json=1)
    assert_use_keeps_the_key([client, post, client.post], post)


@pytest.mark.parametrize("make", [requests.Session, httpx.Client])
def test_a_cookie_from_the_server_counts(server, make):
    client = make()
    before = fp.hash_object(client)
    client.post(f"{server.url}/cookie", json=1)
    assert fp.hash_object(client) != before


def test_a_cookies_expiry_counts_only_once_it_has_passed():
    def key(seconds):
        session = requests.Session()
        session.cookies.set("user", "ada", expires=int(time.time()) + seconds)
        return fp.hash_object(session)

    assert key(100) == key(200) != key(-100)


PRELUDE = """
import anthropic, functools, httpx, openai, requests, tenacity
URL = "http://127.0.0.1:9"
client, session = openai.OpenAI(base_url=URL, api_key="key"), requests.Session()
"""
SAME = {
    "key in a header": "obj = anthropic.Anthropic(base_url=URL, api_key='k', default_headers={'X-Api-Key': '<<a ~ b>>'})",
    "key assigned": "obj = client\n<<~ client.api_key = 'new'>>",
    "closed": "obj = httpx.Client()\n<<~ obj.close()>>",
    "retried": "obj = tenacity.retry(stop=tenacity.stop_after_attempt(2))(lambda: 1)\n<<~ obj()>>",
    "retried coroutine": "import asyncio\n@tenacity.retry\nasync def obj(): pass\n<<~ asyncio.run(obj())>>",
    "policy used": "obj = tenacity.Retrying()\n<<~ obj(len, '')>>",
    "retried method": "class Api:\n    @tenacity.retry\n    def ask(self): return 1\nobj = Api().ask\n<<~ obj()>>",
}
DIFFER = {
    "key that code reads": "client.api_key = '<<a ~ b>>'\nobj = lambda: client.api_key",
    "organization": "obj = client.with_options(organization='<<a ~ b>>')",
    "replaced create": "client.chat.completions.create = lambda **_: <<1 ~ 2>>\nobj = client",
    "replaced resource": "import types\nclient.chat = types.SimpleNamespace(answer=<<1 ~ 2>>)\nobj = client",
    "model client's transport": "obj = client\nclient._client.event_hooks = {'request': [lambda request: <<1 ~ 2>>]}",
    "httpx base": "obj = httpx.Client(base_url=URL + '/<<a ~ b>>')",
    "httpx header": "obj = httpx.AsyncClient(headers={'accept-language': '<<fi ~ sv>>'})",
    "httpx account": "obj = httpx.Client(auth=('<<ada ~ bob>>', 'secret'))",
    "httpx redirects": "obj = httpx.Client(follow_redirects=<<True ~ False>>)",
    "httpx verify": "obj = httpx.Client(verify=<<True ~ False>>)",
    "httpx socket": "obj = httpx.Client(transport=httpx.HTTPTransport(uds='<<a ~ b>>'))",
    "httpx mock": "obj = httpx.Client(transport=httpx.MockTransport(lambda request: <<1 ~ 2>>))",
    "session header": "obj = session\nsession.headers['accept-language'] = '<<fi ~ sv>>'",
    "session cookie": "obj = session\nsession.cookies['user'] = '<<ada ~ bob>>'",
    "session retries": "obj = session\nsession.mount('http://', requests.adapters.HTTPAdapter(max_retries=<<1 ~ 2>>))",
    "session's request": "obj = session\nsession.request = functools.partial(session.request, params={'v': <<1 ~ 2>>})",
    "retried function": "obj = tenacity.retry(lambda: <<1 ~ 2>>)\nobj()",
    "retry policy": "obj = tenacity.retry(stop=tenacity.stop_after_attempt(<<1 ~ 2>>))(lambda: 1)\nobj()",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)
