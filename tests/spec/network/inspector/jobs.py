"""Does one group of the inspector's jobs in a browser, as a person would. Usage: jobs.py GROUP BUILD"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time

HERE = os.path.dirname(os.path.abspath(__file__))
sys.path.insert(0, os.path.dirname(HERE))
from chromium import InspectorPage  # noqa: E402

BUILD = os.path.abspath(sys.argv[2])
TICK = "Number(document.querySelector('#figures dd').textContent.replaceAll(',', ''))"
TOKEN = "a-token-that-outlives-the-game"


class Game:
    """A copy of one of this folder's scripts, running in a scratch folder."""

    def __init__(self, script, *flags):
        self.folder, self.flags, self.process = tempfile.mkdtemp(), flags, None
        self.script = shutil.copy(os.path.join(HERE, script), self.folder)

    def start(self, port=0, token=""):
        self.stop()
        command = [f"{BUILD}/relics-lua", "--run", self.script, "--inspect", str(port), *self.flags]
        if self.script.endswith("hosted.lua"):
            command = [f"{BUILD}/tests/inspected_host", self.script]
        environment = {**os.environ, "RELICS_INSPECTOR_TOKEN": token}
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        line = self.process.stdout.readline()
        found = re.search(r"http://127.0.0.1:(\d+)/\S+", line)
        assert found, line
        self.url, self.port = found[0], found[1]

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def edit(self, old, new):
        with open(self.script, encoding="utf-8") as file:
            text = file.read()
        assert old in text
        with open(self.script, "w", encoding="utf-8") as file:
            file.write(text.replace(old, new))

    def line_of(self, text):
        with open(self.script, encoding="utf-8") as file:
            return next(number for number, line in enumerate(file, 1) if text in line)


def field(name, panel="#parts"):
    return f'{panel} [aria-label="{name}"]'


def resource(name):
    return field(name, "#resources")


def select(page, id):
    page.value(f"location.hash = 'entity={id}'")
    page.wait(f"{page.find('#selected')}.title.split(' ')[0] == '{id}'")


def column(number):
    return f"[...document.querySelectorAll('#results td:nth-child({number})')].map(cell => cell.textContent)"


def system(name):
    return f'#systems tr:has([aria-label="Run {name}"])'


def edit_fields(page, game):
    select(page, 1)
    page.type(field("hp"), ".5")
    page.holds(field("hp"), "0.5")
    page.fill(field("hp"), "12")
    page.click("#selected")
    page.holds(field("hp"), "0.5")
    page.type(field("hp"), "lots")
    page.wait(f"{page.find(field('hp'))}.ariaInvalid == 'true'")
    page.press("Escape")
    page.holds(field("hp"), "0.5")
    page.type(field("hp"), "13")
    page.shows("#notice", "Done, but then an observer raised")
    page.holds(field("hp"), "13.0")
    assert not page.value(f"{page.find(field('hp'))}.ariaInvalid")

    # Enter stores the very text that a changing field shows, and the field then moves again.
    page.click(field("age"))
    age = float(page.value("document.activeElement.value"))
    page.wait(f"details.entity.parts.find(part => part.type == 'Health').fields[0].text > {age + 30}")
    page.click("#pause")
    page.shows("#pause", "Resume")
    page.type(field("age"), str(age))
    page.wait(f"details.entity.parts.find(part => part.type == 'Health').fields[0].text == {age}")
    page.click("#pause")
    page.wait(f"{page.find(field('age'))}.value > {age}")

    page.shows("#parts", "Shared: an edit reaches all")
    page.type(field("size"), "3")
    select(page, 2)
    page.holds(field("size"), "3.0")
    page.fill(field("diary"), "three")
    page.press("Enter", shift=True)
    page.call("Input.insertText", text="four")
    page.press("Enter")
    page.wait(f"{page.find(field('diary'))}.shown == 'three\\nfour' && document.activeElement == document.body")


def edit_tables(page, game):
    select(page, 1)
    page.shows("#parts", "brain Brain")
    page.type(field("brain"), '{"mood": 7}')
    page.holds(resource("thought"), "7")
    select(page, 2)
    page.click(field("Members of brain"))
    page.type(field("speed"), "4")
    page.click(resource("Members of rules"))
    page.holds(resource("speed"), "4.0")
    page.type(resource("speed"), "-.25")
    page.holds(field("speed"), "-0.25")
    page.click(resource("Members of days"))
    page.click(resource("Remove [1]"))
    page.asks("[1]")
    page.holds(field("days"), '["Tue","Wed"]')
    page.fill("#resources > div > form [aria-label='New key']", "motto")
    page.type("#resources > div > form [aria-label='New value']", '"<b>hi</b>"')
    page.holds(resource("motto"), '"<b>hi</b>"')


def build(page, game):
    page.choose("#prefab", "villager")
    page.click("#spawn")
    page.shows("#selected", "159 villager")
    page.wait(f"{page.find('#add')}.options.length > 3")
    page.value(f"{page.find('#add')}.focus()")
    page.press("ArrowDown")
    page.press("ArrowDown")
    page.choose("#add", "Badge")
    page.type("#add-fields input", "42")
    page.holds(field("number"), "42")
    assert page.value("details.entity.summary.components") == ["Badge", "Coat", "Health"]
    page.choose("#add", "Likes")
    page.type("#add-fields input", "2")
    page.shows("#parts .target", "2 Élodie")
    page.type("#parent", "1")
    page.shows("#parts", "ChildOf → 1 Ada")
    select(page, 1)
    page.shows("#edge-lists", "159 villager")
    page.type("#parent", "159")
    page.shows("#notice.failed", "would close a loop")
    page.press("Escape")
    page.click("#enable")
    page.shows("#selected", "disabled")
    page.click("#enable")
    page.shows("#enable", "Disable")


def destroy(page, game):
    select(page, 84)
    page.type("#relic-name", "before")
    page.shows("#relics", "before")
    page.agrees = False
    page.click("#despawn")
    page.asks("84 Hall and its 74 descendants")
    page.type("#relic-name", "later")
    page.wait(f"{page.find('#relics')}.value == 'later'")
    page.agrees = True
    page.click("#despawn")
    page.asks("74 descendants")
    page.shows("#parts", "has been despawned")
    page.agrees = False
    page.click("#load")
    page.asks('"later"')
    time.sleep(0.4)
    page.shows("#parts", "has been despawned")
    page.agrees = True
    page.click("#load")
    page.shows("#selected", "Hall")


def find(page, game):
    for words, name in (("élodie", "Élodie"), ("ada hero", "Ada"), ("満帆", "順風")):
        page.type("#search", words)
        page.shows("#entities .row:only-child", name)
    page.shows("#entities .badge", "disabled")
    page.click("#entities .name")
    page.shows("#selected", "…")
    assert "\ufffd" not in page.value("document.body.textContent")
    page.value("location.hash = 'entity=150&tree=true'")
    page.shows("#entities .chosen", "Guest 66")
    page.shows("#range", "51–84 of 84")
    row = page.value(f"{page.find('#entities .chosen')}.getBoundingClientRect().toJSON()")
    assert page.value(f"!!document.elementFromPoint({row['x'] + 60}, {row['y'] + 8}).closest('.chosen')")

    select(page, 1)
    page.shows("#edge-lists", "Admirer number 20")
    boxes = page.wait("[...document.querySelectorAll('#graph text')].map(it => it.getBoundingClientRect().toJSON())")
    assert len(boxes) == 20
    for i, a in enumerate(boxes):
        for b in boxes[:i]:
            assert any(c["right"] <= d["left"] or c["bottom"] <= d["top"] for c, d in ((a, b), (b, a)))


def query(page, game):
    page.type("#query", "Health, Nmae")
    page.shows("#query-note", "no component or relationship 'Nmae'")
    page.type("#query", "Health, (Likes, 1), !Dead")
    page.shows("#query-range", "1–19 of 19")
    page.shows("#results tr", "1 Ada")
    points = sorted(i * 7 % 20 for i in range(2, 21))
    for order in (points, points[::-1]):
        page.click("#result-headings th:nth-child(3) button")
        page.wait(f"{column(3)}.map(Number).join() == '{','.join(map(str, order))}'")
    page.click("#results .link")
    page.shows("#selected", "Admirer number 17")
    page.call("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    page.click("#copy-link")
    page.shows("#notice", "Copied")
    page.open(page.wait("navigator.clipboard.readText().then(text => (window.link = text)) && window.link"))
    page.shows("#selected", "Admirer number 17")
    page.wait(f"{column(3)}[0] == '19.0'")


def systems(page, game):
    page.shows("#systems tr:first-child", "toil")
    page.shows(system("age"), f"village.lua:{game.line_of('health.age + 1')}")
    page.shows(system("think"), f" at village.lua:{game.line_of('os.date')}")
    page.wait(f"/scalar|vector/.test({page.find(system('age'))}.textContent)")
    page.wait(f"parseFloat({page.find(system('toil') + ' td:nth-child(4)')}.textContent) >= 5")
    page.shows(system("toil"), " ms")
    page.click('#system-headings [data-sort="name"]')
    page.wait(f"{page.find(system('age') + ':first-child')} != null")
    page.click(system("age") + " input")
    page.shows(system("age"), "switched off")
    select(page, 1)
    age = page.wait(f"{page.find(field('age'))}.value")
    page.wait(f"{TICK} > {page.value(TICK) + 20}")
    page.holds(field("age"), age)
    page.click(system("age") + " input")
    page.wait(f"{page.find(field('age'))}.value > {age}")

    page.type(resource("explodes"), "true")
    crash = f"village.lua:{game.line_of('boom')}: boom"
    page.shows(system("think"), crash)
    page.shows("#crashed", crash)
    assert "os.date" not in page.value(f"{page.find(system('think'))}.textContent")
    page.type(resource("explodes"), "false")
    page.click(system("think") + " input")
    page.wait(f"{page.find('#crashed')}.hidden")


def reloads(page, game):
    game.edit("return function(world)", "return function(world) oops(")
    page.shows("#reload", "failed, and the old code runs on")
    game.edit(" oops(", " -- mended")
    page.wait(f"{page.find('#reload')}.hidden")
    page.shows("#figures", "Reloads1")


def suspend(page, game):
    select(page, 1)
    # The page is kept from noticing until the click has been made, however long that takes.
    page.value("window.notice = setGameState, setGameState = () => {}, patience = 1000")
    for _ in range(2):
        page.wait(f"{TICK} > {page.value(TICK)}")
    game.process.send_signal(signal.SIGSTOP)
    page.click('[aria-label="Remove Health"]')
    page.value("setGameState = window.notice")
    page.shows("#offline", "does not answer")
    page.shows("#notice", "No answer yet")
    assert page.value("[...document.querySelectorAll('button, input')].every(it => it.matches(':disabled'))")
    page.value("patience = 60000")
    game.process.send_signal(signal.SIGCONT)
    page.shows("#notice", "nothing was done")
    page.wait(f"{page.find('#offline')}.hidden && !{page.find('#details')}.classList.contains('stale')")
    assert "Health" in page.value("details.entity.summary.components")


def restart(page, game):
    game.start(game.port, TOKEN)
    page.shows("#offline", "has restarted")
    assert page.value(f"!{page.find('#parts')}.checkVisibility({{visibilityProperty: true}})")
    assert page.value(f"{page.find('#pause')}.matches(':disabled')")
    page.open(game.url + "#entity=1")
    page.type(field("hp"), "3")
    page.holds(field("hp"), "3.0")
    game.start(game.port, TOKEN)
    page.shows("#restarted", "The game restarted")
    page.holds(field("hp"), "10.0")


def crash(page, game):
    """Without --watch, a crash ends the game."""
    game.flags, session = [], page.value("game.status.session")
    game.start(game.port, TOKEN)
    page.wait(f"game.status.session != '{session}'")
    page.type(resource("explodes"), "true")
    assert game.process.wait() == 1
    page.shows("#offline", "has ended")
    page.shows("#crashed", "boom (in system 'think')")


def host(page, game):
    page.click("#entities .name")
    page.wait(f"{page.find(field('y'))}.value > 1")
    page.shows(system("climb") + " td:nth-child(6)", "C")
    # Each tick adds one run of the host's system, and not all of its runs so far.
    page.wait("(async () => window.runs = (await report('overview')).systems[1].runs)() && window.runs > 60")
    assert page.value("window.runs") <= 120
    page.type(field("x"), ".5")
    page.type("#query", "Body")
    page.wait(f"{column(3)}[0] == '0.5'")
    page.click("#pause")
    page.shows("#unheld", "This host still ticks")
    game.edit('"first"', '"second"')
    page.holds(resource("version"), '"second"')
    assert game.process.stdout.readline().strip() == game.url
    height = page.value(f"{page.find(field('y'))}.value")
    page.wait(f"{TICK} > {page.value(TICK) + 30}")
    page.holds(field("y"), height)
    page.click("#pause")
    page.type(field("fuse"), "-1")
    page.shows("#crashed", "the fuse is wet (in system 'climb')")
    game.edit("return function", "return fnuction")
    page.shows("#reload", "old code runs on")
    page.choose("#prefab", "")
    page.click("#spawn")
    page.shows("#range", "1–2 of 2")
    page.click(system("climb") + " input")
    page.shows("#crashed", "System 'climb' has crashed")


GROUPS = {
    "edits": (["village.lua"], [edit_fields, edit_tables, build, destroy]),
    "views": (["village.lua", "--watch"], [find, query, systems]),
    "outages": (["village.lua", "--watch"], [reloads, suspend, restart, crash]),
    "host": (["hosted.lua"], [host]),
}

arguments, jobs = GROUPS[sys.argv[1]]
running = Game(*arguments)
try:
    running.start()
    with InspectorPage(running.url) as inspector:
        inspector.shows("#state", "live")
        for job in jobs:
            job(inspector, running)
        assert not inspector.errors, inspector.errors
finally:
    running.stop()
    shutil.rmtree(running.folder)
print("passed")
