"""Headless Chromium on a machine of the lab, driven through its DevTools pipe."""

import base64
import itertools
import json
import subprocess

_OPTIONS = (
    "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update --no-first-run "
    "--hide-scrollbars --user-data-dir=/run/lab/chromium --remote-debugging-pipe"
)


class Chromium:
    def __init__(self, host):
        command = f"exec chromium {_OPTIONS} 3<&0 4>&1 >/dev/null 2>&1"
        self._process = host.popen("sh", "-c", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids = itertools.count(1)
        self._session = {}
        self._unread = b""
        self._events = []
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self._call(f"{domain}.enable")

    def close(self):
        self._process.communicate(timeout=60)  # it ends when its pipe closes

    def open(self, url, *, scheme="light", width=1100):
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self._events.clear()
        self._call("Page.navigate", url=url)
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._receive())

    def evaluate(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return [" ".join(text.split()) for text in self.evaluate(f"{elements}.map(element => element.innerText)")]

    def screenshot(self, down_to):
        """The page from its top to the end of an element, as PNG."""
        bottom = self.evaluate(f"document.querySelector({json.dumps(down_to)}).getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": self.evaluate("innerWidth"), "height": bottom + 20, "scale": 1}
        return base64.b64decode(self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """Such as that the content security policy blocked something."""
        return [event["entry"]["text"] for event in self._seen("Log.entryAdded")]

    def _seen(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def _call(self, method, **parameters):
        number = next(self._ids)
        self._process.stdin.write(json.dumps({"id": number, "method": method, "params": parameters, **self._session}))
        self._process.stdin.write("\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.buffer.read1()
            assert chunk, "Chromium ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
