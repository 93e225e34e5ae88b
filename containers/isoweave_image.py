"""Imported whenever the image's Python starts."""

import logging
import os

# numba reuses a kernel only if the CPU's name and features are the same, so both are fixed. polars needs AVX2 anyway.
if os.uname().machine == "x86_64":
    os.environ.update(NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES="")
else:
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")

# With no home, matplotlib takes a private temporary folder. That is as it should be, and needs no warning.
logging.getLogger("matplotlib").addFilter(lambda record: record.funcName != "_get_config_or_cache_dir")
