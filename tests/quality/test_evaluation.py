import json
import shutil

import numpy as np
import pytest
from monai.bundle import ConfigWorkflow

from monai_softae import bundle_path, cli, denoise
from monai_softae.data.pairs import find_pairs
from monai_softae.quality.evaluation import evaluate
from monai_softae.quality.metrics import psnr, score
from tests.builders import ct_image, write_series

COLUMNS = {"psnr": ".2f", "gain": "+.2f", "ssim": ".4f", "rmse": ".2f"}


def command(*words):
    return cli.main(["evaluate", *map(str, words)])


def test_each_slice_and_the_mean_are_scored_beside_the_input(pairs_folder):
    result = evaluate(pairs_folder, protocol="paper")
    truth, lows = ct_image(noise=0), [ct_image(seed=seed) for seed in range(2)]
    assert [row.input for row in result.slices] == [
        score(low, truth, protocol="paper") for low in lows
    ]
    expected = [psnr(denoise(low), truth, protocol="paper") for low in lows]
    assert [row.models["ldct_softae"].psnr for row in result.slices] == pytest.approx(expected)
    assert result.mean.models["ldct_softae"].psnr == pytest.approx(np.mean(expected))


def test_halving_the_error_gains_six_decibels(pairs_folder):
    oracle = {"oracle": lambda image: ct_image(noise=0)}
    result = evaluate(find_pairs(pairs_folder), oracle, strength=0.5)
    assert result.mean.gain("oracle") == pytest.approx(20 * np.log10(2))


def test_a_slice_of_air_does_not_make_the_mean_infinite(pairs_folder):
    for folder in ("quarter_3mm", "full_3mm"):
        write_series(pairs_folder / "L002" / folder, hu=np.full((1, 16, 16), -1000.0))
    result = evaluate(pairs_folder, {"same": np.asarray})
    data = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert data["slices"][2]["input"]["psnr"] is None
    assert data["mean"]["slices"] == 2
    assert data["mean"]["models"]["same"]["gain"] == 0
    assert "Left out" in result.table()


def test_the_table_and_the_json_agree_for_several_models(pairs_folder, tmp_path, capsys):
    copy = shutil.copytree(bundle_path("ldct_softae"), tmp_path / "copy")
    target = tmp_path / "scores.json"
    assert command(pairs_folder, "--model", "ldct_softae", copy, "--json", target) == 0
    table, mean = capsys.readouterr().out, json.loads(target.read_text())["mean"]
    ours = mean["models"]["ldct_softae"]
    assert mean["models"][str(copy)] == ours
    assert ours["gain"] == pytest.approx(ours["psnr"] - mean["input"]["psnr"])
    last = table.splitlines()[-2].split()[1:]
    assert last == [f"{ours[key]:{style}}" for key, style in COLUMNS.items()]
    assert "L001/slice001.dcm" in table
    assert "-160..240 HU" in table


def test_two_folders_and_json_on_standard_output(pairs_folder, capsys):
    low, full = (pairs_folder / "L001" / name for name in ("quarter_3mm", "full_3mm"))
    assert command(low, "--full-dose", full, "--protocol", "full-range", "--json") == 0
    data = json.loads(capsys.readouterr().out)
    assert (data["window_hu"], len(data["slices"])) == ([-1024, 3072], 2)


def test_nothing_is_overwritten_unasked(pairs_folder, tmp_path, capsys):
    target = tmp_path / "scores.json"
    target.write_text("mine")
    assert command(pairs_folder, "--json", target) == 1
    assert "already exists" in capsys.readouterr().err
    assert target.read_text() == "mine"
    assert command(pairs_folder, "--json", target, "--overwrite") == 0
    assert json.loads(target.read_text())["protocol"] == "default"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--protocol", "lung"], "no protocol"),
        (["--model", "image_softae"], "is for pictures"),
        (["--strength", "2"], "from 0 to 1"),
    ],
)
def test_wrong_options_are_refused(pairs_folder, capsys, options, message):
    assert command(pairs_folder, *options) == 1
    assert message in capsys.readouterr().err


def test_the_bundle_scores_as_the_function_does(pairs_folder, tmp_path):
    workflow = ConfigWorkflow(
        str(bundle_path("ldct_softae") / "configs/evaluate.json"),
        workflow_type="infer",
        logging_file=False,
        dataset_dir=pairs_folder,
        output=tmp_path / "scores.json",
    )
    workflow.initialize()
    assert workflow.check_properties() == []
    workflow.run()
    saved = json.loads((tmp_path / "scores.json").read_text())["mean"]["models"]["denoised"]
    assert saved["gain"] == pytest.approx(evaluate(pairs_folder).mean.gain("ldct_softae"))


@pytest.mark.parametrize(("folder", "expected"), [("test-npy", 27.99), ("test", 19.48)])
def test_the_mayo_inputs_score_their_known_values(real_data, folder, expected):
    result = evaluate(real_data / "mayo" / folder, {})
    assert result.mean.input.psnr == pytest.approx(expected, abs=0.005)
