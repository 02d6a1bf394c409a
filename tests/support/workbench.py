"""Drives the workbench as a user would."""

import csv
import io
import os
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect

from tests.support.programs import require_program

expect.set_options(timeout=30_000)


def as_csv(columns, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue().encode()


def straight(n=60):
    """y = 3 + 2·x + 5·[g is b], with noise of 0.01."""
    x, g = np.arange(n) * 7 % 31, ["a", "b", "c"] * (n // 3)
    noise = np.random.default_rng(1).normal(0, 0.01, n)
    y = (3 + 2 * x + 5 * (np.array(g) == "b") + noise).round(4)
    return {"x": x.tolist(), "g": g, "y": y.tolist()}


def curved(n=150):
    random = np.random.default_rng(2)
    x = random.uniform(-3, 3, n).round(2)
    return {"x": x.tolist(), "y": (x * x + random.normal(0, 0.3, n)).round(2).tolist()}


def upload(page, content, name="rows.csv", into="#file"):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator(into).set_input_files(file)


def press(within, label):
    within.get_by_role("button", name=label, exact=True).first.click()


def option(page, name, form="#fit-form"):
    """The option's field, with whatever hides it opened."""
    control = page.locator(f"{form} [name={name}]")
    for group in page.locator(f"{form} details:has([name={name}])").all():
        if group.get_attribute("open") is None:
            group.locator("> summary").click()
    return control


def problem_beside(page, name, form="#fit-form"):
    return page.locator(f"{form} .field:has([name={name}]) + [role=alert]")


def start_fit(page, content, target="y", name="rows.csv", **options):
    page.locator("#drop").wait_for()
    upload(page, content, name)
    page.locator("#target").select_option(target)
    for key, value in options.items():
        control = option(page, key.removesuffix("_"))
        is_list = control.evaluate("control => control.tagName") == "SELECT"
        (control.select_option if is_list else control.fill)(value)
    press(page, "Fit")


def shown_model(page):
    """Its ID, once it is on the page."""
    page.locator("#row-fields .field").first.wait_for()
    return page.url.partition("#model=")[2]


def predicted(page):
    press(page, "Predict this row")
    text = page.locator("#prediction strong").inner_text()
    return float(text.replace(",", "").replace("−", "-"))


def run_script(page, language, folder, **variables):
    """What the page's `curl` or Python prints."""
    require_program("curl")
    script = page.get_by_role("group", name=language, exact=True).inner_text()
    command = ["bash", "-ec"] if language == "curl" else [sys.executable, "-c"]
    env = os.environ | {"no_proxy": "*"} | variables
    done = subprocess.run([*command, script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, script + done.stderr
    return done.stdout


def sticks_out(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
