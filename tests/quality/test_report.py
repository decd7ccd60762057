import json
import os
import re
import shutil

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from monai_softae import cli, denoise, denoise_files
from monai_softae.io.volumes.nifti import write_nifti
from monai_softae.quality.report import read_sample, write_report
from monai_softae.quality.report.fit import check_fit
from monai_softae.quality.report.sample import Facts
from tests.builders import ct_image, ct_series, save, write_series

MARKUP = "</script><img src=x onerror=document.title='run'>{{7*7}}"
SECRETS = {
    "PatientName": "Zebulon^Quixote",
    "PatientID": "MRN-987-654",
    "PatientBirthDate": "19470321",
    "StudyDate": "20190817",
    "AccessionNumber": "ACC-5551212",
    "InstitutionName": "Saint Elsewhere",
    "SeriesDescription": "Quixote liver",
    "StationName": "STATION-77",
}
IMAGES = np.stack([ct_image((160, 192), seed=seed) for seed in range(2)])


def command(*words):
    return cli.main(["report", *map(str, words)])


def smooth(image):
    return gaussian_filter(image, 1.0)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    tags = {"Manufacturer": MARKUP, "ConvolutionKernel": ["<b>Br40", "3"], **SECRETS}
    write_series(folder / "Quixote", hu=IMAGES, **tags)
    assert command(folder / "Quixote", folder / "report.html", "--strength", 0.5) == 0
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser(page):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in ("headless", "host-resolver-rules=MAP * ~NOTFOUND", "remote-debugging-pipe"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get(page.as_uri())
        WebDriverWait(browser, 60).until(lambda _: browser.find_elements(By.CLASS_NAME, "ready"))
        yield browser


def canvas(browser, name):
    script = """const canvas = document.getElementById(arguments[0]);
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((_, i) => i % 4 == 0).join()"""
    return np.array(browser.execute_script(script, name).split(","), int).reshape(IMAGES[0].shape)


def grey(hu, level, width):
    return (255 * ((hu - level) / width + 0.5)).clip(0, 255)


def test_the_json_holds_every_measure(page):
    data = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    figures = data["figures"]
    assert figures["noise"]["soft tissue"]["before"] == pytest.approx(20, rel=0.05)
    assert 0.2 < figures["noise"]["soft tissue"]["reduction"] < 0.5
    assert figures["noise"] == data["strengths"][1]["noise"]
    discs = [tuple(result["lesion"].values()) for result in figures["lesions"]]
    assert discs[:4] == [(3, 14), (5, 7), (7, 5), (10, 3)]
    for name in ("denoiser", "blur"):
        first = figures["lesions"][0][name]
        assert 0.5 < first["contrast_kept"] < 1
        assert first["transfer"]["f50_after"] < first["transfer"]["f50_before"]
        for estimate in (*first["npwe"].values(), *first["cho"].values()):
            assert estimate["low"] < estimate["value"] < estimate["high"]
    assert np.shape(data["inside"]["thresholds_hu"])[1] == len(data["inside"]["filters"])
    assert "outside what the model card covers in: manufacturer, kernel" in data["summary"]["Fit"]


def test_nothing_names_the_patient_or_leaves_the_page(page):
    dataset = ct_series(hu=IMAGES)[0]
    for text in (page.read_text(), page.with_suffix(".json").read_text()):
        for secret in (*SECRETS.values(), "Quixote", dataset.SeriesInstanceUID, str(page.parent)):
            assert secret not in text
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page.read_text())
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_the_browser_shows_tags_as_text_and_every_plot(browser, page):
    text = browser.find_element(By.ID, "fit").text
    assert MARKUP in text
    assert "<b>Br40\\3" in text
    assert browser.title == "CT denoising report: ldct_softae"
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) == 7
    assert min(widths) > 0
    embedded = browser.find_element(By.ID, "figures").get_attribute("textContent")
    assert json.loads(embedded) == json.loads(page.with_suffix(".json").read_text())
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_the_controls_draw_the_right_pixels(browser):
    halfway = denoise(IMAGES[1], strength=0.5)
    np.testing.assert_allclose(canvas(browser, "before"), grey(IMAGES[1], 40, 400), atol=0.51)
    np.testing.assert_allclose(canvas(browser, "after"), grey(halfway, 40, 400), atol=1)

    browser.find_element(By.ID, "slice").send_keys(Keys.HOME)
    browser.find_element(By.ID, "strength").send_keys(Keys.END)
    Select(browser.find_element(By.ID, "window")).select_by_value("-600,1500")
    full = denoise(IMAGES[0])
    np.testing.assert_allclose(canvas(browser, "after"), grey(full, -600, 1500), atol=1)
    spread = int(re.search(r"±(\d+)", browser.find_element(By.CLASS_NAME, "viewer").text)[1])
    expected = grey(IMAGES[0] - full, 0, 2 * spread)
    np.testing.assert_allclose(canvas(browser, "removed"), expected, atol=0.51 + 64 / spread)

    browser.find_element(By.ID, "strength").send_keys(Keys.HOME)
    np.testing.assert_array_equal(canvas(browser, "after"), canvas(browser, "before"))


def test_any_function_is_judged_and_burned_in_text_is_not_shown(tmp_path):
    write_series(tmp_path / "in", size=64, BurnedInAnnotation="YES")
    data = write_report(tmp_path / "in", tmp_path / "r.html", model=smooth)
    assert data["model"] == {"name": "smooth", "fingerprint": None}
    assert data["figures"]["matching_blur"] == pytest.approx(0.75, rel=0.01)
    assert "it needs 30 sites" in data["summary"]["Not measured"]
    assert "No model card" in data["summary"]["Fit"]
    html = (tmp_path / "r.html").read_text()
    assert "<canvas" not in html
    assert "image/png" not in html


@pytest.mark.parametrize("hu", [np.zeros((1, 5, 7)), ct_image(48, noise=0)[None]])
def test_a_series_with_nothing_to_measure_says_so(tmp_path, capsys, hu):
    write_series(tmp_path / "in", hu=hu)
    assert command(tmp_path / "in", tmp_path / "r.html") == 0
    assert "too few flat" in " ".join(capsys.readouterr().out.split())
    assert json.loads((tmp_path / "r.json").read_text())["figures"]["noise"] == {}


def test_a_dictionary_shows_its_atoms(tmp_path):
    write_series(tmp_path / "in", 1, 24)
    write_report(tmp_path / "in", tmp_path / "r.html", model="ldct_cnld")
    assert 'alt="Learned atoms"' in (tmp_path / "r.html").read_text()


def test_the_longest_series_is_sampled_evenly_unless_another_is_named(tmp_path):
    write_series(tmp_path / "a", 2, 16, SeriesNumber=4)
    datasets = ct_series(10, 16, seed=1, SeriesNumber=7)
    datasets[0].PixelSpacing = [0.5, 0.5]
    save(datasets, tmp_path / "b")
    sample = read_sample(tmp_path, slices=3)
    assert (sample.facts.number, sample.facts.others, sample.indices) == (7, 1, [2, 5, 8])
    np.testing.assert_array_equal(sample.images[1], ct_image(16, seed=1005))
    assert read_sample(tmp_path, series=4).facts.slices == 2
    with pytest.raises(ValueError, match="Choose from 4, 7"):
        read_sample(tmp_path, series=5)


def test_volumes_give_their_spacing_or_are_asked_for_it(tmp_path):
    write_nifti(tmp_path / "ct.nii.gz", IMAGES, np.diag([2.5, 0.5, 0.5, 1]))
    sample = read_sample(tmp_path / "ct.nii.gz")
    np.testing.assert_array_equal(sample.images, IMAGES)
    assert (sample.facts.spacing, sample.facts.thickness) == ((0.5, 0.5), (2.5,))
    np.save(tmp_path / "ct.npy", IMAGES[0])
    with pytest.raises(ValueError, match="--spacing"):
        read_sample(tmp_path / "ct.npy")
    assert read_sample(tmp_path / "ct.npy", spacing=0.7).facts.spacing == (0.7, 0.7)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("missing", "new.html", "no such file"),
        ("empty", "new.html", "holds no CT series"),
        ("wide", "new.html", "up to 2048 pixels"),
        ("in", "new.pdf", "must end in .html"),
        ("in", "mine.html", "mine.json: already exists"),
    ],
)
def test_refusals_write_nothing(tmp_path, capsys, source, target, message):
    write_series(tmp_path / "in", 1, 8)
    write_series(tmp_path / "wide", 1, (2, 2049))
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine.json").write_text("mine")
    assert command(tmp_path / source, tmp_path / target) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / target).exists()
    assert (tmp_path / "mine.json").read_text() == "mine"


def test_fit_is_inside_outside_or_unknown():
    facts = Facts(
        slices=1,
        matrix=(8, 8),
        spacing=(0.7, 0.7),
        thickness=(3.0, 7.0),
        manufacturer="Siemens Healthineers",
        kernel="b30F",
    )
    covers = {
        "manufacturers": ["SIEMENS"],
        "kernels": ["B30f"],
        "body_parts": ["ABDOMEN"],
        "slice_thickness_mm": [1, 5],
        "noise_hu": [4, 100],
    }
    checks = check_fit(facts, noise=100.0, covers=covers)
    assert [check.inside for check in checks] == [True, True, None, False, None, True]
    assert (checks[3].series, checks[5].covered) == ("3 to 7 mm", "4 to 100 HU")


@pytest.mark.parametrize("name", ["denoised", "denoised.nii"])
def test_a_denoised_series_is_not_denoised_again(tmp_path, name):
    write_series(tmp_path / "in")
    denoise_files(tmp_path / "in", tmp_path / name)
    with pytest.raises(ValueError, match="already denoised"):
        read_sample(tmp_path / name)
    assert read_sample(tmp_path).facts.others == 0
