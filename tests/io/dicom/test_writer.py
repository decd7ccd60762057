import multiprocessing
import os
import re
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from monai_softae.io.dicom import find_series
from tests.builders import DERIVATION, ct_image, derive, read_all, to_hu, write_series

OTHER = replace(DERIVATION, key="other")


def never(hu):
    raise AssertionError("finished work was done again")


@pytest.fixture
def source(tmp_path):
    write_series(tmp_path / "in", 7)
    return tmp_path / "in"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def test_a_finished_series_is_not_done_again(source, output):
    ((folder, written),) = derive(source, output)
    (folder / ".DS_Store").touch()
    assert written
    assert derive(source, output, never) == [(folder, False)]


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 4000)])
def test_a_series_that_lacks_an_image_is_completed(source, output, harm):
    ((folder, _),) = derive(source, output)
    before = (folder / "00002.dcm").read_bytes()
    harm(folder / "00002.dcm")
    assert derive(source, output) == [(folder, True)]
    assert (folder / "00002.dcm").read_bytes() == before


def test_other_settings_need_overwrite_which_spares_unrelated_files(source, output):
    ((folder, _),) = derive(source, output)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        derive(source, output, never, OTHER)
    (source / "slice006.dcm").unlink()
    derive(source, output, lambda hu: hu + 1, OTHER, overwrite=True)
    assert list(output.iterdir()) == [folder]
    assert (folder / "notes.txt").read_text() == "mine"
    results = read_all(output)
    assert len(results) == 6
    np.testing.assert_array_equal(to_hu(results[0]), ct_image() + 1)


def test_overwrite_never_deletes_the_input(source, output):
    ((folder, _),) = derive(source, output)
    shutil.copy(source / "slice000.dcm", folder / "00001.dcm")
    with pytest.raises(FileExistsError, match="holds the input"):
        derive(folder / "00001.dcm", output, overwrite=True)


def test_a_failed_overwrite_leaves_the_old_series(source, output):
    ((folder, _),) = derive(source, output)
    with pytest.raises(ValueError, match="not finite"):
        derive(source, output, lambda hu: hu * np.nan, OTHER, overwrite=True)
    assert list(output.iterdir()) == [folder]
    assert derive(source, output, never) == [(folder, False)]


def die_at(step, source, output):
    """Overwrite a series, and die without clearing up just before the ``step``-th rename."""
    rename, steps = os.rename, iter(range(100))
    os.rename = lambda *paths: os._exit(9) if next(steps) == step else rename(*paths)
    derive(source, output, lambda hu: hu + 1, OTHER, overwrite=True)


@pytest.mark.parametrize("step", [0, 3, 7, 8, 9])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_kill_no_partial_series_shows_and_the_next_run_clears_up(source, output, step):
    ((folder, _),) = derive(source, output)
    (folder / "notes.txt").touch()
    process = multiprocessing.get_context("fork").Process(
        target=die_at, args=(step, source, output)
    )
    process.start()
    process.join()
    assert process.exitcode == 9
    assert [len(series.slices) for series in find_series(output)] in ([], [7])
    derive(source, output, lambda hu: hu + 1, OTHER, overwrite=True)
    assert list(output.iterdir()) == [folder]
    assert len(list(folder.iterdir())) == 8
    np.testing.assert_array_equal(to_hu(read_all(folder)[0]), ct_image() + 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_folders_name_comes_from_no_text_in_the_files(tmp_path, output):
    hostile = "../../Doe"
    tags = dict.fromkeys(["SeriesInstanceUID", "SeriesDescription", "PatientID"], hostile)
    write_series(tmp_path / "Doe", 1, SOPInstanceUID=hostile, SeriesNumber=19700131, **tags)
    derive(tmp_path / "Doe", output)
    (path,) = output.rglob("*.dcm")
    assert re.fullmatch(r"denoised-0-[0-9a-f]{16}/00001.dcm", path.relative_to(output).as_posix())


def test_memory_holds_a_few_slices_not_the_series(tmp_path, output):
    write_series(tmp_path / "in", 150, 256)
    tracemalloc.start()
    derive(tmp_path / "in", output)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * 256 * 256 * 2
