"""Types two messages into the chat page in headless Chromium, and prints what the page then holds."""

import json
import os
import subprocess
import sys

url, profile = sys.argv[1:]
commands_out, commands = os.pipe()
answers, answers_in = os.pipe()
browser = subprocess.Popen(
    [
        *("bash", "-c", f'exec "$@" 30<&{commands_out} 40>&{answers_in} 3<&30 4>&40', "bash", "chromium"),
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server"),
        *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
        *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={profile}"),
    ],
    pass_fds=(commands_out, answers_in),
    env={**os.environ, "HOME": profile},
)
os.close(answers_in)
events = []


def receive():
    text = b""
    while (byte := os.read(answers, 1)) not in (b"\0", b""):
        text += byte
    return json.loads(text)


def call(method, session=None, **params):
    message = {"id": 1, "method": method, "params": params} | ({"sessionId": session} if session else {})
    os.write(commands, json.dumps(message).encode() + b"\0")
    while "id" not in (answer := receive()):
        events.append(answer)
    return answer["result"]


def once(condition, value):
    """The value, as soon as the condition holds in the page; at the latest after a minute."""
    wait = f"for (let i = 0; i < 600 && !({condition}); ++i) await new Promise((go) => setTimeout(go, 100));"
    script = f"(async () => {{ {wait} return {value}; }})()"
    return call("Runtime.evaluate", page, expression=script, awaitPromise=True, returnByValue=True)["result"][
        "value"
    ]


try:
    target = call("Target.createTarget", url="about:blank")["targetId"]
    page = call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
    for domain in ("Log", "Runtime"):
        call(f"{domain}.enable", page)
    call("Page.navigate", page, url=url)
    once("document.querySelector('#cache')?.value", "document.querySelector('#message').focus() ?? 0")
    for text in ("<b>hi</b>", "more"):
        call("Input.insertText", page, text=text)
        call("Input.dispatchKeyEvent", page, type="keyDown", key="Enter")
        once("document.querySelector('#send').textContent == 'Send'", "0")
    paragraphs = (
        "[...document.querySelectorAll('main p:not(:empty)')].map((p) => [p.className, p.textContent])"
    )
    result = {
        "header": once(
            "/[1-9]\\d* reusable/.test(document.body.innerText)", "document.querySelector('header').innerText"
        ),
        "paragraphs": once("true", paragraphs),
        "complaints": [
            event for event in events if event["method"] in ("Log.entryAdded", "Runtime.exceptionThrown")
        ],
    }
    print(json.dumps(result))
finally:
    browser.terminate()
    browser.wait()
