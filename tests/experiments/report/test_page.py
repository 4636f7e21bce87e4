"""The report, in a real browser."""

import base64
import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from selenium import webdriver
from selenium.webdriver.support.select import Select

from fairrec_gym.cli.options import parse_keywords
from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.experiments.report.page import repeat_command, report_page, sections
from fairrec_gym.experiments.report.plots import top_shares
from fairrec_gym.experiments.workers import run_job
from tests.experiments.sweeps import ENV, STEPS, SUPPLIERS, TITLE, write_market

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

LEARNER = "tests.experiments.toy_agents:Learner"
PLATFORM, ENGAGEMENT = "FairRec-Custom-Platform-v0", "FairRec-Custom-Engagement-v0"
_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)


def play(envs, agents, keywords, seeds=2, settings=({},)):
    entrants = [Entrant(agent, agent) for agent in agents]
    return [run_job(job) for job in Plan(envs, entrants, seeds, STEPS, keywords, settings).jobs()]


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return write_market(tmp_path_factory.mktemp("market"))


@pytest.fixture(scope="module")
def records(market):
    swept = play(
        [ENV],
        ["quota", "oracle", LEARNER],
        market,
        settings=({}, {"fairness_weight": 0}, {"fairness_weight": 0.9}),
    )
    return swept + play([PLATFORM, ENGAGEMENT], ["quota", "random"], market, seeds=1)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        missing = pytest.fail if os.environ.get("FAIRREC_REQUIRE_DATA") else pytest.skip
        missing("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*_FLAGS.split(), "disable-sync", *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture(scope="module")
def report(records, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(report_page(sections(records), {"<i>agent</i>": TITLE}, len(records)), encoding="utf-8")
    return path.as_uri()


@pytest.mark.slow
def test_the_real_share_of_each_group_is_its_mean_over_worlds(records):
    own = [run for run in records if _is(run, "quota")]
    table = (
        report_page(sections(own), {}, len(own)).partition('class="real_share"')[2].partition("</table>")[0]
    )
    shares = np.mean([run.groups["real_share"] for run in own], axis=0)
    assert re.findall(r"<td>(.*?)</td>", table)[1::2] == [f"{share:.3f}" for share in shares]


@pytest.mark.slow
def test_the_leaderboard_says_what_its_bold_means(records):
    own = [run for run in records if _is(run, "quota") or _is(run, LEARNER)]
    table, _, after = (
        report_page(sections(own), {}, 4).partition('class="leaderboard"')[2].partition("</table>")
    )
    assert "<b>" in table and "interval with it includes 0" in after.partition("</p>")[0]


def find(browser, selector):
    return browser.find_element("css selector", selector)


def table(browser, selector):
    script = "return [...arguments[0].rows].map((row) => [...row.cells].map((cell) => cell.textContent))"
    return browser.execute_script(script, find(browser, f"{selector} tbody"))


def section(browser, env):
    return "#" + browser.find_element("xpath", f"//section[h2='{env}']").get_attribute("id")


def plot_texts(browser, selector):
    svg = base64.b64decode(find(browser, selector).get_attribute("src").partition(",")[2])
    return {text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def test_it_draws_every_part_and_loads_nothing(browser, report):
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(report)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {report}
    assert browser.get_log("browser") == []
    widths = browser.execute_script("return [...document.images].map((image) => image.naturalWidth)")
    assert len(widths) == 6 + 4 + 4
    assert all(widths)
    main = section(browser, ENV)
    assert table(browser, f"{main} .leaderboard")[-1][0] == "oracle (reads hidden data)"
    assert "oracle" not in find(browser, f"{main} .front").text
    assert [row[1] for row in table(browser, f"{main} .trade-off")] == ["0", "0.9"] * 3
    assert LEARNER[-20:] in "".join(plot_texts(browser, f"{main} img[alt*=Learning]"))
    assert "Disparity (fairer to the right)" in plot_texts(browser, f"{section(browser, PLATFORM)} img")


def test_it_opens_with_the_winner_and_the_leaderboard_fits_a_laptop(browser, report):
    browser.set_window_size(1024, 800)
    browser.get(report)
    main = section(browser, ENV)
    assert re.match(r"On \S+, .* (wins|leads) by \d", find(browser, "h1 + p").text)
    headings = [cell.text for cell in browser.find_elements("css selector", f"{main} .leaderboard th")]
    assert headings == ["Agent", "Return", "Return vs quota", "Precision", "PropFair", "Real share"]
    assert find(browser, f"{main} .leaderboard").size["width"] <= find(browser, main).size["width"]
    assert not find(browser, f"{main} .more").is_displayed()
    find(browser, f"{main} summary").click()
    assert "Group spread" in find(browser, f"{main} .more").text


def test_names_and_titles_stay_text(browser, report):
    browser.get(report)
    main = section(browser, ENV)
    assert browser.execute_script("return window.hacked") is None
    assert {row[0] for row in table(browser, f"{main} .compare")} == set(SUPPLIERS)
    assert {SUPPLIERS[0], *SUPPLIERS[2:]} <= plot_texts(browser, f"{main} img[alt*=Exposure]")
    assert find(browser, ".failures li").text == f"<i>agent</i>: {TITLE}"


def test_the_sample_is_the_chosen_agents(browser, report, records):
    browser.get(report)
    main = section(browser, ENV)
    Select(find(browser, f"{main} [name=agent]")).select_by_value("oracle")
    items = next(run for run in records if run.key.label == "oracle").sample["item"]
    shown = table(browser, f"{main} [data-agent]:not([hidden])")
    assert [row[1:3] for row in shown] == [[item, TITLE.format(int(item))] for item in items]


def test_gains_and_losses_are_paired_over_worlds(browser, report, records):
    browser.get(report)
    box = f"{section(browser, ENV)} .compare"
    Select(find(browser, f"{box} [name=before]")).select_by_value(LEARNER)
    Select(find(browser, f"{box} [name=after]")).select_by_value("oracle")
    before, after = (
        100 * np.array([run.groups["exposure"] for run in records if _is(run, agent)])
        for agent in (LEARNER, "oracle")
    )
    low, high = stats.ttest_rel(after, before).confidence_interval(0.95)
    expected = dict(zip(records[0].groups["group"], np.c_[high + low, high - low] / 2, strict=True))
    shown = {row[0]: [float(part) for part in row[-1].split("±")] for row in table(browser, box)}
    assert list(shown.values()) == sorted(shown.values(), key=lambda change: -change[0])
    for name in SUPPLIERS:
        assert shown[name] == pytest.approx(expected[name], abs=0.006)


def test_a_thousand_suppliers_are_all_listed_and_can_be_found(browser, tmp_path):
    keywords = write_market(tmp_path, 1000, [f"supplier {n}" for n in range(1000)])
    page = tmp_path / "report.html"
    page.write_text(
        report_page(sections(play([ENV], ["quota", "mf"], keywords, seeds=1)), {}, 2), encoding="utf-8"
    )
    browser.get(page.as_uri())
    assert len(table(browser, ".compare")) == 1000
    assert "Disparity" in find(browser, "img").get_attribute("alt")
    find(browser, "[name=find]").send_keys("ier 777")
    assert [row[:2] for row in table(browser, ".compare")] == [["supplier 777", "0.100%"]]


@pytest.mark.slow
def test_the_command_reads_back_as_the_keywords_given(records):
    given = {"weights": {"a b": 2}, "separator": "\t", "titles": "true", "rating_scale": [1, 10], "liked": 7}
    words = shlex.split(repeat_command([replace(records[0], given=given)], []))
    assert parse_keywords([words[at + 1] for at, word in enumerate(words) if word == "--set"]) == given


def test_top_shares():
    assert top_shares([6, 3, 1], np.array([1, 2, 50])).tolist() == [0.6, 0.9, 1]
    assert top_shares([], np.array([1])).tolist() == [0]


def _is(run, agent):
    return (run.key.env, run.key.label, run.key.setting) == (ENV, agent, {})
