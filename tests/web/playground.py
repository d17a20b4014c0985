#!/usr/bin/env python3
"""Uses the playground in Chromium as a visitor would, and prints TAP. `./dev cross wasm` builds the page and runs this.

The tests share one page and its world, as starting them is slow, so their order matters.
"""

import functools
import http.server
import json
import os
import pathlib
import sys
import threading
import traceback

sys.dont_write_bytecode = True
sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "spec/network"))
from chromium import Page

SITE = pathlib.Path(os.environ["RELICS_BUILD"]).parent / "examples/web/page"
MARKUP = "<img src=x onerror='window.injected=1'>"
RED, GREEN, BLUE = range(3)

# One dot, which a click moves. Line 8 is the body of its system.
SCRIPT = """local relics = require "relics"
local Position, Dot = relics.lookup "Position", relics.lookup "Dot"
return function(world)
  local dots = world:query(Position, Dot)
  world:once("dot", function() world:query(Position):despawn() world:spawn(Position { x = 100, y = 100 }, Dot) end)
  world:observe(relics.lookup "Click", function(at) dots:first():write(Position, "x", at.x, "y", at.y) end)
  world:system("paint", { query = dots, each = function(_, _, dot)
    %s
  end })
end"""


class Server(http.server.SimpleHTTPRequestHandler):
    missing = None

    def send_head(self):
        return self.send_error(404) if self.path == Server.missing else super().send_head()

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


def paint(channel):
    return SCRIPT % f"dot.radius, dot.light, dot.hue = 30, 0.25, {120 * channel}"


def edit(text):
    page.value(f"{page.find('#source')}.select(), {page.find('#source')}.focus()")
    page.call("Input.insertText", text=text)


def press(key, code, text=""):
    page.call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, text=text)


def pixels(x, y, width=1, height=1):
    return f"{page.find('canvas')}.getContext('2d').getImageData({x}, {y}, {width}, {height}).data"


def sees(channel, x, y):
    page.wait(f"{pixels(x, y)}.slice(0, 3).every((value, i) => i == {channel} ? value > 200 : value < 80)")


def sees_nothing(x, y):
    page.wait(f"{pixels(x, y)}.join() == '0,0,0,255'")


def number(selector):
    return f"Number({page.find(selector)}.textContent.replaceAll(',', ''))"


def ticks_go_on():
    page.wait(f"{number('#tick')} > {page.value(number('#tick'))}")


def profile():
    return page.value("[...document.querySelectorAll('#systems tr')].map(r => [...r.cells].map(c => c.textContent))")


def click_canvas(x, y):
    box = page.value(f"{page.find('canvas')}.getBoundingClientRect().toJSON()")
    page.click_at(box["x"] + x * box["width"] / 960, box["y"] + y * box["height"] / 600)


def recovers():
    edit(paint(BLUE))
    page.shows("#status", "Reloaded")
    sees(BLUE, 100, 100)


def test_the_starting_game_draws_its_moths_and_all_its_systems_compile():
    page.shows("#entities", "9,003")
    page.shows("#output", "Lantern 3 is lit")
    page.wait(f"{pixels(0, 0, 960, 600)}.filter((value, i) => i % 4 != 3 && value > 60).length > 10000")
    rows = profile()
    assert [row[0] for row in rows] == ["drift", "attract", "scatter", "fly", "shimmer"], rows
    assert all(row[1] in ("vector", "scalar") and row[5] == "0" for row in rows), rows
    assert rows[1][4] == "9,000" and float(rows[1][3]) > 0, rows
    click_canvas(480, 100)
    page.shows("#entities", "12,004")
    for _ in range(3):
        click_canvas(480, 100)
    page.shows("#output", "Lantern 7 is lit")
    ticks_go_on()
    assert page.value(number("#entities")) == 6 * 3001


def test_the_profile_gives_exits_by_line():
    game = page.value(f"{page.find('#source')}.value")
    header = "local function shimmer(_, dot, moth, lantern)"
    line = game[: game.index(header)].count("\n") + 1
    edit(game.replace(header, header + " if moth.zeal > 1.58 then ('a'):gsub('a', 'b') end"))
    page.shows("#systems .site", f"line {line}: calls gsub")
    ticks_go_on()
    *_, (name, tier, _, _, rows, exits), (site,) = profile()
    assert (name, tier, rows) == ("shimmer", "vector", "18,000"), (name, tier, rows)
    assert exits != "0" and f"({exits} rows interpreted)" in site, (exits, site)


def test_an_edit_changes_the_running_game_and_keeps_its_world():
    edit(paint(RED))
    sees(RED, 100, 100)
    click_canvas(700, 400)
    sees(RED, 700, 400)
    edit(paint(GREEN))
    sees(GREEN, 700, 400)
    sees_nothing(100, 100)


def test_restart_runs_the_edited_code_in_a_new_world():
    edit(paint(GREEN))
    click_canvas(700, 400)
    sees(GREEN, 700, 400)
    page.click("#restart")
    sees(GREEN, 100, 100)
    sees_nothing(700, 400)


def test_a_syntax_error_shows_with_its_line_while_the_old_code_runs_on():
    edit(SCRIPT % "dot.hue = dot.hue == 0 and 1 or 0 print(('tick %d'):format(world:epoch()))")
    sees(RED, 100, 100)
    edit(SCRIPT % "dot.hue = = 120")
    page.shows("#status", "The old code runs on. Go to line 8game.lua:8: unexpected symbol near '='")
    page.shows(".faulty", "dot.hue = = 120")
    last = f"Number({page.find('#output > :last-child')}.textContent.slice(5))"
    page.wait(f"{last} > {page.value(last)} + 5")
    page.click("#status button")
    assert page.value("document.activeElement.value.slice(document.activeElement.selectionStart)").startswith("    dot.h")
    recovers()
    assert page.value(f"!{page.find('.faulty')}")


def test_an_endless_loop_is_an_error_in_a_system_and_in_a_load():
    edit(SCRIPT % "while true do end")
    page.shows("#status", "game.lua:8: relics[limit]")
    page.shows("#systems", "stopped")
    ticks_go_on()
    edit("while true do end")
    page.shows("#status", "game.lua:1: relics[limit]")
    recovers()


def test_runaway_allocation_is_an_error():
    edit(SCRIPT % "local text = 'x' while true do text = text .. text end")
    page.shows("#status", "not enough memory")
    recovers()


def test_runaway_recursion_is_an_error():
    edit(SCRIPT % "local function deeper() return (('x'):gsub('.', deeper)) end deeper()")
    page.shows("#status", "stack overflow")
    recovers()


def test_a_late_frame_ends_the_game_and_an_edit_begins_another():
    # The page's ten seconds become 20 ms, which the loop outlasts.
    page.value("window.wait = setTimeout, setTimeout = (run, ms, ...rest) => wait(run, ms == 10000 ? 20 : ms, ...rest)")
    edit("while true do end")
    page.shows("#notice", "The game was stopped.")
    page.value("setTimeout = wait")
    edit(paint(GREEN))
    sees(GREEN, 100, 100)
    assert page.value(f"{page.find('#notice')}.textContent") == ""


def test_a_flood_of_output_is_cut():
    edit(SCRIPT % "for _ = 1, 500 do print(('flood'):rep(1000)) end")
    page.shows("#output", "flood...")
    ticks_go_on()
    assert page.value(f"{page.find('#output')}.textContent.length") == 100 * 503
    recovers()


def test_markup_stays_text():
    text = json.dumps(MARKUP)
    edit((SCRIPT % f"print(1, nil, {text}) error({text})").replace('"paint"', text))
    page.shows("#status", "game.lua:8: " + MARKUP)
    page.shows("#output", "1\tnil\t" + MARKUP)
    page.shows("#systems", MARKUP)
    page.shows("#copy", MARKUP)
    assert page.value("!window.injected && !document.querySelector('img')")


def test_the_keyboard_edits_leaves_the_editor_and_plays():
    edit(paint(RED) + "\n  --")
    press("Enter", 13, "\r")
    assert page.value(f"{page.find('#source')}.value").endswith("  --\n  ")
    press("Tab", 9)
    assert page.value("document.activeElement.id") != "source"
    click_canvas(500, 300)
    sees(RED, 500, 300)
    for _ in range(5):
        press("ArrowRight", 39)
    press("Enter", 13)
    sees(RED, 600, 300)


def test_a_narrow_screen_needs_no_sideways_scrolling():
    page.call("Emulation.setDeviceMetricsOverride", width=360, height=700, deviceScaleFactor=1, mobile=False)
    edit(paint(GREEN))
    page.value("scrollTo(0, 0)")
    assert page.value("document.documentElement.scrollWidth <= innerWidth")
    assert page.value(f"{page.find('#source')}.scrollHeight == {page.find('#sheet')}.clientHeight")
    click_canvas(800, 200)
    sees(GREEN, 800, 200)


def test_nothing_came_from_elsewhere_and_no_script_threw():
    names = page.value("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert names and all(name.startswith(url) for name in names), names
    assert not page.errors, page.errors


def test_it_says_when_webassembly_fails_to_load():
    Server.missing = "/host.wasm"
    page.call("Page.navigate", url=url)
    page.shows("#notice", "WebAssembly failed to load.")
    page.shows("#status", "host.wasm")


tests = [(name[5:].replace("_", " "), test) for name, test in globals().items() if name.startswith("test_")]
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Server, directory=SITE))
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}/"
with Page(url) as page:
    for serial, (name, test) in enumerate(tests, 1):
        try:
            test()
            print(f"ok {serial} - {name}", flush=True)
        except AssertionError:
            print(f"not ok {serial} - {name}\n{traceback.format_exc()}", flush=True)
print(f"1..{len(tests)}")
