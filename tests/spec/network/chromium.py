"""Drives a headless Chromium through its DevTools pipe. It can reach nothing but 127.0.0.1."""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Page:
    def __init__(self, url, width=1440, height=860):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        self.profile = tempfile.mkdtemp()
        flags = FLAGS + [f"--user-data-dir={self.profile}"] + (["--no-sandbox"] if os.geteuid() == 0 else [])
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >/dev/null 2>&1', "sh", os.environ.get("CHROMIUM", "chromium")]
        self.process = subprocess.Popen(command + flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread, self.serial, self.session, self.errors = b"", 0, {}, []
        self.questions, self.agrees = [], True
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self.call("Runtime.enable")
        self.call("Page.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.open(url)

    def open(self, url):
        self.call("Page.navigate", url="about:blank")
        self.call("Page.navigate", url=url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.profile, ignore_errors=True)

    def send(self, method, **params):
        self.serial += 1
        request = {"id": self.serial, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        return self.serial

    def call(self, method, **params):
        """Waits for the result. A dialog that opens meanwhile is noted in `questions`, and answered with `agrees`."""
        serial = self.send(method, **params)
        while True:
            while b"\0" not in self.unread:
                self.unread += self.process.stdout.read1() or sys.exit("Chromium has ended")
            text, self.unread = self.unread.split(b"\0", 1)
            answer = json.loads(text)
            if answer.get("method") == "Runtime.exceptionThrown":
                self.errors.append(answer["params"])
            if answer.get("method") == "Page.javascriptDialogOpening":
                self.questions.append(answer["params"]["message"])
                self.send("Page.handleJavaScriptDialog", accept=self.agrees)
            if answer.get("id") == serial:
                return answer.get("result", {})

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return None if "exceptionDetails" in answer else answer.get("result", {}).get("value")

    def wait(self, expression):
        deadline = time.monotonic() + 30
        while not (result := self.value(expression)):
            assert time.monotonic() < deadline, (expression, self.errors, self.value("document.body.innerText")[:1500])
            time.sleep(0.03)
        return result

    @staticmethod
    def find(selector):
        return f"document.querySelector({json.dumps(selector)})"

    def shows(self, selector, text):
        self.wait(f"{self.find(selector)}.textContent.includes({json.dumps(text)})")

    def click_at(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def click(self, selector):
        usable = "!it.matches(':disabled') && it.checkVisibility()"
        place = "(it.scrollIntoView({block: 'nearest'}), it.getBoundingClientRect().toJSON())"
        last = None
        # A refresh can move the element, so the pointer follows it until it keeps still.
        for _ in range(10):
            box = self.wait(f"(it => {usable} && {place})({self.find(selector)})")
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            if box == last:
                break
            self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
            last = box
        self.click_at(x, y)

    def press(self, key, shift=False):
        code, text = {"Enter": (13, "\r"), "Escape": (27, ""), "ArrowDown": (40, "")}[key]
        event = {"key": key, "windowsVirtualKeyCode": code, "text": text, "modifiers": 8 * shift}
        self.call("Input.dispatchKeyEvent", type="keyDown", **event)

    def fill(self, selector, text):
        """Replaces what a field holds."""
        self.click(selector)
        self.value("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def type(self, selector, text):
        """Replaces what a field holds, and presses Enter."""
        self.fill(selector, text)
        self.press("Enter")

    def choose(self, selector, value):
        """Picks an option of a <select>, once it has that option."""
        select, wanted = self.find(selector), json.dumps(value)
        self.wait(f"({select}.value = {wanted}, {select}.value == {wanted})")
        self.value(f"{select}.dispatchEvent(new Event('change'))")

    def holds(self, selector, text):
        """Waits until a field has that text, and is not being edited."""
        self.wait(f"(it => it.value == {json.dumps(text)} && it != document.activeElement)({self.find(selector)})")

    def asks(self, text):
        """Waits for a dialog that has the text."""
        deadline = time.monotonic() + 30
        while not self.questions:
            assert self.value("true") and time.monotonic() < deadline, text
        question = self.questions.pop()
        assert text in question, question

    def screenshot(self, path):
        with open(path, "wb") as file:
            file.write(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


class InspectorPage(Page):
    """The inspector, made so patient that it never takes a slow machine for a game that does not answer."""

    def open(self, url):
        super().open(url)
        self.wait("typeof heartbeat == 'object' && (patience = 60000)")
