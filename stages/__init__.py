"""The boosting system, one folder a stage.

    ingest → cuts → ellpack → objective → sampling → growth → evaluation

All stand on `core`. `model` and `analysis` hold what is done with the result.
"""

import sys

from stages.core.moved import MovedNames

sys.meta_path.insert(0, MovedNames())
