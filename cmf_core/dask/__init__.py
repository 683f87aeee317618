"""Fitting, scoring and recommending on Dask DataFrames, with whichever scheduler Dask is set to use."""

from cmf_core.runtime.extras import import_extra

import_extra("dask.dataframe", "dask")
import_extra("distributed", "dask")

from cmf_core.dask.answering import predict, recommend  # noqa: E402
from cmf_core.dask.fitting import fit  # noqa: E402

__all__ = ["fit", "predict", "recommend"]
