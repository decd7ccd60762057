import subprocess
import sys
from contextlib import closing

import pytest

from monai_softae.service.denoiser import crashes_recorded
from monai_softae.service.spool import Spool

DIE_WHILE_WORKING = """
import resource, signal, sys
from pathlib import Path
from monai_softae.service.denoiser import crashes_recorded
from monai_softae.service.spool import Spool

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
spool = Spool(Path(sys.argv[1]), capacity=1000)
with crashes_recorded(spool):
    spool.store("1.2", b"image")
    spool.claim(idle=0)
    signal.raise_signal(signal.Signals[sys.argv[2]])
"""


@pytest.mark.parametrize(("death", "place"), [("SIGSEGV", "failed"), ("SIGKILL", "incoming")])
def test_a_series_is_set_aside_after_a_crash_but_not_after_a_kill(spool, death, place):
    assert subprocess.run([sys.executable, "-c", DIE_WHILE_WORKING, spool, death]).returncode < 0
    with closing(Spool(spool, capacity=1000)) as held, crashes_recorded(held):
        held.release()
    assert [path.parents[1].name for path in spool.rglob("*.dcm")] == [place]
