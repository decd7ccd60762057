"""Settings for a process that is ours alone: the ``softae`` command's, or a bundle's."""

import atexit
import gc
import warnings


def set_up_process() -> None:
    """Keep values from the files out of the log, and start and end quickly."""
    warnings.filterwarnings("ignore", module="pydicom|pynetdicom")
    # Torch and MONAI make a great many objects that last. Searching them for garbage, as they load
    # and again at the exit, takes a fifth of a short run.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
