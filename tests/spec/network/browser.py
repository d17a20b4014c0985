"""Uses the inspector of town.lua as a person would. Usage: browser.py URL"""

import sys
import time

from chromium import InspectorPage

MARKUP = "<img src=x onerror='window.injected=1'>"
TICK = "Number(document.querySelector('#figures dd').textContent.replaceAll(',', ''))"
X = 'label:has([title="x"]) input'


def browse(page):
    page.shows("#range", "1–50 of 100,000")
    page.click("#next")
    page.shows("#range", "51–100 of 100,000")
    page.shows("#plot-note", "of 99,999")
    page.shows("#archetypes", "99,998")
    page.shows("#systems .compiled", "vector")
    page.shows("#systems", " at town.lua:16 ")
    page.shows("#unmatched", "group 'paly' is paused")
    page.type("#search", "mayor")
    page.shows("#range", "1–1 of 1")
    page.type("#search", " ")
    page.click("#as-tree")
    page.shows("#range", "of 99,999")
    page.click("[data-fold]")
    page.shows("#entities .row:nth-child(2)", MARKUP)
    page.click("#entities .row:nth-child(2) .name")
    for place in ("#selected", "#parts", "#graph", "#systems", "#archetypes"):
        page.shows(place, MARKUP)
    assert page.value("document.querySelectorAll('#graph .link').length") == 2
    page.click("#parts .target")
    page.shows("#selected", "Mayor")
    page.click("#entities .row:nth-child(2) .name")
    page.shows("#selected", MARKUP)
    page.click("#graph .node:not(.centre) circle")
    page.shows("#selected", "Mayor")


def edit(page):
    page.type(X, "far")
    page.shows("#notice", "not a JSON value")
    page.type(X, "-900.5")
    page.wait("plot.frame.left < -900.5")
    page.click("#parts [type=checkbox]")
    page.wait(f"{page.find('#parts [type=checkbox]')}.shown == 'true'")
    page.click("#entities .row:nth-child(2) .name")
    page.shows("#selected", MARKUP)
    box = page.value(f"{page.find('#plot')}.getBoundingClientRect().toJSON()")
    page.click_at(box["x"] + page.value("plot.toX(-900.5)"), box["y"] + page.value("plot.toY(0)"))
    page.shows("#selected", "Mayor")


def control(page):
    page.click("#pause")
    page.shows("#pause", "Resume")
    tick = page.value(TICK)
    page.type("#relic-name", "noon")
    page.shows("#relics", f"noon (tick {tick})")
    page.click("#step")
    page.wait(f"{TICK} == {tick + 1}")
    time.sleep(0.5)
    assert page.value(TICK) == tick + 1
    page.click('[aria-label="Remove Position"]')
    page.wait(f"!{page.find(X)}")
    page.click("#despawn")
    page.asks("1 descendant")
    page.shows("#parts", "has been despawned")
    page.shows("#figures", "99,998")
    page.click("#load")
    page.wait(f"{TICK} == {tick} && {page.find(X)}.value == '-900.5'")
    page.click("#pause")
    page.wait(f"{TICK} > {tick + 1}")


with InspectorPage(sys.argv[1]) as inspector:
    browse(inspector)
    edit(inspector)
    control(inspector)
    assert inspector.value("!window.injected && !document.querySelector('img')")
    assert inspector.value("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))")
    assert not inspector.errors, inspector.errors
print("passed")
